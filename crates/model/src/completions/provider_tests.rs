//! Conversations with a loopback server that refuses what each provider refuses.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::net::TcpListener;
use turngate_gateway::types::{Content, Effect, Item, Tool, ToolCall};

use super::*;
use crate::json::list;
use crate::{Format, fake};

/// A provider's complaint about a request, if it has one.
type Rules = fn(&Value) -> Option<&'static str>;

struct Provider {
    listener: TcpListener,
    model: Completions,
    rules: Rules,
    tools: Vec<Arc<Tool>>,
}

impl Provider {
    async fn start(name: &str, rules: Rules) -> Self {
        let (listener, endpoint) = fake::listen(Format::Chat, "").await;
        let model = Completions::new(
            http::Api::new(fake::http(), &endpoint),
            Endpoint { name: name.into(), ..endpoint },
        );
        Self { listener, model, rules, tools: Vec::new() }
    }

    /// The attempt's result, and the body that the server received.
    async fn ask(&self, history: &[Item], deltas: &[Value]) -> (Result<Reply, Failure>, Value) {
        let request = ModelRequest { system: "", ..fake::request(history, &self.tools) };
        tokio::join!(self.model.attempt(request, &|_| {}), self.serve(deltas))
    }

    async fn sent(&self, history: &[Item]) -> Value {
        let (reply, mut body) = self.ask(history, &[]).await;
        reply.unwrap();
        body["messages"].take()
    }

    /// A history in which the provider answered with `deltas`, and each of its calls has a result.
    async fn round(&self, deltas: &[Value]) -> Vec<Item> {
        answered(self.ask(&[Item::User("hi".into())], deltas).await.0.unwrap())
    }

    async fn serve(&self, deltas: &[Value]) -> Value {
        let mut connection = self.listener.accept().await.unwrap().0;
        let body = serde_json::from_str(&fake::read_request(&mut connection).await.1).unwrap();
        let (status, text) = if let Some(fault) = common(&body).or_else(|| (self.rules)(&body)) {
            (400, json!({ "error": { "message": fault } }).to_string())
        } else {
            let choices = deltas.iter().map(|delta| json!({ "delta": delta }));
            let choices = choices.chain([json!({ "finish_reason": "stop" })]);
            let events = choices.map(|it| format!("data: {}\n\n", json!({ "choices": [it] })));
            (200, events.collect::<Vec<_>>().concat())
        };
        fake::write_response(&mut connection, status, &text).await;
        body
    }
}

fn common(body: &Value) -> Option<&'static str> {
    let (mut ids, mut open, mut role) = (HashSet::new(), HashSet::new(), &Value::Null);
    for message in list(&body["messages"]) {
        let is_in_place = if message["role"] == "tool" {
            open.remove(&message["tool_call_id"]) && message["content"].is_string()
        } else {
            open.is_empty() && message["role"] != *role
        };
        role = &message["role"];
        let mut calls = list(&message["tool_calls"]).iter();
        if !is_in_place || !calls.all(|call| ids.insert(&call["id"]) && open.insert(&call["id"])) {
            return Some("roles must alternate, and each call needs its own id and result");
        }
    }
    let mut schemas = list(&body["tools"]).iter().map(|tool| &tool["function"]["parameters"]);
    let is_bad = |it: &Value| !it["properties"].is_object() || it.get("oneOf").is_some();
    schemas.any(is_bad).then_some("invalid schema")
}

fn calling(body: &Value) -> impl Iterator<Item = &Value> {
    list(&body["messages"]).iter().filter(|message| message["tool_calls"].is_array())
}

fn deepseek(body: &Value) -> Option<&'static str> {
    let fault = "The `reasoning_content` in the thinking mode must be passed back to the API.";
    calling(body).any(|message| !message["reasoning_content"].is_string()).then_some(fault)
}

fn groq(body: &Value) -> Option<&'static str> {
    let fields = ["reasoning_content", "reasoning_details", "extra_content"];
    fields.iter().any(|it| body.to_string().contains(it)).then_some("property is unsupported")
}

