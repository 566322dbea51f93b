//! The seam to a language model, and the provider-neutral history that crosses it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::tools::Tool;

#[async_trait]
pub trait Model: Send + Sync {
    /// Makes one streamed attempt, with no retry and no time limit. Dropping the future closes the
    /// connection. `on_stream` hears of each piece as it arrives.
    async fn attempt(
        &self,
        request: Request<'_>,
        on_stream: OnStream<'_>,
    ) -> Result<Reply, Failure>;
}

pub type OnStream<'a> = &'a (dyn Fn(Streamed<'_>) + Sync);

#[derive(Clone, Copy, Debug)]
pub enum Streamed<'a> {
    /// A piece of the answer.
    Text(&'a str),
    /// This many bytes of anything else that the model wrote: reasoning, or a call's arguments.
    /// None at all, to say that the provider has accepted the request.
    Hidden(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Empty for none.
    pub system: &'a str,
    /// Every call in it is followed by its result. Two `User` items may be neighbours.
    pub history: &'a [Item],
    pub tools: &'a [Arc<Tool>],
    /// False when the tools are listed only so that the request keeps its prefix.
    pub may_call: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    User(Arc<str>),
    Assistant(Arc<Reply>),
    Result { call_id: String, text: Arc<str> },
}

/// A finished response. It may be empty; the gateway decides what that means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The model stopped at its output limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_short: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Not empty, and unique within its reply.
    pub id: String,
    /// As the model wrote it, so possibly no tool's name.
    pub name: String,
    /// As the model wrote them, so possibly not JSON.
    pub arguments: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    /// What the provider says that the request cost. In the journal, what was charged for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

/// Why an attempt gave no reply.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    pub kind: FailureKind,
    pub retry_after: Option<Duration>,
    /// The status and the provider's own words, for the log. Never shown in chat.
    pub detail: String,
}

impl Failure {
    pub fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self { kind, retry_after: None, detail: detail.into() }
    }
}

/// The one classification that decides retry and wording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The same request may work in a moment: no connection, 408, 409, 429, 5xx, a broken stream.
    Passing,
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
    /// The reply had no text, and no call that the turn could make.
    NoAnswer,
    /// The turn was cancelled while the request was under way.
    Cancelled,
}
