//! Against a fake that refuses what OpenAI refuses.

use std::collections::HashSet;

use serde_json::{Value, json};
use turngate_gateway::types::FailureKind;

use super::*;
use crate::Format;
use crate::fake::{self, Fake, answer, is_name, request, tool, user};
use crate::json::{list, text};

fn rules(head: &str, body: &Value) {
    assert!(head.starts_with("POST /v1/responses ") && head.contains("Bearer sk-1"));
    assert!(body["max_tokens"].is_null() && body["reasoning_effort"].is_null());
    assert!(body["tools"].is_array() || body["tool_choice"].is_null());
    for tool in list(&body["tools"]) {
        assert!(is_name(&tool["name"]) && tool["strict"] == false);
        assert!(tool["parameters"]["type"] == "object" && tool["parameters"]["anyOf"].is_null());
    }
    let (input, mut open, mut reasoned) = (list(&body["input"]), HashSet::new(), false);
    for (index, item) in input.iter().enumerate() {
        match text(&item["type"]) {
            "reasoning" => {
                assert!(
                    item["encrypted_content"] == "sealed" && input[index + 1]["id"].is_string()
                );
                reasoned = true;
            }
            "function_call" => {
                assert!(is_name(&item["name"]) && is_name(&item["call_id"]));
                assert!(
                    serde_json::from_str::<Value>(text(&item["arguments"])).unwrap().is_object()
                );
                assert!(open.insert(&item["call_id"]));
            }
            "function_call_output" => assert!(open.remove(&item["call_id"])),
            _ => {}
        }
        assert!(reasoned || item["id"].is_null());
    }
    assert!(open.is_empty());
}

async fn start(params: Value) -> Fake {
    Fake::start(Format::Responses, params, rules).await
}

fn items() -> [Value; 3] {
    let content = [json!({ "type": "output_text", "text": "<think>hm</think>Voilà ✓" })];
    [
        json!({ "type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed" }),
        json!({ "type": "message", "id": "msg", "role": "assistant", "phase": "commentary", "content": content }),
        json!({ "type": "function_call", "id": "fc", "call_id": "c1", "name": "t", "arguments": "{}" }),
    ]
}

fn stream(items: &[Value], status: &str, mut response: Value) -> Vec<Value> {
    let mut events = vec![json!({ "type": "response.novel", "delta": "unseen" })];
    for item in items {
        let delta = |c: char| json!({ "type": "response.output_text.delta", "delta": c });
        events.extend(text(&item["content"][0]["text"]).chars().map(delta));
        events.push(json!({ "type": "response.output_item.done", "item": item }));
    }
    response["usage"] = json!({ "input_tokens": 7, "output_tokens": 3 });
    events.push(json!({ "type": format!("response.{status}"), "response": response }));
    events
}

fn completed(items: &[Value]) -> Vec<Value> {
    stream(items, "completed", json!({ "error": null, "output": items }))
}

#[tokio::test]
async fn a_stream_decodes_the_same_however_it_is_split() {
    let events = completed(&items());
    for events in [&events[..], &events[events.len() - 1..]] {
        let reply = fake::however_split::<Events>(events).await;
        assert_eq!((&*reply.text, reply.calls.len(), reply.cut_short), ("Voilà ✓", 1, false));
        assert_eq!(reply.usage.map(|it| (it.input, it.output)), Some((7, 3)));
    }
}

#[tokio::test]
async fn reasoning_and_phase_go_back_to_their_origin_only() {
    let mut fake = start(json!({ "max_tokens": 9, "reasoning_effort": "low" })).await;
    let (mut history, tools) = (vec![user("Hi")], [tool("t")]);
    let (reply, sent) = fake.ask(request(&history, &tools), &completed(&items())).await;
    assert!(sent["store"] == false && sent["include"][0] == "reasoning.encrypted_content");
    assert!(sent["max_output_tokens"] == 9 && sent["reasoning"]["effort"] == "low");
    answer(&mut history, reply.unwrap());
    let last = ModelRequest { may_call: false, ..request(&history, &tools) };
    let (_, sent) = fake.ask(last, &completed(&[])).await;
    assert_eq!((&list(&sent["input"])[1..4], text(&sent["tool_choice"])), (&items()[..], "none"));
    fake.endpoint.name = "other".into();
    let sent = fake.ask(last, &completed(&[])).await.1.to_string();
    assert!(sent.contains("Voilà") && !sent.contains("sealed") && !sent.contains("phase"));
}

#[tokio::test]
async fn reasoning_that_would_be_refused_stays_behind() {
    let [reasoning, message, call] = items();
    let cut = json!({ "type": "function_call", "call_id": "c", "name": "t", "arguments": "{\"a" });
    let bare = json!({ "type": "reasoning", "id": "rs", "summary": [] });
    let fake = start(json!({})).await;
    for (items, calls) in [(vec![reasoning, cut], 0), (vec![bare, message, call], 1)] {
        let mut history = vec![user("Hi")];
        let events = stream(&items, "incomplete", json!({}));
        let reply = fake.ask(request(&history, &[]), &events).await.0.unwrap();
        assert_eq!((reply.cut_short, reply.calls.len()), (true, calls));
        answer(&mut history, reply);
        let (_, sent) = fake.ask(request(&history, &[]), &completed(&[])).await;
        assert!(!sent["input"].to_string().contains("reasoning"));
    }
}

#[tokio::test]
async fn any_history_is_accepted_with_its_files() {
    let fake = start(json!({ "tool_choice": "auto" })).await;
    let (_, sent) = fake.ask(request(&fake::foreign_history(), &[]), &completed(&[])).await;
    for url in ["data:image/png;base64,QQ==", "data:application/pdf;base64,QQ=="] {
        assert_eq!(sent.to_string().matches(url).count(), 2);
    }
}

#[tokio::test]
async fn each_bad_ending_has_its_kind() {
    let failed = |code| stream(&items(), "failed", json!({ "error": { "code": code } }));
    let filtered = json!({ "incomplete_details": { "reason": "content_filter" } });
    let huge = json!({ "type": "response.output_text.delta", "delta": "x".repeat(600_000) });
    let cases = [
        (failed("server_error"), FailureKind::Transient),
        (failed("insufficient_quota"), FailureKind::Quota),
        (failed("invalid_prompt"), FailureKind::Permanent),
        (
            vec![json!({ "type": "error", "code": "context_length_exceeded" })],
            FailureKind::Overflow,
        ),
        (stream(&[], "failed", json!({})), FailureKind::Transient),
        (stream(&[], "incomplete", filtered), FailureKind::Permanent),
        (completed(&items())[..25].to_vec(), FailureKind::Transient),
        (vec![huge; 2], FailureKind::Oversized),
    ];
    let fake = start(json!({})).await;
    for (events, kind) in cases {
        let failure = fake.ask(request(&[user("Hi")], &[]), &events).await.0.unwrap_err();
        assert_eq!(failure.kind, kind, "{failure}");
    }
}
