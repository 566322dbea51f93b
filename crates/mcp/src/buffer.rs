//! Collects one message from a server, within the gateway's budget for bytes in memory.
//!
//! A message's size is seldom known beforehand, so it is let grow in steps. While it waits for
//! one, nothing more is read, and so its server waits too.
//!
//! A tiny message needs nothing. A small one needs a permit of its connection, and a medium or
//! large one needs a permit and a reservation of the shared memory. A message never waits for
//! memory while it holds some, so two of them cannot block each other.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::coop::consume_budget;
use tokio::task::yield_now;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;
use turngate_gateway::util::memory::{MemoryBudget, Reservation, UNCOUNTED_BYTES};

use crate::MAX_MESSAGE_BYTES;
use crate::fault::Fault;

/// Beyond this a message needs a permit, though no memory yet: the buffers of an HTTP connection
/// grow with what is read from it.
const MAX_TINY_BYTES: usize = 8 << 10;
/// Up to this, a message's room comes from the budget's share for small things.
const MAX_MEDIUM_BYTES: usize = 512 << 10;
/// How many messages of one connection may be of each size at once.
const MAX_SMALL: usize = 128;
const MAX_MEDIUM: usize = 4;
const MAX_LARGE: usize = 1;
/// A message that has had room for this long loses it as soon as someone else waits for it.
pub(crate) const MAX_ARRIVAL: Duration = Duration::from_secs(20);
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// After work on more than this, other tasks get their turn.
const QUICK_BYTES: usize = 4 << 10;

/// One connection's part of the budget.
#[derive(Clone)]
pub(crate) struct Quota {
    memory: MemoryBudget,
    small: Arc<Semaphore>,
    medium: Arc<Semaphore>,
    large: Arc<Semaphore>,
    waiting: TaskTracker,
}

/// The memory for one message and as much again for what is made of it, with its permit.
#[derive(Default)]
pub(crate) struct Allocation {
    pub(crate) reservation: Reservation,
    permit: Option<OwnedSemaphorePermit>,
}

pub(crate) struct RawMessage {
    pub(crate) bytes: Vec<u8>,
    pub(crate) allocation: Allocation,
}

pub(crate) struct MessageBuffer {
    quota: Quota,
    max_bytes: usize,
    bytes: Vec<u8>,
    allocation: Allocation,
    /// How many bytes the allocation allows.
    capacity: usize,
    reserved_since: Option<Instant>,
}

impl Quota {
    pub(crate) fn new(memory: MemoryBudget) -> Self {
        Self {
            memory,
            small: Semaphore::new(MAX_SMALL).into(),
            medium: Semaphore::new(MAX_MEDIUM).into(),
            large: Semaphore::new(MAX_LARGE).into(),
            waiting: TaskTracker::new(),
        }
    }

    pub(crate) fn buffer(&self, max_bytes: usize) -> MessageBuffer {
        MessageBuffer {
            quota: self.clone(),
            max_bytes,
            bytes: Vec::new(),
            allocation: Allocation::default(),
            capacity: MAX_TINY_BYTES,
            reserved_since: None,
        }
    }

    /// Whether we are the reason that the server cannot write.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Works on a message of this size, away from the sessions' thread unless it is small.
    pub(crate) async fn work<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        if bytes > UNCOUNTED_BYTES {
            return self.memory.off_thread(work).await;
        }
        if bytes > QUICK_BYTES {
            yield_now().await;
        } else {
            consume_budget().await;
        }
        work()
    }
}

impl MessageBuffer {
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Waits for room for a message of just this length.
    pub(crate) async fn expect(&mut self, length: usize) -> Result<(), Fault> {
        self.max_bytes = self.max_bytes.min(length);
        self.reserve(length).await
    }

    pub(crate) async fn push(&mut self, piece: &[u8]) -> Result<(), Fault> {
        let length = self.bytes.len() + piece.len();
        self.reserve(length).await?;
        self.bytes.reserve_exact(length.next_power_of_two().min(self.capacity) - self.bytes.len());
        self.bytes.extend_from_slice(piece);
        Ok(())
    }

