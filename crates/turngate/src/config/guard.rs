//! The `guard` section.

use config::Value;
use serde::Deserialize;
use turngate_gateway::types::{Guard, Settings};

use super::error::{Problem, Within};
use super::values::{list_or_off, switch, written};
use super::{Warning, section, servers_matching};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Keys {
    #[serde(default, deserialize_with = "written")]
    untrusted: Option<Value>,
    #[serde(default, deserialize_with = "written")]
    outbound: Option<Value>,
}

/// A guard without lists distrusts hooks, forwards and strangers, and no tool.
pub(super) fn read(value: Option<Value>) -> Result<Option<Guard>, Problem> {
    let Some(value) = value else { return Ok(None) };
    if let Some(is_on) = switch(&value) {
        return Ok(is_on.then(Guard::default));
    }
    let keys: Keys = section::read(value)?;
    let list = |value: Option<Value>| value.map_or(Ok(Vec::new()), list_or_off);
    Ok(Some(Guard {
        untrusted: list(keys.untrusted).within("untrusted")?,
        outbound: list(keys.outbound).within("outbound")?,
    }))
}

/// Each of the guard's patterns, with its key.
pub(crate) fn patterns(settings: &Settings) -> Vec<(String, &String)> {
    let Some(guard) = &settings.guard else { return Vec::new() };
    let untrusted = guard.untrusted.iter().map(|it| ("guard.untrusted".to_owned(), it));
    untrusted.chain(guard.outbound.iter().map(|it| ("guard.outbound".to_owned(), it))).collect()
}

/// A mistyped pattern guards nothing, and nothing else would show that.
pub(super) fn review(settings: &Settings, warnings: &mut Vec<Warning>) {
    for (key, pattern) in patterns(settings) {
        if servers_matching(pattern, settings).is_empty() && pattern != "*" {
            let example = settings.servers.keys().next().map(|it| settings.pattern_of_server(it));
            warnings.push(Warning::new(
                format!(
                    "{key}: has {pattern}, which names no configured server, so it guards nothing"
                ),
                format!(
                    "write SERVER__TOOL, or a pattern such as {}",
                    example.as_deref().unwrap_or("web__*")
                ),
            ));
        }
    }
}
