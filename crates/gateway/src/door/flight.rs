//! One admitted call, from its intent in the journal to its outcome there.

use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::Caller;
use super::outcome::{self, Mishap};
use super::policy::{DEFAULT_ALLOWANCE, Policy};
use crate::event::{CallIntent, Event, Outcome};
use crate::journal::{Hazard, TurnId};
use crate::session::Session;
use crate::tools::{Admitted, Called, Effect, Tool};

/// Dropping a flight cancels its call, and records that.
pub(super) struct Flight {
    session: Arc<Session>,
    turn: TurnId,
    call: usize,
    intent: Arc<CallIntent>,
    last_call: Instant,
    most_chars: usize,
    sent_at: Option<Instant>,
    landed: bool,
}

impl Flight {
    pub(super) fn admit(caller: &Caller<'_>, call: usize, intent: Arc<CallIntent>) -> Self {
        caller.session.record(caller.turn, Event::CallSent { call, intent: Arc::clone(&intent) });
        let settings = caller.settings;
        Self {
            session: Arc::clone(caller.session),
            turn: caller.turn,
            call,
            intent,
            last_call: caller.control.last_call(),
            most_chars: settings.turn.max_result_chars.min(settings.model.context_tokens),
            sent_at: None,
            landed: false,
        }
    }

    pub(super) async fn fly(mut self, tool: Arc<Tool>, policy: Policy) -> Outcome {
        let reads = policy.effect == Effect::Reads;
        self.session.secure(if reads { Hazard::Crash } else { Hazard::PowerCut }).await;
        let sent_at = *self.sent_at.insert(Instant::now());
        let progress = Arc::new(Notify::new());
        let admitted = Admitted {
            tool,
            arguments: self.intent.arguments.clone(),
            turn: self.turn.to_string(),
            progress: Arc::clone(&progress),
        };
        let called = tokio::select! {
            biased;
            called = self.session.shared.tools.call(admitted) => Some(called),
            () = self.allowance_spent(&policy, &progress) => None,
        };
        self.land(match called {
            Some(Called::Done(output)) => Ok(outcome::of_reply(&output, self.most_chars)),
            Some(Called::NotSent(reason)) => Err(Mishap::not_sent(&reason)),
            Some(Called::Unknown(reason)) => Err(Mishap::unknown(&reason)),
            None => {
                let limit = policy.timeout.unwrap_or(sent_at.elapsed());
                Err(Mishap::unknown("no reply came in time").at_limit(limit))
            }
        })
    }

    async fn allowance_spent(&self, policy: &Policy, progress: &Notify) {
        if let Some(written) = policy.timeout {
            return sleep(written).await;
        }
        let renewed = || self.last_call.min(Instant::now() + DEFAULT_ALLOWANCE);
        while Instant::now() < self.last_call
            && timeout_at(renewed(), progress.notified()).await.is_ok()
        {}
    }

    fn land(&mut self, result: Result<Outcome, Mishap>) -> Outcome {
        self.landed = true;
        let took = self.sent_at.map(|then| then.elapsed()).unwrap_or_default();
        let outcome = result.unwrap_or_else(|mishap| mishap.outcome(&self.intent.tool, took));
        let event =
            Event::CallEnded { call: self.call, outcome: outcome.clone(), took: took.into() };
        self.session.record(self.turn, event);
        outcome
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if !self.landed {
            let mishap = if self.sent_at.is_some() { Mishap::unknown } else { Mishap::not_sent };
            self.land(Err(mishap("it was cancelled")));
        }
    }
}
