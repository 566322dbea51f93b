//! Carries one session's frames between Discord and serenity, over as many sockets as it takes.
//!
//! Events go straight to the queues, and serenity gets only their sequence numbers. Whenever a socket
//! breaks and the session can go on, serenity is told so in the one way that it handles well. It then
//! connects again, and that is where resuming is paced and limited.

use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::time::Duration;

use flate2::read::ZlibDecoder;
use futures::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request};
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::{WebSocketStream, accept_hdr_async};
use turngate_gateway::util::backoff::Backoff;
use turngate_gateway::util::json_depth;
use turngate_gateway::util::text::{HumanDuration, with_causes};

use super::connection::Connection;
use super::dial::{MAX_EVENT_BYTES, Socket, dial};
use super::disconnect::Disconnect;
use crate::incoming::Event;
use crate::rest::HANDSHAKE_LIMIT;

/// After this many failures in a row the session is given up.
const RESUME_ATTEMPTS: u32 = 3;
const BETWEEN_RESUMES: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));
/// A resume this long after the last one starts the waits afresh.
const RESET_BACKOFF_AFTER: Duration = Duration::from_mins(1);
/// Whoever else connects to the relay's port holds serenity up for no longer.
const LOCAL_HANDSHAKE_LIMIT: Duration = Duration::from_secs(1);
/// "Unknown error", on which serenity resumes.
const RESUME_CODE: u16 = 4000;

const DISPATCH: u8 = 0;
const HEARTBEAT: u8 = 1;
const RECONNECT: u8 = 7;
const INVALID_SESSION: u8 = 9;
const HELLO: u8 = 10;
const HEARTBEAT_ACK: u8 = 11;

type LocalSocket = WebSocketStream<TcpStream>;

#[derive(Deserialize)]
struct Frame<'a> {
    op: u8,
    s: Option<u64>,
    t: Option<&'a str>,
    #[serde(borrow)]
    d: Option<&'a RawValue>,
}

/// Why a socket is no longer read.
enum Break {
    Resumable(String),
    Final(Disconnect),
}

pub(super) struct Relay<'a> {
    connection: &'a Connection,
    /// True from READY or RESUMED until the socket breaks.
    live: &'a watch::Sender<bool>,
    listener: TcpListener,
    /// Keeps other programs on this machine out.
    secret_path: String,
    resume_url: String,
    /// How long Discord may leave a heartbeat unanswered.
    patience: Duration,
    answer_due: Option<Instant>,
}

impl<'a> Relay<'a> {
    pub(super) async fn bind(
        connection: &'a Connection,
        live: &'a watch::Sender<bool>,
    ) -> io::Result<Self> {
        Ok(Self {
            connection,
            live,
            listener: TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
            secret_path: format!("/{}", generate_key().replace(['/', '+', '='], "")),
            resume_url: connection.url.clone(),
            patience: HANDSHAKE_LIMIT,
            answer_due: None,
        })
    }

    /// What serenity takes for the gateway's address.
    pub(super) fn url(&self) -> io::Result<String> {
        Ok(format!("ws://{}{}", self.listener.local_addr()?, self.secret_path))
    }

    /// Returns when the session is over. `discord` is its first socket.
    pub(super) async fn run(mut self, mut discord: Socket) -> Disconnect {
        let mut resumes = Resumes::default();
        let mut serenity = self.accept().await;
        loop {
            let broken = self.carry(&mut discord, &mut serenity).await;
            drop(discord);
            let was_live = self.live.send_replace(false);
            let cause = match broken {
                Break::Final(disconnect) => return disconnect,
                Break::Resumable(cause) => cause,
            };
            let Some(due) = resumes.next(was_live) else { return given_up(&cause) };
            tracing::info!("resuming the session with Discord: {cause}");
            _ = serenity
                .close(Some(CloseFrame { code: RESUME_CODE.into(), reason: "".into() }))
                .await;
            // Without a session to resume, serenity's runner ends here, and this future with it.
            serenity = self.accept().await;
            discord = match self.dial_again(due, &mut resumes).await {
                Ok(socket) => socket,
                Err(cause) => return given_up(&cause),
            };
        }
    }

