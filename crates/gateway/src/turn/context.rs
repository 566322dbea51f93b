//! What the steps that ask a model or read a file have in common. They can neither post nor call.

use std::time::Duration;

use tokio::time::Instant;

use super::TurnParts;
use crate::policy::{Agent, Budgets};
use crate::runtime::{Deadline, Phase, Progress, SessionLog};
use crate::state::History;
use crate::types::{Event, Resource, TurnId};
use crate::util::memory::{MemoryBudget, Reservation};

/// A shorter wait is not worth an entry in the journal.
pub(super) const NOTABLE_WAIT: Duration = Duration::from_millis(50);

pub(super) struct TurnContext<'a> {
    pub(super) id: TurnId,
    pub(super) agent: &'a Agent,
    pub(super) log: &'a SessionLog,
    pub(super) budgets: &'a Budgets,
    pub(super) payer: String,
    pub(super) deadline: &'a Deadline,
    pub(super) progress: &'a Progress,
    pub(super) memory: &'a MemoryBudget,
    /// The episode was over before this turn began, so the turn answers without tools.
    pub(super) is_episode_over: bool,
}

impl<'a> TurnContext<'a> {
    pub(super) fn new(parts: &'a TurnParts, is_episode_over: bool) -> Self {
        let TurnParts { open, agent, log, budgets, deadline, progress, memory, .. } = parts;
        let payer = open.trigger.principal.payer();
        Self {
            id: open.id,
            agent,
            log,
            budgets,
            payer,
            deadline,
            progress,
            memory,
            is_episode_over,
        }
    }

    pub(super) fn record(&self, event: Event) {
        self.log.record(self.id, event);
    }

    pub(super) fn history<T>(&self, look: impl FnOnce(&History) -> T) -> T {
        self.log.read(|state| look(&state.history))
    }

    pub(super) fn history_bytes(&self) -> usize {
        self.history(History::bytes)
    }

    /// Waits for room in the memory budget.
    pub(super) async fn reserve(&self, bytes: usize) -> Reservation {
        let _timed = self.time_wait(Resource::Memory);
        let phase = self.progress.phase();
        self.progress.enter(Phase::WaitingForMemory);
        let room = self.memory.reserve(bytes).await;
        self.progress.enter(phase);
        room
    }

    pub(super) fn time_wait(&self, resource: Resource) -> TimedWait<'a> {
        TimedWait { log: self.log, turn: self.id, resource, began: Instant::now() }
    }
}

/// Records a wait, however it ends.
pub(super) struct TimedWait<'a> {
    log: &'a SessionLog,
    turn: TurnId,
    resource: Resource,
    began: Instant,
}

impl Drop for TimedWait<'_> {
    fn drop(&mut self) {
        let took = self.began.elapsed();
        if took >= NOTABLE_WAIT {
            let waited = Event::Waited { resource: self.resource, took: took.into() };
            self.log.record(self.turn, waited);
        }
    }
}
