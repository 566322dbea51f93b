//! The bot's own messages, and the files that people attach.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use super::rest::{refusal, serve};
use super::{BOT, Route, Shared, objects, room_of};
use crate::form::Form;
use crate::{Room, Shown};

/// Every message that the bot has posted, in order.
#[derive(Default)]
pub(super) struct Board {
    posts: Vec<Posted>,
    /// The id of the message that each nonce made.
    nonces: HashMap<String, u64>,
}

struct Posted {
    id: u64,
    room: Room,
    deleted: bool,
}

/// What the file host does when asked for an attachment.
#[derive(Clone, Debug)]
pub enum Hosted {
    Bytes(Vec<u8>),
    Endless,
    Redirect(String),
}

impl Board {
    pub(super) fn last_id(&self) -> Option<u64> {
        Some(self.posts.last()?.id)
    }

    /// Its room, and its number there.
    fn find(&self, id: u64) -> Option<(Room, usize)> {
        let room = self.posts.iter().find(|it| it.id == id && !it.deleted)?.room;
        Some((room, self.posts.iter().filter(|it| it.room == room).position(|it| it.id == id)?))
    }
}

pub(super) async fn create(
    State(shared): State<Arc<Shared>>,
    Path(channel): Path<u64>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Response {
    let effect = |body: &Value| publish(&shared, room_of(channel), shared.next_message_id(), body);
    serve(&shared, Route::Post, &headers, payload(&headers, &bytes), effect).await
}

pub(super) async fn edit(
    State(shared): State<Arc<Shared>>,
    Path((_channel, id)): Path<(u64, u64)>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    serve(&shared, Route::Edit, &headers, body, |body| rewrite(&shared, id, body)).await
}

pub(super) async fn delete(
    State(shared): State<Arc<Shared>>,
    Path((_channel, id)): Path<(u64, u64)>,
    headers: HeaderMap,
) -> Response {
    serve(&shared, Route::Delete, &headers, Value::Null, |_| remove(&shared, id)).await
}

pub(super) async fn download(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Response {
    shared.downloads.push((name.clone(), headers.contains_key(header::AUTHORIZATION)));
    match shared.hosted.lock().get(&name).cloned() {
        Some(Hosted::Bytes(bytes)) => bytes.into_response(),
        Some(Hosted::Endless) => {
            let chunk = Ok::<_, Infallible>(Bytes::from(vec![b'a'; 1 << 20]));
            Body::from_stream(futures::stream::repeat(chunk)).into_response()
        }
        Some(Hosted::Redirect(url)) => Redirect::temporary(&url).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// The JSON of a request, with any file of its form under `upload`.
pub(super) fn payload(headers: &HeaderMap, bytes: &[u8]) -> Value {
    let Some(form) = Form::read(headers, bytes) else {
        return serde_json::from_slice(bytes).expect("JSON or a form");
    };
    let mut body: Value = serde_json::from_str(&form.fields["payload_json"]).expect("JSON");
    let file = &form.files["files[0]"];
    body["upload"] = json!({ "name": file.name, "bytes": file.bytes });
    body
}

pub(super) fn publish(shared: &Shared, room: Room, fresh: u64, body: &Value) -> Response {
    if let Some(code) = flaw(body) {
        return refusal(400, code);
    }
    let text = body["content"].as_str().unwrap_or_default();
    let nonce = body["nonce"].as_str().filter(|_| body["enforce_nonce"] == true);
    let mut board = shared.board.lock();
    let id = nonce.map_or(fresh, |nonce| *board.nonces.entry(nonce.into()).or_insert(fresh));
    let message = objects::message(id, BOT, room, text);
    if id == fresh {
        board.posts.push(Posted { id, room, deleted: false });
        shared.shown.push(Shown::Post { room, text: text.into() });
        shared.publish(&message);
    }
    Json(message).into_response()
}

pub(super) fn rewrite(shared: &Shared, id: u64, body: &Value) -> Response {
    let Some((room, post)) = shared.board.lock().find(id) else { return refusal(404, 10008) };
    if let Some(code) = flaw(body) {
        return refusal(400, code);
    }
    let text = body["content"].as_str().unwrap_or_default();
    shared.shown.push(Shown::Edit { room, post, text: text.into() });
    Json(objects::message(id, BOT, room, text)).into_response()
}

pub(super) fn remove(shared: &Shared, id: u64) -> Response {
    let mut board = shared.board.lock();
    let Some((room, post)) = board.find(id) else { return refusal(404, 10008) };
    board.posts.iter_mut().for_each(|it| it.deleted |= it.id == id);
    shared.shown.push(Shown::Delete { room, post });
    StatusCode::NO_CONTENT.into_response()
}

/// The error code that Discord has for this body.
fn flaw(body: &Value) -> Option<u32> {
    let length = |key| body[key].as_str().unwrap_or_default().trim().chars().count();
    if length("content") == 0 && body["upload"].is_null() {
        return Some(50006);
    }
    (length("content") > 2000 || length("nonce") > 25).then_some(50035)
}
