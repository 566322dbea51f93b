//! Asking the model for one reply. This is the only place where a model request is retried.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::attempt::Attempt;
use super::{Phase, Turn};
use crate::backoff::Backoff;
use crate::ending::Trouble;
use crate::event::Limit;
use crate::model::{Failure, FailureKind, Request};

const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(8));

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
            tools: if offer == Offer::Removed || self.toolless {
                &[]
            } else {
                &self.catalogue.tools
            },
            may_call: offer == Offer::Open,
        };
        let attempt = Attempt::begin(self);
        let result = self.session.shared.model.attempt(request, &|piece| attempt.hear(piece)).await;
        let mut reply = match result {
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
