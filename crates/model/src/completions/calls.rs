//! Tool calls, put together from deltas that may lack an index, an id or both.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::de::IgnoredAny;
use serde_json::Value;
use turngate_gateway::model::ToolCall;

/// The most that OpenAI takes back in one message. Later calls are dropped, as if never made.
pub(super) const MAX_CALLS: usize = 128;
/// Of letters and digits, which is the only form of id that Mistral takes back.
const NEW_ID_CHARS: usize = 9;

pub(super) struct Delta<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    pub(super) arguments: Cow<'a, str>,
}

impl<'a> Delta<'a> {
    pub(super) fn read(call: &'a Value, index: Option<u64>) -> Self {
        let arguments = match &call["function"]["arguments"] {
            Value::Null => "".into(),
            Value::String(text) => text.into(),
            parsed => parsed.to_string().into(),
        };
        let id = call["id"].as_str().unwrap_or_default();
        let name = call["function"]["name"].as_str().unwrap_or_default();
        Self { index, id, name, arguments }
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
pub(super) struct Calls {
    by_index: Vec<(Option<u64>, ToolCall)>,
    /// Where the last delta went.
    open: Option<usize>,
    overflowed: bool,
}

impl Calls {
    /// Returns how many bytes it kept.
    pub(super) fn add(&mut self, delta: &Delta<'_>) -> usize {
        self.open = self.continued_by(delta).or_else(|| self.begin(delta.index));
        let Some((_, call)) = self.open.map(|open| &mut self.by_index[open]) else { return 0 };
        let before = size(call);
        if call.id.is_empty() {
            call.id.push_str(delta.id);
        }
        if call.name != delta.name {
            call.name.push_str(delta.name);
        }
        call.arguments.push_str(&delta.arguments);
        size(call) - before
    }

    pub(super) fn finish(self, cut_short: bool) -> Vec<ToolCall> {
        if self.overflowed {
            tracing::warn!("the model made over {MAX_CALLS} calls at once; the rest are dropped");
        }
        let mut calls: Vec<_> = self.by_index.into_iter().map(|(_, call)| call).collect();
        calls.retain(|call| !call.name.is_empty() || !call.arguments.is_empty());
        calls.retain(|call| !cut_short || is_object(&call.arguments));
        let mut ids = HashSet::from([String::new()]);
        for call in &mut calls {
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
            (None, id) => calls.rposition(|(_, call)| call.id == id),
            (index, _) => calls.rposition(|(known, _)| *known == index),
        };
        position.filter(|&position| !delta.follows(&self.by_index[position].1))
    }

    fn begin(&mut self, index: Option<u64>) -> Option<usize> {
        // The index is the new call's now, even if that is dropped.
        for (known, _) in self.by_index.iter_mut().filter(|(known, _)| *known == index) {
            *known = None;
        }
        if self.by_index.len() == MAX_CALLS {
            self.overflowed = true;
            return None;
        }
        self.by_index.push((index, ToolCall::default()));
        Some(self.by_index.len() - 1)
    }
}

pub(super) fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok()
}

fn size(call: &ToolCall) -> usize {
    call.id.len() + call.name.len() + call.arguments.len()
}
