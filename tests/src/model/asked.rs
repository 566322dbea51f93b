//! A request to the fake model, and the rules that real providers hold one to.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Asked {
    /// Counted from zero, in order of arrival.
    pub number: usize,
    pub body: Arc<Value>,
}

impl Asked {
    /// The text of each message with this role: `system`, `user`, `assistant` or `tool`. Who wrote
    /// it when is left off.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        let messages = list(&self.body["messages"]).iter();
        messages.filter(|message| message["role"] == role).map(content).map(unsigned).collect()
    }

    /// The last thing that a person said.
    pub fn last_said(&self) -> &str {
        self.texts("user").pop().unwrap_or_default()
    }

    /// The tool results since a person last spoke.
    pub fn results(&self) -> Vec<&str> {
        let messages = list(&self.body["messages"]);
        let turn = messages.rsplit(|message| message["role"] == "user").next().unwrap_or_default();
        turn.iter().filter(|message| message["role"] == "tool").map(content).collect()
    }

    /// Whether any message holds `text`.
    pub fn mentions(&self, text: &str) -> bool {
        list(&self.body["messages"]).iter().any(|message| content(message).contains(text))
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        list(&self.body["tools"]).iter().map(name).collect()
    }

    pub fn may_call(&self) -> bool {
        !self.tools().is_empty() && self.body["tool_choice"] != "none"
    }
}

/// Refuses what OpenAI or a common compatible server refuses.
pub(super) fn check(body: &Value) -> Result<(), String> {
    require(body["model"].is_string(), "you must provide a model parameter")?;
    require(body["stream"] == true, "this server only streams")?;
    let tools = list(&body["tools"]);
    require(body.get("tools").is_none() || !tools.is_empty(), "tools is an empty array")?;
    require(body.get("tool_choice").is_none() || !tools.is_empty(), "tool_choice needs tools")?;
    let mut names = BTreeSet::new();
    for tool in tools {
        require(is_valid(name(tool)) && names.insert(name(tool)), "invalid or repeated tool name")?;
        let schema = &tool["function"]["parameters"];
        require(schema["type"] == "object", "a schema must be of type object")?;
        require(schema["properties"].is_object(), "object schema missing properties")?;
    }
    check_messages(list(&body["messages"]))
}

fn check_messages(messages: &[Value]) -> Result<(), String> {
    require(!messages.is_empty(), "messages is an empty array")?;
    let mut unanswered = BTreeSet::new();
    for message in messages {
        if message["role"] == "tool" {
            let id = message["tool_call_id"].as_str().unwrap_or_default();
            require(unanswered.remove(id), "a tool message answers no call")?;
        } else {
            require(unanswered.is_empty(), "a tool call has no result")?;
        }
        let calls = list(&message["tool_calls"]);
        require(message.get("tool_calls").is_none() || !calls.is_empty(), "tool_calls is empty")?;
        require(message["content"].is_string() || !calls.is_empty(), "content must be a string")?;
        for call in calls {
            let id = call["id"].as_str().unwrap_or_default();
            require(!id.is_empty() && unanswered.insert(id), "missing or repeated call id")?;
            require(is_valid(name(call)), "invalid name in a tool call")?;
            let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
            let is_object = serde_json::from_str(arguments).is_ok_and(|it: Value| it.is_object());
            require(is_object, "a call's arguments are not a JSON object")?;
        }
    }
    require(unanswered.is_empty(), "a tool call has no result")
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}

fn is_valid(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn content(message: &Value) -> &str {
    message["content"].as_str().unwrap_or_default()
}

fn name(tool_or_call: &Value) -> &str {
    tool_or_call["function"]["name"].as_str().unwrap_or_default()
}

fn unsigned(text: &str) -> &str {
    text.rsplit_once("\n\n[from ").map_or(text, |(said, _)| said)
}
