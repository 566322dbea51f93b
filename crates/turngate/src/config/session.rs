//! The `session` section.

use std::time::Duration;

use config::Value;
use serde::Deserialize;
use turngate_gateway::types::{Scope, SessionSettings};

use super::error::{Problem, Within};
use super::section;
use super::values::{Text, Time, TimeOrNever, choose};

const SCOPES: &[(&str, Scope)] = &[("user_in_chat", Scope::UserInChat), ("chat", Scope::Chat)];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    scope: Option<Text>,
    catch_up: Option<Time>,
    idle_reset: Value,
    retention: Option<TimeOrNever>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct IdleKeys {
    group: Option<TimeOrNever>,
    direct: Option<TimeOrNever>,
}

pub(super) fn read(value: Value) -> Result<SessionSettings, Problem> {
    let keys: Keys = section::read(value)?;
    let idle: IdleKeys = section::read(keys.idle_reset).within("idle_reset")?;
    let defaults = SessionSettings::default();
    let time = |written: Option<TimeOrNever>, defaults: Option<Duration>| {
        written.map_or(defaults, |it| it.0)
    };
    Ok(SessionSettings {
        scope: choose(keys.scope, SCOPES).within("scope")?.unwrap_or(defaults.scope),
        catch_up: keys.catch_up.map_or(defaults.catch_up, |time| time.0),
        idle_reset_group: time(idle.group, defaults.idle_reset_group),
        idle_reset_dm: time(idle.direct, defaults.idle_reset_dm),
        retention: time(keys.retention, defaults.retention),
    })
}
