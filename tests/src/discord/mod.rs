//! Discord's REST API and gateway, with one bot, DMs and one guild. [`Room::Group`] is a channel in
//! a category, and [`Room::Other`] any other channel or thread.

mod channels;
mod content;
mod history;
mod interactions;
mod messages;
mod objects;
mod rest;
mod socket;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

pub use self::content::MESSAGE_CONTENT;
use self::history::History;
pub use self::interactions::INTERACTION_TOKEN;
use self::interactions::Pending;
use self::messages::Board;
pub use self::messages::Hosted;
pub use self::objects::{channel, role, thread, user};
use self::socket::Sessions;
use crate::limits::Limits;
use crate::{ALICE, BOB, FakeChat, Log, Person, Room, Server, Shown};

pub const TOKEN: &str = "ODAwMDAwMDAwMDAwMDAwMDAx.fake00.secret-0123456789abcdef";
pub const BOT: u64 = 800_000_000_000_000_001;
pub const GUILD: u64 = 800_000_000_000_000_002;
pub const CATEGORY: u64 = 800_000_000_000_000_003;
pub const CHANNEL: u64 = 800_000_000_000_000_004;
/// The role that Discord made for the bot.
pub const BOT_ROLE: u64 = 800_000_000_000_000_005;
/// A DM's id is this plus its person's.
const DIRECT: u64 = 1_100_000_000_000_000_000;
/// Ids from here on are those of messages, and of the threads that were opened from them.
const LATE_IDS: u64 = 1_200_000_000_000_000_000;

pub struct FakeDiscord {
    shared: Arc<Shared>,
    server: Server,
}

/// One REST request with the right token, whatever became of it.
#[derive(Clone, Debug)]
pub struct Call {
    pub route: Route,
    pub body: Value,
    pub at: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    Gateway,
    /// The bot as a user.
    Me,
    Application,
    Guilds,
    Post,
    Edit,
    Delete,
    /// The first response to an interaction.
    Callback,
    EditResponse,
    DeleteResponse,
    /// A further message through an interaction's token.
    FollowUp,
    Commands,
    Register,
    Typing,
    History,
    Message,
    OpenThread,
    Member,
    OpenDm,
    Channel,
    Roles,
}

/// What goes wrong with one REST request.
#[derive(Clone, Debug)]
pub enum Fault {
    /// A status and Discord's error code.
    Refuse(u16, u32),
    /// A 429.
    Limit { wait: Duration, global: bool },
    /// The request succeeds, and is the last that its bucket allows for this long.
    Exhaust(Duration),
    /// A 307 to this URL.
    Redirect(String),
    /// The request has no effect and no response.
    Stall,
    /// The request has its effect, and then a proxy answers with this status.
    SpoilResponse(u16),
    /// The request has its effect, and then the connection breaks.
    CutResponse,
    /// The request has its effect, but no response.
    HoldResponse,
}

/// How the gateway breaks off a connection.
#[derive(Clone, Copy, Debug)]
pub enum Kick {
    /// Opcode 7.
    Reconnect,
    /// Opcode 9; the session is gone.
    InvalidSession,
    Close(u16),
    /// A Close frame with no code, which clients report as 1005.
    BareClose,
    /// The TCP connection ends with no Close frame.
    HangUp,
}

/// What goes wrong with one new connection to the gateway.
#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    /// A 502 in place of the socket.
    BadGateway,
    /// No HELLO, nor anything else.
    Silence,
    /// This is the answer to its IDENTIFY or RESUME.
    Kick(Kick),
}

/// What a client did at the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Greeting {
    Connect,
    Identify {
        intents: u64,
        shard: [u64; 2],
    },
    /// At the address that READY gave. One anywhere else is refused.
    Resume,
}

/// What `/gateway/bot` says.
#[derive(Clone, Copy, Debug)]
pub struct Advice {
    pub shards: u64,
    pub starts_left: u64,
}