    async fn dial_again(&self, mut due: Instant, resumes: &mut Resumes) -> Result<Socket, String> {
        loop {
            sleep_until(due).await;
            match dial(&self.connection.rest, &self.resume_url).await {
                Ok(socket) => return Ok(socket),
                Err(cause) => due = resumes.next(false).ok_or(cause)?,
            }
        }
    }

    async fn accept(&self) -> LocalSocket {
        loop {
            let Ok((stream, _)) = self.listener.accept().await else {
                // As when the process has run out of files.
                tokio::time::sleep(LOCAL_HANDSHAKE_LIMIT).await;
                continue;
            };
            _ = stream.set_nodelay(true);
            let admit = |request: &Request, response| {
                if request.uri().path() == self.secret_path {
                    Ok(response)
                } else {
                    Err(ErrorResponse::default())
                }
            };
            if let Ok(Ok(socket)) =
                timeout(LOCAL_HANDSHAKE_LIMIT, accept_hdr_async(stream, admit)).await
            {
                return socket;
            }
        }
    }

    async fn carry(&mut self, discord: &mut Socket, serenity: &mut LocalSocket) -> Break {
        let handshake_ends = Instant::now() + HANDSHAKE_LIMIT;
        self.answer_due = None;
        loop {
            let is_live = *self.live.borrow();
            // serenity comes first, so that no flood of events keeps a heartbeat back. The timers come
            // last, so that time in which nothing was read is not held against Discord.
            let step = tokio::select! {
                biased;
                message = serenity.next() => match message {
                    Some(Ok(Message::Text(text))) => {
                        if serde_json::from_str::<Frame<'_>>(&text).is_ok_and(|it| it.op == HEARTBEAT) {
                            self.answer_due.get_or_insert(Instant::now() + self.patience);
                        }
                        send(discord, text).await
                    }
                    _ => Err(Break::Resumable("serenity has closed its socket".into())),
                },
                message = discord.next() => match self.text_of(message) {
                    Ok(Some(text)) => self.pass_on(text, serenity).await,
                    other => other.map(drop),
                },
                () = sleep_until(handshake_ends), if !is_live => {
                    let silent = format!("Discord's gateway was silent for {}", HumanDuration(HANDSHAKE_LIMIT));
                    Err(Break::Final(Disconnect::Lost(silent)))
                }
                () = sleep_until(self.answer_due.unwrap_or(handshake_ends)), if self.answer_due.is_some() => {
                    Err(Break::Resumable("Discord did not answer a heartbeat".into()))
                }
            };
            if let Err(broken) = step {
                return broken;
            }
        }
    }

    /// None for a message that holds no frame, such as a ping.
    fn text_of(
        &self,
        message: Option<Result<Message, tokio_tungstenite::tungstenite::Error>>,
    ) -> Result<Option<String>, Break> {
        let broken = |error: &dyn std::error::Error| Break::Resumable(with_causes(error));
        match message {
            Some(Ok(Message::Text(text))) => Ok(Some(text)),
            Some(Ok(Message::Binary(packed))) => {
                let unpacked = ZlibDecoder::new(&packed[..]).take(MAX_EVENT_BYTES as u64);
                io::read_to_string(unpacked).map(Some).map_err(|error| broken(&error))
            }
            Some(Ok(Message::Close(Some(CloseFrame { code, .. })))) => {
                let disconnect =
                    Disconnect::of_close_code(code.into(), self.connection.asks_for_content);
                Err(disconnect
                    .map_or_else(|| Break::Resumable(format!("close code {code}")), Break::Final))
            }
            Some(Ok(Message::Close(None))) | None => {
                Err(Break::Resumable("the socket was closed".into()))
            }
            Some(Ok(_)) => Ok(None),
            Some(Err(error)) => Err(broken(&error)),
        }
    }

    async fn pass_on(&mut self, text: String, serenity: &mut LocalSocket) -> Result<(), Break> {
        let Ok(Frame { op, s, t, d }) = serde_json::from_str(&text) else {
            tracing::warn!("a frame from Discord's gateway cannot be read, and is skipped");
            return Ok(());
        };
        let data = json_depth::prune(d.map_or("null", RawValue::get), json_depth::PORTABLE);
        let data: Value = serde_json::from_str(&data).unwrap_or_default();
        match (op, data["heartbeat_interval"].as_u64()) {
            // At its next heartbeat serenity would give up the session, which can still be resumed.
            (HELLO, Some(interval)) => self.patience = Duration::from_millis(interval / 2),
            (HEARTBEAT_ACK, _) => self.answer_due = None,
            (INVALID_SESSION, _) if data != true => {
                return Err(Break::Final(Disconnect::Lost(
                    "Discord has dropped the session".into(),
                )));
            }
            (RECONNECT | INVALID_SESSION, _) => {
                return Err(Break::Resumable("Discord asked for a new socket".into()));
            }
            _ => {}
        }
        let (DISPATCH, Some(sequence), Some(kind)) = (op, s, t) else {
            return send(serenity, text).await;
        };
        let begins_session = matches!(kind, "READY" | "RESUMED");
        if begins_session {
            if let Some(url) = data["resume_gateway_url"].as_str() {
                url.clone_into(&mut self.resume_url);
            }
            self.live.send_replace(true);
        }
        if let Some(mut event) = Event::from_json(kind, data) {
            if let Event::MessageCreate(post) = &mut event {
                post.arrived_live = self.live.borrow().then(std::time::Instant::now);
            }
            self.connection.queues.push(event).await;
        }
        let stand_in = || format!(r#"{{"op":{DISPATCH},"s":{sequence},"t":"RELAYED","d":{{}}}}"#);
        send(serenity, if begins_session { text } else { stand_in() }).await
    }
}

