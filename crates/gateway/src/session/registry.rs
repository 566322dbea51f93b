//! The sessions that have a task, and the way to reach each.
//!
//! A session has at most one task. Handing over a request and retiring take the same lock, so a
//! request either reaches the task before it retires or starts the next one, and is never lost
//! between the two.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;

use super::SessionRequest;
use crate::door::Door;
use crate::ports::NotAccepted;
use crate::runtime::{Phase, Progress};
use crate::types::{SessionId, TurnId};

/// Requests that a session's task has yet to look at.
const MAILBOX: usize = 1024;

#[derive(Default)]
pub(crate) struct Registry(Mutex<HashMap<SessionId, Registered>>);

struct Registered {
    /// Boxed, because a channel takes room for 32 of them at once.
    requests: mpsc::Sender<Box<SessionRequest>>,
    activity: Arc<Mutex<Activity>>,
}

/// What a session shows to `status`. Its task writes this, and never reads it.
#[derive(Default)]
pub(super) struct Activity {
    pub(super) turn: Option<(TurnId, Arc<Progress>)>,
    /// Triggers that wait behind that turn.
    pub(super) queued: usize,
    pub(super) door: Weak<Door>,
}

/// A call that goes on without its turn.
#[derive(Clone, Debug)]
pub struct RunningCall {
    pub session: SessionId,
    pub tool: String,
    pub age: Duration,
}

#[derive(Clone, Debug)]
pub struct RunningTurn {
    pub session: SessionId,
    pub turn: TurnId,
    pub phase: String,
    pub age: Duration,
}

/// The task's end of a session's entry in the registry.
pub(crate) struct Mailbox {
    pub(super) id: SessionId,
    pub(super) requests: mpsc::Receiver<Box<SessionRequest>>,
    pub(super) activity: Arc<Mutex<Activity>>,
    registry: Arc<Registry>,
}

impl Registry {
    /// Hands a request to the session's task. If there is none, the request waits in the mailbox
    /// that is returned, for which the caller has to start one.
    pub(crate) fn submit(
        self: &Arc<Self>,
        id: &SessionId,
        request: SessionRequest,
    ) -> Result<Option<Mailbox>, NotAccepted> {
        let mut request = Box::new(request);
        let mut sessions = self.0.lock();
        if let Some(session) = sessions.get(id) {
            match session.requests.try_send(request) {
                Ok(()) => return Ok(None),
                Err(TrySendError::Full(_)) => return Err(NotAccepted(format!("{id} is flooded"))),
                // The task has ended without retiring, and a new one takes over.
                Err(TrySendError::Closed(unsent)) => request = unsent,
            }
        }
        let (sender, requests) = mpsc::channel(MAILBOX);
        _ = sender.try_send(request);
        let activity = Arc::default();
        sessions
            .insert(id.clone(), Registered { requests: sender, activity: Arc::clone(&activity) });
        Ok(Some(Mailbox { id: id.clone(), requests, activity, registry: Arc::clone(self) }))
    }

    /// Triggers that wait, behind their session's turn or for a slot.
    pub(crate) fn queued(&self) -> usize {
        let mut queued = 0;
        for session in self.0.lock().values() {
            let activity = session.activity.lock();
            queued += activity.queued;
            if activity.turn.as_ref().is_some_and(|(_, it)| it.phase() == Phase::WaitingForSlot) {
                queued += 1;
            }
        }
        queued
    }

    pub(crate) fn detached_calls(&self) -> Vec<RunningCall> {
        let mut calls = Vec::new();
        for (id, session) in self.0.lock().iter() {
            let Some(door) = session.activity.lock().door.upgrade() else { continue };
            let views = door.in_flight.detached().into_iter();
            calls.extend(views.map(|it| RunningCall {
                session: id.clone(),
                tool: it.tool,
                age: it.age,
            }));
        }
        calls
    }

    pub(crate) fn running_turns(&self) -> Vec<RunningTurn> {
        let running = |(id, session): (&SessionId, &Registered)| {
            let (turn, progress) = session.activity.lock().turn.clone()?;
            let phase = progress.phase().to_string();
            Some(RunningTurn { session: id.clone(), turn, phase, age: progress.age() })
        };
        self.0.lock().iter().filter_map(running).collect()
    }
}

impl Mailbox {
    /// Takes the session out of the registry, unless a request has just arrived. `last_step` runs
    /// before any successor can start.
    pub(super) fn retire(&self, last_step: impl FnOnce()) -> bool {
        let mut sessions = self.registry.0.lock();
        if !self.requests.is_empty() {
            return false;
        }
        last_step();
        sessions.remove(&self.id);
        true
    }
}
