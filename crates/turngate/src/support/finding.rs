//! One result of a check by `doctor`. These types are part of the JSON that it prints.

use serde::Serialize;
use turngate_gateway::ports::ProbeError;

/// How the fixes begin that the model and MCP adapters append to a cause.
const FIX_BEGINNINGS: [&str; 13] = [
    "; add ",
    "; check ",
    "; create ",
    "; give ",
    "; install ",
    "; lower ",
    "; make ",
    "; raise ",
    "; remove ",
    "; run `",
    "; set ",
    "; stop ",
    "; upgrade ",
];

#[derive(Serialize)]
pub(crate) struct Finding {
    pub level: Level,
    pub text: String,
    /// What the operator can do. Every warning and failure has a fix.
    #[serde(rename = "cure")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Level {
    Ok,
    Warn,
    Fail,
}

impl Finding {
    pub(crate) fn new(level: Level, text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level, text: text.into(), fix: Some(fix.into()) }
    }

    pub(crate) fn ok(text: impl Into<String>) -> Self {
        Self { level: Level::Ok, text: text.into(), fix: None }
    }

    pub(crate) fn warn(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Level::Warn, text, fix)
    }

    pub(crate) fn fail(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Level::Fail, text, fix)
    }

    /// Splits an adapter's message, which may end in a fix of its own.
    pub(crate) fn told(level: Level, message: &str, default_fix: &str) -> Self {
        match FIX_BEGINNINGS.iter().filter_map(|beginning| message.find(beginning)).min() {
            Some(end) => Self::new(level, &message[..end], &message[end + "; ".len()..]),
            None => Self::new(level, message, default_fix),
        }
    }

    pub(crate) fn interrupted() -> Self {
        Self::warn("interrupted before it answered", "run this again, and let it finish")
    }
}

impl From<ProbeError> for Finding {
    fn from(error: ProbeError) -> Self {
        Self::fail(error.cause, error.cure)
    }
}
