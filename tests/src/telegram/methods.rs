//! The Bot API's methods, and what Telegram refuses in them.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::stream;
use serde_json::{Value, json};

use super::{Call, FakeTelegram, Fault, Method, Shared, chat};
use crate::form::{Form, Upload};
use crate::{Person, Room, Shown};

const METHODS: [Method; 15] = [
    Method::GetMe,
    Method::GetUpdates,
    Method::GetWebhookInfo,
    Method::GetChat,
    Method::GetChatMember,
    Method::SendMessage,
    Method::SendChatAction,
    Method::SendPhoto,
    Method::SendDocument,
    Method::SendVoice,
    Method::EditMessageText,
    Method::DeleteMessage,
    Method::SetMyCommands,
    Method::AnswerCallbackQuery,
    Method::GetFile,
];

pub(super) fn router(shared: Arc<Shared>) -> Router {
    Router::new()
        .route("/{bot}/{method}", post(serve))
        .route("/file/{bot}/documents/{id}", get(download))
        .layer(DefaultBodyLimit::disable())
        .with_state(shared)
}

async fn serve(
    State(shared): State<Arc<Shared>>,
    Path((bot, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (params, file) = match Form::read(&headers, &body) {
        Some(form) => unpack(form),
        None => (serde_json::from_slice(&body).expect("a form or JSON"), None),
    };
    let method = METHODS.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(&name));
    let outcome = match method {
        Some(method) => shared.call(&bot, method, params, file).await,
        None => Err(Fault::refuse(404, "Not Found: method not found")),
    };
    let outcome = outcome.map(|result| Json(json!({ "ok": true, "result": result })));
    respond(outcome, &format!("/{bot}/{name}")).await
}

async fn download(
    State(shared): State<Arc<Shared>>,
    Path((bot, id)): Path<(String, usize)>,
) -> Response {
    let outcome = shared.call(&bot, Method::Download, Value::Null, None).await;
    respond(outcome.map(|_| shared.files.lock()[id].clone()), &format!("/file/{bot}")).await
}

/// A form's fields as they would be in JSON, and its file.
fn unpack(Form { fields, mut files }: Form) -> (Value, Option<Upload>) {
    let attached = |key| fields.get(key).map_or(Some(key), |it| it.strip_prefix("attach://"));
    let file =
        ["photo", "document", "voice"].into_iter().find_map(|key| files.remove(attached(key)?));
    let value = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
    (fields.into_iter().map(|(key, text)| (key, value(text))).collect(), file)
}

async fn respond(outcome: Result<impl IntoResponse, Fault>, url: &str) -> Response {
    match outcome {
        Ok(response) => response.into_response(),
        Err(Fault::Redirect(to)) => (StatusCode::FOUND, [(header::LOCATION, to)]).into_response(),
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
    async fn call(
        &self,
        bot: &str,
        method: Method,
        params: Value,
        file: Option<Upload>,
    ) -> Result<Value, Fault> {
        if bot.strip_prefix("bot") != Some(FakeTelegram::TOKEN) {
            return Err(Fault::refuse(401, "Unauthorized"));
        }
        self.keep_limits(method, &params["chat_id"])?;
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
            Method::GetWebhookInfo => json!({
                "url": *self.webhook.lock(), "pending_update_count": self.updates.unconfirmed(),
            }),
            Method::GetChat => overlaid(chat(room(&params)?), &self.chat_fields.lock()),
            Method::GetChatMember => {
                room(&params)?;
                let member = json!({ "status": "member", "user": FakeTelegram::bot() });
                overlaid(member, &self.member_fields.lock())
            }
            Method::SendMessage => self.send_message(&params)?,
            Method::EditMessageText => self.edit_message(&params)?,
            Method::DeleteMessage => self.delete_message(&params)?,
            Method::SendPhoto | Method::SendDocument | Method::SendVoice => {
                self.send_file(&params, file)?
            }
            Method::SetMyCommands | Method::AnswerCallbackQuery | Method::Download => true.into(),
            Method::GetFile => {
                let id = params["file_id"].as_str().ok_or(bad("invalid file_id"))?;
                json!({ "file_id": id, "file_unique_id": id, "file_path": format!("documents/{id}") })
            }
            Method::SendChatAction => {
                // Typing alone takes the General topic's id, and does not show there without it.
                if params["message_thread_id"] == 1 {
                    self.shown.push(Shown::Typing { room: Room::Group });
                } else if let room = room(&params)?
                    && room != Room::Group
                {
                    self.shown.push(Shown::Typing { room });
                }
                true.into()
            }
        };
        late_fault.map_or(Ok(result), Err)
    }

    /// Thirty requests a second, one message a second in a chat, and twenty a minute in a group.
    fn keep_limits(&self, method: Method, chat: &Value) -> Result<(), Fault> {
        let Some(chat) = chat.as_i64() else { return Ok(()) };
        let mut limits = vec![(String::new(), 30, Duration::from_secs(1))];
        if !matches!(method, Method::SendChatAction | Method::DeleteMessage) {
            limits.push((format!("{chat} a second"), 1, Duration::from_secs(1)));
            limits.extend(
                (chat < 0).then(|| (format!("{chat} a minute"), 20, Duration::from_mins(1))),
            );
        }
        let seconds = |wait: Duration| u32::try_from(wait.as_secs()).expect("a short wait") + 1;
        self.limits.admit(&limits).map_err(|(_, wait)| Fault::Flood(seconds(wait)))
    }

    fn get_me(&self) -> Value {
        self.logins.push(());
        let mut me = FakeTelegram::bot();
        me["can_join_groups"] = true.into();
        me["can_read_all_group_messages"] = (!self.privacy_mode.load(Ordering::Relaxed)).into();
        me
    }

    async fn get_updates(&self, params: &Value) -> Result<Value, Fault> {
        if !self.webhook.lock().is_empty() {
            let conflict = "Conflict: can't use getUpdates method while webhook is active; \
                            use deleteWebhook to delete the webhook first";
            return Err(Fault::refuse(409, conflict));
        }
        let hold = Duration::from_secs(params["timeout"].as_u64().unwrap_or(0));
        let offset = params["offset"].as_i64().unwrap_or(0);
        self.updates.poll(offset, hold).await.ok_or_else(Fault::rival)
    }
}

fn overlaid(mut object: Value, fields: &Value) -> Value {
    for (key, value) in fields.as_object().into_iter().flatten() {
        object[key] = value.clone();
    }
    object
}

pub(super) fn room(params: &Value) -> Result<Room, Fault> {
    let chat = &params["chat_id"];
    match (chat.as_u64(), params["message_thread_id"].as_u64()) {
        (None, _) if *chat != FakeTelegram::GROUP => Err(bad("chat not found")),
        (Some(_), Some(_)) | (None, Some(1)) => Err(bad("message thread not found")),
        (Some(person), None) => Ok(Room::Direct(Person(person))),
        (None, Some(topic)) => Ok(Room::Other(topic)),
        (None, None) => Ok(Room::Group),
    }
}

pub(super) fn bad(reason: &str) -> Fault {
    Fault::Refuse(400, format!("Bad Request: {reason}"))
}
