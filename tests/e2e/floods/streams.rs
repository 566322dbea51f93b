//! A model that never stops, or nests without end, in each wire format.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::{FakeModel, FakeTelegram, Log, Scene, Server, bulk};

use super::{ABYSS, assert_holds, capped};

const REPLY: &str = "the reply is over 1 MiB";
const EVENT: &str = "one event of the stream is over 4 MiB";
const STREAM: &str = "the stream is over 64 MiB";

/// A response's beginning, and what it then repeats for ever.
type Script = (String, Option<String>);

struct Stage {
    scene: Scene<FakeTelegram>,
    scripts: Arc<Mutex<VecDeque<Script>>>,
    requests: Log<String>,
    _parts: (Server, FakeMcp),
}

impl Stage {
    /// With no script left, the model says "fine" in a body that every format reads.
    async fn start(provider: &str) -> Self {
        let (scripts, requests) = (Arc::<Mutex<VecDeque<Script>>>::default(), Log::default());
        let (left, seen) = (scripts.clone(), requests.clone());
        let server = Server::start(Router::new().fallback(async move |request: String| {
            seen.push(request);
            let text = json!([{ "type": "text", "text": "fine" }]);
            let fine = json!({
                "choices": [{ "message": { "content": "fine" } }],
                "output": [{ "type": "message", "content": text }],
                "content": text,
            });
            let (head, again) = left.lock().pop_front().unwrap_or((fine.to_string(), None));
            let again = stream::iter(again.map(Bytes::from)).cycle();
            Body::from_stream(stream::iter([head.into()]).chain(again).map(Ok::<_, Infallible>))
        }));
        let kit = FakeMcp::start(Mode::default());
        let settings = json!({
            "model": { "provider": provider, "base_url": server.url() },
            "mcp_servers": { "kit": kit.config(Over::Http) },
        });
        let scene = capped(FakeModel::echo(), settings).await;
        scene.gateway.logged(&["MCP server connected"]).await;
        Self { scene, scripts, requests, _parts: (server, kit) }
    }

    /// Each case is a script and its cause in the log. Each costs one request.
    async fn refuses(&self, cases: Vec<(String, String, &str)>) {
        let everywhere = [
            (String::new(), format!(": {}\n\n", filler()), EVENT),
            ("data: ".into(), filler(), EVENT),
        ];
        for (head, again, cause) in cases.into_iter().chain(everywhere) {
            let (lines, requests) = (self.scene.gateway.log.count(), self.requests.count());
            self.scripts.lock().push_back((head, Some(again)));
            assert_holds(&self.scene.ask("go on").await, &["did not end"]);
            let is_told = |log: &[String]| log[lines..].iter().any(|line| line.contains(cause));
            self.scene.gateway.log.until(cause, |log| is_told(log).then_some(())).await;
            assert_eq!(self.requests.count(), requests + 1);
        }
        assert_eq!(self.scene.ask("and now?").await, "fine");
    }
}

fn filler() -> String {
    "word ".repeat(20_000)
}

fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

#[tokio::test]
async fn endless_chat_completions_are_cut_off() {
    let delta = |delta| event(&json!({ "choices": [{ "delta": delta }] }));
    let call = json!({ "index": 0, "function": { "name": "kit__search", "arguments": filler() } });
    let cases = vec![
        (String::new(), delta(json!({ "content": filler() })), REPLY),
        (String::new(), delta(json!({ "reasoning": filler() })), "the reasoning is over 4 MiB"),
        (String::new(), delta(json!({ "tool_calls": [call] })), REPLY),
    ];
    Stage::start("openai-chat").await.refuses(cases).await;
}

#[tokio::test]
async fn endless_responses_are_cut_off() {
    let delta =
        |kind| event(&json!({ "type": format!("response.{kind}.delta"), "delta": filler() }));
    let cases = vec![
        (String::new(), delta("output_text"), REPLY),
        // Neither is kept until its item is done.
        (String::new(), delta("reasoning_text") + &delta("function_call_arguments"), STREAM),
    ];
    Stage::start("openai-responses").await.refuses(cases).await;
}

#[tokio::test]
async fn endless_anthropic_messages_are_cut_off() {
    let kinds = [
        ("text", "text_delta", "text"),
        ("thinking", "thinking_delta", "thinking"),
        ("tool_use", "input_json_delta", "partial_json"),
    ];
    let cases = kinds.map(|(block, kind, field)| {
        let start = json!({ "type": "content_block_start", "content_block": { "type": block } });
        let delta =
            json!({ "type": "content_block_delta", "delta": { "type": kind, field: filler() } });
        (event(&start), event(&delta), REPLY)
    });
    Stage::start("anthropic").await.refuses(cases.into()).await;
}

#[tokio::test]
async fn arguments_that_are_too_deep_are_refused_and_never_sent_back() {
    for provider in ["openai-chat", "openai-responses", "anthropic"] {
        let stage = Stage::start(provider).await;
        for levels in [100, 125, ABYSS] {
            let arguments = bulk::expanded(&json!({ "query": bulk::levels(levels) })).await;
            let (id, name) = (format!("call{levels}"), "kit__search");
            let function = json!({ "name": name, "arguments": arguments });
            let events = match provider {
                "openai-chat" => vec![json!({ "choices": [{
                    "delta": { "tool_calls": [{ "id": id, "function": function }] },
                    "finish_reason": "tool_calls",
                }] })],
                "openai-responses" => vec![json!({ "type": "response.completed", "response": {
                    "output": [{ "type": "function_call", "call_id": id, "name": name, "arguments": arguments }],
                } })],
                _ => vec![
                    json!({ "type": "content_block_start", "content_block": { "type": "tool_use", "id": id, "name": name } }),
                    json!({ "type": "content_block_delta", "delta": { "type": "input_json_delta", "partial_json": arguments } }),
                    json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" } }),
                    json!({ "type": "message_stop" }),
                ],
            };
            stage.scripts.lock().push_back((events.iter().map(event).collect(), None));
            assert_eq!(stage.scene.ask("call it").await, "fine");
            let request = stage.requests.all().pop().expect("a request");
            let since_call = request.rsplit_once("call it").expect("the question").1;
            assert_holds(since_call, &["nested over 100 levels"]);
            assert!(!request.contains("[[["), "{provider} got {levels} levels back");
        }
    }
}
