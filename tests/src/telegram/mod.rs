//! A Bot API server with one bot, DMs and one forum. [`Room::Group`] is the forum's General topic,
//! and [`Room::Other`] any other.

mod html;
mod methods;
mod posts;
mod updates;

use std::collections::{HashMap, VecDeque};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

pub use self::html::visible;
use self::posts::Post;
use self::updates::Updates;
use crate::form::Upload;
use crate::limits::Limits;
use crate::{ALICE, BOB, FakeChat, Log, Person, Room, Server, Shown};

pub struct FakeTelegram {
    shared: Arc<Shared>,
    port: u16,
    server: Option<Server>,
    /// Keeps other tests off the port while the server is away.
    reservation: Option<TcpSocket>,
}

/// One request with the right token, whatever became of it.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub params: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    GetMe,
    GetUpdates,
    GetWebhookInfo,
    GetChat,
    GetChatMember,
    SendMessage,
    SendChatAction,
    SendPhoto,
    SendDocument,
    SendVoice,
    EditMessageText,
    DeleteMessage,
    SetMyCommands,
    AnswerCallbackQuery,
    GetFile,
    /// Fetching the path that `getFile` gave.
    Download,
}

/// What goes wrong with one request.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Nothing, so that a fault can be queued for a later request.
    None,
    /// A status and its description.
    Refuse(u16, String),
    /// 429, with this many seconds to wait.
    Flood(u32),
    /// The group is now a supergroup with this id.
    Migrated(i64),
    /// A proxy's error page, which quotes the URL.
    Page(u16),
    /// 302, to this URL.
    Redirect(String),
    /// The request has no effect and no response.
    Stall,
    /// The request has its effect, and then the connection breaks.
    CutResponse,
    /// The request has its effect, but no response.
    HoldResponse,
}

impl Fault {
    pub fn refuse(status: u16, description: &str) -> Self {
        Self::Refuse(status, description.into())
    }

    /// Another program polls with the same token.
    pub fn rival() -> Self {
        Self::refuse(
            409,
            "Conflict: terminated by other getUpdates request; \
             make sure that only one bot instance is running",
        )
    }
}

#[derive(Default)]
struct Shared {
    updates: Updates,
    limits: Limits,
    last_message_id: AtomicI64,
    privacy_mode: AtomicBool,
    /// Empty if there is none.
    webhook: Mutex<String>,
    chat_fields: Mutex<Value>,
    member_fields: Mutex<Value>,
    faults: Mutex<HashMap<Method, VecDeque<Fault>>>,
    calls: Log<Call>,
    logins: Log<()>,
    shown: Log<Shown>,
    posts: Mutex<Vec<Post>>,
    uploads: Log<(Room, Upload)>,
    /// People's files. The index is the id.
    files: Mutex<Vec<Vec<u8>>>,
}

impl FakeTelegram {
    pub const TOKEN: &str = "8100000001:AAFake-secret_0123456789abcdefghijkl";
    pub const USERNAME: &str = "fake_bot";
    pub const GROUP: i64 = -1_001_234_567_890;

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The bot, as a `User`.
    pub fn bot() -> Value {
        let id = 8_100_000_001_i64;
        json!({ "id": id, "is_bot": true, "first_name": "Fake", "username": Self::USERNAME })
    }

    /// A `Message` with exactly this text, to be changed at will and then delivered.
    pub fn message(&self, person: Person, room: Room, text: &str) -> Value {
        let mut message = self.shared.message(&user(person), room, text);
        if let Some(entity) = leading_entity(text) {
            message["entities"] = json!([entity]);
        }
        message
    }

    pub fn deliver(&self, message: Value) {
        self.deliver_all([message]);
    }

    /// In one batch.
    pub fn deliver_all(&self, messages: impl IntoIterator<Item = Value>) {
        let is_private = self.shared.privacy_mode.load(Ordering::Relaxed);
        let shown = messages.into_iter().filter(|it| !is_private || passes_privacy_mode(it));
        self.shared.updates.push("message", shown);
    }