fn gemini(body: &Value) -> Option<&'static str> {
    let tools = body["tools"].to_string();
    let unknown = ["$schema", "$ref", "$defs", "additionalProperties", "const", "\"enum\":[1"];
    if unknown.iter().any(|it| tools.contains(it))
        || tools.matches("\"array\"").count() != tools.matches("\"items\"").count()
    {
        return Some("Invalid JSON payload received");
    }
    let signature = "/tool_calls/0/extra_content/google/thought_signature";
    let fault = "Function call is missing a thought_signature";
    calling(body).any(|message| message.pointer(signature).is_none()).then_some(fault)
}

fn mistral(body: &Value) -> Option<&'static str> {
    let messages = list(&body["messages"]);
    let is_bad = |id: &str| id.len() != 9 || !id.chars().all(char::is_alphanumeric);
    (messages.iter().filter_map(|it| it["tool_call_id"].as_str()).any(is_bad)
        || messages.windows(2).any(|two| two[0]["role"] == "tool" && two[1]["role"] == "user")
        || messages.last()?["role"] == "assistant")
        .then_some("invalid id or order of roles")
}

fn call() -> Value {
    json!({ "tool_calls": [{ "id": "call_0", "function": { "name": "f", "arguments": "" } }] })
}

fn answered(reply: Reply) -> Vec<Item> {
    let result = |it: &ToolCall| Item::Result { call_id: it.id.clone(), content: "ok".into() };
    let results: Vec<_> = reply.calls.iter().map(result).collect();
    [vec![Item::User("hi".into()), Item::Assistant(Arc::new(reply))], results].concat()
}

fn foreign_round() -> Vec<Item> {
    let call = |id: &str| ToolCall { id: id.into(), name: "f".into(), arguments: "{}".into() };
    answered(Reply { calls: vec![call("call_0"), call("c00000002")], ..Reply::default() })
}

fn with_file(text: &str, mime: &str) -> Content {
    let media = vec![crate::fake::file("a", mime, 1)];
    Content { text: text.into(), media }
}

#[tokio::test]
async fn reasoning_returns_to_its_origin_alone() {
    let provider = Provider::start("m", deepseek).await;
    let thought = |text| json!({ "reasoning_content": text });
    let history = provider.round(&[thought("a "), thought("b"), call()]).await;
    assert_eq!(provider.sent(&history).await[1]["reasoning_content"], "a b");
    let other = Provider::start("m", groq).await;
    assert_eq!(other.sent(&history).await[1].get("reasoning_content"), None);
    let history = other.round(&[json!({ "reasoning": "c" }), call()]).await;
    assert_eq!(other.sent(&history).await[1]["reasoning"], "c");
}

#[tokio::test]
async fn reasoning_details_are_merged_block_by_block() {
    let provider = Provider::start("google/gemini-3", |_| None).await;
    let text = |text, signature| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
    let sealed = |data| json!({ "type": "reasoning.encrypted", "index": 0, "data": data });
    let fragments = [text("a", ""), text("b", ""), text("", "s"), sealed("x"), sealed("y")];
    let mut deltas = fragments.map(|it| json!({ "reasoning_details": [it] })).to_vec();
    deltas.push(call());
    let sent = provider.sent(&provider.round(&deltas).await).await;
    assert_eq!(sent[1]["reasoning_details"], json!([text("ab", "s"), sealed("x"), sealed("y")]));
}

#[tokio::test]
async fn a_signature_returns_wherever_it_came() {
    let provider = Provider::start("gemini-3", gemini).await;
    let signed = json!({ "google": { "thought_signature": "sig" } });
    for index in [None, Some(0), Some(1)] {
        let own = json!({ "tool_calls": [{ "index": index, "extra_content": signed }] });
        for deltas in [[call(), own.clone()], [own, call()]] {
            let history = provider.round(&deltas).await;
            assert_eq!(provider.sent(&history).await[1]["tool_calls"][0]["extra_content"], signed);
            Provider::start("m", groq).await.sent(&history).await;
        }
    }
}

