//! The file's top level: its fixed keys, and one section for each connector.

use std::mem::take;

use config::{Map, Value};
use serde::Deserialize;

use super::error::Problem;
use super::values::{Flag, Text, written};
use super::{features, platform, section};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    pub data_dir: Option<Text>,
    pub system_prompt: Option<Text>,
    pub timezone: Option<Text>,
    pub model: Value,
    pub transcription: Value,
    pub speech: Value,
    pub attachments: Value,
    /// By platform name. The connectors decide which keys these are, so serde cannot.
    #[serde(skip)]
    pub platforms: Map<String, Value>,
    pub session: Value,
    pub turn: Value,
    pub episode: Value,
    pub spend: Value,
    #[serde(deserialize_with = "written")]
    pub tools: Option<Value>,
    pub tool_search: Option<Text>,
    #[serde(deserialize_with = "written")]
    pub guard: Option<Value>,
    pub listen: Option<Text>,
    pub threads: Option<Flag>,
    pub memory: Value,
    #[serde(deserialize_with = "written")]
    pub skills: Option<Value>,
    #[serde(deserialize_with = "written")]
    pub channel_history: Option<Value>,
    pub commands: Value,
    pub agents: Value,
    #[serde(deserialize_with = "written")]
    pub schedules: Option<Value>,
    pub jobs: Value,
    pub http: Value,
    pub log: Value,
}

impl Keys {
    pub(super) fn take_features(&mut self) -> features::Keys {
        features::Keys {
            tools: self.tools.take(),
            tool_search: self.tool_search.take(),
            listen: self.listen.take(),
            threads: self.threads.take(),
            memory: take(&mut self.memory),
            skills: self.skills.take(),
            schedules: self.schedules.take(),
            channel_history: self.channel_history.take(),
            commands: take(&mut self.commands),
        }
    }
}

pub(super) fn read(tree: Value) -> Result<Keys, Problem> {
    let platform_names = platform::names();
    let (platforms, fixed) = section::known_entries(tree, &key_names())?
        .into_iter()
        .partition(|(key, _)| platform_names.contains(&key.as_str()));
    Ok(Keys { platforms, ..section::deserialize(fixed)? })
}

/// Every top-level key, in the order in which an error lists them.
pub(super) fn key_names() -> Vec<&'static str> {
    let mut names = Vec::new();
    for &name in section::keys_of::<Keys>() {
        if name == "session" {
            names.extend(platform::names());
        }
        // `servers::gather` has taken these out.
        if name == "tools" {
            names.extend(["mcp_servers", "mcp_files"]);
        }
        names.push(name);
    }
    names
}
