//! One model request in the memory budget, the journal and the ledger, however it ends.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::TurnContext;
use crate::policy::AgentModel;
use crate::ports::{Measure, ModelRequest, Streamed, Upload};
use crate::types::{
    Cost, Event, FILE_PART_BYTES, Failure, FailureKind, Item, Reply, Usage, tokens_in,
};
use crate::util::memory::SMALL_RESERVATION;
use crate::util::text::{HumanDuration, shorten};

const DETAIL_CHARS: usize = 500;
/// A request's files may take as much as one message can bring. Older files beyond that are left
/// out, and the model is told.
const MAX_FILE_BYTES: usize = 100 << 20;
/// A request holds one part of one file at a time: as it is stored, in base64, and in the socket's
/// buffer.
const FILE_BUFFER_BYTES: usize = 4 * FILE_PART_BYTES;

/// Dropping it records a cancelled request.
pub(super) struct Attempt<'a> {
    turn: &'a TurnContext<'a>,
    model: &'a AgentModel,
    began: Instant,
    request_bytes: usize,
    on_stream: Notify,
    /// None until the provider has accepted the request.
    streamed_bytes: Mutex<Option<usize>>,
    is_recorded: bool,
}

impl<'a> Attempt<'a> {
    pub(super) fn begin(
        turn: &'a TurnContext<'a>,
        model: &'a AgentModel,
        request_bytes: usize,
    ) -> Self {
        Self {
            turn,
            model,
            began: Instant::now(),
            request_bytes,
            on_stream: Notify::new(),
            streamed_bytes: Mutex::new(None),
            is_recorded: false,
        }
    }

    pub(super) async fn send(&self, request: ModelRequest<'_>) -> Result<Reply, Failure> {
        self.turn.record(Event::Asking);
        let on_stream = |piece: Streamed<'_>| self.note_streamed(piece);
        let reply = self.model.client.attempt(request, &on_stream);
        let Some(limit) = self.model.settings.idle_timeout else { return reply.await };
        let silence = async { while timeout(limit, self.on_stream.notified()).await.is_ok() {} };
        tokio::select! {
            biased;
            reply = reply => reply,
            () = silence => {
                Err(Failure::new(FailureKind::Silent, format!("silent for {}", HumanDuration(limit))))
            }
        }
    }

    fn note_streamed(&self, piece: Streamed<'_>) {
        self.on_stream.notify_one();
        let bytes = match piece {
            Streamed::Text(text) => {
                self.turn.progress.add_to_draft(text);
                text.len()
            }
            Streamed::Hidden(bytes) => bytes,
        };
        *self.streamed_bytes.lock().get_or_insert(0) += bytes;
    }

    fn streamed_tokens(&self) -> u64 {
        tokens_in(self.streamed_bytes.lock().unwrap_or(0))
    }

    pub(super) fn replied(mut self, reply: Reply) {
        let unseen = reply.usage.map_or(0, |it| it.output.saturating_sub(self.streamed_tokens()));
        self.model.unseen_output.learn(unseen, self.began.elapsed());
        let reply = Arc::new(Reply { usage: Some(self.charge(reply.usage)), ..reply });
        let took = self.began.elapsed().into();
        let guard = self.turn.agent.settings.guard.as_ref();
        let taint =
            self.turn.history(|it| it.taints.mark(guard)).filter(|_| reply.calls.is_empty());
        self.record(Event::Replied { model: self.model_name().into(), reply, took, taint });
    }

    pub(super) fn summarised(mut self, usage: Option<Usage>) {
        let usage = self.charge(usage);
        let took = self.began.elapsed().into();
        self.record(Event::Summarised { model: self.model_name().into(), usage, took });
    }

    /// A request that the provider turned away is free.
    pub(super) fn failed(mut self, failure: &Failure, usage: Option<Usage>) {
        let (model, usage) = (self.model_name(), usage.or(failure.usage.as_deref().copied()));
        warn!(model, kind = %failure.kind.label(), "a model request failed: {failure}");
        // Some providers open the stream first, and turn the request away in it.
        let is_turned_away = failure.retry_after.is_some()
            || matches!(
                failure.kind,
                FailureKind::Overflow | FailureKind::Quota | FailureKind::Unauthorized
            );
        let has_run = usage.is_some()
            || failure.kind == FailureKind::Silent
            || self.streamed_bytes.lock().is_some_and(|bytes| bytes > 0 || !is_turned_away);
        let usage = if has_run { Some(self.charge(usage)) } else { None };
        self.record_failure(failure, usage);
    }

    fn model_name(&self) -> &'a str {
        &self.model.settings.name
    }

    /// Charges what the provider reported, or else an estimate. A cost that it reports wins.
    fn charge(&self, reported: Option<Usage>) -> Usage {
        let usage = reported.filter(|usage| usage.input > 0 || usage.cost.is_some());
        let usage = usage.unwrap_or_else(|| Usage {
            input: tokens_in(self.request_bytes),
            output: self.streamed_tokens() + self.model.unseen_output.within(self.began.elapsed()),
            ..Usage::default()
        });
        let priced = self.model.settings.price.map(|price| price.of(usage));
        let cost = usage.cost.map(|cost| Cost::from(cost.max(0.0))).or(priced);
        self.turn.budgets.charge(self.turn.id, &self.turn.payer, cost.unwrap_or_default());
        Usage { cost: cost.map(f64::from), ..usage }
    }

    fn record_failure(&mut self, failure: &Failure, usage: Option<Usage>) {
        let message = failure.to_string();
        let detail = self.turn.agent.settings.secrets.redact(&message);
        self.record(Event::AttemptFailed {
            model: self.model_name().into(),
            kind: failure.kind,
            detail: shorten(&detail, DETAIL_CHARS).into_owned(),
            usage,
            took: self.began.elapsed().into(),
        });
    }

    fn record(&mut self, event: Event) {
        self.is_recorded = true;
        self.turn.log.measure(Measure::Request {
            model: self.model_name(),
            failure: if let Event::AttemptFailed { kind, .. } = event { Some(kind) } else { None },
            took: self.began.elapsed(),
            usage: event.usage(),
        });
        self.turn.record(event);
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if !self.is_recorded {
            let usage = self.charge(None);
            self.record_failure(&Failure::new(FailureKind::Cancelled, ""), Some(usage));
        }
    }
}

/// The provider bills a request that a crash cut off, and the journal has no end of it.
pub(super) fn charge_request_lost_in_crash(
    turn: &TurnContext<'_>,
    model: &AgentModel,
    bytes: usize,
) {
    drop(Attempt::begin(turn, model, bytes));
}

/// Waits for the room to send `history` after a preamble of that size.
pub(super) async fn prepare_upload(
    turn: &TurnContext<'_>,
    history: &mut [Item],
    preamble_bytes: usize,
) -> Upload {
    let mut file_bytes = 0;
    for item in history.iter_mut().rev() {
        if let Item::User(content) | Item::Result { content, .. } = item {
            file_bytes += content.media.iter().map(|file| file.size).sum::<usize>();
            if file_bytes > MAX_FILE_BYTES {
                content.drop_media();
            }
        }
    }
    let text_bytes = preamble_bytes + history.iter().map(Item::text_bytes).sum::<usize>();
    let bytes = text_bytes + FILE_BUFFER_BYTES.min(file_bytes);
    // An old picture must not put an ordinary request in the queue for large reservations.
    let room = turn.reserve(bytes.min(text_bytes.max(SMALL_RESERVATION))).await;
    Upload::new(turn.log.files(), room)
}
