//! Any text, as a model's answer and as a call's arguments, in a valid stream of each format.

use bytes::Bytes;
use serde_json::{Value, json};
use turngate_model::Format;

use crate::stream::{FORMATS, Outcome, read};

/// A `|` ends a delta.
pub(crate) fn check(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let pieces: Vec<_> = input.split('|').collect();
    let written = pieces.concat();
    let (text, shown) = answer(Format::Chat, &[&written]);
    for format in FORMATS {
        assert_eq!(answer(format, &pieces), (text.clone(), shown.clone()), "{format:?}");
    }

    assert!(shown.ends_with(&text), "{text:?} was not streamed");
    let mut unread = written.chars();
    assert!(shown.chars().all(|c| unread.any(|it| it == c)), "{shown:?} was not written");
    let lower = written.to_lowercase();
    if !["think", "thought", "tool", "function", "invoke", "dsml"]
        .iter()
        .any(|it| lower.contains(it))
    {
        assert_eq!(text, written, "text without markup was changed");
    }
    if let Some(thought) = written.strip_prefix("<think>").filter(|it| !it.contains("</think>")) {
        assert_eq!(shown, "", "{thought:?} is reasoning");
    }
}

/// The reply's text, and what was streamed of it.
fn answer(format: Format, pieces: &[&str]) -> (String, String) {
    let events = match format {
        Format::Chat => chat(pieces),
        Format::Responses => responses(pieces),
        Format::Anthropic => anthropic(pieces),
    };
    let chunks = events.iter().map(|event| Bytes::from(format!("data: {event}\n\n")));
    let Outcome { reply, shown } = read(format, chunks.collect());
    let reply = reply.expect("a valid stream");

    let written = pieces.concat();
    let arguments = if written.trim().is_empty() { "{}" } else { &written };
    let calls: Vec<_> = reply.calls.iter().map(|it| (&*it.id, &*it.name, &*it.arguments)).collect();
    assert_eq!(calls, [("c", "f", arguments)], "{format:?}");
    (reply.text, shown)
}

fn chat(pieces: &[&str]) -> Vec<Value> {
    let delta = |delta| json!({ "choices": [{ "delta": delta }] });
    let call = |call| delta(json!({ "tool_calls": [call] }));
    let mut events = vec![call(json!({ "index": 0, "id": "c", "function": { "name": "f" } }))];
    for piece in pieces {
        events.push(delta(json!({ "content": piece })));
        events.push(call(json!({ "index": 0, "function": { "arguments": piece } })));
    }
    events.push(json!({ "choices": [{ "finish_reason": "tool_calls" }] }));
    events
}

fn responses(pieces: &[&str]) -> Vec<Value> {
    let delta = |piece| json!({ "type": "response.output_text.delta", "delta": piece });
    let call = json!({
        "type": "function_call", "call_id": "c", "name": "f", "arguments": pieces.concat(),
    });
    let end = [
        json!({ "type": "response.output_item.done", "item": call }),
        json!({ "type": "response.completed" }),
    ];
    pieces.iter().map(delta).chain(end).collect()
}

fn anthropic(pieces: &[&str]) -> Vec<Value> {
    let start = |at, it| json!({ "type": "content_block_start", "index": at, "content_block": it });
    let delta = |at, it| json!({ "type": "content_block_delta", "index": at, "delta": it });
    let mut events = vec![
        start(0, json!({ "type": "text" })),
        start(1, json!({ "type": "tool_use", "id": "c", "name": "f" })),
    ];
    for piece in pieces {
        events.push(delta(0, json!({ "type": "text_delta", "text": piece })));
        events.push(delta(1, json!({ "type": "input_json_delta", "partial_json": piece })));
    }
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" } }));
    events.push(json!({ "type": "message_stop" }));
    events
}
