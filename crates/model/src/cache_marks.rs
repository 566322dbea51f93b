//! Claude caches a request only up to a mark, whichever format it is reached through.

use serde_json::{Value, json};
use url::Url;

use crate::http;

/// The cache looks back only twenty blocks from a mark, so the previous request's end has one too.
pub(crate) const MARKED_ENDS: usize = 2;

pub(crate) fn mark() -> Value {
    json!({ "type": "ephemeral" })
}

pub(crate) fn is_claude(model: &str) -> bool {
    let model = model.to_ascii_lowercase();
    ["claude", "anthropic/", "sonnet", "opus", "haiku"].iter().any(|word| model.contains(word))
}

/// `OpenRouter` takes one mark for the whole request, and places it.
pub(crate) fn is_claude_at_openrouter(base_url: &Url, model: &str) -> bool {
    http::is_at(base_url, "openrouter.ai") && is_claude(model)
}
