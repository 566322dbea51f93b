//! The request's body, and what is kept of a reply for the next one.

use std::collections::HashSet;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use turngate_gateway::ports::ModelRequest;
use turngate_gateway::types::{ProviderData, Tool};

use super::messages::{Messages, is_acceptable};
use crate::blocks::Kept;
use crate::params::fixed_fields;
use crate::schema;

/// The API has no default. This is for the answer, on top of any budget for thinking.
const DEFAULT_MAX_TOKENS: u64 = 8192;
const MAX_PROPERTY_CHARS: usize = 64;
/// How many tools are warned about.
const MAX_LEFT_OUT: usize = 1024;

/// The part of the body that the operator's settings fix.
pub(super) struct Template {
    origin: String,
    fields: Map<String, Value>,
    /// Marks where the cache may end. `params` can change it, or remove it with a null.
    cache_control: Option<Value>,
    /// The tools that have had their warning.
    left_out: Mutex<HashSet<String>>,
}

impl Template {
    pub(super) fn new(origin: String, name: String, params: Map<String, Value>) -> Self {
        let defaults = [
            ("model", name.into()),
            ("stream", true.into()),
            ("cache_control", json!({ "type": "ephemeral" })),
        ];
        let reserved = ["model", "system", "messages", "tools"];
        let mut fields = fixed_fields(defaults, params, &reserved);
        let budget = fields.get("thinking").and_then(|it| it["budget_tokens"].as_u64());
        let max_tokens = DEFAULT_MAX_TOKENS.saturating_add(budget.unwrap_or(0));
        fields.entry("max_tokens").or_insert(max_tokens.into());
        Self {
            origin,
            cache_control: fields.remove("cache_control"),
            fields,
            left_out: Mutex::default(),
        }
    }

    /// The body, and the hash of all that the reply's thinking will be bound to. `paused` holds the
    /// blocks of a reply that is to be continued.
    pub(super) fn fill(
        &self,
        request: ModelRequest<'_>,
        paused: &[Value],
    ) -> (Map<String, Value>, u64) {
        let mut body = self.fields.clone();
        let mut tools: Vec<_> = request.tools.iter().filter_map(|tool| self.offer(tool)).collect();
        let mut messages = Messages::new(request, &tools, &self.origin);
        let prefix = messages.prefix();
        // With a fixed budget, a tool turn that began without thinking cannot go on with it.
        let has_budget = body.get("thinking").is_some_and(|it| it["type"] == "enabled");
        if has_budget && messages.is_in_turn_without_thinking() {
            body.remove("thinking");
        }
        if !request.system.trim().is_empty() {
            let mut system = json!({ "type": "text", "text": request.system });
            self.mark(Some(&mut system));
            body.insert("system".into(), vec![system].into());
        }
        self.mark(tools.last_mut());
        // The cache looks back only twenty blocks, so the previous request's end is marked too.
        for block in messages.user_ends().take(2) {
            self.mark(Some(block));
        }
        if tools.is_empty() {
            body.remove("tool_choice");
        } else {
            body.insert("tools".into(), tools.into());
            if !request.may_call {
                body.insert("tool_choice".into(), json!({ "type": "none" }));
            }
        }
        body.insert("messages".into(), messages.into_json(paused));
        (body, prefix)
    }

    pub(super) fn keep(&self, mut blocks: Vec<Value>, prefix: u64) -> Option<ProviderData> {
        blocks.retain(is_acceptable);
        if blocks.iter().all(|block| block["type"] == "text" || block["type"] == "tool_use") {
            return None;
        }
        for call in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
            *call = json!({ "type": "tool_use" });
        }
        Kept { prefix: Some(prefix), blocks }.store(&self.origin)
    }

    /// One property with a name that the API does not take would fail the whole request.
    fn offer(&self, tool: &Tool) -> Option<Value> {
        let schema = schema::repair(&tool.schema);
        let properties = schema.get("properties").and_then(Value::as_object);
        let Some(name) = properties.and_then(|it| it.keys().find(|name| !is_property(name))) else {
            return Some(
                json!({ "name": tool.name, "description": tool.description, "input_schema": schema }),
            );
        };
        let mut left_out = self.left_out.lock();
        if left_out.len() < MAX_LEFT_OUT && left_out.insert(tool.name.clone()) {
            tracing::warn!(
                "the tool {} is left out: Anthropic refuses its argument {name:?}; rename that with \
                 up to {MAX_PROPERTY_CHARS} letters, digits, '_', '.' or '-'",
                tool.name
            );
        }
        None
    }

    fn mark(&self, block: Option<&mut Value>) {
        if let (Some(block), Some(mark)) = (block, &self.cache_control) {
            block["cache_control"] = mark.clone();
        }
    }
}

fn is_property(name: &str) -> bool {
    (1..=MAX_PROPERTY_CHARS).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}
