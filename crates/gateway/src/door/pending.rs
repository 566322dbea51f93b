//! A call that names a tool and has readable arguments, until it is admitted or turned away.
//!
//! Admission may wait for a person and for the tool's server. Anything can change meanwhile, so all
//! is checked again after the last wait, with no wait between that check and the count.

use std::future::pending;
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::in_flight::CallHandle;
use super::questions::Forms;
use super::running::RunningCall;
use super::{CallError, CallResult, Caller, Door, Origin, approval, arguments, guard, outcome};
use crate::policy::{CallToAdmit, ToolFilter};
use crate::ports::Tools;
use crate::types::{
    BUILT_IN, CALL_TOOL, CallIntent, CallKey, Effect, FIND_TOOLS, Limit, Outcome, OutcomeKind,
    Taint, Tool, ToolPolicy,
};
use crate::util::text::HumanDuration;

/// For tools, in one turn.
const MAX_SEARCHES: usize = 32;

pub(super) struct PendingCall<'a> {
    pub(super) door: &'a Arc<Door>,
    pub(super) caller: &'a Caller<'a>,
    pub(super) number: usize,
    pub(super) tool: &'a Arc<Tool>,
    pub(super) source: &'a Arc<dyn Tools>,
    pub(super) policy: ToolPolicy,
    pub(super) intent: Arc<CallIntent>,
    pub(super) key: CallKey,
    pub(super) payer: String,
    /// The tool, if the model that calls it was not shown its definition.
    pub(super) unseen: Option<Arc<Tool>>,
    /// The untrusted text for which the guard demands approval. Empty if it demands none.
    pub(super) taints: Vec<Taint>,
    /// For a note or a job that the call makes.
    pub(super) mark: Option<Taint>,
}

/// What becomes of a valid call.
pub(super) enum Admission {
    /// It gets the outcome of an identical call that is over.
    Replay(Outcome),
    /// It shares an identical call that is in flight.
    Join(CallHandle),
    Send(CallHandle, Forms),
}

impl<'a> PendingCall<'a> {
    pub(super) fn read(
        door: &'a Arc<Door>,
        caller: &'a Caller<'a>,
        number: usize,
        name: &str,
        arguments: &str,
    ) -> Result<Self, CallError> {
        let Some(tool) = caller.allowed.find(name) else {
            let can_search = caller.origin == Origin::Model && caller.allowed.offer.deferred > 0;
            let hint =
                if can_search { format!("Look for it with {FIND_TOOLS}.") } else { String::new() };
            return Err(CallError::no_such_tool().and(&hint));
        };
        if tool.name == CALL_TOOL {
            let message =
                "Give another tool's name in `name`, and all its arguments in `arguments`.";
            return Err(CallError::new(OutcomeKind::Invalid, message));
        }
        let source = door.services.router.source_of(tool).ok_or_else(CallError::no_such_tool)?;
        let mut policy =
            source.policy(tool, &caller.agent.settings).ok_or_else(CallError::no_such_tool)?;
        let is_unseen = caller.origin == Origin::Model && !caller.allowed.offer.has(tool);
        let unseen = is_unseen.then(|| Arc::clone(tool));
        let mut arguments = arguments::parse(arguments).map_err(|error| {
            error.and(&outcome::schema_of(unseen.as_deref(), caller.agent.max_result_chars()))
        })?;
        if caller.origin == Origin::Model {
            arguments::fit(&mut arguments, &tool.schema, policy.effect);
        }
        policy.effect = source.effect(tool, &arguments).unwrap_or(policy.effect);
        if caller.origin == Origin::Watch {
            if policy.effect == Effect::Writes {
                return Err(CallError::denied("it writes, and a watch may only read"));
            }
            // To watch a tool is to say that it reads.
            policy.effect = Effect::Reads;
        }
        let (taints, mark) = guard::judge(door, caller, &policy);
        policy.needs_approval |= !taints.is_empty();
        let intent = Arc::new(CallIntent {
            tool: tool.name.clone(),
            server: tool.server.clone(),
            arguments,
            effect: policy.effect,
            allowance: policy.allowance().into(),
            cost: policy.cost,
        });
        let key = CallKey::of(&intent);
        let payer = caller.principal.payer();
        Ok(Self {
            door,
            caller,
            number,
            tool,
            source,
            policy,
            intent,
            key,
            payer,
            unseen,
            taints,
            mark,
        })
    }