#[tokio::test]
async fn a_demand_is_known_by_name_or_learnt_from_one_refusal() {
    for (name, rules) in [("deepseek-chat", deepseek as Rules), ("gemini-3", gemini)] {
        Provider::start(name, rules).await.sent(&foreign_round()).await;
        let aliased = Provider::start("alias", rules).await;
        let first = aliased.ask(&foreign_round(), &[]).await.0.unwrap_err();
        assert_eq!(first.kind, FailureKind::Transient);
        aliased.sent(&foreign_round()).await;
    }
    let stubborn = Provider::start("deepseek", |_| Some("reasoning_content is missing")).await;
    assert_eq!(stubborn.ask(&[], &[]).await.0.unwrap_err().kind, FailureKind::Permanent);
}

#[tokio::test]
async fn a_growing_history_stays_valid_and_keeps_its_prefix() {
    let mut pictured = foreign_round();
    pictured[2] = Item::Result { call_id: "call_0".into(), content: with_file("", "image/png") };
    let said = |text: &str| answered(Reply { text: text.into(), ..Reply::default() });
    let steps = [foreign_round(), foreign_round(), said(""), pictured, said("so"), foreign_round()];
    let providers: [(_, Rules); _] =
        [("m", groq), ("mistral-large", mistral), ("gemini-3", gemini), ("deepseek", deepseek)];
    for (name, rules) in providers {
        let provider = Provider::start(name, rules).await;
        let mut before = String::new();
        for length in 1..=steps.len() {
            let mut sent = provider.sent(&steps[..length].concat()).await;
            assert!(sent.to_string().starts_with(before.trim_end_matches(']')), "{name}: {sent}");
            // The next thing said joins a last user message.
            sent.as_array_mut().unwrap().pop_if(|last| last["role"] == "user");
            before = sent.to_string();
        }
    }
}

#[tokio::test]
async fn user_messages_merge_and_carry_the_files() {
    let provider = Provider::start("m", groq).await;
    let two = [Item::User("a".into()), Item::User("b".into())];
    assert_eq!(provider.sent(&two).await, json!([{ "role": "user", "content": "a\n\nb" }]));
    let mut history = foreign_round();
    history[2] = Item::Result { call_id: "call_0".into(), content: with_file("", "image/png") };
    history.push(Item::User(with_file("see", "application/pdf")));
    let pdf = json!({ "filename": "a", "file_data": "data:application/pdf;base64,QQ==" });
    let expected = json!([
        { "type": "text", "text": "[Files from the result of call call_0:]" },
        { "type": "image_url", "image_url": { "url": "data:image/png;base64,QQ==" } },
        { "type": "text", "text": "see" },
        { "type": "file", "file": pdf },
    ]);
    assert_eq!(provider.sent(&history).await[4]["content"], expected);
}

#[tokio::test]
async fn awkward_schemas_are_accepted() {
    let node = json!({ "properties": { "a": { "$ref": "#/$defs/n" }, "b": { "$ref": "#" } } });
    let schemas = [
        json!({ "$schema": "x", "additionalProperties": false }),
        json!({ "properties": { "l": { "type": ["array", "null"] }, "e": { "enum": [1, 2] } } }),
        json!({ "oneOf": [{ "$ref": "#/$defs/n" }, { "const": 1 }], "$defs": { "n": node } }),
    ];
    for (name, rules) in [("m", groq as Rules), ("gemini-3", gemini)] {
        let mut provider = Provider::start(name, rules).await;
        provider.tools.extend(schemas.iter().map(|schema| {
            Arc::new(Tool {
                name: "s__f".into(),
                server: "s".into(),
                remote_name: "f".into(),
                description: String::new(),
                schema: Arc::new(schema.as_object().unwrap().clone()),
                hint: Effect::Undeclared,
                is_open_world: None,
            })
        }));
        let (reply, body) = provider.ask(&foreign_round(), &[]).await;
        assert_eq!((reply.err(), list(&body["tools"]).len()), (None, 3));
    }
}

