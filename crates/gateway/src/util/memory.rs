//! The one budget for bytes in flight: downloads, tools' results, model requests and uploads.
//!
//! Whoever is about to hold many bytes reserves room for them first. Nobody waits for room while
//! holding some, since two who did could wait for each other.

use std::panic::resume_unwind;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio_util::task::TaskTracker;

/// All the room there is.
pub const BUDGET_BYTES: usize = 96 << 20;
/// The most that one reservation can hold. The rest is for small ones, which so never queue behind
/// someone's files.
pub const MAX_RESERVATION: usize = 64 << 20;
pub(crate) const SMALL_RESERVATION: usize = 1 << 20;
/// Up to this needs no room: the number of turns and calls bounds it.
pub const UNCOUNTED_BYTES: usize = 64 << 10;
/// Threads that parse or render at once. Each has a stack and a heap of its own.
const WORKERS: usize = 2;

/// Clones share one budget.
#[derive(Clone, Debug)]
pub struct MemoryBudget {
    small: Share,
    large: Share,
    workers: Arc<Semaphore>,
}

#[derive(Clone, Debug)]
struct Share {
    free: Arc<Semaphore>,
    waiting: TaskTracker,
}

impl Share {
    fn of(bytes: usize) -> Self {
        Self { free: Semaphore::new(bytes).into(), waiting: TaskTracker::new() }
    }
}

/// Room in the budget, which dropping gives back.
#[derive(Debug, Default)]
pub struct Reservation(Option<OwnedSemaphorePermit>);

impl Default for MemoryBudget {
    fn default() -> Self {
        Self {
            small: Share::of(BUDGET_BYTES - MAX_RESERVATION),
            large: Share::of(MAX_RESERVATION),
            workers: Semaphore::new(WORKERS).into(),
        }
    }
}

impl MemoryBudget {
    /// Waits for room, first come, first served. More than [`MAX_RESERVATION`] counts as that much.
    pub async fn reserve(&self, bytes: usize) -> Reservation {
        if bytes <= UNCOUNTED_BYTES {
            return Reservation::default();
        }
        let share = self.share_for(bytes);
        let permits = u32::try_from(bytes.min(MAX_RESERVATION)).unwrap_or(u32::MAX);
        let _waiting = share.waiting.token();
        Reservation(Arc::clone(&share.free).acquire_many_owned(permits).await.ok())
    }

    fn share_for(&self, bytes: usize) -> &Share {
        if bytes <= SMALL_RESERVATION { &self.small } else { &self.large }
    }

    /// Whether anyone waits for the room that a reservation of `bytes` holds. If it is held for a
    /// slow peer, its holder should then give the room back.
    pub fn is_contended(&self, bytes: usize) -> bool {
        !self.share_for(bytes).waiting.is_empty()
    }

    /// The same for a holder that does not know how large its reservation was.
    pub fn has_waiters(&self) -> bool {
        !self.small.waiting.is_empty() || !self.large.waiting.is_empty()
    }

    /// The bytes that are reserved now. Only tests read it.
    pub fn in_use(&self) -> usize {
        BUDGET_BYTES - self.small.free.available_permits() - self.large.free.available_permits()
    }

    /// Runs parsing or rendering that may take long away from the sessions' thread. Once begun,
    /// `work` runs to its end even if the caller stops waiting, so it should own its reservation.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let worker = Arc::clone(&self.workers).acquire_owned().await;
        let done = spawn_blocking(move || {
            let _worker = worker;
            work()
        });
        match done.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => resume_unwind(panic),
            // The runtime is shutting down, and will drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// For work that takes one pass over that many bytes, which for a few is quicker than a thread.
    pub(crate) async fn off_thread_if_large<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if bytes <= UNCOUNTED_BYTES { work() } else { self.off_thread(work).await }
    }
}

impl Reservation {
    /// Moves room for `bytes`, or all that is left, into a reservation of its own.
    #[must_use]
    pub fn split(&mut self, bytes: usize) -> Self {
        Self(self.0.as_mut().and_then(|permit| permit.split(bytes.min(permit.num_permits()))))
    }

    /// `data` as bytes that keep this room until their last clone is dropped.
    pub fn hold(self, data: Vec<u8>) -> Bytes {
        Bytes::from_owner(Held { data, _room: self })
    }
}

struct Held {
    data: Vec<u8>,
    _room: Reservation,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn large_reservations_wait_for_each_other_and_never_hold_up_small_ones() {
        let budget = MemoryBudget::default();
        let mut all = budget.reserve(usize::MAX).await;
        assert!(budget.reserve(SMALL_RESERVATION + 1).now_or_never().is_none());
        assert!(budget.reserve(SMALL_RESERVATION).now_or_never().is_some());

        let file = all.split(5 << 20).hold(vec![1]);
        let copy = file.clone();
        drop((all, file));
        assert_eq!(budget.in_use(), 5 << 20);
        drop(copy);
        assert_eq!(budget.in_use(), 0);
    }
}
