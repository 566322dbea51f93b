//! The one door: every tool call is admitted, counted, timed and recorded here, whoever makes it.
//!
//! [`Door::call`] is the only way in. A call is first *pending* (`pending`): its name and arguments are
//! read, and access, repeats, budgets, the `guard` and approval are checked. It then either ends without being
//! sent (`unsent`), or is *running* (`running`) at the source that the `router` names, and may put
//! `questions` to the person who asked. A write that times out, and a call that goes to the background,
//! are *detached* and go on without their turn. On every path the journal gets exactly one outcome for
//! it, unless it is dropped while still pending, when it has done nothing.

mod admitted;
mod approval;
mod arguments;
mod detached;
mod guard;
mod in_flight;
mod outcome;
mod pending;
mod questions;
mod router;
mod running;
mod unsent;

use std::borrow::Cow;
use std::future;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Notify;

use crate::delivery::Delivery;
use crate::policy::{Agent, Approvals, Budgets, Permissions};
use crate::ports::Measure;
use crate::runtime::{CurrentSettings, Deadline, Interrupt, Progress, SessionLog, SessionTasks};
use crate::state::Awaited;
use crate::toolset::Toolset;
use crate::types::{Asker, Event, Limit, Millis, Outcome, Place, Principal, TurnId};
pub use admitted::{Admitted, CallContext};
pub(crate) use approval::Verdicts;
pub(crate) use in_flight::DetachedView;
use in_flight::InFlight;
pub(crate) use outcome::{CallError, NAME_CHARS};
use pending::{Admission, PendingCall};
pub use questions::Questions;
pub(crate) use router::ToolRouter;
use unsent::Unsent;

/// What all sessions' doors have in common.
pub(crate) struct DoorServices {
    pub(crate) router: Arc<ToolRouter>,
    pub(crate) permissions: Permissions,
    pub(crate) approvals: Arc<Approvals>,
    pub(crate) settings: CurrentSettings,
}

/// One session's door.
pub(crate) struct Door {
    log: Arc<SessionLog>,
    budgets: Arc<Budgets>,
    delivery: Arc<Delivery>,
    tasks: SessionTasks,
    services: DoorServices,
    /// Held while a person is asked, so that a typed answer can belong to only one question.
    asking: tokio::sync::Mutex<()>,
    pub(crate) in_flight: InFlight,
    /// Notified when a background call has ended, and needs a turn.
    pub(crate) on_call_to_report: Notify,
}

/// Who calls, and under which limits.
pub(crate) struct Caller<'a> {
    pub(crate) turn: TurnId,
    pub(crate) origin: Origin,
    pub(crate) principal: &'a Principal,
    /// Where to ask for approval, and to say how a late call ends. None for an `/mcp` client.
    pub(crate) place: Option<&'a Place>,
    /// Whom a background call would report to. None where no person waits for a turn, so that no
    /// call need go to the background.
    pub(crate) asker: Option<&'a Asker>,
    pub(crate) agent: &'a Agent,
    /// The tools that may be called, whether or not the model was offered them.
    pub(crate) allowed: &'a Arc<Toolset>,
    pub(crate) deadline: &'a Deadline,
    pub(crate) progress: &'a Progress,
    pub(crate) verdicts: &'a Verdicts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Model,
    /// `/tool` or `/mcp`.
    Direct,
    /// A job's `watch`.
    Watch,
}

/// An outcome, with the server's own result where one has just come.
#[derive(Clone, Debug)]
pub(crate) struct CallResult {
    pub(crate) outcome: Outcome,
    pub(crate) raw: Option<Bytes>,
}

impl From<Outcome> for CallResult {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, raw: None }
    }
}

impl Door {
    pub(crate) fn new(
        log: Arc<SessionLog>,
        budgets: Arc<Budgets>,
        delivery: Arc<Delivery>,
        tasks: SessionTasks,
        services: DoorServices,
    ) -> Self {
        Self {
            log,
            budgets,
            delivery,
            tasks,
            services,
            asking: tokio::sync::Mutex::default(),
            in_flight: InFlight::default(),
            on_call_to_report: Notify::new(),
        }
    }

    /// The tools that `principal` may call through `agent`, as things stand now.
    pub(crate) fn allowed(&self, principal: &Principal, agent: &Agent) -> Arc<Toolset> {
        let DoorServices { router, permissions, .. } = &self.services;
        router.toolset(permissions.tool_filter(principal), &agent.settings)
    }

    /// Makes the caller's call with that `number`, or answers it without sending it. Either way the
    /// journal gets its outcome.
    pub(crate) async fn call(
        self: &Arc<Self>,
        caller: &Caller<'_>,
        number: usize,
        name: &str,
        arguments: &str,
    ) -> CallResult {
        // `turngate audit` runs where the secrets may be unset, so it cannot remove them itself.
        if let Cow::Owned(text) = caller.agent.settings.secrets.redact(arguments) {
            self.log.record(caller.turn, Event::ArgumentsRedacted { call: number, text });
        }
        let unsent = Unsent::new(&self.log, caller, number, name);
        let call = match PendingCall::read(self, caller, number, name, arguments) {
            Ok(call) => call,
            Err(invalid) => return unsent.end(Err(invalid)),
        };
        if caller.deadline.is_past_tool_cutoff() {
            return unsent.end(Err(CallError::refused(Limit::Time)));
        }
        let interrupt_asked = &caller.deadline.interrupt_asked;
        let Some(admission) = interrupt_asked.run_until_cancelled(call.admit()).await else {
            // A new message waits for the calls that were sent, and drops this one with the turn.
            return future::pending().await;
        };
        let _deferred = match admission {
            _ if !call.policy.interruptible => Some(Interrupt::Cancel),
            Ok(Admission::Send(..)) if call.outlives_new_message() => Some(Interrupt::Cancel),
            Ok(Admission::Send(..)) => Some(Interrupt::Steer),
            _ => None,
        }
        .map(|interrupt| caller.deadline.defer(interrupt));
        match admission {
            // The running call records its own outcome, also if we stop waiting.
            Ok(Admission::Send(handle, forms)) => tokio::select! {
                biased;
                result = call.follow(handle) => result,
                never = questions::serve(&call, forms) => match never {},
            },
            Ok(Admission::Join(handle)) => {
                let unsent = unsent.join(&call.intent);
                unsent.end(call.wait_for_identical(handle).await)
            }
            // No intent is stored for it, and the history may never have had the first result.
            Ok(Admission::Replay(outcome)) => {
                let taints = call.intent.taints(&outcome);
                unsent.end(Ok(Outcome { taints, ..outcome }.into()))
            }
            Err(refusal) => unsent.end(Err(refusal)),
        }
    }

    /// Gives an outcome to each call that was out when the process last ended.
    pub(crate) fn close_calls_cut_off(&self) {
        let calls_out = self.log.read(|state| state.calls_out.clone());
        for ((turn, call), Awaited { intent, joined }) in calls_out {
            let tool = &intent.tool;
            let outcome = Outcome { repeat: joined, ..outcome::of_restart(tool) };
            self.log.measure(if joined {
                Measure::Repeat { tool }
            } else {
                Measure::Call { tool, outcome: outcome.kind, took: None, cost: intent.cost }
            });
            self.log.record(turn, Event::CallEnded { call, outcome, took: Millis::default() });
        }
        detached::close_cut_off(self);
    }
}
