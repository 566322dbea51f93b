//! How a request to a model fails, the same for every provider.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Fix, Reply, Usage};

/// Why an attempt gave no reply.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Failure {
    pub kind: FailureKind,
    /// Of the response, if that refused the request.
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    /// What the provider counted for a reply that was of no use.
    pub usage: Option<Box<Usage>>,
    /// The status and the provider's own words, for the log. Never shown in chat.
    pub cause: String,
    pub fix: Option<Fix>,
}

impl Failure {
    pub fn new(kind: FailureKind, cause: impl Into<String>) -> Self {
        Self { kind, status: None, retry_after: None, usage: None, cause: cause.into(), fix: None }
    }

    #[must_use]
    pub fn with_fix(self, fix: Fix) -> Self {
        Self { fix: Some(fix), ..self }
    }

    /// What is wrong with a reply that has neither text nor calls.
    pub fn of_empty(reply: &Reply) -> Self {
        if reply.cut_short {
            Self::new(FailureKind::OutputLimit, "it reached its output limit before it answered")
                .with_fix(Fix::new("raise max_tokens in ").setting("params"))
        } else {
            Self::new(FailureKind::NoAnswer, "the reply was empty")
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fix {
            Some(fix) => write!(f, "{}; {fix}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

/// The one classification that decides retry and wording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The same request may work in a moment: no connection, 408, 409, 429, 5xx, a broken stream.
    #[serde(rename = "passing")]
    Transient,
    /// The same request will be refused again.
    Permanent,
    /// The key was refused.
    Unauthorized,
    /// Credit or quota is used up.
    Quota,
    /// The request does not fit the model's context.
    Overflow,
    /// A proxy in front of the model has spent its own budget or deadline on this turn.
    ProxyGaveUp,
    /// Nothing came for `idle_timeout`.
    Silent,
    /// The reply had no text, and no call that the turn could make.
    NoAnswer,
    /// The model reached its output limit before it had written an answer or a whole call, or the
    /// provider refused that limit.
    OutputLimit,
    /// The reply outgrew a bound, and was cut off.
    Oversized,
    /// The turn was cancelled while the request was under way.
    Cancelled,
}

impl FailureKind {
    /// Whether the same request is worth another try.
    pub(crate) fn is_worth_retrying(self) -> bool {
        matches!(self, Self::Transient | Self::Silent | Self::NoAnswer)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Transient => "passing",
            Self::Permanent => "permanent",
            Self::Unauthorized => "unauthorized",
            Self::Quota => "quota",
            Self::Overflow => "overflow",
            Self::ProxyGaveUp => "proxy_gave_up",
            Self::Silent => "silent",
            Self::NoAnswer => "no_answer",
            Self::OutputLimit => "output_limit",
            Self::Oversized => "oversized",
            Self::Cancelled => "cancelled",
        }
    }
}
