//! Finds the JSON-RPC messages in a line, an event or a body, however untidily they are written. Both
//! transports come through here, and so tolerate the same.

use std::ops::Range;

use rmcp::model::{ErrorCode, ErrorData, RequestId};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use turngate_gateway::util::raw_json::{pare, pick};
use turngate_gateway::util::text::first_bytes;

/// At how many of a text's opening braces a message is looked for, and how many messages it may hold.
const MAX_FALSE_STARTS: usize = 16;
const MAX_MESSAGES: usize = 256;
/// How near to an end of a damaged message its id must stand.
const EDGE_BYTES: usize = 48;

#[derive(Deserialize)]
pub(crate) struct Envelope<'a> {
    #[serde(rename = "jsonrpc", borrow)]
    version: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    pub(crate) method: Option<&'a RawValue>,
    pub(crate) params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_if_null")]
    pub(crate) result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

fn even_if_null<'a, D: Deserializer<'a>>(json: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

impl<'a> Envelope<'a> {
    pub(crate) fn id(&self) -> Option<RequestId> {
        // Where every number is a fraction, our 3 comes back as 3.0.
        RequestId::deserialize(pare(self.id?.get().trim_end_matches(".0"))).ok()
    }

    /// Servers in typed languages write an empty error beside each result.
    pub(crate) fn error(&self) -> Option<&'a str> {
        let is_blank = |error: &str| {
            let [code, message] = pick(error, ["code", "message"]);
            ["false", "0", "\"\""].contains(&error)
                || error.starts_with('{')
                    && code.is_none_or(|it| it == "0")
                    && message.is_none_or(|it| it == "\"\"")
        };
        let has_result = self.result.is_some_and(|it| it.get() != "null");
        self.error.map(RawValue::get).filter(|error| !has_result || !is_blank(error))
    }
}

/// Each message after its place in `text`. After noise only a reply that ends the text counts, since a
/// server that logs the requests it receives is not making them. One without `jsonrpc` counts only if
/// it `is_awaited`, since a line of a log may have an `id` and a `result` too.
pub(crate) fn find(
    text: &str,
    mut is_after_noise: bool,
    is_awaited: impl Fn(&RequestId) -> bool,
) -> Vec<(Range<usize>, Envelope<'_>)> {
    let (mut found, mut at, mut false_starts) = (Vec::new(), 0, 0);
    while false_starts < MAX_FALSE_STARTS
        && found.len() < MAX_MESSAGES
        && let Some(gap) = text[at..].find('{')
    {
        // Several messages may come as a list.
        is_after_noise |=
            text[at..at + gap].contains(|c: char| !c.is_whitespace() && !"[,\u{feff}".contains(c));
        let start = at + gap;
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Envelope>();
        let envelope = values.next().and_then(Result::ok);
        at = start + if envelope.is_some() { values.byte_offset() } else { 1 };
        let is_message = |it: &Envelope| {
            if it.version.is_some() {
                return !is_after_noise || (it.method.is_none() && text[at..].trim().is_empty());
            }
            let is_reply = it.method.is_none() && (it.result.is_some() || it.error.is_some());
            is_reply && !is_after_noise && it.id().is_some_and(|id| is_awaited(&id))
        };
        if let Some(envelope) = envelope.filter(is_message) {
            found.push((start..at, envelope));
        } else {
            is_after_noise = true;
            false_starts += 1;
        }
    }
    found
}

/// Whether a text that holds no message was meant to be a reply, or the last line of one.
pub(crate) fn is_damaged_reply(text: &str) -> bool {
    let (head, tail) = edges(text);
    let is_marked = |edge: &str| edge.contains("\"jsonrpc\"");
    let begins_one = head.starts_with('{') && (is_marked(head) || head.starts_with("{\"result\""));
    let before_body = ["\"result\"", "\"error\""].iter().filter_map(|key| text.find(key)).min();
    let is_request = text[..before_body.unwrap_or(text.len())].contains("\"method\"");
    (begins_one || (tail.ends_with('}') && is_marked(tail))) && !is_request
}

/// Whether it is what some servers answer to a session that they have lost, under a successful status.
/// A tool's own error of those words would have an id.
pub(crate) fn is_lost_session(text: &str) -> bool {
    let [id, error] = pick(text, ["id", "error"]);
    id.is_none() && error.is_some_and(|it| it.eq_ignore_ascii_case("\"session not found\""))
}

/// Its id, which some servers write first and others last.
pub(crate) fn id_of_damaged(text: &str) -> Option<RequestId> {
    let (head, tail) = edges(text);
    let id = |edge: &str| {
        let outer = edge.split("\"result\"").next().filter(|it| it.contains("\"jsonrpc\""))?;
        let after = outer.rsplit_once("\"id\"")?.1.trim_start_matches([':', ' ', '"']);
        after[..after.find(|c: char| !c.is_ascii_digit())?].parse().ok()
    };
    id(head).or_else(|| id(tail)).map(RequestId::Number)
}

fn edges(text: &str) -> (&str, &str) {
    let text = text.trim();
    (
        first_bytes(text, EDGE_BYTES),
        &text[text.ceil_char_boundary(text.len().saturating_sub(EDGE_BYTES))..],
    )
}

/// A small error that rmcp can read, whatever the server's lacks.
pub(crate) fn outline_of_error(error: &str) -> ErrorData {
    let [code, message, data] = pick(error, ["code", "message", "data"]).map(|it| it.map(pare));
    let code =
        code.and_then(|it| it.as_i64().or_else(|| it.as_str()?.parse().ok())?.try_into().ok());
    let message = match message.unwrap_or_else(|| pare(error)) {
        Value::String(words) => words,
        other => other.to_string(),
    };
    ErrorData::new(code.map_or(ErrorCode::INTERNAL_ERROR, ErrorCode), message, data)
}
