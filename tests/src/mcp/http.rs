//! The fake server's Streamable HTTP side.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::protocol::{Core, OUTBOX, Session, written};
use super::{Dialect, FakeMcp, Seen};
use crate::bulk;

const SESSION_ID: &str = "mcp-session-id";

pub(super) fn router(core: Arc<Core>) -> Router {
    Router::new()
        .route("/mcp", post(receive).get(listen).delete(end_session))
        // Where a server with the legacy transport takes only GET.
        .route("/sse", get(""))
        .with_state(core)
}

async fn receive(
    State(core): State<Arc<Core>>,
    headers: HeaderMap,
    Json(message): Json<Value>,
) -> Response {
    if value(&headers, "authorization") != format!("Bearer {}", FakeMcp::TOKEN) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let mut id = value(&headers, SESSION_ID).to_owned();
    let session = if core.mode.dialect == Dialect::Stateless {
        Arc::default()
    } else if message["method"] == "initialize" {
        id = fastrand::u64(..).to_string();
        core.sessions.lock().entry(id.clone()).or_default().clone()
    } else {
        let Some(session) = session(&core, &headers) else { return forgotten(&core) };
        session
    };
    let is_request = message.get("id").is_some() && message.get("method").is_some();
    let (out, mut replies) = mpsc::channel(OUTBOX);
    core.receive(&session, message, out);
    let mut response = if !is_request {
        StatusCode::ACCEPTED.into_response()
    } else if core.mode.dialect == Dialect::Plain {
        let reply = replies.recv().await;
        reply.map_or(StatusCode::BAD_GATEWAY.into_response(), |reply| {
            let body = Body::from_stream(bulk::expand(&written(&reply)).map(Ok::<_, Infallible>));
            ([(header::CONTENT_TYPE, "application/json")], body).into_response()
        })
    } else {
        events(&session, replies)
    };
    if !id.is_empty() {
        response.headers_mut().insert(SESSION_ID, id.parse().expect("a header"));
    }
    response
}

async fn listen(State(core): State<Arc<Core>>, headers: HeaderMap) -> Response {
    let Some(session) = session(&core, &headers) else { return forgotten(&core) };
    if core.mode.dialect == Dialect::Plain {
        // As a framework does for a route that nobody wrote.
        return StatusCode::NOT_FOUND.into_response();
    }
    let (out, notes) = mpsc::channel(OUTBOX);
    core.announce(out, &json!({}));
    core.seen.push(Seen::Listening);
    events(&session, notes)
}

async fn end_session(State(core): State<Arc<Core>>, headers: HeaderMap) {
    core.sessions.lock().remove(value(&headers, SESSION_ID));
}

fn session(core: &Core, headers: &HeaderMap) -> Option<Arc<Session>> {
    let session = core.sessions.lock().get(value(headers, SESSION_ID)).cloned();
    session.filter(|session| !session.crashed.is_cancelled())
}

fn forgotten(core: &Core) -> Response {
    if core.mode.dialect == Dialect::Plain {
        let error =
            json!({ "code": -32000, "message": "Bad Request: No valid session ID provided" });
        let body = json!({ "jsonrpc": "2.0", "id": null, "error": error });
        return (StatusCode::BAD_REQUEST, Json(body)).into_response();
    }
    StatusCode::NOT_FOUND.into_response()
}

fn events(session: &Session, mut messages: mpsc::Receiver<Value>) -> Response {
    let events = stream::poll_fn(move |cx| messages.poll_recv(cx))
        .take_until(session.crashed.clone().cancelled_owned())
        .map(|message| written(&message).replace('\n', "\ndata: "))
        .flat_map(|data| bulk::expand(&format!("data: {data}\n\n")))
        .map(Ok::<_, Infallible>);
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response()
}

fn value<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
