//! A session's turns that need the model: the one that runs, and the choice of the next.
//!
//! The queue itself is the state's open prompts, so it survives a restart. Only the running turn is
//! held here, and it is always the first of them.

use std::future::pending;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span};

use super::registry::Activity;
use super::{Session, ending};
use crate::policy::Agent;
use crate::runtime::{CancelCause, Deadline, Interrupt, Progress};
use crate::state::{Next, OpenTurn, State};
use crate::turn::{self, Ending, TurnParts};
use crate::types::{
    Cause, DEFAULT_AGENT, Event, Occasion, OnNewMessage, Principal, TurnError, TurnId,
};
use crate::util::clock::between;

/// A turn that was running in this many crashes may be their cause.
const MAX_CRASHES: usize = 2;

pub(super) struct TurnQueue<'a> {
    session: &'a Session,
    running: Option<Running>,
    activity: Arc<Mutex<Activity>>,
}

struct Running {
    id: TurnId,
    deadline: Arc<Deadline>,
    progress: Arc<Progress>,
    task: AbortOnDropHandle<Ending>,
}

impl<'a> TurnQueue<'a> {
    pub(super) fn new(session: &'a Session, activity: Arc<Mutex<Activity>>) -> Self {
        activity.lock().door = Arc::downgrade(&session.door);
        Self { session, running: None, activity }
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// What the running turn is doing.
    pub(super) fn progress(&self) -> Option<&Progress> {
        self.running.as_ref().map(|running| &*running.progress)
    }

    /// Such a turn needs no key: the call's end is in the journal, and asks for it until it is open.
    pub(super) fn open_turns_for_ended_calls(&self) {
        let Session { log, services, .. } = self.session;
        while let Some(call) = log.read(|state| state.late_calls.next_to_report().cloned()) {
            let at = log.clock.now();
            let place = call.asker.person.place.clone();
            let zone = services.zones.of(&call.asker.person).offset_at(at);
            let occasion = Occasion { cause: Cause::CallEnded(call), place, at, zone };
            log.record(TurnId::random(), Event::Triggered(occasion.into()));
        }
    }

    /// Ends the prompts at the front that need not run, and starts the first that does.
    pub(super) async fn start_next(&mut self) {
        let Session { log, services, .. } = self.session;
        while let Some(overtaken) = log.read(State::overtaken_run) {
            ending::finish(self.session, overtaken, &Ending::Merged).await;
        }
        while self.running.is_none()
            && !services.tasks.is_closing()
            && !self.is_waiting_for_delivery()
        {
            let Some(turn) = log.read(|state| state.prompts().next().cloned()) else { break };
            if self.is_allowed(&turn) {
                // Even a turn that ends at once starts, so that its input enters the history.
                log.record(turn.id, Event::Started);
            }
            self.run_or_end(turn.id).await;
        }
        let open = log.read(|state| state.prompts().count());
        self.activity.lock().queued = open.saturating_sub(self.is_running().into());
    }

    /// A job's run waits until its last report is delivered. So while a chat cannot be reached, its
    /// jobs ask no model, and their runs become one.
    pub(super) fn is_waiting_for_delivery(&self) -> bool {
        let Session { log, services, .. } = self.session;
        log.id.job().is_some()
            && !self.is_running()
            && !services.tasks.is_closing()
            && log.read(|state| !state.open.is_empty() && state.outbox.front().is_some())
    }

    /// For a turn whose `Started` has just been recorded, if it was allowed then.
    pub(super) async fn run_or_end(&mut self, id: TurnId) {
        let log = &self.session.log;
        let Some(turn) = log.open_turn(id) else { return };
        if !self.is_allowed(&turn) {
            let ending = match turn.trigger.principal {
                Principal::JobOf(_) => Ending::Failed(TurnError::MayNotSchedule),
                _ => Ending::Stopped,
            };
            return ending::finish(self.session, id, &ending).await;
        }
        let agent = self.session.route(&turn);
        turn::bound_history(log, &agent, id);
        match self.ending_without_running(&turn) {
            Some(ending) => ending::finish(self.session, id, &ending).await,
            None => self.spawn(turn, agent),
        }
    }

    /// Access may have been withdrawn while the trigger waited. Where a job's maker's roles have a
    /// say, the turn itself judges, once it has looked them up.
    fn is_allowed(&self, turn: &OpenTurn) -> bool {
        let (principal, permissions) =
            (&turn.trigger.principal, &self.session.services.permissions);
        matches!(principal, Principal::JobOf(maker) if permissions.depend_on_roles(maker))
            || (!turn.withdrawn && permissions.allows(principal))
    }

    fn ending_without_running(&self, turn: &OpenTurn) -> Option<Ending> {
        // The run that has just started is no crash.
        let crashes = turn.runs.saturating_sub(1);
        if self.is_superseded(turn.id) {
            Some(Ending::Interrupted)
        } else if let Next::Answer(reply) = self.session.log.read(|state| state.history.next()) {
            // The turn had its answer when the process ended.
            Some(Ending::Answered(reply))
        } else if turn.trigger.words_to_post().is_some() {
            // Its words are posted however late, and no crash can have been its fault.
            None
        } else if crashes >= MAX_CRASHES {
            Some(Ending::Failed(TurnError::Crashes))
        } else if is_stale(self.session, turn) {
            Some(if turn.trigger.run().is_some() {
                Ending::Missed
            } else {
                Ending::Failed(TurnError::Stale)
            })
        } else {
            None
        }
    }

    fn spawn(&mut self, open: OpenTurn, agent: Arc<Agent>) {
        let Session { services, log, budgets, delivery, door, tasks } = self.session;
        let id = open.id;
        budgets.close_episode_if_due(Some(id));
        let deadline = Arc::new(Deadline::new(&tasks.halt, &agent.settings.turn));
        let progress = Arc::new(Progress::new());
        let parts = TurnParts {
            open,
            agent,
            deadline: Arc::clone(&deadline),
            progress: Arc::clone(&progress),
            log: Arc::clone(log),
            budgets: Arc::clone(budgets),
            delivery: Arc::clone(delivery),
            door: Arc::clone(door),
            router: Arc::clone(&services.router),
            agents: Arc::clone(&services.agents),
            permissions: services.permissions.clone(),
            jobs: Arc::clone(&services.jobs),
            memories: Arc::clone(&services.memories),
            documents: Arc::clone(&services.documents),
            lines: Arc::clone(&services.lines),
            slots: Arc::clone(&services.slots),
            unattended_slots: Arc::clone(&services.unattended_slots),
            memory: services.memory.clone(),
        };
        let span = info_span!("turn", session = %log.id, turn = %id);
        let task = tasks.spawn_with_handle(turn::run(parts).instrument(span));
        self.set_running(Some(Running { id, deadline, progress, task }));
    }

    /// Returns the turn that was running.
    fn set_running(&mut self, running: Option<Running>) -> Option<Running> {
        self.activity.lock().turn = running.as_ref().map(|it| (it.id, Arc::clone(&it.progress)));
        std::mem::replace(&mut self.running, running)
    }

    pub(super) fn interrupt_if_superseded(&self) {
        if let Some(running) = &self.running
            && self.is_superseded(running.id)
        {
            let steers = self.on_new_message(running.id) == OnNewMessage::Steer;
            running.deadline.interrupt(if steers { Interrupt::Steer } else { Interrupt::Cancel });
        }
    }

    /// Whether a later prompt from the same author replaces this turn, or continues its input.
    fn is_superseded(&self, id: TurnId) -> bool {
        let interrupts = self.on_new_message(id) != OnNewMessage::Queue;
        self.session.log.read(|state| {
            state.turn(id).is_some_and(|turn| {
                state.successor(turn).is_some_and(|next| {
                    interrupts || next.trigger.replaces == Some(id) || turn.is_continued_by(next)
                })
            })
        })
    }

    /// By the current settings of that turn's agent.
    fn on_new_message(&self, id: TurnId) -> OnNewMessage {
        let Session { log, services, .. } = self.session;
        let agent = log.read(|state| state.turn(id)?.agent.clone());
        services
            .settings
            .get()
            .of_agent(agent.as_deref().unwrap_or(DEFAULT_AGENT))
            .turn
            .on_new_message
    }

    pub(super) fn cancel(&self, cause: CancelCause) {
        if let Some(running) = &self.running {
            running.deadline.cancel(cause);
        }
    }

    /// The running turn's ending; never, if no turn runs. [`Self::finish`] or [`Self::discard`] must
    /// follow.
    pub(super) async fn ended(&mut self) -> Ending {
        match &mut self.running {
            Some(running) => (&mut running.task).await.unwrap_or(Ending::Failed(TurnError::Bug)),
            None => pending().await,
        }
    }

    pub(super) async fn finish(&mut self, ending: &Ending) {
        let Some(running) = self.set_running(None) else { return };
        ending::finish(self.session, running.id, ending).await;
    }

    /// Lets go of the running turn and leaves it open, for the caller to end.
    pub(super) fn discard(&mut self) {
        self.set_running(None);
    }
}

impl Drop for TurnQueue<'_> {
    /// A session that fails is started again with the same [`Activity`].
    fn drop(&mut self) {
        self.discard();
    }
}

/// Whether the trigger grew older than `catch_up` while we were away. Waiting in the queue does not
/// count, except for a run, which is due at a time. The end of a call is news whenever it is told.
pub(super) fn is_stale(session: &Session, turn: &OpenTurn) -> bool {
    let services = &session.services;
    let until = match &turn.trigger {
        trigger if trigger.ended_call().is_some() => return false,
        trigger if trigger.run().is_some() => services.clock.now(),
        _ => turn.received_at.max(services.started_at()),
    };
    let age = between(turn.trigger.input.sent_at, until);
    age.saturating_sub(turn.trigger.clock_lead) > services.settings.get().session.catch_up
}
