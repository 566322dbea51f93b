//! The request's body.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};
use turngate_gateway::ports::ModelRequest;
use turngate_gateway::types::Tool;

use super::dialect::Dialect;
use super::messages::{self, Message};
use crate::definitions::{Definitions, Written};
use crate::params::fixed_fields;
use crate::schema;

/// The part of the body that the operator's settings fix.
pub(super) struct Template {
    fields: Map<String, Value>,
    /// Whether to ask for the usage. `params` may do that in its own way.
    asks_for_usage: bool,
    // Servers refuse these two in a request without tools.
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<Value>,
    definitions: Definitions,
}

impl Template {
    pub(super) fn new(name: String, params: Map<String, Value>) -> Self {
        let streams = params.get("stream").is_none_or(|stream| *stream == true);
        let asks_for_usage = streams && !params.contains_key("stream_options");
        let defaults = [("model", name.into()), ("stream", true.into())];
        let mut fields = fixed_fields(defaults, params, &["model", "messages", "tools"]);
        let tool_choice = fields.remove("tool_choice");
        let parallel_tool_calls = fields.remove("parallel_tool_calls");
        Self {
            fields,
            asks_for_usage,
            tool_choice,
            parallel_tool_calls,
            definitions: Definitions::default(),
        }
    }

    pub(super) fn max_output(&self) -> Option<u64> {
        ["max_tokens", "max_completion_tokens"]
            .into_iter()
            .find_map(|key| self.fields.get(key)?.as_u64())
    }

    pub(super) fn fill<'a>(
        &'a self,
        request: ModelRequest<'a>,
        dialect: &'a Dialect,
    ) -> impl Serialize + 'a {
        let define = || request.tools.iter().map(|tool| definition(tool, dialect)).collect();
        let tools = self.definitions.of(request.tools, define);
        let demands = dialect.demands();
        let is_cached_by_marks =
            demands.wants_cache_marks() || self.fields.contains_key("cache_control");
        let tool_choice = match &self.tool_choice {
            _ if tools.is_none() => None,
            written if request.may_call => written.clone(),
            // A change of choice voids Claude's cache. The history tells it not to call.
            None if is_cached_by_marks => None,
            _ => Some("none".into()),
        };
        let asks_for_usage = self.asks_for_usage && demands.stream_options;
        Body {
            fields: &self.fields,
            stream_options: asks_for_usage.then(|| json!({ "include_usage": true })),
            parallel_tool_calls: self.parallel_tool_calls.as_ref().filter(|_| tools.is_some()),
            tools,
            messages: messages::of(request, dialect),
            tool_choice,
        }
    }
}

/// What changes least comes first.
#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    fields: &'a Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parallel_tool_calls: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Written,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<Value>,
}

fn definition(tool: &Tool, dialect: &Dialect) -> Value {
    let parameters = if dialect.has_few_keywords {
        Cow::Owned(schema::repair_for_gemini(&tool.schema))
    } else {
        schema::repair(&tool.schema)
    };
    let function =
        json!({ "name": tool.name, "description": tool.description, "parameters": parameters });
    json!({ "type": "function", "function": function })
}

#[cfg(test)]
mod tests;
