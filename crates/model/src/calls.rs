//! Tool calls: put together from deltas that may lack an index, an id or both, and repaired before
//! they go back.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value};
use turngate_gateway::types::ToolCall;

use crate::json::{Fields, is_object, overlay, text};

/// The most that OpenAI takes back in one message. Later calls are dropped, as if never made.
pub(crate) const MAX_CALLS: usize = 128;
pub(crate) const MAX_NAME_CHARS: usize = 64;
/// A new id has this many letters and digits, the only form that Mistral takes back.
const NEW_ID_CHARS: usize = 9;
const KNOWN_FIELDS: [&str; 4] = ["index", "id", "type", "function"];

pub(crate) struct Delta<'a> {
    /// Fields of the provider's own, such as Gemini's signature.
    extra: Fields,
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    pub(crate) arguments: Cow<'a, str>,
}

impl<'a> Delta<'a> {
    pub(crate) fn read(call: &'a Value, index: Option<u64>) -> Self {
        let arguments = match &call["function"]["arguments"] {
            Value::Null => "".into(),
            Value::String(text) => text.into(),
            parsed => parsed.to_string().into(),
        };
        let id = text(&call["id"]);
        let name = text(&call["function"]["name"]);
        let extra = (call.as_object().into_iter().flatten())
            .filter(|(key, value)| !KNOWN_FIELDS.contains(&key.as_str()) && !value.is_null())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        Self { extra, index, id, name, arguments }
    }

    /// Whether it begins another call, though its index or id points at `call`.
    fn follows(&self, call: &ToolCall) -> bool {
        if self.name.is_empty() || call.name.is_empty() {
            return false;
        }
        if !self.id.is_empty() && !call.id.is_empty() && self.id != call.id {
            return true;
        }
        if self.name == call.name {
            return self.arguments.starts_with('{') && is_object(&call.arguments);
        }
        // Under one index, and before any arguments, a name may come in pieces.
        self.index.is_none() || !call.arguments.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct Calls {
    by_index: Vec<Partial>,
    /// Where the last delta went.
    open: Option<usize>,
    overflowed: bool,
}

#[derive(Default)]
struct Partial {
    index: Option<u64>,
    call: ToolCall,
    extra: Fields,
    /// Where the last piece of the arguments begins, for as long as each has repeated the one before.
    repeated_at: Option<usize>,
}

impl Partial {
    fn finish(self) -> (ToolCall, Fields) {
        let Self { mut call, extra, repeated_at, .. } = self;
        // Some servers send all the arguments so far in each piece.
        if let Some(at @ 1..) = repeated_at
            && !is_object(&call.arguments)
        {
            call.arguments.drain(..at);
        }
        // gpt-oss may write a special token straight after the name.
        call.name.truncate(call.name.find("<|").unwrap_or(call.name.len()));
        (call, extra)
    }
}

impl Calls {
    /// Returns how many bytes it kept.
    pub(crate) fn add(&mut self, delta: &Delta<'_>) -> usize {
        self.open = self.continued_by(delta).or_else(|| self.begin(delta.index));
        let Some(Partial { call, extra, repeated_at, .. }) =
            self.open.map(|open| &mut self.by_index[open])
        else {
            return 0;
        };
        let before = size(call);
        if call.id.is_empty() {
            call.id.push_str(delta.id);
        }
        if call.name != delta.name {
            call.name.push_str(delta.name);
        }
        if !delta.arguments.is_empty() {
            let repeats = |at: &usize| delta.arguments.starts_with(&call.arguments[*at..]);
            *repeated_at = repeated_at.filter(repeats).map(|_| call.arguments.len());
        }
        call.arguments.push_str(&delta.arguments);
        size(call) - before + overlay(extra, &delta.extra)
    }

    /// The calls, each with its provider's own fields.
    pub(crate) fn finish(self, cut_short: bool) -> Vec<(ToolCall, Fields)> {
        if self.overflowed {
            tracing::warn!("the model made over {MAX_CALLS} calls at once; the rest are dropped");
        }
        let mut calls: Vec<(ToolCall, Fields)> = Vec::new();
        let mut stray = Map::new();
        for (call, extra) in self.by_index.into_iter().map(Partial::finish) {
            if call.name.is_empty() && call.arguments.is_empty() {
                overlay(&mut stray, &extra);
            } else {
                calls.push((call, extra));
            }
        }
        calls.retain(|(call, _)| !cut_short || is_object(&call.arguments));
        // A signature in a delta that named no call belongs to the first, as Gemini signs only that.
        if let Some((_, first)) = calls.first_mut() {
            overlay(&mut stray, first);
            *first = stray;
        }
        let mut ids = HashSet::from([String::new()]);
        for (call, _) in &mut calls {
            while !ids.insert(call.id.clone()) {
                call.id =
                    std::iter::repeat_with(fastrand::alphanumeric).take(NEW_ID_CHARS).collect();
            }
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
        }
        calls
    }

    fn continued_by(&self, delta: &Delta<'_>) -> Option<usize> {
        let mut calls = self.by_index.iter();
        let position = match (delta.index, delta.id) {
            (None, "") => self.open,
            (None, id) => calls.rposition(|it| it.call.id == id),
            (index, _) => calls.rposition(|it| it.index == index),
        };
        position.filter(|&position| !delta.follows(&self.by_index[position].call))
    }

    fn begin(&mut self, index: Option<u64>) -> Option<usize> {
        // The index is the new call's now, even if that is dropped.
        for earlier in self.by_index.iter_mut().filter(|it| it.index == index) {
            earlier.index = None;
        }
        if self.by_index.len() == MAX_CALLS {
            self.overflowed = true;
            return None;
        }
        self.by_index.push(Partial { index, repeated_at: Some(0), ..Partial::default() });
        Some(self.by_index.len() - 1)
    }
}

pub(crate) fn valid_name(name: &str) -> String {
    if name.is_empty() {
        return "unnamed".into();
    }
    let valid = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().take(MAX_NAME_CHARS).map(valid).collect()
}

pub(crate) fn valid_arguments(call: &ToolCall) -> &str {
    if is_object(&call.arguments) { &call.arguments } else { "{}" }
}

fn size(call: &ToolCall) -> usize {
    call.id.len() + call.name.len() + call.arguments.len()
}
