//! Records the outcome of a call that sends nothing of its own.

use std::sync::Arc;

use tokio::time::Instant;

use super::outcome::{CallError, as_repeat};
use super::{CallResult, Caller};
use crate::ports::Measure;
use crate::runtime::SessionLog;
use crate::types::{CallIntent, Event};

pub(super) struct Unsent<'a> {
    log: &'a SessionLog,
    caller: &'a Caller<'a>,
    number: usize,
    name: &'a str,
    began: Instant,
    /// The call waits for an identical one, and so has an unknown outcome if it is dropped.
    is_waiting: bool,
}

impl<'a> Unsent<'a> {
    pub(super) fn new(
        log: &'a SessionLog,
        caller: &'a Caller<'a>,
        number: usize,
        name: &'a str,
    ) -> Self {
        Self { log, caller, number, name, began: Instant::now(), is_waiting: false }
    }

    pub(super) fn join(mut self, intent: &Arc<CallIntent>) -> Self {
        let joined = Event::CallJoined { call: self.number, intent: Arc::clone(intent) };
        self.log.record(self.caller.turn, joined);
        self.is_waiting = true;
        self
    }

    /// Ends the call with an identical one's outcome, or with what kept it from having any.
    pub(super) fn end(mut self, result: Result<CallResult, CallError>) -> CallResult {
        self.record(result)
    }

    fn record(&mut self, result: Result<CallResult, CallError>) -> CallResult {
        let is_repeat = std::mem::take(&mut self.is_waiting) || result.is_ok();
        let took = self.began.elapsed();
        let CallResult { outcome, raw } =
            result.unwrap_or_else(|error| error.outcome(self.name, took).into());
        let outcome = if is_repeat { as_repeat(outcome, self.caller.origin) } else { outcome };
        let known = self.caller.allowed.find(self.name).map(|tool| tool.name.as_str());
        self.log.measure(match known {
            Some(name) if is_repeat => Measure::Repeat { tool: name },
            _ => Measure::CallDeclined { tool: known, outcome: outcome.kind },
        });
        let ended =
            Event::CallEnded { call: self.number, outcome: outcome.clone(), took: took.into() };
        self.log.record(self.caller.turn, ended);
        CallResult { outcome, raw }
    }
}

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        if self.is_waiting {
            self.record(Err(CallError::unknown("the wait for the identical call was cancelled")));
        }
    }
}
