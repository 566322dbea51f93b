//! Against a fake that refuses what Anthropic refuses.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use turngate_gateway::types::FailureKind;

use super::*;
use crate::Format;
use crate::fake::{self, Fake, answer, is_name, request, tool, user};
use crate::json::{list, text};

/// Binds thinking to system, tools and the first `count` messages, cache marks aside.
fn signature(body: &Value, count: usize) -> String {
    let prefix = json!([body["system"], body["tools"], list(&body["messages"])[..count]]);
    let mark = r#""cache_control":{"type":"ephemeral"}"#;
    let unmarked = prefix.to_string().replace(&format!(",{mark}"), "");
    let mut hash = DefaultHasher::new();
    unmarked.replace(&format!("{mark},"), "").hash(&mut hash);
    hash.finish().to_string()
}

fn rules(head: &str, body: &Value) {
    assert!(head.starts_with("POST /v1/messages ") && head.contains("x-api-key: sk-1"));
    assert!(head.contains("anthropic-version: 2023-06-01"));
    assert!(body["max_tokens"].as_u64() > body["thinking"]["budget_tokens"].as_u64());
    assert!(body.to_string().matches("cache_control").count() <= 4);
    for schema in list(&body["tools"]).iter().map(|tool| &tool["input_schema"]) {
        assert!(schema["type"] == "object" && schema["anyOf"].is_null());
    }
    let (mut ids, mut open, mut thought_first) = (HashSet::new(), HashSet::new(), None);
    for (index, message) in list(&body["messages"]).iter().enumerate() {
        assert_eq!(message["role"], ["user", "assistant"][index % 2]);
        let blocks = list(&message["content"]);
        assert_ne!(blocks.last().unwrap()["type"], "thinking");
        for result in &blocks[..open.len()] {
            assert!(open.remove(&result["tool_use_id"]));
        }
        if index % 2 == 1 {
            thought_first.get_or_insert(blocks[0]["type"] == "thinking");
        } else if blocks[0]["type"] != "tool_result" {
            thought_first = None;
        }
        for block in blocks.iter().chain(blocks.iter().flat_map(|it| list(&it["content"]))) {
            match text(&block["type"]) {
                "text" => assert_ne!(text(&block["text"]).trim(), ""),
                "thinking" => assert_eq!(block["signature"], signature(body, index)),
                "tool_use" => {
                    assert!(body["tools"].is_array() && block["input"].is_object());
                    assert!(is_name(&block["id"]) && is_name(&block["name"]));
                    assert!(ids.insert(&block["id"]) && open.insert(&block["id"]));
                }
                "tool_result" => assert!(ids.contains(&block["tool_use_id"])),
                _ => {}
            }
        }
    }
    assert!(open.is_empty() && (thought_first != Some(false) || body["thinking"].is_null()));
}

async fn start() -> Fake {
    let params = json!({ "thinking": { "type": "enabled", "budget_tokens": 10_000 } });
    Fake::start(Format::Anthropic, params, rules).await
}

fn blocks(signature: &str) -> [Value; 4] {
    [
        json!({ "type": "thinking", "thinking": "hm", "signature": signature }),
        json!({ "type": "text", "text": "Voilà ✓" }),
        json!({ "type": "redacted_thinking", "data": "sealed" }),
        json!({ "type": "tool_use", "id": "c1", "name": "t", "input": { "zone": "é" } }),
    ]
}

