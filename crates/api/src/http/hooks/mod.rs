//! `POST /hooks/NAME`: checks who sends, reads the body within bounds, and hands it to the gateway.

mod credential;

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures::StreamExt;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tracing::warn;
use turngate_gateway::ports::NotAccepted;
use turngate_gateway::{HookReceipt, NOT_ALLOWED};
use url::form_urlencoded;

use super::{AppState, BODY_TIME};
pub use credential::HookCredential;

const MAX_BODY_BYTES: usize = 1 << 20;
/// What the bodies that are being read or stored may take together, in each of the two pools.
const POOL_BYTES: usize = 16 << 20;
const RETRY_AFTER_SECONDS: &str = "30";
const GITHUB_EVENT: &str = "x-github-event";

const TOO_LARGE: Refused =
    Refused(StatusCode::PAYLOAD_TOO_LARGE, Cow::Borrowed("The body is over 1 MiB."));
const BUSY: Refused = Refused(
    StatusCode::TOO_MANY_REQUESTS,
    Cow::Borrowed(
        "Too many requests are waiting, and this one was not taken. Send it again later.",
    ),
);
const NO_SUCH_HOOK: Refused =
    Refused(StatusCode::NOT_FOUND, Cow::Borrowed("http.hooks has no hook of this name."));

struct Hooks {
    state: AppState,
    /// Room for the bodies of senders who have shown a token.
    proven: Semaphore,
    /// A signature can be checked only once its body is read, so anyone can use this room up.
    unproven: Semaphore,
}

/// A status, and the cause and the cure.
struct Refused(StatusCode, Cow<'static, str>);

pub(super) fn routes(state: &AppState) -> Router {
    let pool = || Semaphore::new(POOL_BYTES);
    let hooks = Hooks { state: state.clone(), proven: pool(), unproven: pool() };
    Router::new().route("/hooks/{name}", post(answer).with_state(Arc::new(hooks)))
}

async fn answer(
    State(hooks): State<Arc<Hooks>>,
    Path(name): Path<String>,
    request: Request,
) -> Response {
    let credential = hooks.state.credentials.borrow().hooks.get(&name).cloned();
    let known = credential.as_ref().map(|_| name.as_str());
    let outcome = match &credential {
        Some(credential) => hooks.take(&name, credential, request).await,
        None => Err(NO_SUCH_HOOK),
    };
    let response = outcome.unwrap_or_else(|refused| {
        warn!(name: NOT_ALLOWED, hook = known, "a hook answered {}: {}", refused.0.as_u16(), refused.1);
        refused.into_response()
    });
    hooks.state.metrics.count_hook_request(known, response.status().as_u16());
    response
}

impl Hooks {
    async fn take(
        &self,
        name: &str,
        credential: &HookCredential,
        request: Request,
    ) -> Result<Response, Refused> {
        let (head, body) = request.into_parts();
        let headers = &head.headers;
        let unauthorized = |why: &'static str| Refused(StatusCode::UNAUTHORIZED, why.into());
        let is_proven = credential.check_headers(headers).map_err(unauthorized)?;
        if headers.get(header::CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
            return Err(Refused(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "Send the body uncompressed.".into(),
            ));
        }
        let reading =
            timeout(BODY_TIME, read(body, if is_proven { &self.proven } else { &self.unproven }));
        let too_slow =
            |_| Refused(StatusCode::REQUEST_TIMEOUT, "The body did not arrive in time.".into());
        let (body, _room) = reading.await.map_err(too_slow)??;
        let id = credential.check_body(headers, &body, Timestamp::now()).map_err(unauthorized)?;
        // An id is kept for long, and may be any length and hold anything.
        let key = id.map(|id| hex::encode(digest(&SHA256, id)));

        let gateway = &self.state.gateway;
        let is_for_model = gateway.settings().hooks.get(name).is_some_and(|it| it.prompt.is_some());
        let text = text_of(headers, &body, is_for_model);
        let accepted = match gateway.call_hook(name, key, &text).await {
            Ok(HookReceipt::Accepted(turn)) => json!({ "turn": turn.to_string() }),
            Ok(HookReceipt::Duplicate) => json!({ "duplicate": true }),
            Ok(HookReceipt::Busy) => return Err(BUSY),
            Ok(HookReceipt::NoSuchHook) => return Err(NO_SUCH_HOOK),
            Err(NotAccepted(why)) => {
                return Err(Refused(
                    StatusCode::SERVICE_UNAVAILABLE,
                    format!("Not taken: {why}.").into(),
                ));
            }
        };
        Ok((StatusCode::ACCEPTED, Json(accepted)).into_response())
    }
}

/// Takes room as the bytes come, so that a sender who only promises a large body holds none.
async fn read(
    body: Body,
    pool: &Semaphore,
) -> Result<(Vec<u8>, Vec<SemaphorePermit<'_>>), Refused> {
    const ROOM_STEP: u16 = 16 << 10;
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(TOO_LARGE);
    }
    let mut bytes = Vec::new();
    let mut room = Vec::new();
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|_| Refused(StatusCode::BAD_REQUEST, "The body broke off.".into()))?;
        let size = bytes.len() + chunk.len();
        if size > MAX_BODY_BYTES {
            return Err(TOO_LARGE);
        }
        while room.len() * usize::from(ROOM_STEP) < size {
            room.push(pool.try_acquire_many(ROOM_STEP.into()).map_err(|_| BUSY)?);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, room))
}

/// GitHub names the event in a header alone, and by default sends its JSON as a form's one field.
fn text_of<'a>(headers: &HeaderMap, body: &'a [u8], is_for_model: bool) -> Cow<'a, str> {
    let Some(event) = headers.get(GITHUB_EVENT) else { return String::from_utf8_lossy(body) };
    let payload =
        if body.starts_with(b"payload=") { form_urlencoded::parse(body).next() } else { None };
    let text = payload.map_or_else(|| String::from_utf8_lossy(body), |(_, json)| json);
    if !is_for_model {
        return text;
    }
    format!("X-GitHub-Event: {}\n\n{text}", String::from_utf8_lossy(event.as_bytes())).into()
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let Self(status, why) = self;
        let header = match status {
            StatusCode::UNAUTHORIZED => {
                Some([(header::WWW_AUTHENTICATE, r#"Bearer realm="turngate""#)])
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some([(header::RETRY_AFTER, RETRY_AFTER_SECONDS)])
            }
            _ => None,
        };
        (status, header, format!("{why}\n")).into_response()
    }
}
