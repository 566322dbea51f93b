//! Reasoning and signatures: gathered from a reply, and sent back to its origin alone.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use turngate_gateway::types::{ProviderData, Reply};

use super::dialect::Demands;
use crate::json::{Fields, list, overlay};

const DETAILS: &str = "reasoning_details";
/// Claude's own blocks, which `LiteLLM` needs back.
const THINKING: &str = "thinking_blocks";
const SIGNED: &str = "extra_content";
/// What Gemini takes in place of a signature, on a call that it did not make.
const SKIP_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Kept {
    pub(super) message: Fields,
    /// In the order of the reply's calls.
    pub(super) calls: Vec<Fields>,
}

impl Kept {
    /// Returns about how many bytes it kept.
    pub(super) fn add(&mut self, delta: &Value) -> usize {
        let mut bytes = 0;
        for key in ["reasoning_content", "reasoning"] {
            if let Some(piece) = delta[key].as_str() {
                bytes += append(&mut self.message, key, piece);
            }
        }
        for key in [DETAILS, THINKING] {
            for fragment in list(&delta[key]) {
                if let Value::Array(blocks) = self.message.entry(key).or_insert(json!([])) {
                    bytes += add_fragment(blocks, fragment);
                }
            }
        }
        if let Some(signed) = delta.get(SIGNED).filter(|it| it.is_object()) {
            bytes += overlay(&mut self.message, &Map::from_iter([(SIGNED.into(), signed.clone())]));
        }
        bytes
    }

    pub(super) fn store(mut self, origin: &str) -> Option<ProviderData> {
        // Claude refuses thinking that was cut off before its signature.
        if let Some(Value::Array(blocks)) = self.message.get_mut(THINKING) {
            blocks.retain(|block| has(block, "signature") || has(block, "data"));
        }
        let is_empty = self.message.is_empty() && self.calls.iter().all(Map::is_empty);
        if is_empty {
            None
        } else {
            Some(ProviderData { origin: origin.into(), json: json!(self).to_string() })
        }
    }

    /// What goes to `origin` with `reply`: its own fields, and stand-ins for those it demands.
    pub(super) fn load(reply: &Reply, origin: &str, demands: Demands) -> Self {
        let own = reply.provider.as_ref().filter(|data| data.origin == origin);
        let mut kept: Self =
            own.and_then(|data| serde_json::from_str(&data.json).ok()).unwrap_or_default();
        kept.calls.resize_with(reply.calls.len(), Map::new);
        if demands.reasoning && !kept.message.contains_key(DETAILS) {
            kept.message.entry("reasoning_content").or_insert("".into());
        }
        if demands.signature
            && !kept.message.contains_key(DETAILS)
            && let Some(first) = kept.calls.first_mut()
        {
            first
                .entry(SIGNED)
                .or_insert(json!({ "google": { "thought_signature": SKIP_SIGNATURE } }));
        }
        kept
    }
}

fn append(fields: &mut Fields, key: &str, piece: &str) -> usize {
    match fields.get_mut(key) {
        Some(Value::String(text)) => text.push_str(piece),
        _ => drop(fields.insert(key.into(), piece.into())),
    }
    piece.len()
}

fn add_fragment(blocks: &mut Vec<Value>, fragment: &Value) -> usize {
    let open = blocks.iter_mut().rfind(|block| block["index"] == fragment["index"]);
    let (Some(Value::Object(block)), Value::Object(fields)) =
        (open.filter(|block| continues(block, fragment)), fragment)
    else {
        blocks.push(fragment.clone());
        return fragment.to_string().len();
    };
    let mut rest = fields.clone();
    let mut bytes = 0;
    for key in ["text", "summary", "thinking"] {
        let Some(Value::String(piece)) = rest.remove(key) else { continue };
        // LiteLLM repeats all of the thinking with its signature.
        if !has(fragment, "signature") || block.get(key).is_none_or(|so_far| *so_far != piece) {
            bytes += append(block, key, &piece);
        }
    }
    bytes + overlay(block, &rest)
}

/// Encrypted blocks come whole, and a signature closes its block.
fn continues(block: &Value, fragment: &Value) -> bool {
    let differs = |key| has(block, key) && has(fragment, key) && block[key] != fragment[key];
    let is_closed = has(block, "signature") && (has(fragment, "text") || has(fragment, "thinking"));
    !(differs("type") || differs("id") || has(fragment, "data") || is_closed)
}

fn has(block: &Value, key: &str) -> bool {
    block[key].as_str().is_some_and(|it| !it.is_empty())
}
