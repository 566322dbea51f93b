//! What the journal records. These types are the stored format: add to them, never rename.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::chat::{Id, Message};
use crate::journal::TurnId;
use crate::model::{FailureKind, Reply, Usage};
use crate::tools::{Arguments, Effect};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Received(Arc<Message>),
    /// The turn began, or began again after a restart.
    Started,
    /// A shutdown cut the turn off.
    Suspended,
    /// The turns before this one left the history.
    Trimmed {
        keep_from: TurnId,
    },
    AttemptFailed {
        kind: FailureKind,
        detail: String,
        usage: Option<Usage>,
        took: Millis,
    },
    Replied {
        reply: Arc<Reply>,
        took: Millis,
    },
    /// Stored before the call goes out. `call` counts the calls that the turn asked for, from 0.
    CallSent {
        call: usize,
        intent: Arc<CallIntent>,
    },
    /// Also for a call that was never sent.
    CallEnded {
        call: usize,
        outcome: Outcome,
        took: Millis,
    },
    /// From here on the turn may call no tools.
    Concluding(Limit),
    /// Stored before any of `parts`, the rendered messages, goes out.
    Ended {
        ending: EndingKind,
        limit: Option<Limit>,
        parts: Vec<String>,
    },
    Sending {
        part: usize,
    },
    SendEnded {
        part: usize,
        fate: Fate,
    },
    /// The conversation was forgotten.
    Reset,
    /// Nothing is left to do. Loading needs no entry older than the first of `keep_from`, or
    /// without one, than this.
    Rested {
        keep_from: Option<TurnId>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Millis(pub u64);

impl From<Duration> for Millis {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl From<Millis> for Duration {
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallIntent {
    pub tool: String,
    pub server: String,
    pub arguments: Arguments,
    pub effect: Effect,
}

/// What the caller of a tool is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub kind: OutcomeKind,
    pub text: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeKind {
    Done,
    /// The server replied that the call failed.
    Error,
    /// No such tool, or arguments that are no JSON object.
    Invalid,
    /// A limit forbade it.
    Refused,
    /// Its server could not be reached.
    NotSent,
    /// It was sent, and then timed out, lost its connection, or was cancelled.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndingKind {
    Answered,
    Failed,
    /// The next turn took over.
    Interrupted,
    Stopped,
    /// Too many messages were waiting.
    Refused,
    /// The message was a command, or empty, and needed no model.
    Command,
}

impl EndingKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Answered => "answered",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Stopped => "stopped",
            Self::Refused => "refused",
            Self::Command => "command",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Rounds,
    ToolCalls,
    Time,
    Attempts,
}

impl Limit {
    /// The setting that raises it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Rounds => "turn.max_rounds",
            Self::ToolCalls => "turn.max_tool_calls",
            Self::Time => "turn.timeout",
            Self::Attempts => "turn.max_attempts",
        }
    }
}

/// What one attempt to post a part means for that part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Posted,
    /// Not posted; it goes again.
    Refused,
    /// Not posted; it goes again, to this chat.
    Moved(Id),
    /// Perhaps posted; it goes again.
    Lost,
    /// Perhaps posted, twice over; the next part goes instead.
    Skipped,
    /// Neither this part nor the rest can be delivered.
    Abandoned,
}