impl Default for Advice {
    fn default() -> Self {
        Self { shards: 1, starts_left: 1000 }
    }
}

#[derive(Default)]
struct Shared {
    sessions: Mutex<Sessions>,
    history: Mutex<History>,
    advice: Mutex<Advice>,
    limits: Limits,
    ignores_heartbeats: AtomicBool,
    heartbeat_interval: Mutex<Option<Duration>>,
    heartbeats: Log<Instant>,
    faults: Mutex<HashMap<Route, VecDeque<Fault>>>,
    troubles: Mutex<VecDeque<Trouble>>,
    board: Mutex<Board>,
    /// By token.
    interactions: Mutex<HashMap<String, Pending>>,
    commands: Mutex<Vec<Value>>,
    /// Those that a test has described, by id.
    channels: Mutex<HashMap<String, Value>>,
    /// The ids of those that a new session is told of.
    announced: Mutex<Vec<String>>,
    has_content_intent: AtomicBool,
    hides_history: AtomicBool,
    hosted: Mutex<HashMap<String, Hosted>>,
    downloads: Log<(String, bool)>,
    last_message_id: AtomicU64,
    calls: Log<Call>,
    greetings: Log<Greeting>,
    logins: Log<()>,
    shown: Log<Shown>,
}

impl FakeDiscord {
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// A `MESSAGE_CREATE` with exactly this text, to be changed at will and then delivered.
    pub fn message(&self, person: Person, room: Room, text: &str) -> Value {
        objects::message(self.shared.next_message_id(), person.0, room, text)
    }

    /// Hosts a file, and describes it as a message would. Its declared size is always small.
    pub fn last_post_id(&self) -> u64 {
        self.shared.board.lock().last_id().expect("a post")
    }

    pub fn attachment(&self, name: &str, mime: &str, hosted: Hosted) -> Value {
        self.shared.hosted.lock().insert(name.into(), hosted);
        let url = format!("{}/attachments/{name}?ex=7fffffff&is=0&hm=abc", self.url());
        json!({
            "id": self.shared.next_message_id().to_string(), "filename": name,
            "content_type": mime, "size": 100, "url": url, "proxy_url": url,
        })
    }

    /// The name of each file that was asked for, and whether credentials came along.
    pub fn downloads(&self) -> &Log<(String, bool)> {
        &self.shared.downloads
    }

    /// Also puts it in its channel's history, and takes its `member` as the author's from now on.
    pub fn deliver(&self, message: &Value) {
        self.shared.publish(message);
    }

    /// A session that is away gets the event when it resumes. With no session, it is lost.
    pub fn dispatch(&self, event: &str, data: &Value) {
        self.shared.sessions.lock().dispatch(event, data);
    }

    /// Breaks off every connection, after the events dispatched so far.
    pub fn kick(&self, kick: Kick) {
        self.shared.sessions.lock().kick(kick);
    }

    /// Queues a fault for the next request on this route that has none yet.
    pub fn fail(&self, route: Route, fault: Fault) {
        self.shared.faults.lock().entry(route).or_default().push_back(fault);
    }

    /// Drops the faults that are still queued.
    pub fn heal(&self) {
        self.shared.faults.lock().clear();
    }

    /// Queues trouble for the next connection that has none yet.
    pub fn trouble(&self, trouble: Trouble) {
        self.shared.troubles.lock().push_back(trouble);
    }

    pub fn advise(&self, advice: Advice) {
        *self.shared.advice.lock() = advice;
    }

    /// What HELLO asks for on later connections.
    pub fn ask_for_heartbeats_every(&self, interval: Duration) {
        *self.shared.heartbeat_interval.lock() = Some(interval);
    }

    /// The next heartbeat gets no answer.
    pub fn miss_a_heartbeat(&self) {
        self.shared.ignores_heartbeats.store(true, Ordering::Relaxed);
    }