    pub(super) async fn admit(&self) -> Result<Admission, CallError> {
        let Caller { place, deadline, verdicts, .. } = *self.caller;
        let _guard = if self.has_own_timeout() { Some(deadline.keep_off()) } else { None };
        if let Some(admission) = self.check()? {
            return Ok(admission);
        }
        if self.is_crowded_out()
            && let Some(admission) = Box::pin(self.wait_behind_approvals()).await?
        {
            return Ok(admission);
        }
        let mut approval = None;
        if self.policy.needs_approval {
            let place = place.ok_or_else(|| CallError::denied(approval::NOBODY_TO_ASK))?;
            let ask = approval::ask(self, place);
            approval = Some(Box::pin(verdicts.approval(&self.key, ask)).await?);
        }
        self.wait_for_server().await?;
        if let Some(admission) = self.check()? {
            return Ok(admission);
        }
        if approval.as_ref().is_some_and(|approval| !approval.spend()) {
            return Err(CallError::denied("an identical call has used the approval"));
        }
        if !self.intent.is_step()
            && self.door.budgets.searches_made(self.caller.turn) >= MAX_SEARCHES
        {
            let message = "That is too many searches. Use the tools that you have found.";
            return Err(CallError::new(OutcomeKind::Invalid, message));
        }
        self.door.budgets.admit(&self.for_budgets()).map_err(CallError::refused)?;
        let (handle, forms) = RunningCall::start(self);
        Ok(Admission::Send(handle, forms))
    }

    /// The way to answer this call without sending it, if there is one. An error if it may not be
    /// sent.
    fn check(&self) -> Result<Option<Admission>, CallError> {
        let Door { in_flight, budgets, services, .. } = &**self.door;
        // By the current settings, which may not be those that the turn began with.
        let Caller { principal, origin, agent, .. } = *self.caller;
        let settings = services.settings.get();
        let filter = match origin {
            Origin::Watch => ToolFilter::Watch(services.permissions.rank(principal)),
            Origin::Model | Origin::Direct => services.permissions.tool_filter(principal),
        };
        let settings = settings.of_agent(&agent.name);
        if filter.admit(self.tool, self.source.policy(self.tool, settings), settings).is_none() {
            return Err(CallError::no_such_tool());
        }
        // Joining it would make the turn wait after all.
        if origin == Origin::Model && in_flight.is_in_background(&self.key) {
            return Ok(Some(Admission::Replay(outcome::of_background(&self.tool.name))));
        }
        if let Some(handle) = in_flight.join(&self.key, self.policy.repeatable) {
            return Ok(Some(Admission::Join(handle)));
        }
        if let Some(outcome) = self.known_outcome() {
            return Ok(Some(Admission::Replay(outcome)));
        }
        budgets.check(&self.for_budgets()).map_err(CallError::refused)?;
        Ok(None)
    }

    fn known_outcome(&self) -> Option<Outcome> {
        let Door { log, budgets, .. } = &**self.door;
        match self.caller.origin {
            Origin::Watch => None,
            Origin::Model => {
                log.read(|state| state.repeats.recall(&self.key, self.policy.repeatable).cloned())
            }
            // Once a budget is spent, a direct caller is always told so.
            Origin::Direct if budgets.limit_on_calls(&self.payer, self.policy.cost).is_some() => {
                None
            }
            Origin::Direct => log.read(|state| {
                let allowance = self.policy.allowance();
                state.unknown_outcomes.recall(&self.key, allowance, log.clock.now()).cloned()
            }),
        }
    }

