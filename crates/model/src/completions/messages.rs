//! The history as messages. Whatever a model once wrote goes back in a form that no server refuses.
//!
//! Each message depends only on the items up to its own, so a request's prefix stays as it was.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde_json::Value;
use turngate_gateway::ports::ModelRequest;
use turngate_gateway::types::{Content, Item, Reply, StoredFile, ToolCall};

use super::dialect::Dialect;
use super::kept::Kept;
use super::parts::{Part, Parts};
use crate::cache_marks;
use crate::calls::{valid_arguments, valid_name};
use crate::json::Fields;

/// Mistral wants the assistant between a result and the user, and never as the last to speak.
const AFTER_RESULTS: &str = "I have the results.";
const GO_ON: &str = "[Go on.]";

pub(super) fn of<'a>(request: ModelRequest<'a>, dialect: &'a Dialect) -> Vec<Message<'a>> {
    let mut writer = Writer {
        dialect,
        messages: Vec::new(),
        used_ids: HashSet::new(),
        open_calls: HashMap::new(),
        files: Vec::new(),
    };
    if !request.system.is_empty() {
        writer.messages.push(Message::System { content: Parts::of_text(request.system) });
    }
    for item in request.history {
        if !matches!(item, Item::Result { .. }) {
            writer.pass_on_files();
        }
        match item {
            Item::User(content) => writer.user(Cow::Borrowed(&content.text), &content.media),
            Item::Assistant(reply) => writer.assistant(reply),
            Item::Result { call_id, content } => writer.result(call_id, content),
        }
    }
    writer.pass_on_files();
    if dialect.is_mistral && matches!(writer.messages.last(), Some(Message::Assistant { .. })) {
        writer.user(GO_ON.into(), &[]);
    }
    if dialect.demands().wants_cache_marks() {
        mark_for_cache(&mut writer.messages);
    }
    writer.messages
}

/// Marks the system prompt, and the ends of this request and the one before. Text is always a list
/// of parts then, so that a message keeps its form when its mark has moved on.
fn mark_for_cache(messages: &mut [Message<'_>]) {
    let mut ends = 0;
    let mut is_end = true;
    for message in messages.iter_mut().rev() {
        let is_marked = is_end && ends < cache_marks::MARKED_ENDS;
        is_end = false;
        match message {
            Message::Assistant { .. } => {
                is_end = true;
                continue;
            }
            Message::System { content } => content.list(true),
            Message::User { content } => content.list(is_marked),
            Message::Tool { cache_control, .. } => {
                *cache_control = is_marked.then(cache_marks::mark);
            }
        }
        ends += usize::from(is_marked);
    }
}

struct Writer<'a> {
    dialect: &'a Dialect,
    messages: Vec<Message<'a>>,
    used_ids: HashSet<Cow<'a, str>>,
    /// The ids that the latest calls were sent with, by the ids that they came with.
    open_calls: HashMap<&'a str, Cow<'a, str>>,
    /// A tool message holds only text, so these wait for the round's last result.
    files: Vec<(Cow<'a, str>, &'a [StoredFile])>,
}

impl<'a> Writer<'a> {
    /// Joins the user message before it, since many templates demand that roles alternate.
    fn user(&mut self, text: Cow<'a, str>, media: &'a [StoredFile]) {
        if self.dialect.is_mistral && matches!(self.messages.last(), Some(Message::Tool { .. })) {
            self.assistant_says(Some(AFTER_RESULTS), Vec::new(), Fields::new());
        }
        let earlier = self.messages.pop_if(|last| matches!(last, Message::User { .. }));
        let mut content = match earlier {
            Some(Message::User { content }) => content.parts,
            _ => Vec::new(),
        };
        match content.last_mut() {
            _ if text.is_empty() => {}
            Some(Part::Text { text: before, .. }) => before.to_mut().extend(["\n\n", &text]),
            _ => content.push(Part::Text { text, cache_control: None }),
        }
        content.extend(media.iter().map(|file| Part::of(file, self.dialect)));
        self.messages
            .push(Message::User { content: Parts { parts: content, is_always_list: false } });
    }

    fn assistant(&mut self, reply: &'a Reply) {
        let content = Some(reply.text.as_str()).filter(|text| !text.trim().is_empty());
        if content.is_none() && reply.calls.is_empty() {
            return;
        }
        let kept = Kept::load(reply, &self.dialect.origin, self.dialect.demands());
        let calls = reply.calls.iter().zip(kept.calls);
        let calls = calls.map(|(call, extra)| self.call(call, extra)).collect();
        self.assistant_says(content, calls, kept.message);
    }

    fn assistant_says(&mut self, content: Option<&'a str>, calls: Vec<Call<'a>>, extra: Fields) {
        self.messages.push(Message::Assistant { content, tool_calls: calls, extra });
    }

    fn call(&mut self, call: &'a ToolCall, extra: Fields) -> Call<'a> {
        // Some servers count their ids from zero in each reply.
        let mut id = Cow::Borrowed(call.id.as_str());
        let mut number = self.used_ids.len();
        while !self.dialect.takes_id(&id) || !self.used_ids.insert(id.clone()) {
            id = format!("c{number:08}").into();
            number += 1;
        }
        self.open_calls.insert(&call.id, id.clone());
        let arguments = valid_arguments(call);
        Call { id, function: Invocation { name: valid_name(&call.name), arguments }, extra }
    }

    fn result(&mut self, call_id: &'a str, content: &'a Content) {
        let tool_call_id = self.open_calls.remove(call_id).unwrap_or(call_id.into());
        if !content.media.is_empty() {
            let note = format!("[Files from the result of call {tool_call_id}:]");
            self.files.push((note.into(), &content.media));
        }
        self.messages.push(Message::Tool {
            tool_call_id,
            content: &content.text,
            cache_control: None,
        });
    }

    fn pass_on_files(&mut self) {
        for (note, media) in std::mem::take(&mut self.files) {
            self.user(note, media);
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(super) enum Message<'a> {
    System {
        content: Parts<'a>,
    },
    User {
        content: Parts<'a>,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
        #[serde(flatten)]
        extra: Fields,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: &'a str,
        /// Claude takes no mark inside a result.
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Value>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Call<'a> {
    id: Cow<'a, str>,
    function: Invocation<'a>,
    #[serde(flatten)]
    extra: Fields,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: String,
    arguments: &'a str,
}
