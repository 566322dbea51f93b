use std::convert::Infallible;

use serde_json::Value;
use tokio::net::TcpListener;

use super::*;
use crate::{Format, fake};

const LIMIT: Duration = Duration::from_mins(1);

/// Runs `work` against a server that gives `respond` each request, head and body. A response is
/// left open unless it is JSON.
async fn against<T>(
    format: Format,
    respond: impl Fn(&str) -> (u16, String),
    work: impl AsyncFnOnce(&reqwest::Client, &Endpoint) -> T,
) -> T {
    let (http, (listener, endpoint)) = (fake::http(), fake::listen(format, "/v1/").await);
    tokio::select! {
        outcome = work(&http, &endpoint) => outcome,
        never = serve(listener, respond) => match never {},
    }
}

async fn serve(listener: TcpListener, respond: impl Fn(&str) -> (u16, String)) -> Infallible {
    let mut open = Vec::new();
    loop {
        let mut connection = listener.accept().await.unwrap().0;
        let (head, body) = fake::read_request(&mut connection).await;
        let (status, body) = respond(&(head + &body));
        fake::write_response(&mut connection, status, &body).await;
        if !body.starts_with(['{', '[']) {
            open.push(connection);
        }
    }
}

/// Answers the requests that begin so, and no others.
fn routes(routes: &[(&str, Value)]) -> impl Fn(&str) -> (u16, String) {
    move |request| match routes.iter().find(|(start, _)| request.starts_with(start)) {
        Some((_, body)) => (200, body.to_string()),
        None => (404, "{}".into()),
    }
}

fn reply(message: &Value) -> (u16, String) {
    (200, json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }).to_string())
}

async fn tool_use(respond: impl Fn(&str) -> (u16, String)) -> Result<ToolUse, Failure> {
    let asking = async |http: &_, endpoint: &_| ask(http, endpoint, LIMIT).await;
    Ok(against(Format::Chat, respond, asking).await?.tools)
}

#[tokio::test]
async fn the_window_is_the_one_in_use_and_never_the_models_maximum() {
    let list =
        |entry| ("GET /v1/models", json!({ "data": [{ "id": "x", "context_length": 1 }, entry] }));
    let running = |models| ("GET /api/ps", json!({ "models": models }));
    let shown = |parameters| {
        let info = json!({ "llama.context_length": 131_072 });
        ("POST /api/show", json!({ "parameters": parameters, "model_info": info }))
    };
    let props = ("GET /props?model=m", json!({ "default_generation_settings": { "n_ctx": 4096 } }));
    let studio = json!({ "id": "m", "max_context_length": 131_072, "loaded_context_length": 4096 });
    let routed =
        json!({ "id": "m", "context_length": 9000, "top_provider": { "context_length": 4096 } });
    let loaded = json!([{ "name": "x", "context_length": 1 }, { "name": "m:latest", "context_length": 4096 }]);
    let cases = [
        (Some(Server::Ollama), vec![running(loaded), shown("num_ctx 8192")]),
        (Some(Server::Ollama), vec![running(json!([])), shown("stop \"x\"\nnum_ctx     4096")]),
        (None, vec![running(json!([])), shown("stop \"x\"")]),
        (
            Some(Server::LlamaCpp),
            vec![list(json!({ "id": "m", "meta": { "n_ctx_train": 8192 } })), props],
        ),
        (Some(Server::Vllm), vec![list(json!({ "id": "m", "max_model_len": 4096 }))]),
        (Some(Server::LmStudio), vec![("GET /api/v0/models", json!({ "data": [studio] }))]),
        (Some(Server::Other), vec![list(routed)]),
        (Some(Server::Other), vec![list(json!({ "id": "m", "max_input_tokens": 4096 }))]),
        (None, vec![list(json!({ "id": "m", "max_input_tokens": 0, "context_length": "big" }))]),
        (None, vec![("", json!([7, null]))]),
    ];
    for (server, told) in cases {
        let found = against(Format::Chat, routes(&told), window).await;
        assert_eq!(found, server.map(|server| Window { tokens: 4096, server }), "{told:?}");
    }
}

#[tokio::test]
async fn the_list_is_asked_for_with_the_formats_own_credentials() {
    for (format, start, header) in [
        (Format::Chat, "GET /v1/models ", "authorization: Bearer sk-1"),
        (Format::Anthropic, "GET /v1/models?limit=1000 ", "x-api-key: sk-1"),
    ] {
        let respond = |request: &str| {
            assert!(request.starts_with(start) && request.contains(header), "{request}");
            (200, json!({ "data": [{ "id": "b" }, { "id": 1 }, { "id": "a" }] }).to_string())
        };
        assert_eq!(against(format, respond, models).await.unwrap(), ["b", "a"]);
    }
}

#[tokio::test]
async fn a_list_that_is_none_or_never_ends_is_a_failure() {
    let endless = format!("[{}", " ".repeat(crate::body::MAX_EVENT_BYTES));
    for (status, body, words) in [
        (401, "{}", "model.api_key"),
        (200, "Ollama is running", "model.base_url"),
        (200, r#"{"version": 1}"#, "model.base_url"),
        (200, &endless, "over 4 MiB"),
        (200, "<html>", "within 5s"),
    ] {
        let failure = against(Format::Chat, |_| (status, body.into()), models).await.unwrap_err();
        assert!(failure.to_string().contains(words), "{failure:?}");
    }
}

#[tokio::test]
async fn a_model_calls_the_tool_ignores_it_or_is_refused_it() {
    let call = json!({ "id": "1", "function": { "name": TOOL, "arguments": "{}" } });
    assert_eq!(tool_use(|_| reply(&json!({ "tool_calls": [call] }))).await, Ok(ToolUse::Calls));
    assert_eq!(tool_use(|_| reply(&json!({ "content": "Noon." }))).await, Ok(ToolUse::Ignores));
    let refuse_tools = |request: &str| {
        if request.contains("\"tools\"") {
            (400, json!({ "error": "m does not support tools" }).to_string())
        } else {
            reply(&json!({ "content": "OK" }))
        }
    };
    let refused = tool_use(refuse_tools).await;
    assert!(
        matches!(&refused, Ok(ToolUse::Refuses(why)) if why.cause.contains("not support tools"))
    );
    let unknown_model = tool_use(|_| (404, "{}".into())).await.unwrap_err();
    assert!(unknown_model.to_string().contains("model.name"), "{unknown_model:?}");
    let empty = tool_use(|_| reply(&json!({ "content": "" }))).await.unwrap_err();
    assert_eq!(empty.kind, FailureKind::NoAnswer);
}

#[tokio::test]
async fn a_model_that_rambles_or_stays_silent_is_not_waited_for() {
    let chunk = json!({ "choices": [{ "delta": { "content": "and so on, ".repeat(20) } }] });
    let rambling = |_: &str| (200, format!("data: {chunk}\n\n").repeat(20));
    assert_eq!(tool_use(rambling).await, Ok(ToolUse::Ignores));
    let briefly =
        async |http: &_, endpoint: &_| ask(http, endpoint, Duration::from_millis(50)).await;
    let silent = against(Format::Chat, |_| (200, String::new()), briefly).await.unwrap_err();
    assert_eq!(silent.kind, FailureKind::Silent);
}
