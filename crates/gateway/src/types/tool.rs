//! Tools, and the catalogue that lists them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Health, Settings};

/// The most tools that OpenAI's Chat Completions and Groq take.
pub const USUAL_MAX_TOOLS: usize = 128;

pub type Arguments = Map<String, Value>;

/// What stands for the server of a built-in tool. No configured server can have this name.
pub const BUILT_IN: &str = "(built in)";
pub const SCHEDULE: &str = "schedule";
pub const NOTHING_TO_REPORT: &str = "nothing_to_report";
pub const REMEMBER: &str = "remember";
pub const FORGET_NOTE: &str = "forget_note";
pub const SEARCH_HISTORY: &str = "search_history";
pub const READ_CHAT: &str = "read_chat";
pub const READ_SKILL: &str = "read_skill";
pub const READ_RESOURCE: &str = "read_resource";
pub const FIND_TOOLS: &str = "find_tools";
pub const CALL_TOOL: &str = "call_tool";

/// What discovery knows, as of one moment.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    /// The tools, in a stable order. A server that is down keeps the tools that it last listed.
    pub tools: Vec<Arc<Tool>>,
    /// Every configured server, by name.
    pub servers: Vec<(String, Health)>,
    /// What servers say about their use, by server.
    pub instructions: BTreeMap<String, String>,
}

impl Catalogue {
    pub fn find(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    pub(crate) fn unconnected(&self) -> Vec<String> {
        let servers = self.servers.iter().filter(|(_, health)| *health != Health::Up);
        servers.map(|(name, _)| name.clone()).collect()
    }

    /// Whether every server has been tried at least once.
    pub fn is_settled(&self) -> bool {
        self.servers.iter().all(|(_, health)| *health != Health::Connecting)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    /// `<server>__<tool>`, or a built-in tool's bare name. It is within every model's rules for
    /// names, and unique in the catalogue.
    pub name: String,
    pub server: String,
    /// The server's own name for it.
    pub remote_name: String,
    pub description: String,
    pub schema: Arc<Map<String, Value>>,
    /// What its `readOnlyHint` says.
    pub hint: Effect,
    /// What its `openWorldHint` says. Only `doctor` goes by it.
    pub is_open_world: Option<bool>,
}

impl Tool {
    /// Stands for reading that server's resources, so that the rules for its tools apply to that too.
    pub(crate) fn for_resources_of(server: &str, settings: &Settings) -> Self {
        Self {
            name: settings.pattern_of_server(server).replace('*', READ_RESOURCE),
            server: server.into(),
            remote_name: READ_RESOURCE.into(),
            description: String::new(),
            schema: Arc::default(),
            hint: Effect::Reads,
            is_open_world: None,
        }
    }

    /// About how much of a request the tool's definition takes.
    pub fn prompt_bytes(&self) -> usize {
        let schema = serde_json::to_vec(&self.schema).map_or(0, |json| json.len());
        self.name.len() + self.description.len() + schema
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Reads,
    Writes,
    Undeclared,
}

impl Effect {
    pub fn from_read_only(read_only: Option<bool>) -> Self {
        match read_only {
            Some(true) => Self::Reads,
            Some(false) => Self::Writes,
            None => Self::Undeclared,
        }
    }
}
