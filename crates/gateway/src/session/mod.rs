//! One conversation, for as long as it has work.
//!
//! A session that is idle has no task. A request starts one (`registry`), which takes the session's
//! state from memory or the journal (`supervisor`) and runs its loop (`task`). The loop starts one turn
//! at a time (`queue`), answers commands (`commands`), and gives every trigger its ending (`ending`).

mod commands;
mod direct;
mod ending;
mod failures;
mod forget;
mod job_commands;
mod memory_commands;
mod queue;
mod registry;
mod requests;
mod services;
mod slow_replies;
mod stop;
mod submit;
mod supervisor;
mod task;
mod unattended_ending;
mod usage_command;

use std::sync::Arc;

use tokio::sync::oneshot;

use crate::delivery::Delivery;
use crate::door::Door;
use crate::policy::{Agent, Budgets};
use crate::ports::NotErased;
use crate::runtime::{SessionLog, SessionTasks};
use crate::state::OpenTurn;
use crate::types::{DEFAULT_AGENT, Event, SessionId, Trigger};
pub use failures::FailedSession;
pub(crate) use registry::Registry;
pub use registry::{RunningCall, RunningTurn};
pub(crate) use requests::{ClientCall, Receipt, SessionRequest};
pub use requests::{ClientCallResult, EpisodeView};
pub use services::Parts;
pub(crate) use services::Services;

/// The parts of one loaded session. The layers beneath never see it: each is handed the parts that
/// it needs.
struct Session {
    services: Arc<Services>,
    log: Arc<SessionLog>,
    budgets: Arc<Budgets>,
    delivery: Arc<Delivery>,
    door: Arc<Door>,
    tasks: SessionTasks,
}

impl Session {
    fn new(services: &Arc<Services>, id: &SessionId) -> Self {
        let Services { journal, meter, settings, clock, ledger, .. } = &**services;
        let tasks = services.tasks.for_session();
        let log = Arc::new(SessionLog::new(
            id.clone(),
            Arc::clone(journal),
            Arc::clone(meter),
            settings.clone(),
            clock.clone(),
        ));
        let budgets =
            Arc::new(Budgets::new(Arc::clone(&log), Arc::clone(ledger), settings.clone()));
        let delivery =
            Arc::new(Delivery::new(Arc::clone(&log), services.for_delivery(), tasks.halt.clone()));
        let door = Arc::new(Door::new(
            Arc::clone(&log),
            Arc::clone(&budgets),
            Arc::clone(&delivery),
            tasks.clone(),
            services.for_door(),
        ));
        Self { services: Arc::clone(services), log, budgets, delivery, door, tasks }
    }

    /// The turn's agent, which is journalled so that a restart finds the same one if it still exists.
    fn route(&self, turn: &OpenTurn) -> Arc<Agent> {
        let Trigger { principal, place, .. } = &*turn.trigger;
        let earlier = turn.agent.as_deref().and_then(|name| self.services.agents.named(name));
        let agent = earlier.unwrap_or_else(|| self.services.agent_for(principal, place));
        if agent.name != turn.agent.as_deref().unwrap_or(DEFAULT_AGENT) {
            self.log.record(turn.id, Event::Routed { agent: agent.name.clone() });
        }
        agent
    }

    /// Returns once no turn or call runs, and all has been delivered. Delivery starts no task, so
    /// that order is enough.
    async fn idle(&self) {
        self.tasks.idle().await;
        self.delivery.idle().await;
    }

    /// Takes the session out of every later load, and has it erased beside its task: its next
    /// message would otherwise keep the platform waiting. False if the journal still has it.
    async fn forget(&self, reply: oneshot::Sender<Result<usize, NotErased>>) -> bool {
        match self.log.forget().await {
            Ok(erasing) => {
                self.services.tasks.spawn(async move { _ = reply.send(erasing.await) });
                true
            }
            Err(error) => {
                _ = reply.send(Err(error));
                false
            }
        }
    }
}
