//! One model request in the journal and the ledger, however it ends.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::warn;

use super::Turn;
use super::context::tokens_in;
use crate::budget::Cost;
use crate::event::Event;
use crate::model::{Failure, FailureKind, Reply, Streamed, Usage};
use crate::text::shorten;

const DETAIL_CHARS: usize = 500;

/// Dropping it records a cancelled request.
pub(super) struct Attempt<'a> {
    turn: &'a Turn<'a>,
    began: Instant,
    /// None until the provider has accepted the request.
    streamed_bytes: Mutex<Option<usize>>,
    recorded: bool,
}

impl<'a> Attempt<'a> {
    pub(super) fn begin(turn: &'a Turn<'a>) -> Self {
        Self { turn, began: Instant::now(), streamed_bytes: Mutex::new(None), recorded: false }
    }

    pub(super) fn hear(&self, piece: Streamed<'_>) {
        *self.streamed_bytes.lock().get_or_insert(0) += match piece {
            Streamed::Text(text) => text.len(),
            Streamed::Hidden(bytes) => bytes,
        };
    }

    pub(super) fn replied(mut self, reply: Reply) {
        let reply = Arc::new(Reply { usage: Some(self.charge(reply.usage)), ..reply });
        self.record(Event::Replied { reply, took: self.began.elapsed().into() });
    }

    /// A request that the provider turned away is free.
    pub(super) fn failed(mut self, failure: &Failure, usage: Option<Usage>) {
        warn!(kind = ?failure.kind, "a model request failed: {failure}");
        let ran = usage.is_some() || self.streamed_bytes.lock().is_some();
        let usage = ran.then(|| self.charge(usage));
        self.record_failure(failure, usage);
    }

    /// Charges what the provider reported, or else an estimate. A cost that it reports wins.
    fn charge(&self, reported: Option<Usage>) -> Usage {
        let Turn { session, settings, id, payer, .. } = self.turn;
        let usage = reported.filter(|usage| usage.input > 0 || usage.cost.is_some());
        let usage = usage.unwrap_or_else(|| Usage {
            input: tokens_in(self.turn.request_bytes()),
            output: tokens_in(self.streamed_bytes.lock().unwrap_or(0)),
            cost: None,
        });
        let priced = settings.model.price.map(|price| price.of(usage.input, usage.output));
        let cost = usage.cost.map(|cost| Cost::from(cost.max(0.0))).or(priced);
        session.charge(*id, payer, cost.unwrap_or_default());
        Usage { cost: cost.map(f64::from), ..usage }
    }

    fn record_failure(&mut self, failure: &Failure, usage: Option<Usage>) {
        let detail = self.turn.settings.secrets.redact(&failure.detail);
        let detail = shorten(&detail, DETAIL_CHARS).into_owned();
        let took = self.began.elapsed().into();
        self.record(Event::AttemptFailed { kind: failure.kind, detail, usage, took });
    }

    fn record(&mut self, event: Event) {
        self.recorded = true;
        self.turn.session.record(self.turn.id, event);
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if !self.recorded {
            let usage = self.charge(None);
            self.record_failure(&Failure::new(FailureKind::Cancelled, ""), Some(usage));
        }
    }
}

impl Turn<'_> {
    /// The provider bills a request that a crash cut off, and the journal has no word of it.
    pub(super) fn charge_request_lost_in_crash(&self) {
        drop(Attempt::begin(self));
    }
}
