//! The request's body, and what is kept of a reply for the next one.

use serde::Serialize;
use serde_json::{Map, Value, json};
use turngate_gateway::ports::ModelRequest;
use turngate_gateway::types::{Content, Item, ProviderData, Reply, StoredFile, Tool};

use crate::blocks::{CallIds, Kept};
use crate::calls::{valid_arguments, valid_name};
use crate::definitions::{Definitions, Written};
use crate::json::{list, text};
use crate::params::fixed_fields;
use crate::schema;
use crate::upload::placeholder;

/// The part of the body that the operator's settings fix.
pub(super) struct Template {
    origin: String,
    fields: Map<String, Value>,
    definitions: Definitions,
}

/// What changes least comes first.
#[derive(Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Written,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
}

impl Template {
    pub(super) fn new(origin: String, name: String, mut params: Map<String, Value>) -> Self {
        // Settings written for Chat Completions would be refused under their old names.
        for old in ["max_completion_tokens", "max_tokens"] {
            if let Some(cap) = params.remove(old) {
                params.entry("max_output_tokens").or_insert(cap);
            }
        }
        if let Some(effort) = params.remove("reasoning_effort").filter(|it| !it.is_null()) {
            params.entry("reasoning").or_insert(json!({ "effort": effort }));
        }
        let defaults = [
            ("model", name.into()),
            ("stream", true.into()),
            ("store", false.into()),
            ("include", json!(["reasoning.encrypted_content"])),
        ];
        let reserved = ["model", "instructions", "input", "tools"];
        Self {
            origin,
            fields: fixed_fields(defaults, params, &reserved),
            definitions: Definitions::default(),
        }
    }

    pub(super) fn fill<'a>(&self, request: ModelRequest<'a>) -> Body<'a> {
        let mut fields = self.fields.clone();
        let define = || request.tools.iter().map(|tool| offer(tool)).collect();
        let tools = self.definitions.of(request.tools, define);
        let mut tool_choice = fields.remove("tool_choice");
        if tools.is_none() {
            tool_choice = None;
            fields.remove("parallel_tool_calls");
        } else if !request.may_call {
            tool_choice = Some("none".into());
        }
        let mut ids = CallIds::default();
        let mut input = Vec::new();
        for item in request.history {
            match item {
                Item::User(content) => {
                    input.push(json!({ "role": "user", "content": parts(content) }));
                }
                Item::Assistant(reply) => input.extend(self.items(reply, &mut ids)),
                Item::Result { call_id, content } => input.push(json!({
                    "type": "function_call_output",
                    "call_id": ids.for_result(call_id),
                    "output": parts(content),
                })),
            }
        }
        Body { fields, tools, instructions: request.system, input, tool_choice }
    }

    pub(super) fn keep(&self, mut items: Vec<Value>) -> Option<ProviderData> {
        // Nothing is stored, so reasoning that is only an id would be "not found".
        let is_bare = |item: &Value| {
            is_reasoning(item)
                && !item["encrypted_content"].is_string()
                && list(&item["content"]).is_empty()
        };
        items.retain(|item| !is_bare(item));
        let reasoned = items.iter().any(is_reasoning);
        if !reasoned && items.iter().all(|item| item["phase"].is_null()) {
            return None;
        }
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            // An item with an id is refused without the reasoning that led to it.
            item.retain(|key, value| {
                !value.is_null() && key != "arguments" && (reasoned || key != "id")
            });
        }
        Kept { prefix: None, blocks: items }.store(&self.origin)
    }

    fn items<'a>(&self, reply: &'a Reply, ids: &mut CallIds<'a>) -> Vec<Value> {
        let mut calls = reply.calls.iter().map(|call| {
            json!({
                "type": "function_call",
                "call_id": ids.for_call(call),
                "name": valid_name(&call.name),
                "arguments": valid_arguments(call),
            })
        });
        let mut items = Vec::new();
        for item in Kept::of(reply, &self.origin).map_or_else(Vec::new, |kept| kept.blocks) {
            if item["type"] == "message" && item["id"].is_null() {
                let parts = list(&item["content"]).iter();
                let words: String =
                    parts.map(|it| it["text"].as_str().unwrap_or(text(&it["refusal"]))).collect();
                items.push(message(&words, &item["phase"]));
            } else if item["type"] != "function_call" {
                items.push(item);
            } else if let Some(mut call) = calls.next() {
                if let Some(id) = item.get("id") {
                    call["id"] = id.clone();
                }
                items.push(call);
            }
        }
        // Reasoning is refused without the item that it led to.
        while items.pop_if(|item| is_reasoning(item)).is_some() {}
        if !reply.text.trim().is_empty() && items.iter().all(|item| item["type"] != "message") {
            items.insert(0, message(&reply.text, &Value::Null));
        }
        items.extend(calls);
        items
    }
}

/// A message without its id has to be plain text: strict servers take parts only with the id.
fn message(words: &str, phase: &Value) -> Value {
    let mut message = json!({ "type": "message", "role": "assistant", "content": words });
    if !phase.is_null() {
        message["phase"] = phase.clone();
    }
    message
}

fn is_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
}

/// Left to its default, `strict` would make every optional argument a required one.
fn offer(tool: &Tool) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": schema::repair(&tool.schema),
        "strict": false,
    })
}

fn parts(content: &Content) -> Value {
    if content.media.is_empty() {
        return (*content.text).into();
    }
    let text = if content.text.is_empty() {
        None
    } else {
        Some(json!({ "type": "input_text", "text": content.text }))
    };
    text.into_iter().chain(content.media.iter().map(file)).collect()
}

fn file(media: &StoredFile) -> Value {
    let url = format!("data:{};base64,{}", media.mime, placeholder(media));
    if media.mime.starts_with("image/") {
        json!({ "type": "input_image", "image_url": url, "detail": "auto" })
    } else {
        json!({ "type": "input_file", "filename": media.name, "file_data": url })
    }
}
