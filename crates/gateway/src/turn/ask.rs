//! Asking for one reply. Its retries and fallbacks are decided here.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::attempt::Attempt;
use super::{Phase, Turn};
use crate::ending::Trouble;
use crate::ports::{Measure, Model, ModelRequest};
use crate::types::{Failure, FailureKind, Item, Limit, ModelSettings};
use crate::util::backoff::Backoff;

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

/// How far we have got with one model.
struct Tries {
    backoff: Backoff,
    failed: usize,
    defied: bool,
    /// What is left out, to learn whether that is what the model refuses. It goes for good only
    /// if that helps.
    without_media: bool,
    without_past: bool,
}

impl Default for Tries {
    fn default() -> Self {
        Self { backoff: RETRY, failed: 0, defied: false, without_media: false, without_past: false }
    }
}

impl Turn<'_> {
    /// The model in use. A turn that has fallen back stays there.
    pub(super) fn model(&self) -> (&ModelSettings, &dyn Model) {
        self.models[self.fallen_back.load(Ordering::Relaxed)]
    }

    pub(super) fn fall_back(&self) {
        self.session.measure(Measure::Fallback { model: &self.model().0.name });
        self.fallen_back.fetch_add(1, Ordering::Relaxed);
        warn!(model = self.model().0.name, "falling back");
    }

    pub(super) fn has_fallback(&self) -> bool {
        self.fallen_back.load(Ordering::Relaxed) + 1 < self.models.len()
    }

    /// Adds one reply to the history.
    pub(super) async fn ask(&self) -> Result<(), Trouble> {
        self.regain_slot().await?;
        let mut tries = Tries::default();
        loop {
            self.make_room().await;
            let limit = self.concluding();
            let offer = match limit {
                None => Offer::Open,
                Some(_) if tries.defied => Offer::Removed,
                Some(_) => Offer::Forbidden,
            };
            self.control.enter(match limit {
                _ if tries.failed > 0 => Phase::Retrying,
                Some(_) => Phase::Concluding,
                None => Phase::Thinking,
            });
            let began = Instant::now();
            match (self.attempt(offer, &tries).await, limit) {
                (Ok(()), _) => return Ok(()),
                (Err(Miss::Defied), Some(limit)) if tries.defied => {
                    return Err(Trouble::NoConclusion(limit));
                }
                (Err(Miss::Defied), _) => tries.defied = true,
                (Err(Miss::Failed(failure)), _) => {
                    let took = began.elapsed();
                    if !self.mend_history(failure.kind, &mut tries).await {
                        self.try_again(&failure, took, &mut tries).await?;
                    }
                }
            }
        }
    }

    /// Changes what the model may have choked on, so that no history spoils a session for good.
    async fn mend_history(&self, kind: FailureKind, tries: &mut Tries) -> bool {
        match kind {
            FailureKind::Overflow => self.shrink_history().await,
            FailureKind::Permanent
                if !tries.without_media && self.session.read(|it| it.history.has_media()) =>
            {
                tries.without_media = true;
                true
            }
            FailureKind::Permanent if !tries.without_past => {
                tries.without_past = self.session.read(|state| {
                    state.history.was_refused_before() && state.history.without_the_past().is_some()
                });
                tries.without_past
            }
            _ => false,
        }
    }

    /// Waits to retry this model, or moves on to the next, or gives up.
    async fn try_again(
        &self,
        failure: &Failure,
        took: Duration,
        tries: &mut Tries,
    ) -> Result<(), Trouble> {
        let (kind, left) = (failure.kind, self.control.time_left());
        tries.failed += 1;
        let wait = tries.backoff.next_wait().max(failure.retry_after.unwrap_or_default());
        // A retry has to leave a fallback its time.
        let needs = wait.max(took).saturating_mul(1 + u32::from(self.has_fallback()));
        let trouble = if !kind.may_pass() {
            Trouble::Model(kind)
        } else if tries.failed >= self.settings.turn.max_attempts {
            Trouble::GaveUp(kind, Limit::Attempts)
        } else if needs >= left {
            Trouble::GaveUp(kind, Limit::Time)
        } else {
            self.control.enter(Phase::Retrying);
            sleep(wait).await;
            self.session.measure(Measure::Retry { model: &self.model().0.name });
            return Ok(());
        };
        if !self.has_fallback() || kind == FailureKind::ProxyGaveUp || took >= left {
            return Err(trouble);
        }
        self.fall_back();
        *tries = Tries::default();
        Ok(())
    }

    async fn attempt(&self, offer: Offer, tries: &Tries) -> Result<(), Miss> {
        let mut history = self.session.read(|state| {
            if tries.without_past { state.history.open_items() } else { state.history.items() }
        });
        for item in history.iter_mut().filter(|_| tries.without_media) {
            if let Item::User(content) | Item::Result { content, .. } = item {
                content.drop_media();
            }
        }
        let upload = self.prepare_upload(&mut history, self.fixed_bytes).await;
        let offered = offer != Offer::Removed && !self.toolless;
        let request = ModelRequest {
            system: &self.system,
            history: &history,
            tools: if offered { &self.catalogue.tools } else { &[] },
            may_call: offer == Offer::Open,
            upload: Some(&upload),
        };
        let attempt = Attempt::begin(self, self.request_bytes());
        let mut reply = match attempt.send(request).await {
            Ok(reply) => reply,
            Err(failure) => {
                attempt.failed(&failure, None);
                return Err(Miss::Failed(failure));
            }
        };
        let has_text = !reply.text.trim().is_empty();
        if offer == Offer::Removed && has_text && !reply.calls.is_empty() {
            // What the provider added belongs with the calls.
            (reply.calls, reply.provider) = Default::default();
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
        if tries.without_past {
            self.shrink(self.session.read(|state| state.history.without_the_past()));
        }
        if tries.without_media {
            self.drop_media();
        }
        attempt.replied(reply);
        Ok(())
    }
}
