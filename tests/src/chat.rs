//! What the platform fakes have in common, so that one test can run on each.

use serde_json::Value;

use crate::limits::Limits;
use crate::log::Log;

/// The same id serves on every platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Person(pub u64);

pub const ALICE: Person = Person(710_001);
pub const BOB: Person = Person(710_002);
/// Not admitted by [`FakeChat::config`].
pub const STRANGER: Person = Person(719_999);

impl Person {
    pub fn name(self) -> String {
        match self {
            ALICE => "alice".into(),
            BOB => "bob".into(),
            Self(id) => format!("person{id}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Room {
    /// This person's DM with the bot.
    Direct(Person),
    /// The one group or channel that everybody is in.
    Group,
    /// Any other chat, thread or topic, by its id.
    Other(u64),
}

/// Something that the bot did and the platform accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shown {
    /// The text is as it was sent, in the platform's markup.
    Post {
        room: Room,
        text: String,
    },
    /// `post` counts the room's posts from zero, deleted ones included.
    Edit {
        room: Room,
        post: usize,
        text: String,
    },
    Delete {
        room: Room,
        post: usize,
    },
    Typing {
        room: Room,
    },
}

impl Shown {
    pub fn room(&self) -> Room {
        let (Self::Post { room, .. }
        | Self::Edit { room, .. }
        | Self::Delete { room, .. }
        | Self::Typing { room }) = self;
        *room
    }
}

#[expect(async_fn_in_trait, reason = "tests await these in place, on concrete types")]
pub trait FakeChat {
    /// The platform's key in the configuration file.
    const PLATFORM: &str;

    fn start() -> Self;

    /// The platform's section, which admits [`ALICE`] and [`BOB`] everywhere.
    fn config(&self) -> Value;

    /// The platform's id of the chat that `room` is, or is a topic of.
    fn chat_id(room: Room) -> String;

    /// Addresses the bot as a person would: plainly in a DM, and elsewhere with a mention.
    fn say(&self, person: Person, room: Room, text: &str);

    /// The same in Alice's DM, with a file. `host` is where the gateway reaches this fake.
    fn send_file(&self, host: &str, text: &str, name: &str, bytes: &[u8]);

    /// Writes in the group without a mention, and then adds one by an edit.
    fn mention_by_edit(&self, person: Person, text: &str);

    fn limits(&self) -> &Limits;

    /// One entry for each time that a gateway logged in afresh, after which `say` reaches it.
    fn logins(&self) -> &Log<()>;

    fn shown(&self) -> &Log<Shown>;

    /// Waits until gateways have logged in `times` times: once at first, twice after a restart.
    async fn connected(&self, times: usize) {
        let what = format!("login {times} to {}", Self::PLATFORM);
        self.logins().until(&what, |logins| (logins.len() >= times).then_some(())).await;
    }

    /// Waits until `room` has at least `count` posts, and returns all that it has.
    async fn posts(&self, room: Room, count: usize) -> Vec<String> {
        let enough = |shown: &[Shown]| Some(posts(shown, room)).filter(|all| all.len() >= count);
        self.shown().until(&format!("{count} posts in {room:?}"), enough).await
    }

    /// Waits until the [`visible`] messages of `room` are as `wanted`, and returns them.
    async fn reads(&self, room: Room, wanted: impl Fn(&[String]) -> bool) -> Vec<String> {
        let look = |shown: &[Shown]| Some(visible(shown, room)).filter(|all| wanted(all));
        self.shown().until(&format!("other messages in {room:?}"), look).await
    }

    /// Says something, and waits for the next post in that room.
    async fn ask(&self, person: Person, room: Room, text: &str) -> String {
        let before = self.posts(room, 0).await.len();
        self.say(person, room, text);
        self.posts(room, before + 1).await.swap_remove(before)
    }
}

/// The bot's messages in `room` as they now stand, after edits and deletions.
pub fn visible(shown: &[Shown], room: Room) -> Vec<String> {
    let mut texts = Vec::new();
    for shown in shown.iter().filter(|shown| shown.room() == room) {
        match shown {
            Shown::Post { text, .. } => texts.push(Some(text)),
            Shown::Edit { post, text, .. } => texts[*post] = Some(text),
            Shown::Delete { post, .. } => texts[*post] = None,
            Shown::Typing { .. } => {}
        }
    }
    texts.into_iter().flatten().cloned().collect()
}

/// The texts that were posted in `room`.
pub fn posts(shown: &[Shown], room: Room) -> Vec<String> {
    let texts = shown.iter().filter_map(|shown| match shown {
        Shown::Post { room: place, text } if *place == room => Some(text.clone()),
        _ => None,
    });
    texts.collect()
}
