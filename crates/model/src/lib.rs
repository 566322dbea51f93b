//! Streaming clients for language model APIs.
//!
//! A client makes one attempt and classifies what went wrong. It asks again only with a request
//! that it has changed, or to continue a paused reply. It never limits the time that a model takes
//! to write, and never passes reasoning off as text.
//!
//! `completions`, `responses` and `anthropic` are the wire formats, and `blocks` is what the last
//! two share. `probe` tries an endpoint out, within times of its own. The other modules know no
//! format.

mod anthropic;
mod blocks;
mod body;
mod cache_marks;
mod calls;
mod completions;
mod definitions;
mod draft;
mod failure;
#[cfg(test)]
mod fake;
mod finish;
mod http;
mod json;
mod params;
pub mod probe;
mod recorded;
mod refused_tools;
mod replay;
mod responses;
mod schema;
mod speech;
mod transcription;
mod upload;
mod usage;
mod visible;

use std::sync::Arc;

use reqwest::header::HeaderMap;
use secrecy::SecretString;
use serde_json::{Map, Value};
use turngate_gateway::ports::Model;
use url::Url;

pub use crate::recorded::read_recorded;
use crate::refused_tools::RefusedTools;
use crate::replay::Replay;
pub use crate::speech::speaker;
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
    /// Sent with each request, in place of any of ours with the same name.
    pub headers: HeaderMap,
    pub name: String,
    /// Merged into each request's body. A null leaves its field out.
    pub params: Map<String, Value>,
}

/// `http` must have no timeouts of its own, or they would cut a turn short unannounced.
pub fn client(http: reqwest::Client, endpoint: Endpoint) -> Arc<dyn Model> {
    let (name, format) = (endpoint.name.clone(), endpoint.format);
    let api = http::Api::new(http, &endpoint);
    let model: Box<dyn Model> = match format {
        Format::Chat => Box::new(completions::Completions::new(api, endpoint)),
        Format::Responses => Box::new(responses::Responses::new(api, endpoint)),
        Format::Anthropic => Box::new(anthropic::Anthropic::new(api, endpoint)),
    };
    let is_sent = if format == Format::Anthropic { anthropic::takes } else { |_: &_| true };
    Arc::new(Replay::new(RefusedTools::new(model, name, is_sent)))
}

#[cfg(test)]
mod tests;
