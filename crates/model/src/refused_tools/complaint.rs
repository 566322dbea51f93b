//! What a provider's refusal says of the request's tools.

use std::sync::Arc;

use turngate_gateway::types::{Failure, FailureKind, Tool, USUAL_MAX_TOOLS};

use crate::failure::{numbers, said};

/// All phrases are in lower case.
const TAKES_NONE: &[&str] = &[
    "not support tool",
    "not support function",
    "n't support tool",
    "support tool use",
    "tools are not supported",
    "tools is not supported",
    "calling is not supported",
    "calling is not enabled",
    "tool use is not supported",
    "requires --jinja",
    "--enable-auto-tool-choice",
    "function tools with reasoning_effort",
];
const TOO_MANY: &[&str] = &[
    "array too long",
    "too many tools",
    "too many functions",
    "maximum",
    "at most",
    "exceed",
    "limit",
];
const OF_TOOLS: &[&str] = &["tool", "function", "schema", "grammar", "regex"];
/// With one of these, the words above are about a call in the history.
const OF_HISTORY: &[&str] = &[
    "messages[",
    "messages.",
    "input[",
    "contents[",
    "tool_call",
    "tool call",
    "tool_use",
    "tool_result",
    "tool output",
    "function call",
    "function_call",
    "function response",
    "call_id",
    "role",
];
/// What stands before the place of a tool in the list. Gemini's `tools[0]` holds all of them.
const BEFORE_INDEX: [&str; 4] =
    ["function_declarations[", "functiondeclarations[", "tools[", "tools."];

#[derive(Debug, PartialEq)]
pub(super) enum Complaint {
    TakesNone,
    /// It does not take the field with which calls are forbidden.
    TakesNoBan,
    /// It takes no more than this many.
    TooMany(usize),
    About(Vec<Arc<Tool>>),
    /// It is about some tool, and does not say which.
    Unnamed,
    /// It calls the request invalid, in words that say nothing of tools or of the history.
    Unclear,
}

impl Complaint {
    /// None if the failure is about something else. `sent` is in the order of the request.
    pub(super) fn of(failure: &Failure, sent: &[Arc<Tool>], may_call: bool) -> Option<Self> {
        if failure.kind != FailureKind::Permanent {
            return None;
        }
        let written = said(failure)?;
        let words = written.to_ascii_lowercase();
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        if !may_call && has(&["tool_choice", "toolchoice", "tool choice"]) {
            return Some(Self::TakesNoBan);
        }
        if has(TAKES_NONE) {
            return Some(Self::TakesNone);
        }
        let mut named = at_indexes(&words, sent);
        if named.is_empty() && has(OF_HISTORY) {
            return None;
        }
        let by_name = by_name(written, sent);
        if !by_name.is_empty() {
            named = by_name;
        }
        if !named.is_empty() {
            Some(Self::About(named))
        } else if !has(OF_TOOLS) {
            matches!(failure.status, Some(400 | 422)).then_some(Self::Unclear)
        } else if has(TOO_MANY)
            && !has(&["schema", "description"])
            && let Some(limit) = limit(&words, sent.len())
        {
            Some(Self::TooMany(limit))
        } else {
            Some(Self::Unnamed)
        }
    }
}

fn at_indexes(words: &str, sent: &[Arc<Tool>]) -> Vec<Arc<Tool>> {
    let indexes = |before: &&str| {
        let found = words.split(*before).skip(1).filter_map(|rest| {
            rest[..rest.find(|c: char| !c.is_ascii_digit())?].parse::<usize>().ok()
        });
        let tools: Vec<_> = found.filter_map(|index| sent.get(index)).cloned().collect();
        if tools.is_empty() { None } else { Some(tools) }
    };
    BEFORE_INDEX.iter().find_map(indexes).unwrap_or_default()
}

/// A built-in tool's name may be an everyday word, and so counts only in quotes.
fn by_name(written: &str, sent: &[Arc<Tool>]) -> Vec<Arc<Tool>> {
    let words: Vec<_> =
        written.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).collect();
    let is_named = |name: &str| {
        words.contains(&name) && (name.contains('_') || written.contains(&format!("'{name}'")))
    };
    sent.iter().filter(|tool| is_named(&tool.name)).cloned().collect()
}

/// The largest number in `words` that is less than the count that was sent.
fn limit(words: &str, sent: usize) -> Option<usize> {
    let named = numbers(words).filter(|number| (2..sent).contains(number)).max();
    named.or((sent > USUAL_MAX_TOOLS).then_some(USUAL_MAX_TOOLS))
}
