//! What a turn is doing.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Starting,
    /// For one of `turn.max_concurrent` slots.
    Waiting,
    /// For room in the memory budget.
    WaitingForMemory,
    Reading,
    Summarising,
    Thinking,
    /// Asking again, or backing off in order to.
    Retrying,
    Calling(Vec<String>),
    AwaitingApproval,
    Concluding,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Starting => "starting",
            Self::Waiting => "waiting for a free slot",
            Self::WaitingForMemory => "waiting for other large files and requests",
            Self::Reading => "reading your files",
            Self::Summarising => "summarising the conversation",
            Self::Thinking => "thinking",
            Self::Retrying => "retrying",
            Self::Calling(tools) => return write!(f, "calling `{}`", tools.join("`, `")),
            Self::AwaitingApproval => "waiting for approval",
            Self::Concluding => "concluding",
        })
    }
}
