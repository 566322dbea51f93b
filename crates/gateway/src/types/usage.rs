//! What has been used over all sessions, for `turngate usage` and an admin's `/usage`.

use std::str::FromStr;

use jiff::Timestamp;
use serde::Serialize;

use super::Cost;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UsageQuery {
    pub by: UsageBy,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageBy {
    Person,
    Agent,
    Model,
    Tool,
    /// In UTC, as the caps count it.
    Day,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct UsageRow {
    /// A payer's key, the name of an agent, model or tool, or a date.
    pub key: String,
    /// What a person last called themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Turns that asked a model or called a tool.
    pub turns: u64,
    pub calls: u64,
    pub tokens_in: u64,
    /// Those of `tokens_in` that the provider read from its cache.
    pub tokens_cached: u64,
    pub tokens_out: u64,
    pub cost: Cost,
}

/// How much of the input the provider read from its cache, in percent. None if it read nothing.
pub fn cached_share(cached: u64, input: u64) -> Option<u64> {
    if cached == 0 { None } else { Some(cached.saturating_mul(100) / input.max(cached)) }
}

impl UsageQuery {
    /// How far back a query looks if it does not say.
    pub const DEFAULT_PERIOD: std::time::Duration = std::time::Duration::from_hours(30 * 24);
}

impl UsageBy {
    pub const ALL: [Self; 5] = [Self::Person, Self::Agent, Self::Model, Self::Tool, Self::Day];

    pub fn label(self) -> &'static str {
        match self {
            Self::Person => "person",
            Self::Agent => "agent",
            Self::Model => "model",
            Self::Tool => "tool",
            Self::Day => "day",
        }
    }
}

impl FromStr for UsageBy {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        let known = Self::ALL.into_iter().find(|by| by.label().eq_ignore_ascii_case(word));
        known.ok_or("should be person, agent, model, tool or day")
    }
}