    fn for_budgets(&self) -> CallToAdmit<'_> {
        CallToAdmit {
            turn: self.caller.turn,
            number: self.number,
            intent: &self.intent,
            payer: &self.payer,
            max_calls: self.caller.agent.settings.turn.max_tool_calls,
        }
    }

    /// Whether the calls that people are being asked about could use up all that may still be made.
    fn is_crowded_out(&self) -> bool {
        let Caller { turn, agent, verdicts, .. } = *self.caller;
        let reserved = verdicts.reserved_calls();
        reserved > 0
            && !verdicts.has(&self.key)
            && reserved >= self.door.budgets.calls_left(turn, agent.settings.turn.max_tool_calls)
    }

    /// Lets those calls go first. This one is then refused by their limit, unless some were not made.
    async fn wait_behind_approvals(&self) -> Result<Option<Admission>, CallError> {
        self.caller.verdicts.none_reserved().await;
        if let Some(admission) = self.check()? {
            return Ok(Some(admission));
        }
        if self.caller.deadline.is_past_tool_cutoff() {
            return Err(CallError::refused(Limit::Time));
        }
        if self.policy.needs_approval {
            // One round waits for people once.
            let why = "too many calls needed approval at once, so nobody was asked";
            return Err(CallError::denied(why));
        }
        Ok(None)
    }

    /// Waiting for a server to start costs the call none of its allowance.
    async fn wait_for_server(&self) -> Result<(), CallError> {
        let now = Instant::now();
        let mut until = now + self.policy.connect_timeout;
        if !self.has_own_timeout() {
            until = until.min(self.caller.deadline.tool_cutoff());
        }
        let Ok(ready) = timeout_at(until, self.source.ready(self.tool)).await else {
            let too_slow = format!("its server did not start in {}", HumanDuration(until - now));
            return Err(CallError::not_sent(&too_slow).after(until - now));
        };
        ready.map_err(|reason| CallError::not_sent(&reason))
    }

    /// Waits for the outcome. A call's own timeout keeps the deadline off for as long as that timer
    /// bounds the call, and so not while the call waits for the disk.
    pub(super) async fn follow(&self, handle: CallHandle) -> CallResult {
        if !self.has_own_timeout() {
            return handle.await;
        }
        let mut is_out = handle.is_out();
        let guard_while_out = async {
            while is_out.wait_for(|is_out| *is_out).await.is_ok() {
                let _guard = self.caller.deadline.keep_off();
                _ = is_out.wait_for(|is_out| !is_out).await;
                if is_out.has_changed().is_err() {
                    break;
                }
            }
            pending().await
        };
        tokio::select! {
            biased;
            result = handle => result,
            never = guard_while_out => never,
        }
    }

    /// Waits for someone else's call, which its own allowance bounds.
    pub(super) async fn wait_for_identical(
        &self,
        handle: CallHandle,
    ) -> Result<CallResult, CallError> {
        if self.has_own_timeout() {
            return Ok(self.follow(handle).await);
        }
        tokio::select! {
            biased;
            result = handle => Ok(result),
            () = self.caller.deadline.until_tool_cutoff() => {
                Err(CallError::unknown("the identical call has not finished"))
            }
        }
    }

    /// Whether a new message sends it to the background, since a person has approved it.
    pub(super) fn outlives_new_message(&self) -> bool {
        // A note or a job is stored at once, so the message waits for that instead.
        let is_brief = self.tool.server == BUILT_IN && !self.policy.interruptible;
        self.policy.needs_approval && self.caller.asker.is_some() && !is_brief
    }

    /// Only a timeout that the operator wrote may carry a call past the turn's tool cutoff.
    fn has_own_timeout(&self) -> bool {
        self.policy.timeout.is_some()
    }
}
