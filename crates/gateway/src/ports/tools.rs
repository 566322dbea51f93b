//! The port to a source of tools, such as the MCP servers.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::watch;

// The one import from a layer above: only the door can make an `Admitted` because it is declared there.
pub use crate::door::{Admitted, CallContext, Questions};
use crate::types::{Arguments, Catalogue, Effect, Media, Settings, Taint, Tool, ToolPolicy};

#[async_trait]
pub trait Tools: Send + Sync {
    fn catalogue(&self) -> watch::Receiver<Arc<Catalogue>>;

    /// Whether calls of this tool go to this source. The tool is from a catalogue, but maybe from an
    /// earlier one.
    fn provides(&self, tool: &Tool) -> bool;

    /// The rules for one of this source's tools. None withdraws the tool from everyone.
    fn policy(&self, tool: &Tool, settings: &Settings) -> Option<ToolPolicy>;

    /// What this one call does, where that is not what the tool's policy says.
    fn effect(&self, _tool: &Tool, _arguments: &Arguments) -> Option<Effect> {
        None
    }

    /// Waits until the tool's server can take a call, or says why it cannot. The gateway bounds the
    /// wait by the server's `connect_timeout`.
    async fn ready(&self, tool: &Tool) -> Result<(), String>;

    /// Sends the call once, with no time limit. Dropping the future cancels it at the server.
    async fn call(&self, call: Admitted) -> Called;

    /// Makes a call of `read_resource` at one of this source's servers. None if it has no such server.
    async fn read_resource(
        &self,
        _server: &str,
        _uri: Option<&str>,
        _call: &Admitted,
    ) -> Option<Called> {
        None
    }

    /// A turn is beginning. It must not wait for the new lists.
    fn renew_old_lists(&self) {}
}

/// What became of one call. Reasons are short, and fit for the model to read.
#[derive(Clone, Debug, PartialEq)]
pub enum Called {
    /// The server replied, with a result or with an error.
    Done(ToolOutput),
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
pub struct ToolOutput {
    /// The result as a model should read it, or at least its first [`Admitted::max_chars`].
    pub text: String,
    /// How many characters followed `text`, and were not kept.
    pub more_chars: usize,
    pub is_error: bool,
    /// Its images and files, which hold their room in the memory budget until they are stored.
    pub media: Vec<Media>,
    /// The JSON of the MCP result, if [`Admitted::wants_raw`] says so. A protocol error has none.
    pub raw: Option<Bytes>,
    /// The outside text that a built-in tool passes on. A server's result is known by its tool.
    pub taints: Vec<Taint>,
}
