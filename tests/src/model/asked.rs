//! A request to the fake model, and the rules that real providers hold one to.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

const SIGNATURE: &str = "\n\n[from ";
/// How the note begins that brings the files of a tool's result.
const FILES: &str = "[Files from the result of ";

#[derive(Clone, Debug)]
pub struct Asked {
    /// Counted from zero, in order of arrival.
    pub number: usize,
    pub body: Arc<Value>,
}

impl Asked {
    /// The text of each message with this role: `system`, `user`, `assistant` or `tool`. For `user`,
    /// each thing that a person said, without who wrote it when, and each note of the gateway's.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        let messages = list(&self.body["messages"]).iter().filter(|it| it["role"] == role);
        let texts = messages.flat_map(contents);
        if role == "user" { texts.flat_map(unmerged).collect() } else { texts.collect() }
    }

    /// The last thing that a person said.
    pub fn last_said(&self) -> &str {
        self.texts("user").into_iter().rfind(|it| !it.starts_with(FILES)).unwrap_or_default()
    }

    /// The tool results since a person last spoke.
    pub fn results(&self) -> Vec<&str> {
        let messages = list(&self.body["messages"]);
        let is_said = |it: &Value| it["role"] == "user" && !is_only_files(it);
        let turn = messages.rsplit(is_said).next().unwrap_or_default();
        turn.iter().filter(|message| message["role"] == "tool").flat_map(contents).collect()
    }

    /// Whether any message holds `text`.
    pub fn mentions(&self, text: &str) -> bool {
        list(&self.body["messages"]).iter().flat_map(contents).any(|it| it.contains(text))
    }

    pub fn images(&self) -> usize {
        let parts = list(&self.body["messages"]).iter().flat_map(|it| list(&it["content"]));
        parts.filter(|part| part["type"] == "image_url").count()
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
    let alternate = messages.windows(2).all(|two| two.iter().any(|it| it["role"] != "user"));
    require(alternate, "conversation roles must alternate")?;
    let (mut ids, mut unanswered) = (BTreeSet::new(), BTreeSet::new());
    for message in messages {
        if message["role"] == "tool" {
            let id = message["tool_call_id"].as_str().unwrap_or_default();
            require(unanswered.remove(id), "a tool message answers no call")?;
        } else {
            require(unanswered.is_empty(), "a tool call has no result")?;
        }
        let calls = list(&message["tool_calls"]);
        require(message.get("tool_calls").is_none() || !calls.is_empty(), "tool_calls is empty")?;
        let has_parts = message["role"] == "user" && message["content"].is_array();
        let has_content = message["content"].is_string() || has_parts;
        require(has_content || !calls.is_empty(), "content must be a string")?;
        for call in calls {
            let id = call["id"].as_str().unwrap_or_default();
            require(!id.is_empty() && ids.insert(id), "missing or repeated call id")?;
            unanswered.insert(id);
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

fn contents(message: &Value) -> impl Iterator<Item = &str> {
    let parts = list(&message["content"]).iter().map(|part| &part["text"]);
    parts.chain([&message["content"]]).filter_map(Value::as_str)
}

fn is_only_files(message: &Value) -> bool {
    contents(message).flat_map(unmerged).all(|text| text.starts_with(FILES))
}

fn name(tool_or_call: &Value) -> &str {
    tool_or_call["function"]["name"].as_str().unwrap_or_default()
}

/// The items that were merged into one user message.
fn unmerged(mut text: &str) -> Vec<&str> {
    let mut items = Vec::new();
    while !text.is_empty() {
        let is_note = text.strip_prefix('[').is_some_and(|it| it.starts_with(char::is_uppercase));
        let note_end = text.find("]\n\n").filter(|_| is_note).map(|end| end + 1);
        let (item, rest) = match (note_end, text.split_once(SIGNATURE)) {
            (Some(end), Some((said, _))) if end < said.len() => text.split_at(end),
            (_, Some((said, rest))) => (said, rest.split_once(']').map_or("", |(_, rest)| rest)),
            (Some(end), None) => text.split_at(end),
            (None, None) => (text, ""),
        };
        items.push(item);
        text = rest.strip_prefix("\n\n").unwrap_or(rest);
    }
    items
}