    /// Stores a file, and adds to `fields` what every kind of file has.
    pub fn file(&self, bytes: &[u8], mut fields: Value) -> Value {
        let mut files = self.shared.files.lock();
        fields["file_id"] = files.len().to_string().into();
        fields["file_unique_id"] = format!("unique{}", files.len()).into();
        if fields["file_size"].is_null() {
            fields["file_size"] = bytes.len().into();
        }
        files.push(bytes.into());
        fields
    }

    /// The files that the bot has posted.
    pub fn uploads(&self) -> &Log<(Room, Upload)> {
        &self.shared.uploads
    }

    /// The bot's latest message, as a reply would quote it.
    pub fn last_post(&self) -> Value {
        self.shared.posts.lock().last().expect("a post").message.clone()
    }

    /// Presses the first button that ever had this label, and waits for what the presser is told.
    pub async fn press(&self, person: Person, label: &str) -> String {
        let found = self.shared.posts.lock().iter().find_map(|Post { message, .. }| {
            let row = message["reply_markup"]["inline_keyboard"][0].as_array()?;
            let button = row.iter().find(|button| button["text"] == label)?;
            Some((message.clone(), button["callback_data"].clone()))
        });
        let ((message, data), id) = (found.expect("such a button"), fastrand::u64(..).to_string());
        let query = json!({
            "id": id, "from": user(person), "message": message, "chat_instance": "1", "data": data,
        });
        self.shared.updates.push("callback_query", [query]);
        let answer =
            self.calls().find("an answer", |it| it.params["callback_query_id"] == id).await;
        answer.params["text"].as_str().unwrap_or_default().into()
    }

    /// `getMe` tells of it, and a group's message arrives only if it is a command, mentions the bot
    /// or replies to it.
    pub fn turn_on_privacy_mode(&self) {
        self.shared.privacy_mode.store(true, Ordering::Relaxed);
    }

    /// Fields that replace the usual ones in `getChat`, and in `getChatMember` for the bot.
    pub fn describe_chat(&self, chat: Value, member: Value) {
        *self.shared.chat_fields.lock() = chat;
        *self.shared.member_fields.lock() = member;
    }

    /// Polls are refused from now on.
    pub fn set_webhook(&self, url: &str) {
        *self.shared.webhook.lock() = url.into();
    }

    /// How many updates no poll has confirmed.
    pub fn unconfirmed(&self) -> usize {
        self.shared.updates.unconfirmed()
    }

    /// Queues a fault for the next request of this method that has none yet.
    pub fn fail(&self, method: Method, fault: Fault) {
        self.shared.faults.lock().entry(method).or_default().push_back(fault);
    }

    /// Drops the faults that are still queued.
    pub fn heal(&self) {
        self.shared.faults.lock().clear();
    }

    pub fn calls(&self) -> &Log<Call> {
        &self.shared.calls
    }

    /// Waits for at least `count` requests of this method, and returns the parameters of all.
    pub async fn called(&self, method: Method, count: usize) -> Vec<Value> {
        let enough = |calls: &[Call]| {
            let calls = calls.iter().filter(|call| call.method == method);
            Some(calls.map(|call| call.params.clone()).collect::<Vec<_>>())
                .filter(|all| all.len() >= count)
        };
        self.calls().until(&format!("{count} of {method:?}"), enough).await
    }

    /// Breaks every connection and refuses new ones. Messages wait meanwhile.
    pub fn go_away(&mut self) {
        drop(self.server.take());
        let socket = TcpSocket::new_v4().expect("a socket");
        socket.set_reuseaddr(true).expect("a socket option");
        socket.bind((Ipv4Addr::LOCALHOST, self.port).into()).expect("the same port");
        self.reservation = Some(socket);
    }