fn given_up(cause: &str) -> Disconnect {
    Disconnect::Lost(format!("{RESUME_ATTEMPTS} attempts to resume the session failed: {cause}"))
}

async fn send<S>(socket: &mut WebSocketStream<S>, text: String) -> Result<(), Break>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    match timeout(HANDSHAKE_LIMIT, socket.send(Message::Text(text))).await {
        Ok(sent) => sent.map_err(|error| Break::Resumable(with_causes(&error))),
        Err(_) => Err(Break::Resumable("the socket takes nothing more".into())),
    }
}

/// When each attempt to resume may go.
struct Resumes {
    /// Since the session was last live.
    attempts: u32,
    pace: Backoff,
    due: Instant,
}

impl Default for Resumes {
    fn default() -> Self {
        Self { attempts: 0, pace: BETWEEN_RESUMES, due: Instant::now() }
    }
}

impl Resumes {
    /// None if the session is to be given up.
    fn next(&mut self, was_live: bool) -> Option<Instant> {
        self.attempts = if was_live { 1 } else { self.attempts + 1 };
        if self.due.elapsed() >= RESET_BACKOFF_AFTER {
            self.pace.reset();
        }
        let due = self.due.max(Instant::now());
        self.due = due + self.pace.next_wait();
        (self.attempts <= RESUME_ATTEMPTS).then_some(due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn resumes_that_never_last_are_slowed_down_and_those_that_fail_are_given_up() {
        let (mut resumes, began) = (Resumes::default(), Instant::now());
        let mut in_an_hour = 0;
        while began.elapsed() < Duration::from_hours(1) {
            sleep_until(resumes.next(true).unwrap()).await;
            in_an_hour += 1;
        }
        assert!((600..1000).contains(&in_an_hour), "{in_an_hour}");
        assert_eq!([(); 3].map(|()| resumes.next(false).is_some()), [true, true, false]);
    }
}
