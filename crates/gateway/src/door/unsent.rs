//! Records the outcome of a call that sends nothing of its own.

use std::sync::Arc;

use tokio::time::Instant;

use super::outcome::{Mishap, as_repeat};
use super::{Caller, Landed};
use crate::ports::Measure;
use crate::types::{CallIntent, Event};

pub(super) struct Unsent<'a> {
    caller: &'a Caller<'a>,
    call: usize,
    name: &'a str,
    began: Instant,
    /// It waits for an identical call, and so has an unknown outcome if it is dropped.
    waiting: bool,
}

impl<'a> Unsent<'a> {
    pub(super) fn new(caller: &'a Caller<'a>, call: usize, name: &'a str) -> Self {
        Self { caller, call, name, began: Instant::now(), waiting: false }
    }

    pub(super) fn join(mut self, intent: &Arc<CallIntent>) -> Self {
        let joined = Event::CallJoined { call: self.call, intent: Arc::clone(intent) };
        self.caller.session.record(self.caller.turn, joined);
        self.waiting = true;
        self
    }

    /// With an identical call's outcome, or with what kept this one from any.
    pub(super) fn end(mut self, result: Result<Landed, Mishap>) -> Landed {
        self.record(result)
    }

    fn record(&mut self, result: Result<Landed, Mishap>) -> Landed {
        let repeat = std::mem::take(&mut self.waiting) || result.is_ok();
        let took = self.began.elapsed();
        let Landed { outcome, raw } =
            result.unwrap_or_else(|it| it.outcome(self.name, took).into());
        let outcome = if repeat { as_repeat(outcome, self.caller.origin) } else { outcome };
        let known = self.caller.catalogue.find(self.name).map(|it| it.name.as_str());
        self.caller.session.measure(match known {
            Some(name) if repeat => Measure::Repeat { tool: name },
            _ => Measure::CallDeclined { tool: known, outcome: outcome.kind },
        });
        let ended =
            Event::CallEnded { call: self.call, outcome: outcome.clone(), took: took.into() };
        self.caller.session.record(self.caller.turn, ended);
        Landed { outcome, raw }
    }
}

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        if self.waiting {
            self.record(Err(Mishap::unknown("the wait for the identical call was cancelled")));
        }
    }
}
