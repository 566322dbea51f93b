//! A session's calls in flight, so that an identical call can share one.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::Landed;
use super::flight::Manifest;
use crate::types::{CallKey, Id, TurnId};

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
    is_out: watch::Receiver<bool>,
    overtime: Option<Overtime>,
}

/// A call that timed out and was left running.
pub(super) struct Overtime {
    pub(super) tool: String,
    /// The person whose new message cancels it, if anyone's does.
    pub(super) interrupter: Option<Id>,
    /// Cancels it, and says whether the chat is still to be told.
    pub(super) stop: oneshot::Sender<bool>,
}

/// One caller's share in a call. Any seat drives the call, and dropping the last cancels it.
pub(super) struct Seat {
    work: Shared<Work>,
    is_out: watch::Receiver<bool>,
    _taken: Arc<()>,
}

impl Seat {
    /// True while the call is at its server, and false while it waits for the disk.
    pub(super) fn is_out(&self) -> watch::Receiver<bool> {
        self.is_out.clone()
    }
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
        manifest: &Manifest,
        key: CallKey,
        overtime: Option<Overtime>,
        work: Work,
    ) -> Seat {
        let (id, is_out) = (manifest.id, manifest.is_out.subscribe());
        self.unlist(id);
        let (work, seats) = (work.shared(), Arc::new(()));
        let listed = work.downgrade().map(|work| Listed {
            id,
            key,
            work,
            seats: seats.clone(),
            is_out: is_out.clone(),
            overtime,
        });
        self.0.lock().extend(listed);
        Seat { work, is_out, _taken: seats }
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
        Some(Seat {
            work: listed.work.upgrade()?,
            is_out: listed.is_out.clone(),
            _taken: Arc::clone(&listed.seats),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Cancels the calls that were left running, and names their tools.
    pub(crate) fn stop_overtime(&self, tells_chat: bool) -> Vec<String> {
        self.cancel(|_| true, tells_chat)
    }

    /// Cancels those of them that a new message from `person` replaces.
    pub(crate) fn interrupt_overtime(&self, person: &Id) {
        self.cancel(|overtime| overtime.interrupter.as_ref() == Some(person), true);
    }

    fn cancel(&self, wanted: impl Fn(&Overtime) -> bool, tells_chat: bool) -> Vec<String> {
        let mut flights = self.0.lock();
        let cancelled =
            flights.extract_if(.., |listed| listed.overtime.as_ref().is_some_and(&wanted));
        let mut tools = Vec::new();
        for Overtime { tool, stop, .. } in cancelled.filter_map(|listed| listed.overtime) {
            _ = stop.send(tells_chat);
            tools.push(tool);
        }
        tools
    }
}