fn stream(blocks: &[Value], stop_reason: &str) -> Vec<Value> {
    let usage = json!({
        "input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300,
    });
    let mut events = vec![json!({ "type": "message_start", "message": { "usage": usage } })];
    for (index, block) in blocks.iter().enumerate() {
        let (mut start, mut deltas) = (block.clone(), Vec::new());
        for field in ["text", "thinking", "signature", "input"] {
            let (kind, field, whole) = match start.as_object_mut().unwrap().remove(field) {
                Some(Value::String(whole)) => (field, field, whole),
                Some(input) => ("input_json", "partial_json", input.to_string()),
                None => continue,
            };
            deltas.extend(
                whole.chars().map(|c| json!({ "type": format!("{kind}_delta"), field: c })),
            );
        }
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        let event =
            |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
        events.extend(deltas.into_iter().chain([json!({ "type": "novel_delta" })]).map(event));
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let (delta, usage) = (json!({ "stop_reason": stop_reason }), json!({ "output_tokens": 3 }));
    let end = json!({ "type": "message_delta", "delta": delta, "usage": usage });
    events.extend([json!({ "type": "ping" }), end, json!({ "type": "message_stop" })]);
    events
}

async fn sent(fake: &Fake, request: ModelRequest<'_>) -> Value {
    fake.ask(request, &stream(&[], "end_turn")).await.1
}

/// A reply that thinks and calls, with the blocks that it came as.
async fn think(fake: &Fake, request: ModelRequest<'_>) -> (Reply, [Value; 4]) {
    let body = sent(fake, request).await;
    let blocks = blocks(&signature(&body, list(&body["messages"]).len()));
    (fake.ask(request, &stream(&blocks, "tool_use")).await.0.unwrap(), blocks)
}

#[tokio::test]
async fn a_stream_decodes_the_same_however_it_is_split() {
    let mut blocks = blocks("s").to_vec();
    blocks.push(json!({ "type": "tool_use", "id": "c2", "name": "t" }));
    let reply = fake::however_split::<Events>(&stream(&blocks, "tool_use")).await;
    let arguments: Vec<_> = reply.calls.iter().map(|call| &*call.arguments).collect();
    assert_eq!((&*reply.text, arguments), ("Voilà ✓", vec![r#"{"zone":"é"}"#, "{}"]));
    assert_eq!(reply.usage.map(|it| (it.input, it.output)), Some((321, 3)));
}

#[tokio::test]
async fn thinking_goes_back_unchanged_while_its_prefix_is() {
    let (mut fake, tools, mut history) = (start().await, [tool("t")], vec![user("Hi")]);
    let (reply, blocks) = think(&fake, request(&history, &tools)).await;
    answer(&mut history, reply);
    let (reply, _) = think(&fake, request(&history, &tools)).await;
    answer(&mut history, reply);
    let same = request(&history, &tools);
    let body = sent(&fake, ModelRequest { may_call: false, ..same }).await;
    assert_eq!(body["messages"][1]["content"], json!(blocks));
    assert_eq!(body["messages"][3]["content"][0]["type"], "thinking");
    assert!(body["tool_choice"].is_null() && body["thinking"].is_object());
    assert_eq!(body.to_string().matches("cache_control").count(), 4);

    let compacted = [&[user("A summary")], &history[1..]].concat();
    let more_tools = [tool("t"), tool("u")];
    for changed in [
        ModelRequest { system: "Be kind.", ..same },
        ModelRequest { tools: &more_tools, ..same },
        ModelRequest { tools: &[], ..same },
        ModelRequest { history: &compacted, ..same },
    ] {
        let body = sent(&fake, changed).await.to_string();
        assert!(body.contains("Voilà") && !body.contains("sealed"));
    }
    fake.endpoint.name = "other".into();
    assert!(!sent(&fake, same).await.to_string().contains("sealed"));
}

#[tokio::test]
async fn any_history_is_accepted_with_its_files() {
    let (mut fake, history) = (start().await, fake::foreign_history());
    fake.endpoint.base_url.set_path("/");
    for tools in [&[tool("t")][..], &[]] {
        let body = sent(&fake, request(&history, tools)).await;
        assert_eq!(list(&body["messages"]).last().unwrap()["role"], "user");
        assert_eq!(body.to_string().matches("QQ==").count(), 4);
    }
}

#[tokio::test]
async fn each_stop_reason_has_its_outcome() {
    let (fake, history, blocks) = (start().await, [user("Hi")], blocks("s"));
    let unbegun = json!({ "type": "tool_use", "id": "c2", "name": "t" });
    let blocks = [&blocks[..], &[unbegun]].concat();
    for (reason, cut_short, calls, without_text) in [
        ("end_turn", false, 2, None),
        ("stop_sequence", false, 2, None),
        ("novel", true, 1, None),
        ("max_tokens", true, 1, None),
        ("refusal", true, 0, Some(FailureKind::Permanent)),
        ("model_context_window_exceeded", true, 0, Some(FailureKind::Overflow)),
    ] {
        let reply = fake.ask(request(&history, &[]), &stream(&blocks, reason)).await.0.unwrap();
        assert_eq!((reply.cut_short, reply.calls.len()), (cut_short, calls), "{reason}");
        let (result, _) = fake.ask(request(&history, &[]), &stream(&blocks[3..], reason)).await;
        assert_eq!(result.err().map(|failure| failure.kind), without_text, "{reason}");
    }
}

#[tokio::test]
async fn a_paused_reply_is_sent_back_but_not_for_ever() {
    let (fake, history) = (Fake::start(Format::Anthropic, json!({}), rules).await, [user("Hi")]);
    let paused =
        json!({ "content": [{ "type": "text", "text": "On" }], "stop_reason": "pause_turn" });
    let serve = async {
        for count in 0..=MAX_PAUSES {
            let body = fake.respond(200, &paused.to_string()).await;
            assert_eq!(list(&body["messages"][1]["content"]).len(), count);
        }
    };
    let model = fake.model();
    let reply = tokio::join!(model.attempt(request(&history, &[]), &|_| {}), serve).0.unwrap();
    assert!(reply.cut_short && reply.text.matches("On").count() == MAX_PAUSES + 1);
}

#[tokio::test]
async fn an_error_has_the_same_kind_as_a_status_and_as_an_event() {
    let (fake, history) = (start().await, [user("Hi")]);
    let cap = json!({ "error_code": "enforced_spend_limit_reached" });
    let invalid = |message| json!({ "type": "invalid_request_error", "message": message });
    for (status, error, kind) in [
        (529, json!({ "type": "overloaded_error" }), FailureKind::Transient),
        (429, json!({ "type": "rate_limit_error", "details": cap }), FailureKind::Quota),
        (402, json!({ "type": "billing_error" }), FailureKind::Quota),
        (400, invalid("Your credit balance is too low"), FailureKind::Quota),
        (400, invalid("You have reached your specified API usage limits"), FailureKind::Quota),
        (400, invalid("prompt is too long"), FailureKind::Overflow),
        (400, invalid("no"), FailureKind::Permanent),
    ] {
        let (model, request) = (fake.model(), request(&history, &[]));
        let error = json!({ "type": "error", "error": error });
        let body = error.to_string();
        let refused = tokio::join!(model.attempt(request, &|_| {}), fake.respond(status, &body)).0;
        let events = [&stream(&blocks("s"), "end_turn")[..12], &[error]].concat();
        let late = fake.ask(request, &events).await.0;
        assert_eq!((refused.unwrap_err().kind, late.unwrap_err().kind), (kind, kind), "{body}");
    }
}

#[tokio::test]
async fn a_tool_with_a_refused_property_name_is_left_out() {
    let fake = Fake::start(Format::Anthropic, json!({}), rules).await;
    for name in ["filter[id]", "$top", "", &"a".repeat(65)] {
        let mut bad = std::sync::Arc::into_inner(tool("bad")).unwrap();
        bad.schema = serde_json::from_value(json!({ "properties": { name: {} } })).unwrap();
        let (_, body) = fake.ask(request(&[user("Hi")], &[bad.into(), tool("good")]), &[]).await;
        let names: Vec<_> = list(&body["tools"]).iter().map(|it| text(&it["name"])).collect();
        assert_eq!(names, ["good"]);
    }
}

#[tokio::test]
async fn a_choice_that_forces_a_call_is_lifted_when_calls_are_forbidden() {
    let fake =
        Fake::start(Format::Anthropic, json!({ "tool_choice": { "type": "any" } }), rules).await;
    let (history, tools) = ([user("Hi")], [tool("t")]);
    let body = sent(&fake, ModelRequest { may_call: false, ..request(&history, &tools) }).await;
    assert_eq!(body["tool_choice"]["type"], "none");
}

#[tokio::test]
async fn our_own_output_limit_gives_way_to_the_servers_and_the_operators_does_not() {
    let too_high =
        "max_tokens: 32000 > 16384, which is the maximum allowed number of output tokens";
    let crowded = "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000";
    // The limits of one attempt's requests, and that of the next attempt's.
    let cases = [
        (json!({}), too_high, vec![32_000, 16_384, 8192, 4096], 4096),
        (json!({}), "max_tokens is too large", vec![32_000, 8192, 4096], 4096),
        (json!({}), crowded, vec![32_000, 8192], 32_000),
        (json!({}), "prompt is too long: 210000 tokens > 200000 maximum", vec![32_000], 32_000),
        (json!({ "max_tokens": 32_000 }), too_high, vec![32_000], 32_000),
    ];
    for (params, complaint, limits, next) in cases {
        let (fake, history) = (Fake::start(Format::Anthropic, params, rules).await, [user("Hi")]);
        let (model, error) =
            (fake.model(), json!({ "error": { "message": complaint } }).to_string());
        let refuse = async {
            for limit in limits {
                assert_eq!(fake.respond(400, &error).await["max_tokens"], limit, "{complaint}");
            }
        };
        assert!(tokio::join!(model.attempt(request(&history, &[]), &|_| {}), refuse).0.is_err());
        let (_, body) =
            tokio::join!(model.attempt(request(&history, &[]), &|_| {}), fake.respond(500, "{}"));
        assert_eq!(body["max_tokens"], next, "{complaint}");
    }
}
