//! The client against a socket, for what only a connection shows.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use turngate_gateway::ports::ModelRequest;
use turngate_gateway::types::{Failure, FailureKind, Reply};

use super::*;

const STREAM_HEAD: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
const ANSWER: &str = concat!(
    r#"data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}"#,
    "\n\ndata: [DONE]\n\n"
);

async fn pair(path: &str, key: Option<&str>) -> (Arc<dyn Model>, TcpListener) {
    let (listener, endpoint) = fake::listen(Format::Chat, path).await;
    let api_key = key.map(SecretString::from);
    (client(fake::http(), Endpoint { api_key, ..endpoint }), listener)
}

async fn ask(model: &dyn Model) -> Result<Reply, Failure> {
    let request = ModelRequest {
        system: "",
        history: &[],
        tools: &[],
        may_call: true,
        has_fallback: false,
        upload: None,
    };
    model.attempt(request, &|_| {}).await
}

/// Reads one request, writes `response`, and returns the request's head.
async fn respond(connection: &mut TcpStream, response: &str) -> String {
    let (head, _) = fake::read_request(connection).await;
    connection.write_all(response.as_bytes()).await.unwrap();
    head
}

async fn accept(listener: &TcpListener, response: &str) -> (TcpStream, String) {
    let (mut connection, _) = listener.accept().await.unwrap();
    let head = respond(&mut connection, response).await;
    (connection, head)
}

fn streamed(events: &str) -> String {
    format!("{STREAM_HEAD}{:x}\r\n{events}\r\n", events.len())
}

#[tokio::test]
async fn the_request_goes_below_the_base_url_with_the_key() {
    let cases = [
        ("", None, "/chat/completions"),
        ("/v1", Some(""), "/v1/chat/completions"),
        ("/v1/", Some("sk-1"), "/v1/chat/completions"),
        ("/a%20b/?api-version=2", Some("sk-1"), "/a%20b/chat/completions?api-version=2"),
    ];
    for (path, key, target) in cases {
        let (model, listener) = pair(path, key).await;
        let response = streamed(ANSWER);
        let (reply, (_open, head)) = tokio::join!(ask(&*model), accept(&listener, &response));
        assert_eq!(reply.unwrap().text, "Hi");
        assert!(head.starts_with(&format!("POST {target} ")), "{head}");
        let sent = head.lines().find_map(|line| line.strip_prefix("authorization: Bearer"));
        assert_eq!(sent.map(str::trim), key.filter(|key| !key.is_empty()));
    }
}

#[tokio::test]
async fn a_connection_serves_one_request_after_another() {
    let (model, listener) = pair("", None).await;
    let response = streamed(ANSWER) + "0\r\n\r\n";
    let (first, (mut connection, _)) = tokio::join!(ask(&*model), accept(&listener, &response));
    drop(listener);
    // The connection's own task hands it back to the pool.
    tokio::task::yield_now().await;
    let second = async { assert_eq!(ask(&*model).await.unwrap(), first.unwrap()) };
    tokio::join!(second, respond(&mut connection, &response));
}

#[tokio::test]
async fn dropping_an_attempt_closes_its_connection() {
    for response in [String::new(), streamed(": wait\n\n")] {
        let (model, listener) = pair("", None).await;
        let (mut connection, _) = tokio::select! {
            reply = ask(&*model) => panic!("{reply:?}"),
            accepted = accept(&listener, &response) => accepted,
        };
        assert!(matches!(connection.read(&mut [0]).await, Ok(0) | Err(_)));
    }
}

#[tokio::test]
async fn a_lost_connection_is_passing_and_its_detail_holds_no_query() {
    for response in [String::new(), streamed(": wait\n\n"), "HTTP/1.1 404 No\r\n".into()] {
        let (model, listener) = pair("/v1?key=hush", None).await;
        let hang_up = async { drop(accept(&listener, &response).await) };
        let failure = tokio::join!(ask(&*model), hang_up).0.unwrap_err();
        assert!(failure.kind == FailureKind::Transient && !failure.to_string().contains("hush"));
    }
}

#[tokio::test]
async fn an_error_body_is_not_read_to_an_end_that_never_comes() {
    for length in [10, 100_000] {
        let (model, listener) = pair("/v1?key=hush", None).await;
        let head = "HTTP/1.1 429 Slow\r\nretry-after: 3\r\ncontent-length: 999999\r\n\r\n";
        let response = format!("{head}slow down {}", "x".repeat(length));
        let (result, _open) = tokio::join!(ask(&*model), accept(&listener, &response));
        let failure = result.unwrap_err();
        let detail = failure.to_string();
        let Failure { kind, retry_after, .. } = failure;
        assert_eq!((kind, retry_after.unwrap().as_secs()), (FailureKind::Transient, 3));
        assert!(
            detail.contains("/v1/chat/completions: slow down") && detail.len() < 700,
            "{detail}"
        );
    }
}

#[tokio::test]
async fn a_key_that_fits_no_header_is_named_but_not_shown() {
    let (model, _listener) = pair("", Some("hush\nhush")).await;
    let failure = ask(&*model).await.unwrap_err();
    let detail = failure.to_string();
    assert_eq!(failure.kind, FailureKind::Permanent);
    assert!(detail.contains("model.api_key") && !detail.contains("hush"), "{detail}");
}

#[tokio::test]
async fn the_operators_headers_go_with_each_format_and_replace_ours() {
    for format in [Format::Chat, Format::Responses, Format::Anthropic] {
        let (listener, mut endpoint) = fake::listen(format, "/v1").await;
        for name in ["api-key", "authorization", "x-api-key"] {
            endpoint.headers.insert(name, "own".parse().unwrap());
        }
        let model = client(fake::http(), endpoint);
        let (_, (_, head)) = tokio::join!(
            ask(&*model),
            accept(&listener, "HTTP/1.1 400 No\r\ncontent-length: 0\r\n\r\n")
        );
        assert!(head.matches(": own").count() == 3 && !head.contains("sk-1"), "{head}");
    }
}
