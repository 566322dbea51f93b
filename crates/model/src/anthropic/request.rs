//! The request's body, and what is kept of a reply for the next one.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value, json};
use turngate_gateway::ports::ModelRequest;
use turngate_gateway::types::{Failure, FailureKind, ProviderData, Tool};

use super::messages::{Messages, is_acceptable};
use crate::blocks::Kept;
use crate::definitions::{Definitions, Written};
use crate::failure::{numbers, said};
use crate::params::fixed_fields;
use crate::{cache_marks, schema};

/// The API has no default. Thinking counts towards it, unless that has a budget of its own.
const DEFAULT_MAX_TOKENS: u64 = 32_000;
/// For a server that refuses the default, and names no limit. Every Claude takes the second.
const LOWER_MAX_TOKENS: [u64; 2] = [8192, 4096];
const MAX_PROPERTY_CHARS: usize = 64;
/// How many tools are warned about.
const MAX_LEFT_OUT: usize = 1024;

/// The part of the body that the operator's settings fix.
pub(super) struct Template {
    origin: String,
    fields: Map<String, Value>,
    /// None if `params` has it.
    max_tokens: Mutex<Option<u64>>,
    /// Marks where the cache may end. `params` can change it, or remove it with a null.
    cache_control: Option<Value>,
    definitions: Definitions,
    /// The tools that have had their warning.
    left_out: Mutex<BTreeSet<String>>,
}

/// What changes least comes first.
#[derive(Serialize)]
pub(super) struct Body {
    #[serde(flatten)]
    fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Written,
    messages: Value,
}

impl Template {
    pub(super) fn new(origin: String, name: String, params: Map<String, Value>) -> Self {
        let defaults = [
            ("model", name.into()),
            ("stream", true.into()),
            ("cache_control", cache_marks::mark()),
        ];
        let reserved = ["model", "system", "messages", "tools"];
        let mut fields = fixed_fields(defaults, params, &reserved);
        let default = DEFAULT_MAX_TOKENS
            .max(LOWER_MAX_TOKENS[0].saturating_add(thinking_budget(&fields).unwrap_or(0)));
        Self {
            origin,
            max_tokens: Mutex::new((!fields.contains_key("max_tokens")).then_some(default)),
            cache_control: fields.remove("cache_control"),
            fields,
            definitions: Definitions::default(),
            left_out: Mutex::default(),
        }
    }

    /// The body, and the hash of all that the reply's thinking will be bound to. `paused` holds the
    /// blocks of a reply that is to be continued.
    pub(super) fn fill(
        &self,
        request: ModelRequest<'_>,
        paused: &[Value],
        max_tokens: Option<u64>,
    ) -> (Body, u64) {
        let mut fields = self.fields.clone();
        fields.extend(max_tokens.map(|tokens| ("max_tokens".into(), tokens.into())));
        let tools = self.definitions.of(request.tools, || {
            let mut tools: Vec<_> =
                request.tools.iter().filter_map(|tool| self.offer(tool)).collect();
            self.mark(tools.last_mut());
            tools
        });
        let mut messages = Messages::new(request, tools.as_deref(), &self.origin);
        let prefix = messages.prefix();
        // With a fixed budget, a tool turn that began without thinking cannot go on with it.
        let has_budget = fields.get("thinking").is_some_and(|it| it["type"] == "enabled");
        if has_budget && messages.is_in_turn_without_thinking() {
            fields.remove("thinking");
        }
        if !request.system.trim().is_empty() {
            let mut system = json!({ "type": "text", "text": request.system });
            self.mark(Some(&mut system));
            fields.insert("system".into(), vec![system].into());
        }
        for block in messages.user_ends().take(cache_marks::MARKED_ENDS) {
            self.mark(Some(block));
        }
        // A change of choice voids the cache, so where it can the history alone says not to call.
        let is_free_to_choose = fields.get("tool_choice").is_none_or(|it| it["type"] == "auto");
        if tools.is_none() {
            fields.remove("tool_choice");
        } else if !request.may_call && (self.cache_control.is_none() || !is_free_to_choose) {
            fields.insert("tool_choice".into(), json!({ "type": "none" }));
        }
        (Body { fields, tools, messages: messages.into_json(paused) }, prefix)
    }

    /// Our own choice, if the operator has made none.
    pub(super) fn max_tokens(&self) -> Option<u64> {
        *self.max_tokens.lock()
    }

    /// A lower `max_tokens`, if the failure refuses the one that was `sent`. A model's own limit is
    /// remembered.
    pub(super) fn lower(&self, sent: u64, failure: &Failure) -> Option<u64> {
        let words = said(failure)?;
        let is_the_models = failure.kind == FailureKind::OutputLimit
            && words.contains("max_tokens")
            && !words.contains("context");
        let lower = match failure.kind {
            _ if is_the_models => {
                let named =
                    numbers(words).filter(|it| (LOWER_MAX_TOKENS[1]..sent).contains(it)).max();
                named.or(LOWER_MAX_TOKENS.into_iter().find(|lower| *lower < sent))?
            }
            // The server counts the room for the reply towards its window, or towards our credit.
            FailureKind::Overflow | FailureKind::Quota | FailureKind::OutputLimit
                if numbers::<u64>(words).any(|it| it == sent) =>
            {
                LOWER_MAX_TOKENS[0]
            }
            _ => return None,
        };
        if lower >= sent || Some(lower) <= thinking_budget(&self.fields) {
            return None;
        }
        if is_the_models {
            *self.max_tokens.lock() = Some(lower);
        }
        Some(lower)
    }

    pub(super) fn left_out(&self) -> Option<String> {
        let names = self.left_out.lock();
        let more =
            if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        Some(format!(
            "{}{more} cannot be offered, as Anthropic refuses an argument's name",
            names.first()?
        ))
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
        let Some(name) = refused_property(&schema) else {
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

pub(crate) fn takes(tool: &Tool) -> bool {
    refused_property(&schema::repair(&tool.schema)).is_none()
}

fn thinking_budget(fields: &Map<String, Value>) -> Option<u64> {
    fields.get("thinking")?["budget_tokens"].as_u64()
}

fn refused_property(schema: &Map<String, Value>) -> Option<&String> {
    schema.get("properties")?.as_object()?.keys().find(|name| !is_property(name))
}

fn is_property(name: &str) -> bool {
    (1..=MAX_PROPERTY_CHARS).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}
