//! One result of a check by `doctor`. These types are part of the JSON that it prints.

use serde::Serialize;
use turngate_gateway::ports::ProbeError;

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

    pub(crate) fn interrupted() -> Self {
        Self::warn("interrupted before it answered", "run this again, and let it finish")
    }
}

impl From<ProbeError> for Finding {
    fn from(error: ProbeError) -> Self {
        Self::fail(error.cause, error.fix)
    }
}
