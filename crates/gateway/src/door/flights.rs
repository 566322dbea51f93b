//! A session's calls in flight, so that an identical call can share one.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Landed;
use crate::journal::TurnId;
use crate::state::repeats::CallKey;

pub(super) type CallId = (TurnId, usize);
type Work = BoxFuture<'static, Landed>;

#[derive(Default)]
pub(crate) struct Flights(Mutex<Vec<Listed>>);

struct Listed {
    id: CallId,
    key: CallKey,
    work: WeakShared<Work>,
    /// Each seat holds a clone.
    seats: Arc<()>,
    overtime: Option<Overtime>,
}

/// A call that timed out and was left running.
pub(super) struct Overtime {
    pub(super) tool: String,
    pub(super) interruptible: bool,
    pub(super) stop: CancellationToken,
}

/// One caller's share in a call. Any seat drives the call, and dropping the last cancels it.
pub(super) struct Seat {
    work: Shared<Work>,
    _taken: Arc<()>,
}

impl Future for Seat {
    type Output = Landed;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Landed> {
        self.work.poll_unpin(context)
    }
}

impl Flights {
    /// Lists `work`, in place of any earlier stage of that call, and returns its first seat.
    pub(super) fn list(
        &self,
        id: CallId,
        key: CallKey,
        overtime: Option<Overtime>,
        work: Work,
    ) -> Seat {
        self.unlist(id);
        let (work, seats) = (work.shared(), Arc::new(()));
        let listed =
            work.downgrade().map(|work| Listed { id, key, work, seats: seats.clone(), overtime });
        self.0.lock().extend(listed);
        Seat { work, _taken: seats }
    }

    /// Returns how many were waiting for it.
    pub(super) fn unlist(&self, id: CallId) -> usize {
        let mut flights = self.0.lock();
        let position = flights.iter().position(|listed| listed.id == id);
        position.map_or(0, |at| Arc::strong_count(&flights.remove(at).seats) - 1)
    }

    /// A repeatable call shares only one whose outcome is unknown.
    pub(super) fn join(&self, key: &CallKey, repeatable: bool) -> Option<Seat> {
        let flights = self.0.lock();
        let shares =
            |listed: &&Listed| listed.key == *key && (listed.overtime.is_some() || !repeatable);
        let listed = flights.iter().find(shares)?;
        Some(Seat { work: listed.work.upgrade()?, _taken: Arc::clone(&listed.seats) })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Cancels the calls that were left running, and names their tools.
    pub(crate) fn stop_overtime(&self) -> Vec<String> {
        self.cancel(|_| true)
    }

    pub(crate) fn interrupt_overtime(&self) {
        self.cancel(|overtime| overtime.interruptible);
    }

    fn cancel(&self, wanted: impl Fn(&Overtime) -> bool) -> Vec<String> {
        let mut flights = self.0.lock();
        let cancelled =
            flights.extract_if(.., |listed| listed.overtime.as_ref().is_some_and(&wanted));
        let overtimes = cancelled.filter_map(|listed| listed.overtime);
        overtimes.inspect(|overtime| overtime.stop.cancel()).map(|overtime| overtime.tool).collect()
    }
}
