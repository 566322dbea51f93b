//! A turn's models, and the one place that retries a request or falls back to the next model.
//!
//! A turn that has fallen back stays with the later model, whichever request made it fall back.

use std::time::Duration;

use tokio::time::sleep;
use tracing::warn;

use super::TurnContext;
use crate::policy::AgentModel;
use crate::ports::Measure;
use crate::runtime::Phase;
use crate::types::{Failure, FailureKind, Limit, TurnError};
use crate::util::backoff::Backoff;

const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(8));

pub(super) struct Models<'a> {
    /// In the order in which they are tried; never empty.
    in_order: Vec<&'a AgentModel>,
    current: usize,
}

/// How hard one request is tried, and how often it has been so far.
pub(super) enum RetryPolicy {
    /// The turn depends on it: up to `turn.max_attempts` for each model, while there is time.
    Answer { backoff: Backoff, failures: usize },
    /// An excerpt can stand in for it: one retry in all, and no waiting.
    Summary { has_retried: bool },
}

/// Where the request goes next.
#[derive(PartialEq)]
pub(super) enum RetryWith {
    SameModel,
    NextModel,
}

/// What a policy makes of a failure.
enum Advice {
    RetryNow,
    RetryAfter(Duration),
    FallBackOr(TurnError),
    GiveUp(TurnError),
}

impl<'a> Models<'a> {
    pub(super) fn new(in_order: Vec<&'a AgentModel>) -> Self {
        Self { in_order, current: 0 }
    }

    pub(super) fn current(&self) -> &'a AgentModel {
        self.in_order[self.current]
    }

    pub(super) fn has_fallback(&self) -> bool {
        self.current + 1 < self.in_order.len()
    }

    /// After a request that `took` this long to fail: waits to retry, or falls back, or gives up.
    pub(super) async fn retry(
        &mut self,
        turn: &TurnContext<'_>,
        policy: &mut RetryPolicy,
        failure: &Failure,
        took: Duration,
    ) -> Result<RetryWith, TurnError> {
        let has_fallback = self.has_fallback();
        let model = &self.current().settings.name;
        match policy.advise(turn, failure, took, has_fallback) {
            Advice::RetryNow => {}
            Advice::RetryAfter(wait) => {
                turn.progress.enter(Phase::Retrying);
                sleep(wait).await;
            }
            Advice::FallBackOr(_) if has_fallback => {
                turn.log.measure(Measure::Fallback { model });
                self.current += 1;
                warn!(model = self.current().settings.name, "falling back");
                return Ok(RetryWith::NextModel);
            }
            Advice::FallBackOr(error) | Advice::GiveUp(error) => return Err(error),
        }
        turn.log.measure(Measure::Retry { model });
        Ok(RetryWith::SameModel)
    }
}

impl RetryPolicy {
    pub(super) fn for_answer() -> Self {
        Self::Answer { backoff: RETRY, failures: 0 }
    }

    pub(super) fn for_summary() -> Self {
        Self::Summary { has_retried: false }
    }

    fn advise(
        &mut self,
        turn: &TurnContext<'_>,
        failure: &Failure,
        took: Duration,
        has_fallback: bool,
    ) -> Advice {
        let kind = failure.kind;
        match self {
            Self::Answer { backoff, failures } => {
                *failures += 1;
                let wait = backoff.next_wait().max(failure.retry_after.unwrap_or_default());
                let left = turn.deadline.time_left();
                // A retry has to leave a fallback its time.
                let needs = wait.max(took).saturating_mul(if has_fallback { 2 } else { 1 });
                let error = if !kind.is_worth_retrying() {
                    TurnError::Model(kind)
                } else if *failures >= turn.agent.settings.turn.max_attempts {
                    TurnError::GaveUp(kind, Limit::Attempts)
                } else if needs >= left {
                    TurnError::GaveUp(kind, Limit::Time)
                } else {
                    return Advice::RetryAfter(wait);
                };
                if kind == FailureKind::ProxyGaveUp || took >= left {
                    Advice::GiveUp(error)
                } else {
                    Advice::FallBackOr(error)
                }
            }
            Self::Summary { has_retried } => match kind {
                FailureKind::Transient if !*has_retried && failure.retry_after.is_none() => {
                    *has_retried = true;
                    Advice::RetryNow
                }
                FailureKind::Transient | FailureKind::Quota | FailureKind::Unauthorized => {
                    Advice::FallBackOr(TurnError::Model(kind))
                }
                _ => Advice::GiveUp(TurnError::Model(kind)),
            },
        }
    }
}