    async fn reserve(&mut self, length: usize) -> Result<(), Fault> {
        if length > self.max_bytes {
            return Err(Fault::TooLarge);
        }
        if length <= self.capacity {
            return Ok(());
        }
        if length <= UNCOUNTED_BYTES {
            self.allocation.permit = Arc::clone(&self.quota.small).acquire_owned().await.ok();
            self.capacity = UNCOUNTED_BYTES;
            return Ok(());
        }
        let (permits, capacity) = if length <= MAX_MEDIUM_BYTES {
            (&self.quota.medium, self.max_bytes.min(MAX_MEDIUM_BYTES))
        } else {
            (&self.quota.large, self.max_bytes)
        };
        // Nobody may wait for room while holding some. The permit is kept, and bounds what is held.
        self.allocation.reservation = Reservation::default();
        let _waiting = self.quota.waiting.token();
        let permit = Arc::clone(permits).acquire_owned().await.ok();
        self.allocation.reservation =
            self.quota.memory.reserve(2 * capacity.min(MAX_MESSAGE_BYTES)).await;
        self.allocation.permit = permit;
        self.capacity = capacity;
        self.reserved_since = Some(Instant::now());
        Ok(())
    }

    /// Waits for the message's next piece, unless it has had its room for too long.
    pub(crate) async fn next<T>(&self, piece: impl Future<Output = T>) -> Result<T, Fault> {
        let Some(reserved_since) = self.reserved_since else { return Ok(piece.await) };
        let mut piece = pin!(piece);
        loop {
            let is_wanted =
                self.quota.is_waiting() || self.quota.memory.is_contended(2 * self.capacity);
            if is_wanted && reserved_since.elapsed() >= MAX_ARRIVAL {
                return Err(Fault::TooSlow);
            }
            if let Ok(piece) = timeout(CHECK_EVERY, &mut piece).await {
                return Ok(piece);
            }
        }
    }

    /// Ends the message, gives back the room that it did not need, and begins the next.
    pub(crate) fn take(&mut self) -> RawMessage {
        let next = self.quota.buffer(self.max_bytes);
        let Self { mut bytes, mut allocation, .. } = std::mem::replace(self, next);
        bytes.shrink_to_fit();
        allocation.reservation = allocation.reservation.split(2 * bytes.len());
        RawMessage { bytes, allocation }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::FutureExt;
    use tokio::time::sleep;
    use turngate_gateway::util::memory::MAX_RESERVATION;

    use super::*;

    const LARGE: usize = 2 << 20;

    async fn begun(quota: &Quota, bytes: usize) -> MessageBuffer {
        let mut message = quota.buffer(MAX_MESSAGE_BYTES);
        message.push(&vec![b'x'; bytes]).await.unwrap();
        message
    }

    #[tokio::test]
    async fn one_server_takes_half_of_the_large_share_and_holds_up_no_smaller_message() {
        let memory = MemoryBudget::default();
        let (one, other) = (Quota::new(memory.clone()), Quota::new(memory.clone()));
        let mut first = begun(&one, LARGE).await;
        assert_eq!(memory.in_use(), MAX_RESERVATION / 2);
        assert!(begun(&one, LARGE).now_or_never().is_none());
        let second = begun(&other, LARGE).now_or_never().unwrap();
        assert!(begun(&one, MAX_MEDIUM_BYTES).now_or_never().is_some());

        drop(second);
        let whole = first.take();
        assert_eq!(memory.in_use(), 2 * LARGE);
        drop(whole);
        assert_eq!(memory.in_use(), 0);
    }

    #[tokio::test]
    async fn a_message_that_outgrows_its_room_waits_without_any() {
        let memory = MemoryBudget::default();
        let mut message = begun(&Quota::new(memory.clone()), MAX_MEDIUM_BYTES).await;
        let all = memory.reserve(MAX_RESERVATION).await;
        let mut growing = pin!(message.push(b"x"));
        assert!(growing.as_mut().now_or_never().is_none());
        assert_eq!(memory.in_use(), MAX_RESERVATION);
        drop(all);
        assert_eq!(growing.await, Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_may_pause_until_another_of_its_server_needs_its_place() {
        let quota = Quota::new(MemoryBudget::default());
        let message = begun(&quota, LARGE).await;
        assert_eq!(message.next(sleep(MAX_ARRIVAL * 9)).await, Ok(()));
        let mut other = pin!(begun(&quota, LARGE));
        assert!(other.as_mut().now_or_never().is_none());
        assert_eq!(message.next(pending::<()>()).await, Err(Fault::TooSlow));
    }

    #[tokio::test(start_paused = true)]
    async fn a_trickle_goes_on_until_someone_else_needs_the_room() {
        let memory = MemoryBudget::default();
        let message = begun(&Quota::new(memory.clone()), LARGE).await;
        let mut other = pin!(memory.reserve(MAX_RESERVATION));
        for _ in 0..100 {
            assert_eq!(message.next(sleep(MAX_ARRIVAL / 2)).await, Ok(()));
        }
        assert!(other.as_mut().now_or_never().is_none());
        assert_eq!(message.next(sleep(MAX_ARRIVAL / 2)).await, Err(Fault::TooSlow));
        drop(message);
        assert!(other.now_or_never().is_some());
    }
}