    pub fn come_back(&mut self) {
        self.server = Some(Server::on_port(self.port, methods::router(self.shared.clone())));
        drop(self.reservation.take());
    }
}

impl FakeChat for FakeTelegram {
    const PLATFORM: &str = "telegram";

    fn start() -> Self {
        let shared = Arc::<Shared>::default();
        let server = Server::start(methods::router(shared.clone()));
        Self { shared, port: server.port(), server: Some(server), reservation: None }
    }

    fn config(&self) -> Value {
        let allow = json!({ "users": [ALICE.0, BOB.0] });
        json!({ "token": Self::TOKEN, "api_url": self.url(), "allow": allow })
    }

    fn chat_id(room: Room) -> String {
        chat(room)["id"].to_string()
    }

    fn say(&self, person: Person, room: Room, text: &str) {
        let text = match room {
            Room::Direct(_) => text.into(),
            _ => format!("@{} {text}", Self::USERNAME),
        };
        self.deliver(self.message(person, room, &text));
    }

    fn send_file(&self, _: &str, text: &str, name: &str, bytes: &[u8]) {
        let mut message = self.message(ALICE, Room::Direct(ALICE), "");
        message.as_object_mut().expect("a message").remove("text");
        (message["caption"], message["document"]) =
            (text.into(), self.file(bytes, json!({ "file_name": name })));
        self.deliver(message);
    }

    fn mention_by_edit(&self, person: Person, text: &str) {
        let original = self.message(person, Room::Group, text);
        let mut edited = self.message(person, Room::Group, &format!("@{} {text}", Self::USERNAME));
        (edited["message_id"], edited["edit_date"]) =
            (original["message_id"].clone(), edited["date"].clone());
        self.deliver(original);
        self.shared.updates.push("edited_message", [edited]);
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
    fn message(&self, from: &Value, room: Room, text: &str) -> Value {
        let chat = chat(room);
        let id = self.last_message_id.fetch_add(1, Ordering::Relaxed) + 1;
        let date = UNIX_EPOCH.elapsed().expect("a clock past 1970").as_secs();
        let mut message =
            json!({ "message_id": id, "date": date, "chat": chat, "from": from, "text": text });
        if let Room::Other(topic) = room {
            message["message_thread_id"] = topic.into();
            message["is_topic_message"] = true.into();
            // The bot made the topic, so all that is said there looks like a reply to it.
            message["reply_to_message"] = json!({
                "message_id": topic, "date": date, "chat": chat, "from": FakeTelegram::bot(),
                "forum_topic_created": { "name": "Ideas", "icon_color": 7_322_096 },
            });
        }
        message
    }
}

fn passes_privacy_mode(message: &Value) -> bool {
    let text = message["text"].as_str().unwrap_or_default();
    let replied_to = &message["reply_to_message"];
    message["chat"]["type"] == "private"
        || text.starts_with('/')
        || text.contains(FakeTelegram::USERNAME)
        || replied_to["from"] == FakeTelegram::bot() && replied_to["forum_topic_created"].is_null()
}

fn chat(room: Room) -> Value {
    match room {
        Room::Direct(person) => {
            json!({ "id": person.0, "type": "private", "first_name": person.name() })
        }
        _ => json!({
            "id": FakeTelegram::GROUP, "type": "supergroup", "title": "Team", "is_forum": true,
        }),
    }
}

fn user(person: Person) -> Value {
    json!({ "id": person.0, "is_bot": false, "first_name": person.name() })
}

fn leading_entity(text: &str) -> Option<Value> {
    let kind = match text.chars().next()? {
        '@' => "mention",
        '/' => "bot_command",
        _ => return None,
    };
    let name = text[1..].chars().take_while(|c| c.is_ascii_alphanumeric() || "_@".contains(*c));
    Some(json!({ "type": kind, "offset": 0, "length": 1 + name.count() }))
}
