//! The REST routes, and the faults that befall them.

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, patch, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{
    Advice, BOT, BOT_ROLE, Call, Fault, GUILD, Route, Shared, TOKEN, channel_of, channels,
    interactions, messages, objects, room_of, socket, user,
};
use crate::{Person, Room, Shown};

pub(super) fn router(shared: Arc<Shared>) -> Router {
    let guilds = json!([{ "id": GUILD.to_string(), "name": "Team" }]);
    Router::new()
        .route("/api/v10/gateway/bot", get(gateway))
        .route(
            "/api/v10/channels/{channel}/messages",
            post(messages::create).get(channels::history),
        )
        .route(
            "/api/v10/channels/{channel}/messages/{id}",
            patch(messages::edit).delete(messages::delete).get(channels::message),
        )
        .route("/api/v10/channels/{channel}/messages/{id}/threads", post(channels::open_thread))
        .route("/api/v10/webhooks/{application}/{token}", post(interactions::follow_up))
        .route("/api/v10/interactions/{id}/{token}/callback", post(interactions::callback))
        .route(
            "/api/v10/webhooks/{application}/{token}/messages/@original",
            patch(interactions::edit_response).delete(interactions::delete_response),
        )
        .route(
            "/api/v10/applications/{id}/commands",
            get(interactions::commands).put(interactions::register),
        )
        .route("/api/v10/guilds/{guild}/members/{user}", get(member))
        .route(
            "/api/v10/guilds/{guild}/roles",
            constant(Route::Roles, objects::guild()["roles"].take()),
        )
        .route("/api/v10/channels/{channel}", get(channels::channel))
        .route("/api/v10/channels/{channel}/typing", post(typing))
        .route("/api/v10/users/@me/channels", post(open_dm))
        .route("/api/v10/users/@me", constant(Route::Me, user(BOT)))
        .route("/api/v10/users/@me/guilds", constant(Route::Guilds, guilds))
        .route("/api/v10/oauth2/applications/@me", get(application))
        .layer(from_fn_with_state(shared.clone(), keep_limits))
        .route("/", get(socket::upgrade))
        .route(socket::RESUME_PATH, get(socket::upgrade))
        .route("/attachments/{name}", get(messages::download))
        .with_state(shared)
}

/// Fifty requests a second, and five of each kind in a channel within five seconds.
async fn keep_limits(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let route: Vec<_> = request.uri().path().split('/').take(6).collect();
    let bucket = format!("{} {}", request.method(), route.join("/"));
    match shared
        .limits
        .admit(&[(String::new(), 50, Duration::from_secs(1)), (bucket, 5, Duration::from_secs(5))])
    {
        Ok(()) => next.run(request).await,
        Err((position, wait)) => limited(wait, position == 0),
    }
}

fn constant(route: Route, answer: Value) -> MethodRouter<Arc<Shared>> {
    get(move |State(shared): State<Arc<Shared>>, headers: HeaderMap| async move {
        serve(&shared, route, &headers, Value::Null, |_| Json(answer).into_response()).await
    })
}

async fn gateway(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Response {
    let effect = |_: &Value| {
        let Advice { shards, starts_left } = *shared.advice.lock();
        let limit = json!({
            "total": 1000, "remaining": starts_left, "reset_after": 7_200_000, "max_concurrency": 1,
        });
        let url = socket::url(&headers);
        Json(json!({ "url": url, "shards": shards, "session_start_limit": limit })).into_response()
    };
    serve(&shared, Route::Gateway, &headers, Value::Null, effect).await
}

async fn typing(
    State(shared): State<Arc<Shared>>,
    Path(channel): Path<u64>,
    headers: HeaderMap,
) -> Response {
    let effect = |_: &Value| {
        shared.shown.push(Shown::Typing { room: room_of(channel) });
        StatusCode::NO_CONTENT.into_response()
    };
    serve(&shared, Route::Typing, &headers, Value::Null, effect).await
}

async fn application(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Response {
    let effect = |_: &Value| Json(shared.application()).into_response();
    serve(&shared, Route::Application, &headers, Value::Null, effect).await
}

async fn open_dm(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let effect = |body: &Value| {
        let user = body["recipient_id"].as_str().and_then(|id| id.parse().ok());
        let Some(user) = user else { return refusal(400, 50035) };
        let channel = channel_of(Room::Direct(Person(user)));
        let all = shared.history.lock().page(channel, 0, usize::MAX);
        let last = all.first().map(|last| &last["id"]);
        let mut dm = objects::dm(Person(user));
        dm["last_message_id"] = json!(last);
        Json(dm).into_response()
    };
    serve(&shared, Route::OpenDm, &headers, body, effect).await
}

async fn member(
    State(shared): State<Arc<Shared>>,
    Path((_guild, user)): Path<(u64, u64)>,
    headers: HeaderMap,
) -> Response {
    let effect = |_: &Value| match shared.history.lock().member(user) {
        _ if user == BOT => Json(json!({ "roles": [BOT_ROLE.to_string()] })).into_response(),
        Some(member) => Json(member).into_response(),
        None => refusal(404, 10007),
    };
    serve(&shared, Route::Member, &headers, json!({ "user": user }), effect).await
}

pub(super) async fn serve(
    shared: &Shared,
    route: Route,
    headers: &HeaderMap,
    body: Value,
    effect: impl FnOnce(&Value) -> Response,
) -> Response {
    if headers.get(header::AUTHORIZATION).is_none_or(|given| *given != format!("Bot {TOKEN}")) {
        return refusal(401, 0);
    }
    let fault = shared.faults.lock().get_mut(&route).and_then(VecDeque::pop_front);
    let at = Instant::now();
    let response = match &fault {
        Some(Fault::Refuse(status, code)) => refusal(*status, *code),
        Some(Fault::Limit { wait, global }) => limited(*wait, *global),
        Some(Fault::Redirect(url)) => Redirect::temporary(url).into_response(),
        Some(Fault::Stall) => Response::default(),
        _ => effect(&body),
    };
    shared.calls.push(Call { route, body, at });
    match fault {
        Some(Fault::Stall | Fault::HoldResponse) => pending().await,
        Some(Fault::Exhaust(wait)) => (empty_bucket(wait), response).into_response(),
        Some(Fault::SpoilResponse(code)) => (status(code), "upstream error").into_response(),
        Some(Fault::CutResponse) => {
            // A body that fails at once ends the connection before the head is flushed.
            let broken = futures::stream::iter([Err::<String, _>(io::Error::other("cut"))]);
            Body::from_stream(broken).into_response()
        }
        _ => response,
    }
}

pub(super) fn refusal(http: u16, code: u32) -> Response {
    (status(http), Json(json!({ "code": code, "message": "Refused" }))).into_response()
}

fn limited(wait: Duration, global: bool) -> Response {
    let seconds = wait.as_secs_f64();
    let body = json!({ "message": "Slow down", "retry_after": seconds, "global": global });
    let retry_after = [(header::RETRY_AFTER, seconds.ceil().to_string())];
    let bucket = (!global).then(|| empty_bucket(wait));
    (StatusCode::TOO_MANY_REQUESTS, retry_after, bucket, Json(body)).into_response()
}

fn empty_bucket(wait: Duration) -> [(&'static str, String); 3] {
    [
        ("x-ratelimit-limit", "5".into()),
        ("x-ratelimit-remaining", "0".into()),
        ("x-ratelimit-reset-after", wait.as_secs_f64().to_string()),
    ]
}

fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).expect("an HTTP status")
}
