//! The Bot API's methods, and what Telegram refuses in them.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures::stream;
use serde_json::{Value, json};

use super::{Call, FakeTelegram, Fault, Method, Shared, visible};
use crate::{Person, Room, Shown};

const MAX_MESSAGE: usize = 4096;

pub(super) fn router(shared: Arc<Shared>) -> Router {
    Router::new().route("/{bot}/{method}", post(serve)).with_state(shared)
}

async fn serve(
    State(shared): State<Arc<Shared>>,
    Path((bot, method)): Path<(String, String)>,
    Json(params): Json<Value>,
) -> Response {
    let url = format!("/{bot}/{method}");
    let outcome = match method.to_ascii_lowercase().as_str() {
        _ if bot.strip_prefix("bot") != Some(FakeTelegram::TOKEN) => {
            Err(Fault::refuse(401, "Unauthorized"))
        }
        "getme" => shared.call(Method::GetMe, params).await,
        "getupdates" => shared.call(Method::GetUpdates, params).await,
        "sendmessage" => shared.call(Method::SendMessage, params).await,
        "sendchataction" => shared.call(Method::SendChatAction, params).await,
        _ => Err(Fault::refuse(404, "Not Found: method not found")),
    };
    match outcome {
        Ok(result) => Json(json!({ "ok": true, "result": result })).into_response(),
        Err(Fault::Refuse(status, description)) => error(status, &description, None),
        Err(Fault::Flood(seconds)) => {
            let description = format!("Too Many Requests: retry after {seconds}");
            error(429, &description, Some(json!({ "retry_after": seconds })))
        }
        Err(Fault::Migrated(chat)) => {
            let description = "Bad Request: group chat was upgraded to a supergroup chat";
            error(400, description, Some(json!({ "migrate_to_chat_id": chat })))
        }
        Err(Fault::Page(status)) => {
            let status = status_code(status);
            (status, Html(format!("<h1>{status}</h1>Cannot reach {url}"))).into_response()
        }
        Err(Fault::None) => unreachable!("it fails no request"),
        Err(Fault::Stall | Fault::HoldResponse) => pending().await,
        Err(Fault::CutResponse) => {
            Body::from_stream(stream::iter([Err::<String, _>(io::Error::other("cut"))]))
                .into_response()
        }
    }
}

fn error(status: u16, description: &str, parameters: Option<Value>) -> Response {
    let mut body = json!({ "ok": false, "error_code": status, "description": description });
    if let Some(parameters) = parameters {
        body["parameters"] = parameters;
    }
    (status_code(status), Json(body)).into_response()
}

fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).expect("an HTTP status")
}

impl Shared {
    async fn call(&self, method: Method, params: Value) -> Result<Value, Fault> {
        let fault = self.faults.lock().entry(method).or_default().pop_front();
        self.calls.push(Call { method, params: params.clone() });
        let late_fault = match fault {
            Some(Fault::None) => None,
            None | Some(Fault::CutResponse | Fault::HoldResponse) => fault,
            Some(early) => return Err(early),
        };
        let result = match method {
            Method::GetMe => self.get_me(),
            Method::GetUpdates => self.get_updates(&params).await?,
            Method::SendMessage => self.send_message(&params)?,
            Method::SendChatAction => {
                self.shown.push(Shown::Typing { room: room(&params)? });
                true.into()
            }
        };
        late_fault.map_or(Ok(result), Err)
    }

    fn get_me(&self) -> Value {
        self.logins.push(());
        let mut me = FakeTelegram::bot();
        me["can_join_groups"] = true.into();
        me["can_read_all_group_messages"] = true.into();
        me
    }

    async fn get_updates(&self, params: &Value) -> Result<Value, Fault> {
        let hold = Duration::from_secs(params["timeout"].as_u64().unwrap_or(0));
        let offset = params["offset"].as_i64().unwrap_or(0);
        self.updates.poll(offset, hold).await.ok_or_else(Fault::rival)
    }

    fn send_message(&self, params: &Value) -> Result<Value, Fault> {
        let (room, sent) = (room(params)?, params["text"].as_str().unwrap_or_default());
        let text = match params["parse_mode"].as_str() {
            None => sent.into(),
            Some("HTML") => {
                visible(sent).map_err(|why| bad(&format!("can't parse entities: {why}")))?
            }
            Some(_) => return Err(bad("unsupported parse_mode")),
        };
        match text.trim().chars().count() {
            0 => return Err(bad("message text is empty")),
            1..=MAX_MESSAGE => {}
            _ => return Err(bad("message is too long")),
        }
        self.shown.push(Shown::Post { room, text: sent.into() });
        Ok(self.message(&FakeTelegram::bot(), room, &text))
    }
}

fn room(params: &Value) -> Result<Room, Fault> {
    let chat = &params["chat_id"];
    match (chat.as_u64(), params["message_thread_id"].as_u64()) {
        (None, _) if *chat != FakeTelegram::GROUP => Err(bad("chat not found")),
        (Some(_), Some(_)) | (None, Some(1)) => Err(bad("message thread not found")),
        (Some(person), None) => Ok(Room::Direct(Person(person))),
        (None, Some(topic)) => Ok(Room::Other(topic)),
        (None, None) => Ok(Room::Group),
    }
}

fn bad(reason: &str) -> Fault {
    Fault::Refuse(400, format!("Bad Request: {reason}"))
}
