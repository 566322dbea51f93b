//! The gateway: sessions that outlive their connections, and replay what those missed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use axum::extract::State;
use axum::extract::ws::{CloseFrame, Message, Utf8Bytes, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use serde_json::{Value, json};

use super::content::withheld;
use super::{GUILD, Greeting, Kick, MESSAGE_CONTENT, Shared, TOKEN, Trouble, objects};

const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HELLO: u64 = 10;
const HEARTBEAT_ACK: u64 = 11;
pub(super) const RESUME_PATH: &str = "/resume";
const DISALLOWED_INTENTS: Kick = Kick::Close(4014);

/// The frames that one connection is yet to send. Closing it hangs up.
type Wire = UnboundedSender<Message>;

/// The newest session of each shard.
#[derive(Default)]
pub(super) struct Sessions(HashMap<u64, Session>);

struct Session {
    id: String,
    shard: [u64; 2],
    sees_content: bool,
    events: Vec<Utf8Bytes>,
    wire: Option<Wire>,
}

impl Sessions {
    pub(super) fn dispatch(&mut self, event: &str, data: &Value) {
        let in_guild = data.get("guild_id").is_some() || event.starts_with("GUILD_");
        for session in self.0.values_mut() {
            let concerned = if in_guild { session.has_guild() } else { session.shard[0] == 0 };
            if concerned && event == "MESSAGE_CREATE" && !session.sees_content {
                session.dispatch(event, &withheld(data.clone()));
            } else if concerned {
                session.dispatch(event, data);
            }
        }
    }

    pub(super) fn kick(&mut self, kick: Kick) {
        for wire in self.0.values_mut().filter_map(|session| session.wire.take()) {
            break_off(&wire, kick);
        }
        if matches!(kick, Kick::InvalidSession) {
            self.0.clear();
        }
    }

    pub(super) fn close_privileged(&mut self) {
        for (_, session) in self.0.extract_if(|_, session| session.sees_content) {
            session.wire.inspect(|wire| break_off(wire, DISALLOWED_INTENTS));
        }
    }

    fn identify(
        &mut self,
        wire: &Wire,
        shard: [u64; 2],
        sees_content: bool,
        url: &str,
        guild: &Value,
    ) {
        let id = format!("{:032x}", fastrand::u128(..));
        let mut session =
            Session { id, shard, sees_content, events: Vec::new(), wire: Some(wire.clone()) };
        let url = format!("{url}{RESUME_PATH}");
        session.dispatch("READY", &objects::ready(&session.id, shard, &url, session.has_guild()));
        if session.has_guild() {
            session.dispatch("GUILD_CREATE", guild);
        }
        self.0.insert(shard[0], session);
    }

    fn resume(&mut self, wire: &Wire, data: &Value) {
        let Some(session) = self.0.values_mut().find(|session| data["session_id"] == session.id)
        else {
            return break_off(wire, Kick::InvalidSession);
        };
        let seen = serde_json::from_value(data["seq"].clone()).expect("a sequence number");
        for event in session.events.iter().skip(seen) {
            let _ = wire.unbounded_send(Message::Text(event.clone()));
        }
        session.wire = Some(wire.clone());
        session.dispatch("RESUMED", &json!({}));
    }
}

impl Session {
    fn has_guild(&self) -> bool {
        (GUILD >> 22) % self.shard[1] == self.shard[0]
    }

    fn dispatch(&mut self, event: &str, data: &Value) {
        let sequence = self.events.len() + 1;
        let frame = format!(r#"{{"op":0,"t":"{event}","s":{sequence},"d":{data}}}"#);
        let frame = Utf8Bytes::from(frame);
        if let Some(wire) = &self.wire {
            let _ = wire.unbounded_send(Message::Text(frame.clone()));
        }
        self.events.push(frame);
    }
}

pub(super) fn url(headers: &HeaderMap) -> String {
    let host = headers[header::HOST].to_str().expect("a host");
    // The fake is reached by a name only through TLS.
    format!("{}://{host}", if host.starts_with("127.") { "ws" } else { "wss" })
}

pub(super) async fn upgrade(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    uri: Uri,
    upgrade: WebSocketUpgrade,
) -> Response {
    let url = format!("{}{}", url(&headers), uri.path().trim_end_matches('/'));
    let trouble = shared.troubles.lock().pop_front();
    if matches!(trouble, Some(Trouble::BadGateway)) {
        return StatusCode::BAD_GATEWAY.into_response();
    }
    upgrade.on_upgrade(async move |socket| converse(&shared, socket, trouble, &url).await)
}

async fn converse(shared: &Shared, mut socket: WebSocket, trouble: Option<Trouble>, url: &str) {
    shared.greetings.push(Greeting::Connect);
    if matches!(trouble, Some(Trouble::Silence)) {
        while let Some(Ok(_)) = socket.recv().await {}
        return;
    }
    let (wire, mut frames) = unbounded();
    let interval = shared.heartbeat_interval.lock().map_or(41_250, |every| every.as_millis());
    send(&wire, HELLO, &json!({ "heartbeat_interval": interval }));
    loop {
        tokio::select! {
            frame = frames.next() => match frame {
                Some(frame) => drop(socket.send(frame).await),
                None => return,
            },
            frame = socket.recv() => match frame {
                Some(Ok(Message::Text(text))) => {
                    let frame = serde_json::from_str(&text).expect("a JSON frame");
                    answer(shared, &wire, &frame, trouble, url);
                }
                Some(Ok(_)) => {}
                _ => return,
            },
        }
    }
}

fn answer(shared: &Shared, wire: &Wire, frame: &Value, trouble: Option<Trouble>, url: &str) {
    let data = &frame["d"];
    let greeting = match frame["op"].as_u64() {
        Some(HEARTBEAT) => {
            shared.heartbeats.push(Instant::now());
            if !shared.ignores_heartbeats.swap(false, Ordering::Relaxed) {
                send(wire, HEARTBEAT_ACK, &Value::Null);
            }
            return;
        }
        Some(IDENTIFY) => Greeting::Identify {
            intents: data["intents"].as_u64().expect("intents"),
            shard: serde_json::from_value(data["shard"].clone()).unwrap_or([0, 1]),
        },
        Some(RESUME) if url.ends_with(RESUME_PATH) => Greeting::Resume,
        Some(RESUME) => return break_off(wire, Kick::InvalidSession),
        _ => return,
    };
    shared.greetings.push(greeting);
    if let Some(Trouble::Kick(kick)) = trouble {
        return break_off(wire, kick);
    }
    if data["token"].as_str().map(|token| token.trim_start_matches("Bot ")) != Some(TOKEN) {
        return break_off(wire, Kick::Close(4004));
    }
    if let Greeting::Identify { shard, intents } = greeting {
        let sees_content = intents & MESSAGE_CONTENT != 0;
        if sees_content && !shared.grants_content() {
            return break_off(wire, DISALLOWED_INTENTS);
        }
        shared.sessions.lock().identify(wire, shard, sees_content, url, &shared.guild());
        shared.logins.push(());
    } else {
        shared.sessions.lock().resume(wire, data);
    }
}

fn break_off(wire: &Wire, kick: Kick) {
    let code = match kick {
        Kick::Reconnect => return send(wire, RECONNECT, &Value::Null),
        Kick::InvalidSession => return send(wire, INVALID_SESSION, &false.into()),
        Kick::HangUp => return wire.close_channel(),
        Kick::Close(code) => Some(code),
        Kick::BareClose => None,
    };
    let frame = code.map(|code| CloseFrame { code, reason: Utf8Bytes::default() });
    let _ = wire.unbounded_send(Message::Close(frame));
}

fn send(wire: &Wire, op: u64, data: &Value) {
    let frame = json!({ "op": op, "d": data, "s": null, "t": null });
    let _ = wire.unbounded_send(Message::text(frame.to_string()));
}
