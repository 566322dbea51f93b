//! The request's body.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};
use turngate_gateway::ports::ModelRequest;
use turngate_gateway::types::Tool;

use super::dialect::Dialect;
use super::messages::{self, Message};
use crate::params::fixed_fields;
use crate::schema;

/// The part of the body that the operator's settings fix.
pub(super) struct Template {
    fields: Map<String, Value>,
    // Servers refuse these two in a request without tools.
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<Value>,
}

impl Template {
    pub(super) fn new(name: String, params: Map<String, Value>) -> Self {
        let streams = params.get("stream").is_none_or(|stream| *stream == true);
        let options = if streams { Some(json!({ "include_usage": true })) } else { None };
        let defaults =
            [("model", name.into()), ("stream", true.into()), ("stream_options", options.into())];
        let mut fields = fixed_fields(defaults, params, &["model", "messages", "tools"]);
        let tool_choice = fields.remove("tool_choice");
        let parallel_tool_calls = fields.remove("parallel_tool_calls");
        Self { fields, tool_choice, parallel_tool_calls }
    }

    pub(super) fn fill<'a>(
        &'a self,
        request: ModelRequest<'a>,
        dialect: &'a Dialect,
    ) -> impl Serialize + 'a {
        let offer = if request.tools.is_empty() {
            None
        } else {
            Some(Offer {
                tools: request.tools.iter().map(|tool| Offered::of(tool, dialect)).collect(),
                tool_choice: if request.may_call {
                    self.tool_choice.clone()
                } else {
                    Some("none".into())
                },
                parallel_tool_calls: self.parallel_tool_calls.as_ref(),
            })
        };
        Body { fields: &self.fields, messages: messages::of(request, dialect), offer }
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
    fn of(tool: &'a Tool, dialect: &Dialect) -> Self {
        let parameters = if dialect.has_few_keywords {
            Cow::Owned(schema::repair_for_gemini(&tool.schema))
        } else {
            schema::repair(&tool.schema)
        };
        Self {
            function: Definition { name: &tool.name, description: &tool.description, parameters },
        }
    }
}

#[cfg(test)]
mod tests;
