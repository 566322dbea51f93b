//! The `log` section.

use config::Value;
use serde::Deserialize;
use tracing::level_filters::LevelFilter;

use super::error::{Problem, Within};
use super::section;
use super::values::{Text, choose};

const LEVELS: &[(&str, LevelFilter)] = &[
    ("off", LevelFilter::OFF),
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
];
const FORMATS: &[(&str, LogFormat)] = &[("text", LogFormat::Text), ("json", LogFormat::Json)];

#[derive(Clone, Copy, Debug)]
pub(crate) struct LogSettings {
    pub level: LevelFilter,
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Keys {
    level: Option<Text>,
    format: Option<Text>,
}

pub(super) fn read(value: Value) -> Result<LogSettings, Problem> {
    let keys: Keys = section::read(value)?;
    Ok(LogSettings {
        level: choose(keys.level, LEVELS).within("level")?.unwrap_or(LevelFilter::INFO),
        format: choose(keys.format, FORMATS).within("format")?.unwrap_or(LogFormat::Text),
    })
}