#[tokio::test]
async fn a_call_written_as_text_is_no_answer_unless_one_was_made() {
    let provider = Provider::start("m", groq).await;
    let leak = json!({ "content": "<think>hm</think>\nWait.<tool_call>{}</tool_call>" });
    assert_eq!(provider.ask(&[], &[leak.clone(), call()]).await.0.unwrap().text, "Wait.");
    assert_eq!(provider.ask(&[], &[leak]).await.0.unwrap_err().kind, FailureKind::NoAnswer);
}

#[tokio::test]
async fn a_demand_guessed_from_the_name_is_unlearnt_from_one_refusal() {
    let strict: Rules = |body| {
        let fault = "property 'reasoning_content' is unsupported";
        body.to_string().contains("reasoning_content").then_some(fault)
    };
    for name in ["deepseek-r1", "kimi-k2"] {
        let provider = Provider::start(name, strict).await;
        let first = provider.ask(&foreign_round(), &[]).await.0.unwrap_err();
        assert_eq!(first.kind, FailureKind::Transient);
        assert_eq!(provider.sent(&foreign_round()).await[1].get("reasoning_content"), None);
    }
    let stubborn = Provider::start("m", |_| Some("reasoning_content is unsupported")).await;
    assert_eq!(stubborn.ask(&[], &[]).await.0.unwrap_err().kind, FailureKind::Permanent);
}

#[tokio::test]
async fn claude_behind_a_proxy_gets_cache_marks_unless_the_proxy_refuses_them() {
    let call = json!({ "tool_calls": [{ "index": 0, "id": "a", "function": { "name": "f", "arguments": "{}" } }] });
    let marks = |messages: &Value| {
        list(messages)
            .iter()
            .map(|it| it.to_string().matches("cache_control").count())
            .collect::<Vec<_>>()
    };
    for (name, expected) in [("team/claude-sonnet", [0, 0, 1, 0, 1]), ("gpt", [0; 5])] {
        let provider = Provider::start(name, |_| None).await;
        let round = provider.round(std::slice::from_ref(&call)).await;
        assert_eq!(marks(&provider.sent(&[&round[..], &round[1..]].concat()).await), expected);
    }
    let refuses = |body: &Value| {
        body.to_string().contains("cache_control").then_some("cache_control: extra input")
    };
    let (provider, history) = (Provider::start("claude", refuses).await, [Item::User("hi".into())]);
    assert_eq!(provider.ask(&history, &[]).await.0.unwrap_err().kind, FailureKind::Transient);
    assert_eq!(provider.sent(&history).await[0]["content"], "hi");
}

#[tokio::test]
async fn a_host_that_refuses_stream_options_does_not_get_them_again() {
    let provider = Provider::start("m", |body| {
        body.get("stream_options").map(|_| "extra field: stream_options")
    })
    .await;
    let history = [Item::User("hi".into())];
    assert_eq!(provider.ask(&history, &[]).await.0.unwrap_err().kind, FailureKind::Transient);
    assert!(provider.ask(&history, &[]).await.0.is_ok());
}

#[tokio::test]
async fn claudes_thinking_goes_back_to_litellm_whole_and_only_if_it_is_signed() {
    let block = |words: &str, signature: &str| json!({ "type": "thinking", "thinking": words, "signature": signature });
    for with_signature in ["", "Let me see."] {
        let blocks = [
            block("Let me ", ""),
            block("see.", ""),
            block(with_signature, "s1"),
            block("And", ""),
        ];
        let mut deltas = Vec::from(blocks.map(|it| json!({ "thinking_blocks": [it] })));
        deltas.push(json!({ "content": "Four." }));
        let provider = Provider::start("m", |_| None).await;
        let sent = provider.sent(&provider.round(&deltas).await).await;
        assert_eq!(sent[1]["thinking_blocks"], json!([block("Let me see.", "s1")]));
    }
}