    pub fn heartbeats(&self) -> &Log<Instant> {
        &self.shared.heartbeats
    }

    pub fn greetings(&self) -> &Log<Greeting> {
        &self.shared.greetings
    }

    /// The requests so far for the history of the chat that was asked about first.
    pub async fn first_chats_history(&self) -> Vec<Call> {
        let all = self.called(Route::History, 1).await;
        all.iter().filter(|call| call.body == all[0].body).cloned().collect()
    }

    /// Waits for at least `count` requests on this route, and returns all that there are.
    pub async fn called(&self, route: Route, count: usize) -> Vec<Call> {
        let enough = |calls: &[Call]| {
            let calls = calls.iter().filter(|call| call.route == route);
            Some(calls.cloned().collect::<Vec<_>>()).filter(|all| all.len() >= count)
        };
        self.shared.calls.until(&format!("{count} of {route:?}"), enough).await
    }
}

impl FakeChat for FakeDiscord {
    const PLATFORM: &str = "discord";

    fn start() -> Self {
        let shared = Arc::<Shared>::default();
        Self { server: Server::start(rest::router(shared.clone())), shared }
    }

    fn config(&self) -> Value {
        json!({ "token": TOKEN, "api_url": self.url(), "allow": { "users": [ALICE.0, BOB.0] } })
    }

    fn chat_id(room: Room) -> String {
        channel_of(room).to_string()
    }

    fn say(&self, person: Person, room: Room, text: &str) {
        let text = match room {
            Room::Direct(_) => text.into(),
            _ => format!("<@{BOT}> {text}"),
        };
        self.deliver(&self.message(person, room, &text));
    }

    fn send_file(&self, host: &str, text: &str, name: &str, bytes: &[u8]) {
        let mut file =
            self.attachment(name, "application/octet-stream", Hosted::Bytes(bytes.into()));
        (file["url"], file["size"]) =
            (format!("{host}/attachments/{name}").into(), bytes.len().into());
        let mut message = self.message(ALICE, Room::Direct(ALICE), text);
        message["attachments"] = json!([file]);
        self.deliver(&message);
    }

    fn mention_by_edit(&self, person: Person, text: &str) {
        let original = self.message(person, Room::Group, text);
        self.deliver(&original);
        let mut edited = self.message(person, Room::Group, &format!("<@{BOT}> {text}"));
        (edited["id"], edited["edited_timestamp"]) =
            (original["id"].clone(), edited["timestamp"].clone());
        self.dispatch("MESSAGE_UPDATE", &edited);
    }

    fn limits(&self) -> &Limits {
        &self.shared.limits
    }

    fn logins(&self) -> &Log<()> {
        &self.shared.logins
    }

    fn shown(&self) -> &Log<Shown> {
        &self.shared.shown
    }
}

impl Shared {
    fn publish(&self, message: &Value) {
        // Under one lock, so that a new session either hears it or is told of it with the guild.
        let mut sessions = self.sessions.lock();
        self.history.lock().add(message);
        sessions.dispatch("MESSAGE_CREATE", message);
    }

    /// Snowflakes rise, and begin with the time.
    fn next_message_id(&self) -> u64 {
        const EPOCH: i64 = 1_420_070_400_000;
        let now = (jiff::Timestamp::now().as_millisecond() - EPOCH).unsigned_abs() << 22;
        self.last_message_id.fetch_max(now, Ordering::Relaxed);
        self.last_message_id.fetch_add(1, Ordering::Relaxed)
    }
}

fn channel_of(room: Room) -> u64 {
    match room {
        Room::Direct(person) => DIRECT + person.0,
        Room::Group => CHANNEL,
        Room::Other(id) => id,
    }
}

fn room_of(channel: u64) -> Room {
    match channel {
        CHANNEL => Room::Group,
        DIRECT..LATE_IDS => Room::Direct(Person(channel - DIRECT)),
        id => Room::Other(id),
    }
}
