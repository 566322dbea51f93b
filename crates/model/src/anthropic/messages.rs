//! History as messages that begin and end with the user's, alternate, and hold no empty block.
//!
//! A message depends on nothing after it, so a growing history keeps its prefix.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use turngate_gateway::ports::ModelRequest;
use turngate_gateway::types::{Content, Item, Reply, StoredFile};

use crate::blocks::{CallIds, Kept};
use crate::calls::{valid_arguments, valid_name};
use crate::json::text;
use crate::upload::placeholder;

/// The largest image, in base64. A larger one would fail every request while history holds it.
const MAX_IMAGE_BYTES: usize = 5 << 20;
/// Stands where the API needs a user's message and history has none.
const FILLER: &str = "Continue.";

pub(super) struct Messages<'a> {
    /// The blocks of each user message, and of the assistant's answer to it.
    exchanges: Vec<(Vec<Value>, Vec<Value>)>,
    /// The user message that has no answer yet.
    open: Vec<Value>,
    /// Covers system, tools and `exchanges`. Should the algorithm change, old thinking is left out.
    hash: DefaultHasher,
    ids: CallIds<'a>,
    /// Tool blocks are refused in a request without tools, so there they are written as text.
    has_tools: bool,
}

impl<'a> Messages<'a> {
    pub(super) fn new(request: ModelRequest<'a>, tools: Option<&RawValue>, origin: &str) -> Self {
        let mut hash = DefaultHasher::default();
        (request.system, tools.map(RawValue::get)).hash(&mut hash);
        let mut messages = Self {
            exchanges: Vec::new(),
            open: Vec::new(),
            hash,
            ids: CallIds::default(),
            has_tools: tools.is_some(),
        };
        for item in request.history {
            match item {
                Item::User(content) => messages.open.extend(parts(content)),
                Item::Assistant(reply) => messages.add_reply(reply, origin),
                Item::Result { call_id, content } => messages.add_result(call_id, content),
            }
        }
        messages
    }

    /// Ends the user's message, and gives the hash of everything up to there.
    pub(super) fn prefix(&mut self) -> u64 {
        if self.open.is_empty() {
            self.open.extend(text_block(FILLER));
        }
        self.open.hash(&mut self.hash);
        self.hash.finish()
    }

    pub(super) fn is_in_turn_without_thinking(&self) -> bool {
        let has_result = |user: &[Value]| user.iter().any(is_result);
        let first = self.exchanges.iter().rfind(|(user, _)| !has_result(user));
        has_result(&self.open)
            && !first.and_then(|(_, answer)| answer.first()).is_some_and(is_thinking)
    }

    /// The last block of each user message, newest first.
    pub(super) fn user_ends(&mut self) -> impl Iterator<Item = &mut Value> {
        let earlier = self.exchanges.iter_mut().rev().map(|(user, _)| user);
        std::iter::once(&mut self.open).chain(earlier).filter_map(|user| user.last_mut())
    }

    pub(super) fn into_json(mut self, paused: &[Value]) -> Value {
        let paused = paused.iter().filter(|block| is_acceptable(block)).cloned().collect();
        self.exchanges.push((self.open, paused));
        let message = |(role, content): (&str, Vec<Value>)| {
            Map::from_iter([("role".into(), role.into()), ("content".into(), content.into())])
        };
        let by_role = |(user, answer)| [("user", user), ("assistant", answer)];
        let messages = self.exchanges.into_iter().flat_map(by_role);
        messages.filter(|(_, content)| !content.is_empty()).map(message).collect()
    }

    fn add_reply(&mut self, reply: &'a Reply, origin: &str) {
        if reply.text.trim().is_empty() && reply.calls.is_empty() {
            return;
        }
        let prefix = Some(self.prefix());
        let layout = match Kept::of(reply, origin).filter(|kept| kept.prefix == prefix) {
            Some(kept) => kept.blocks,
            None => text_block(&reply.text).into_iter().collect(),
        };
        let mut calls = reply.calls.iter().map(|call| {
            let id = self.ids.for_call(call);
            let name = valid_name(&call.name);
            let input: Map<_, _> = serde_json::from_str(valid_arguments(call)).unwrap_or_default();
            if self.has_tools {
                return json!({ "type": "tool_use", "id": id, "name": name, "input": input });
            }
            let as_text = format!("[Call {id}: {name} {}]", valid_arguments(call));
            json!({ "type": "text", "text": as_text })
        });
        let place =
            |block: Value| if block["type"] == "tool_use" { calls.next() } else { Some(block) };
        let mut answer: Vec<_> = layout.into_iter().filter_map(place).collect();
        answer.extend(calls);
        // A message may not end in thinking, as one does whose last call was cut off.
        while answer.pop_if(|block| is_thinking(block)).is_some() {}
        if answer.is_empty() {
            answer.extend(text_block(&reply.text));
        }
        answer.hash(&mut self.hash);
        self.exchanges.push((std::mem::take(&mut self.open), answer));
    }

    fn add_result(&mut self, call_id: &str, content: &Content) {
        let id = self.ids.for_result(call_id);
        if self.has_tools {
            let mut result = json!({ "type": "tool_result", "tool_use_id": id });
            let parts: Vec<_> = parts(content).collect();
            if !parts.is_empty() {
                result["content"] = parts.into();
            }
            self.open.insert(self.open.partition_point(is_result), result);
        } else {
            self.open.extend(text_block(&format!("[Result of call {id}]\n{}", content.text)));
            self.open.extend(content.media.iter().map(file));
        }
    }
}

/// The API writes blocks that it will not read: blank text, and thinking cut before its signature.
pub(super) fn is_acceptable(block: &Value) -> bool {
    match text(&block["type"]) {
        "text" => !text(&block["text"]).trim().is_empty(),
        "thinking" => !text(&block["signature"]).is_empty(),
        _ => true,
    }
}

fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

fn is_result(block: &Value) -> bool {
    block["type"] == "tool_result"
}

fn parts(content: &Content) -> impl Iterator<Item = Value> {
    text_block(&content.text).into_iter().chain(content.media.iter().map(file))
}

fn text_block(text: &str) -> Option<Value> {
    if text.trim().is_empty() { None } else { Some(json!({ "type": "text", "text": text })) }
}

fn file(media: &StoredFile) -> Value {
    let is_image = media.mime.starts_with("image/");
    if is_image && media.base64_len() > MAX_IMAGE_BYTES {
        let note = format!("[The image {} is too large for this model.]", media.name);
        return json!({ "type": "text", "text": note });
    }
    let source = json!({ "type": "base64", "media_type": media.mime, "data": placeholder(media) });
    json!({ "type": if is_image { "image" } else { "document" }, "source": source })
}
