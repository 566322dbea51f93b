//! One model request in the journal and the ledger, however it ends.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::Turn;
use super::context::tokens_in;
use crate::ports::{Measure, ModelRequest, Streamed};
use crate::types::{Cost, Event, Failure, FailureKind, Reply, Usage};
use crate::util::text::{HumanDuration, shorten};

const DETAIL_CHARS: usize = 500;

/// Dropping it records a cancelled request.
pub(super) struct Attempt<'a> {
    turn: &'a Turn<'a>,
    began: Instant,
    request_bytes: usize,
    heard: Notify,
    /// None until the provider has accepted the request.
    streamed_bytes: Mutex<Option<usize>>,
    recorded: bool,
}

impl<'a> Attempt<'a> {
    pub(super) fn begin(turn: &'a Turn<'a>, request_bytes: usize) -> Self {
        Self {
            turn,
            began: Instant::now(),
            request_bytes,
            heard: Notify::new(),
            streamed_bytes: Mutex::new(None),
            recorded: false,
        }
    }

    pub(super) async fn send(&self, request: ModelRequest<'_>) -> Result<Reply, Failure> {
        let (settings, model) = self.turn.model();
        self.turn.session.record(self.turn.id, Event::Asking);
        let hear = |piece: Streamed<'_>| self.hear(piece);
        let reply = model.attempt(request, &hear);
        let Some(limit) = settings.idle_timeout else { return reply.await };
        let silence = async { while timeout(limit, self.heard.notified()).await.is_ok() {} };
        tokio::select! {
            biased;
            reply = reply => reply,
            () = silence => {
                Err(Failure::new(FailureKind::Silent, format!("silent for {}", HumanDuration(limit))))
            }
        }
    }

    fn hear(&self, piece: Streamed<'_>) {
        self.heard.notify_one();
        *self.streamed_bytes.lock().get_or_insert(0) += match piece {
            Streamed::Text(text) => {
                self.turn.control.add_to_draft(text);
                text.len()
            }
            Streamed::Hidden(bytes) => bytes,
        };
    }

    pub(super) fn replied(mut self, reply: Reply) {
        let reply = Arc::new(Reply { usage: Some(self.charge(reply.usage)), ..reply });
        self.record(Event::Replied {
            model: self.model(),
            reply,
            took: self.began.elapsed().into(),
        });
    }

    pub(super) fn summarised(mut self, usage: Option<Usage>) {
        let (usage, took) = (self.charge(usage), self.began.elapsed().into());
        self.record(Event::Summarised { model: self.model(), usage, took });
    }

    fn model(&self) -> String {
        self.turn.model().0.name.clone()
    }

    /// A request that the provider turned away is free.
    pub(super) fn failed(mut self, failure: &Failure, usage: Option<Usage>) {
        warn!(model = self.model(), kind = %failure.kind.label(), "a model request failed: {failure}");
        let ran = usage.is_some()
            || failure.kind == FailureKind::Silent
            || self.streamed_bytes.lock().is_some();
        let usage = ran.then(|| self.charge(usage));
        self.record_failure(failure, usage);
    }

    /// Charges what the provider reported, or else an estimate. A cost that it reports wins.
    fn charge(&self, reported: Option<Usage>) -> Usage {
        let Turn { session, id, payer, .. } = self.turn;
        let usage = reported.filter(|usage| usage.input > 0 || usage.cost.is_some());
        let usage = usage.unwrap_or_else(|| Usage {
            input: tokens_in(self.request_bytes),
            output: tokens_in(self.streamed_bytes.lock().unwrap_or(0)),
            cost: None,
        });
        let priced = self.turn.model().0.price.map(|price| price.of(usage.input, usage.output));
        let cost = usage.cost.map(|cost| Cost::from(cost.max(0.0))).or(priced);
        session.charge(*id, payer, cost.unwrap_or_default());
        Usage { cost: cost.map(f64::from), ..usage }
    }

    fn record_failure(&mut self, failure: &Failure, usage: Option<Usage>) {
        let detail = self.turn.settings.secrets.redact(&failure.detail);
        let detail = shorten(&detail, DETAIL_CHARS).into_owned();
        let took = self.began.elapsed().into();
        self.record(Event::AttemptFailed {
            model: self.model(),
            kind: failure.kind,
            detail,
            usage,
            took,
        });
    }

    fn record(&mut self, event: Event) {
        self.recorded = true;
        self.turn.session.measure(Measure::Request {
            model: &self.turn.model().0.name,
            failure: if let Event::AttemptFailed { kind, .. } = event { Some(kind) } else { None },
            took: self.began.elapsed(),
            usage: event.usage(),
        });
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
    /// The provider bills a request that a crash cut off, and the journal has no end of it.
    pub(super) fn charge_request_lost_in_crash(&self) {
        drop(Attempt::begin(self, self.request_bytes()));
    }
}
