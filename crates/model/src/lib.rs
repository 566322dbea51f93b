//! Streaming clients for language model APIs.
//!
//! A client makes one attempt and classifies what went wrong. It never retries, never limits the
//! time that a model takes to write, and never passes reasoning off as text.
//!
//! `completions`, `responses` and `anthropic` are the wire formats, and `blocks` is what the last
//! two share. `probe` tries an endpoint out, within times of its own. The other modules know no
//! format.

mod anthropic;
mod blocks;
mod body;
mod calls;
mod completions;
mod draft;
mod failure;
#[cfg(test)]
mod fake;
mod http;
mod json;
mod params;
pub mod probe;
mod recorded;
mod replay;
mod responses;
mod schema;
mod transcription;
mod upload;
mod visible;

use std::sync::Arc;

use secrecy::SecretString;
use serde_json::{Map, Value};
use turngate_gateway::ports::Model;
use url::Url;

pub use crate::recorded::read_recorded;
use crate::replay::Replay;
pub use crate::transcription::transcriber;

/// The API that an endpoint speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// OpenAI's Chat Completions, and its imitations.
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
}

/// One model at one provider.
#[derive(Clone)]
pub struct Endpoint {
    pub format: Format,
    pub base_url: Url,
    pub api_key: Option<SecretString>,
    pub name: String,
    /// Merged into each request's body. A null leaves its field out.
    pub params: Map<String, Value>,
}

/// `http` must have no timeouts of its own, or they would cut a turn short unannounced.
pub fn client(http: reqwest::Client, endpoint: Endpoint) -> Arc<dyn Model> {
    match endpoint.format {
        Format::Chat => Arc::new(Replay::new(completions::Completions::new(http, endpoint))),
        Format::Responses => Arc::new(Replay::new(responses::Responses::new(http, endpoint))),
        Format::Anthropic => Arc::new(Replay::new(anthropic::Anthropic::new(http, endpoint))),
    }
}

#[cfg(test)]
mod tests;
