//! Many tools, and the bytes that a provider gets for them.

use axum::{Json, Router};
use serde_json::{Value, json};
use turngate_tests::mcp::{FakeMcp, Mode};
use turngate_tests::{Answer, FakeModel, FakeTelegram, Log, Scene, Server};

const CACHE_MARK: &str = r#""cache_control":{"type":"ephemeral"},"#;

fn kit_with(count: usize) -> FakeMcp {
    let kit = FakeMcp::start(Mode::default());
    let schema = json!({ "type": "object", "properties": { "query": { "type": "string" } } });
    let tool = |n| json!({ "name": format!("tool{n}"), "description": format!("Looks up shelf{n}"), "inputSchema": schema });
    kit.set_tools((0..count).map(tool).collect());
    kit
}

/// The reply to the request with that number. A turn searches, calls what it has found, and answers.
fn reply(format: &str, number: usize) -> Value {
    let (id, turn) = (format!("call{number}"), number / 3);
    let call = match number % 3 {
        0 => Some(("find_tools", json!({ "query": format!("looks up shelf{turn}") }))),
        1 => Some((
            "call_tool",
            json!({ "name": format!("kit__tool{turn}"), "arguments": { "query": "it" } }),
        )),
        _ => None,
    };
    let chat =
        |message, reason| json!({ "choices": [{ "message": message, "finish_reason": reason }] });
    let messages =
        |block, reason| json!({ "type": "message", "content": [block], "stop_reason": reason });
    let responses = |item| json!({ "object": "response", "status": "completed", "output": [item] });
    match (format, call) {
        ("anthropic", Some((name, input))) => messages(
            json!({ "type": "tool_use", "id": id, "name": name, "input": input }),
            "tool_use",
        ),
        ("anthropic", None) => messages(json!({ "type": "text", "text": "done" }), "end_turn"),
        ("openai-responses", Some((name, arguments))) => responses(
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string() }),
        ),
        ("openai-responses", None) => responses(
            json!({ "type": "message", "content": [{ "type": "output_text", "text": "done" }] }),
        ),
        (_, Some((name, arguments))) => {
            let function = json!({ "name": name, "arguments": arguments.to_string() });
            chat(json!({ "tool_calls": [{ "id": id, "function": function }] }), "tool_calls")
        }
        (_, None) => chat(json!({ "content": "done" }), "stop"),
    }
}

#[tokio::test]
async fn nearly_all_of_a_request_repeats_the_beginning_of_the_one_before() {
    for format in ["openai", "openai-responses", "anthropic"] {
        let bodies = Log::<Vec<u8>>::default();
        let log = bodies.clone();
        let provider = Server::start(Router::new().fallback(async move |body: String| {
            // A cache mark moves with each request, and is no part of what is cached.
            log.push(body.replace(CACHE_MARK, "").into_bytes());
            Json(reply(format, log.count() - 1))
        }));
        let kit = kit_with(200);
        let settings = json!({ "model": { "provider": format, "base_url": provider.url() } });
        let scene = Scene::<FakeTelegram>::with_kit(&kit, FakeModel::echo(), settings).await;
        for turn in 0..30 {
            assert_eq!(scene.ask(&format!("What is on shelf {turn}?")).await, "done");
        }
        let bodies = bodies.all();
        let shared =
            |pair: &[Vec<u8>]| pair[0].iter().zip(&pair[1]).take_while(|(a, b)| a == b).count();
        let repeated: usize = bodies.windows(2).map(shared).sum();
        let sent: usize = bodies.iter().map(Vec::len).sum();
        println!("{format}: {repeated} of {sent} bytes");
        assert_eq!((bodies.len(), kit.metas().count()), (90, 30));
        assert!(repeated * 100 >= sent * 95, "{format}: {repeated} of {sent} bytes");
    }
}

fn refusing(tool: &'static str) -> FakeModel {
    let refusal = format!("Invalid schema for function '{tool}': it is not supported");
    FakeModel::start(move |asked| {
        if asked.tools().contains(&tool) {
            Answer::Error(400, refusal.clone())
        } else {
            Answer::text("ok")
        }
    })
}

#[tokio::test]
async fn a_refused_tool_is_left_out_and_the_operator_is_told_once() {
    let kit = kit_with(3);
    let scene = Scene::<FakeTelegram>::with_kit(&kit, refusing("kit__tool1"), json!({})).await;
    assert_eq!(scene.ask("one").await, "ok");
    let requests = scene.model.requests.count();
    assert_eq!(scene.ask("two").await, "ok");
    assert_eq!(scene.model.requests.nth(requests).await.tools(), ["kit__tool0", "kit__tool2"]);

    let log = scene.gateway.log.all();
    assert_eq!(
        log.iter().filter(|it| it.contains("WARN") && it.contains("kit__tool1")).count(),
        1,
        "{log:#?}"
    );
    for command in ["status", "doctor"] {
        let said = scene.gateway.shown(command).await;
        assert!(said.contains("kit__tool1"), "{said}");
    }
}

#[tokio::test]
async fn the_operator_can_try_a_search() {
    let kit = kit_with(200);
    let scene = Scene::<FakeTelegram>::with_kit(&kit, FakeModel::echo(), json!({})).await;
    let found = scene.gateway.shown("tools --search shelf77").await;
    assert!(found.contains("kit__tool77") && !found.contains("kit__tool78"), "{found}");
}
