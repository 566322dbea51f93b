//! Asking the model for one reply. This is the only place where a model request is retried.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::{Phase, Turn};
use crate::backoff::Backoff;
use crate::ending::Trouble;
use crate::event::{Event, Limit};
use crate::model::{Failure, FailureKind, Reply, Request, Usage};
use crate::text::shorten;

const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(8));
const DETAIL_CHARS: usize = 500;

/// How a request offers the tools.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Offer {
    Open,
    /// Listed but forbidden, which keeps the provider's cache warm.
    Forbidden,
    /// For a model that ignores the ban.
    Removed,
}

enum Miss {
    Failed(Failure),
    /// The model called tools although it may not.
    Defied,
}

impl Turn<'_> {
    /// Adds one reply to the history.
    pub(super) async fn ask(&self) -> Result<(), Trouble> {
        let (mut backoff, mut failed, mut defied) = (RETRY, 0, false);
        self.make_room();
        loop {
            let limit = self.concluding();
            let offer = match limit {
                None => Offer::Open,
                Some(_) if defied => Offer::Removed,
                Some(_) => Offer::Forbidden,
            };
            self.control.enter(if limit.is_some() { Phase::Concluding } else { Phase::Thinking });
            let began = Instant::now();
            match (self.attempt(offer).await, limit) {
                (Ok(()), _) => return Ok(()),
                (Err(Miss::Defied), Some(limit)) if defied => {
                    return Err(Trouble::NoConclusion(limit));
                }
                (Err(Miss::Defied), _) => defied = true,
                (Err(Miss::Failed(failure)), _) => {
                    if failure.kind == FailureKind::Overflow && self.shrink_history() {
                        continue;
                    }
                    failed += 1;
                    let wait = backoff.next_wait().max(failure.retry_after.unwrap_or_default());
                    self.may_retry(failure.kind, failed, wait.max(began.elapsed()))?;
                    self.control.enter(Phase::BackingOff { failed });
                    sleep(wait).await;
                }
            }
        }
    }

    fn may_retry(&self, kind: FailureKind, failed: usize, needs: Duration) -> Result<(), Trouble> {
        if !matches!(kind, FailureKind::Passing | FailureKind::NoAnswer) {
            Err(Trouble::Model(kind))
        } else if failed >= self.settings.turn.max_attempts {
            Err(Trouble::GaveUp(kind, Limit::Attempts))
        } else if needs >= self.control.time_left() {
            Err(Trouble::GaveUp(kind, Limit::Time))
        } else {
            Ok(())
        }
    }

    async fn attempt(&self, offer: Offer) -> Result<(), Miss> {
        let history = self.session.read(|state| state.history.items());
        let request = Request {
            system: &self.settings.system_prompt,
            history: &history,
            tools: if offer == Offer::Removed { &[] } else { &self.catalogue.tools },
            may_call: offer == Offer::Open,
        };
        let attempt = Attempt { turn: self, began: Instant::now(), recorded: false };
        let mut reply = match self.session.shared.model.attempt(request, &|_| {}).await {
            Ok(reply) => reply,
            Err(failure) => {
                attempt.failed(&failure, None);
                return Err(Miss::Failed(failure));
            }
        };
        let has_text = !reply.text.trim().is_empty();
        if offer == Offer::Removed && has_text {
            reply.calls.clear();
        }
        if offer != Offer::Open && !reply.calls.is_empty() {
            let failure = Failure::new(FailureKind::NoAnswer, "it called tools when told not to");
            attempt.failed(&failure, reply.usage);
            return Err(Miss::Defied);
        }
        if !has_text && reply.calls.is_empty() {
            let failure = Failure::new(FailureKind::NoAnswer, "the reply was empty");
            attempt.failed(&failure, reply.usage);
            return Err(Miss::Failed(failure));
        }
        attempt.replied(reply);
        Ok(())
    }
}

/// Puts one request in the journal however it ends, even by being dropped.
struct Attempt<'a> {
    turn: &'a Turn<'a>,
    began: Instant,
    recorded: bool,
}

impl Attempt<'_> {
    fn replied(mut self, reply: Reply) {
        self.record(Event::Replied { reply: Arc::new(reply), took: self.began.elapsed().into() });
    }

    fn failed(mut self, failure: &Failure, usage: Option<Usage>) {
        warn!(kind = ?failure.kind, "a model request failed: {failure}");
        self.record_failure(failure, usage);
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
            self.record_failure(&Failure::new(FailureKind::Cancelled, ""), None);
        }
    }
}
