//! The request's body. Whatever a model once wrote goes back in a form that no server refuses.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};
use turngate_gateway::model::{Item, Request, ToolCall};
use turngate_gateway::tools::Tool;

use super::calls::is_object;

const MAX_NAME_CHARS: usize = 64;

/// The part of the body that the operator's settings fix.
pub(super) struct Template {
    fields: Map<String, Value>,
    // Servers refuse these two in a request without tools.
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<Value>,
}

impl Template {
    pub(super) fn new(name: String, mut params: Map<String, Value>) -> Self {
        for key in ["model", "messages", "tools"] {
            if params.remove(key).is_some() {
                tracing::warn!("model.params.{key} is ignored: turngate writes that field itself");
            }
        }
        let mut fields = Map::from_iter([("model".into(), name.into())]);
        fields.extend(params);
        if *fields.entry("stream").or_insert(true.into()) == true {
            fields.entry("stream_options").or_insert(json!({ "include_usage": true }));
        }
        fields.retain(|_, value| !value.is_null());
        let tool_choice = fields.remove("tool_choice");
        let parallel_tool_calls = fields.remove("parallel_tool_calls");
        Self { fields, tool_choice, parallel_tool_calls }
    }

    pub(super) fn fill<'a>(&'a self, request: Request<'a>) -> impl Serialize + 'a {
        let system =
            (!request.system.is_empty()).then_some(Message::System { content: request.system });
        let history = request.history.iter().filter_map(Message::of);
        let offer = (!request.tools.is_empty()).then(|| Offer {
            tools: request.tools.iter().map(|tool| Offered::of(tool)).collect(),
            tool_choice: if request.may_call {
                self.tool_choice.clone()
            } else {
                Some("none".into())
            },
            parallel_tool_calls: self.parallel_tool_calls.as_ref(),
        });
        Body { fields: &self.fields, messages: system.into_iter().chain(history).collect(), offer }
    }
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    fields: &'a Map<String, Value>,
    messages: Vec<Message<'a>>,
    #[serde(flatten)]
    offer: Option<Offer<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

impl<'a> Message<'a> {
    fn of(item: &'a Item) -> Option<Self> {
        match item {
            Item::User(content) => Some(Self::User { content: &content.text }),
            Item::Result { call_id, content } => {
                let text = &content.text;
                Some(Self::Tool { tool_call_id: call_id, content: text })
            }
            Item::Assistant(reply) => {
                let content = Some(reply.text.as_str()).filter(|text| !text.trim().is_empty());
                let tool_calls: Vec<_> = reply.calls.iter().map(Call::of).collect();
                let says_something = content.is_some() || !tool_calls.is_empty();
                says_something.then_some(Self::Assistant { content, tool_calls })
            }
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Invocation<'a>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: String,
    arguments: &'a str,
}

impl<'a> Call<'a> {
    fn of(call: &'a ToolCall) -> Self {
        let arguments = if is_object(&call.arguments) { &call.arguments } else { "{}" };
        Self { id: &call.id, function: Invocation { name: valid_name(&call.name), arguments } }
    }
}

fn valid_name(name: &str) -> String {
    if name.is_empty() {
        return "unnamed".into();
    }
    let valid = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().take(MAX_NAME_CHARS).map(valid).collect()
}

#[derive(Serialize)]
struct Offer<'a> {
    tools: Vec<Offered<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parallel_tool_calls: Option<&'a Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Offered<'a> {
    function: Definition<'a>,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, Map<String, Value>>,
}

impl<'a> Offered<'a> {
    fn of(tool: &'a Tool) -> Self {
        let mut parameters = Cow::Borrowed(&*tool.schema);
        if parameters.get("type").is_none_or(|kind| kind != "object") {
            parameters.to_mut().insert("type".into(), "object".into());
        }
        if !parameters.get("properties").is_some_and(Value::is_object) {
            parameters.to_mut().insert("properties".into(), json!({}));
        }
        Self {
            function: Definition { name: &tool.name, description: &tool.description, parameters },
        }
    }
}

#[cfg(test)]
mod tests;
