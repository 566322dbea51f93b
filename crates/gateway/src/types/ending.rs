//! How a turn ends, and what becomes of its messages. These types are stored, as events are.

use serde::{Deserialize, Serialize};

use super::{EndReason, Id, StoredFile};

/// One message of an ending.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Piece {
    /// In the platform's markup.
    Text(String),
    File(StoredFile),
}

impl Piece {
    pub(super) fn file(&self) -> Option<&StoredFile> {
        match self {
            Self::Text(_) => None,
            Self::File(file) => Some(file),
        }
    }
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
    /// A run or a hook had nothing to report.
    Quiet,
    /// A run was due too long ago, and one line says so.
    Missed,
    /// A run had to wait until the next was due, and that one runs for both.
    Merged,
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
            Self::Quiet => "quiet",
            Self::Missed => "missed",
            Self::Merged => "merged",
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
    /// Two rounds in which no call was sent.
    Repeats,
    Episode(EndReason),
    UserSpend,
    DailySpend,
    TurnsPerHour,
    TurnsPerDay,
}

impl Limit {
    /// The setting that raises it, where there is one.
    pub fn label(self) -> &'static str {
        match self {
            Self::Rounds => "turn.max_rounds",
            Self::ToolCalls => "turn.max_tool_calls",
            Self::Time => "turn.timeout",
            Self::Attempts => "turn.max_attempts",
            Self::Repeats => "repeats",
            Self::Episode(reason) => reason.label(),
            Self::UserSpend => "spend.per_user_per_day",
            Self::DailySpend => "spend.per_day",
            Self::TurnsPerHour => "spend.turns_per_user_per_hour",
            Self::TurnsPerDay => "spend.turns_per_user_per_day",
        }
    }

    /// The reason for which this limit ends an episode, if it is one of the episode's.
    pub(crate) fn reason(self) -> Option<EndReason> {
        match self {
            Self::Episode(reason) => Some(reason),
            _ => None,
        }
    }
}

/// What one attempt to post a part means for that part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SendOutcome {
    Posted,
    /// The turn's preview was edited into it.
    Edited,
    /// Not posted; it goes again.
    Refused,
    /// Not posted; it goes again, to this chat.
    Moved(Id),
    /// Perhaps posted, since the platform answered with a fault; it goes again.
    #[serde(rename = "faltered")]
    ServerError,
    /// Perhaps posted, since no response came; it goes again.
    Lost,
    /// Perhaps posted, twice over, or refused for what it holds; the next part goes instead.
    Skipped,
    /// Neither this part nor the rest can be delivered.
    Abandoned,
}

impl SendOutcome {
    pub(crate) fn goes_again(&self) -> bool {
        matches!(self, Self::Refused | Self::Moved(_) | Self::ServerError | Self::Lost)
    }
}
