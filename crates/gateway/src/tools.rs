//! The seam to the MCP servers.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::watch;

use crate::chat::Link;
pub use crate::door::Admitted;
use crate::files::Media;

pub type Arguments = Map<String, Value>;

#[async_trait]
pub trait Tools: Send + Sync {
    fn catalogue(&self) -> watch::Receiver<Arc<Catalogue>>;

    /// Waits until the tool's server can take a call, or says why it cannot. The gateway bounds the
    /// wait by the server's `connect_timeout`.
    async fn ready(&self, tool: &Tool) -> Result<(), String>;

    /// Sends the call once, with no time limit. Dropping the future cancels it at the server.
    async fn call(&self, call: Admitted) -> Called;
}

/// What discovery knows, as of one moment.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    /// In a stable order. A server that is down keeps the tools that it last listed.
    pub tools: Vec<Arc<Tool>>,
    /// Every configured server, by name.
    pub servers: Vec<(String, Link)>,
    /// What servers say about their use, by server.
    pub instructions: BTreeMap<String, String>,
}

impl Catalogue {
    pub fn find(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    pub(crate) fn unconnected(&self) -> Vec<String> {
        let servers = self.servers.iter().filter(|(_, link)| *link != Link::Up);
        servers.map(|(name, _)| name.clone()).collect()
    }

    /// Every server has been tried at least once.
    pub fn is_settled(&self) -> bool {
        self.servers.iter().all(|(_, link)| *link != Link::Connecting)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    /// `<server>__<tool>`, within every model's rules for names and unique in the catalogue.
    pub name: String,
    pub server: String,
    /// The server's own name for it.
    pub remote_name: String,
    pub description: String,
    pub schema: Arc<Map<String, Value>>,
    /// What its `readOnlyHint` says.
    pub hint: Effect,
}

impl Tool {
    /// About how much of a request it takes.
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

/// What became of one call. Reasons are short, and fit for the model to read.
#[derive(Clone, Debug, PartialEq)]
pub enum Called {
    /// The server replied, with a result or with an error.
    Done(Output),
    /// The tool certainly did not run.
    NotSent(String),
    /// The call may have run, but its reply was lost or could not be read.
    Unknown(String),
}

impl Called {
    pub(crate) fn take_files(&mut self) -> Vec<Media> {
        match self {
            Self::Done(output) => std::mem::take(&mut output.media),
            Self::NotSent(_) | Self::Unknown(_) => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    /// The result as a model should read it, or at least its first [`Admitted::max_chars`].
    pub text: String,
    /// How many characters followed `text`, and were not kept.
    pub more_chars: usize,
    pub is_error: bool,
    /// Its images and files, which hold their room in the memory budget until they are stored.
    pub media: Vec<Media>,
    /// The JSON of the MCP result, if [`Admitted::wants_raw`]. A protocol error has none.
    pub raw: Option<Bytes>,
}
