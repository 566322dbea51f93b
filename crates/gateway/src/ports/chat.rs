//! The port to a chat platform: [`Intake`] on the way in, [`Chat`] on the way out.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::watch;

use crate::types::command::CommandSpec;
use crate::types::{
    Attachment, Health, Id, Line, Media, Membership, Message, Place, ReplyTo, Requester, VoiceNote,
};

/// Code points and UTF-16 units that [`Chat::render`] leaves free in every part, for the mark that
/// goes in front of a possible repeat.
pub const ROOM_FOR_MARK: usize = 24;
/// A part that pings someone is no longer, so that a mention and a mark fit in front of it.
pub const MAX_PINGED_BYTES: usize = 1500;
/// No preview is edited more often than this.
const MIN_EDIT_INTERVAL: Duration = Duration::from_secs(1);

/// The gateway, as a platform adapter sees it.
#[async_trait]
pub trait Intake: Send + Sync {
    /// Whether [`Intake::receive`] would take it, for a platform that must answer either way.
    fn allows(&self, message: &Message, membership: &Membership) -> bool;

    /// Hands over one message, and returns once it is in the journal or has been turned away.
    /// It never waits on a turn. A message that was handed over before is ignored.
    async fn receive(&self, message: Message, membership: Membership) -> Result<(), NotAccepted>;

    /// Whether any agent on this platform has a use for messages in groups that do not address the
    /// bot. A reload may change it.
    fn overhears(&self, _platform: &str) -> bool {
        false
    }

    /// Whether such a message could be answered where it stands, whoever wrote it. A platform with a
    /// history to read need hand over no other.
    fn may_answer(&self, _message: &Message, _membership: &Membership) -> bool {
        false
    }

    /// Hands over a group's message that does not address the bot, as [`Intake::receive`] does. It may
    /// be answered, or kept for the model to read, or dropped. Another bot's is never answered, and
    /// our own is not handed over.
    async fn overhear(
        &self,
        _message: Message,
        _membership: Membership,
        _is_by_bot: bool,
    ) -> Result<(), NotAccepted> {
        Ok(())
    }

    /// A press of a [`Button`], as a message from the presser whose text is the button's data.
    /// Returns a line to show to them alone.
    fn press(&self, press: &Message, membership: &Membership) -> &'static str;

    /// The names that could complete a draft such as `/tool sea`.
    fn suggest(&self, draft: &Message, membership: &Membership) -> Vec<String>;

    /// The commands that exist, for the platform's menu. A reload may change them.
    fn commands(&self) -> watch::Receiver<Vec<CommandSpec>>;

    /// Says how the connection stands. Repeating the same state is free; changes are logged.
    fn report(&self, platform: &str, health: Health);

    /// Says that a message dated `sent_at` was written just now, as one is that arrives on a
    /// connection with no backlog. The gateway learns from it whether its own clock is wrong.
    fn received_live(&self, _platform: &str, _sent_at: Timestamp) {}

    /// Says where to look for missed messages, on a platform that does not keep them for us.
    async fn catch_up(&self, platform: &str) -> Result<CatchUp, NotAccepted>;
}

/// Where to look for messages that were written while we were not listening.
#[derive(Clone, Debug, Default)]
pub struct CatchUp {
    /// Anything older is let go.
    pub not_before: Timestamp,
    /// The most recently active first.
    pub chats: Vec<KnownChat>,
    /// Those who may have written a first DM, each once: admins, named users, then the paired.
    pub people: Vec<Id>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KnownChat {
    pub chat: Id,
    pub guild: Option<Id>,
    /// The newest message that was accepted there.
    pub last_message: Id,
}

/// The message was not stored: do not acknowledge it, and hand it over again later.
#[derive(Debug, thiserror::Error)]
#[error("the message was not accepted: {0}")]
pub struct NotAccepted(pub String);

/// The platform refuses this bot permanently, so connecting again cannot help. The text names the
/// cause and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(pub String);

/// A platform, as the gateway sees it. No method sleeps, retries or sets a time limit: the gateway
/// does, and drops the future to give up.
#[async_trait]
pub trait Chat: Send + Sync {
    /// Turns Markdown into messages in the platform's own markup, each valid alone and short enough
    /// with [`ROOM_FOR_MARK`] to spare. Text with nothing visible gives none.
    fn render(&self, markdown: &str) -> Vec<String>;

    /// Posts one rendered part. It pings nobody but [`Outgoing::ping`].
    async fn send(&self, outgoing: Outgoing<'_>) -> Sent;

    /// Posts a voice note, or else its audio as a file. Only a platform that
    /// [`Capabilities::has_voice_notes`] is asked.
    async fn send_voice(&self, _place: &Place, _note: &VoiceNote, _nonce: &str) -> Sent {
        Sent::Never("the platform has no voice notes".into())
    }

    /// Replaces the text of a message of ours, and takes away its buttons. Finding it the same is a
    /// success, and finding the message gone is [`Sent::Never`]. It pings nobody.
    async fn edit(&self, place: &Place, message: &Id, text: &str) -> Sent;

    async fn delete(&self, place: &Place, message: &Id) -> Sent;

    /// Fetches a file from the platform's own hosts, stopping once it has more than `max_bytes`.
    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, String>;

    /// Says that this message will get no answer of its own, for a platform that shows it as
    /// pending until then.
    async fn dismiss(&self, _place: &Place, _message: &Id) {}

    /// A person's roles in a guild as they are now; none once they have left it. Only a platform
    /// whose messages name a guild is asked.
    async fn roles(&self, _guild: &Id, _user: &Id) -> Result<Vec<Id>, String> {
        Ok(Vec::new())
    }

    /// What was last said in a group, oldest first, without our own messages and the platform's
    /// notices. Each line comes with its author's standing there; roles may be left unknown unless the
    /// query `needs_roles`. Only a platform that [`Capabilities::has_history`] is asked.
    async fn history(
        &self,
        _place: &Place,
        _query: HistoryQuery<'_>,
    ) -> Result<Vec<(Line, Membership)>, String> {
        Ok(Vec::new())
    }

    /// The post that a thread began with, and its author's standing. None if it is gone, or has no
    /// text that we may see.
    async fn first_post(&self, _thread: &Place) -> Result<Option<(Line, Membership)>, String> {
        Ok(None)
    }

    /// Opens a thread from a message in a [`crate::types::PlaceKind::Channel`], or finds the one that
    /// it has. None where there can be none, as for a slash command.
    async fn open_thread(
        &self,
        _place: &Place,
        _message: &Id,
        _title: &str,
    ) -> Result<Option<Id>, String> {
        Ok(None)
    }

    /// The guild and the parents of a chat that an address names, as far as they are known.
    fn locate(&self, _place: &Place) -> Membership {
        Membership::default()
    }

    /// Whether only its author sees the answer to this message, though it was written in a group.
    fn answers_privately(&self, _message: &ReplyTo) -> bool {
        false
    }

    /// Shows "typing" once. It is cosmetic, so it is skipped while the platform asks us to wait.
    async fn typing(&self, place: &Place);

    fn capabilities(&self) -> Capabilities;

    /// The limits on posts and edits in the chat of this place, over all its topics.
    fn rates_in(&self, _place: &Place) -> &'static [Rate] {
        &[]
    }

    /// The same for previews, which may keep to tighter ones.
    fn preview_rates_in(&self, place: &Place) -> &'static [Rate] {
        self.rates_in(place)
    }

    /// The time to leave between two posts in this place that nobody has asked for.
    fn unasked_gap(&self, _place: &Place) -> Duration {
        Duration::ZERO
    }
}

#[derive(Clone, Copy, Debug)]
pub struct HistoryQuery<'a> {
    /// Only what came before this message.
    pub before: Option<&'a Id>,
    /// How many messages to look at; at most [`crate::types::MAX_LINES`].
    pub limit: usize,
    pub needs_roles: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Outgoing<'a> {
    pub place: &'a Place,
    pub text: &'a str,
    /// The same for every attempt at this part; at most 25 characters.
    pub nonce: &'a str,
    /// Set only on the first thing that is posted in answer to a message.
    pub reply_to: Option<&'a ReplyTo>,
    /// The same message, on each part of its ending.
    pub answers: Option<&'a ReplyTo>,
    /// With a file, `text` is a short caption, or empty.
    pub file: Option<&'a Media>,
    /// At most 25.
    pub buttons: &'a [Button],
    /// The person to mention in front of `text`, which then has at most [`MAX_PINGED_BYTES`].
    pub ping: Option<&'a Requester>,
}

impl<'a> Outgoing<'a> {
    pub fn plain(place: &'a Place, text: &'a str, nonce: &'a str) -> Self {
        Self {
            place,
            text,
            nonce,
            reply_to: None,
            answers: None,
            file: None,
            buttons: &[],
            ping: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Button {
    /// At most 80 characters, which may be a server's.
    pub label: String,
    /// Comes back with a press; at most 64 bytes.
    pub data: String,
    pub style: ButtonStyle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ButtonStyle {
    Assent,
    Refusal,
    /// One choice among several.
    Plain,
    /// It decides on the requests above as well. A chat that shows one at a time leaves it out.
    Round,
}

/// What became of one attempt to post, edit or delete. Reasons are for the log.
#[derive(Clone, Debug, PartialEq)]
pub enum Sent {
    /// With the id of a new message, if that could be read.
    Yes(Option<Id>),
    /// Not posted, and the platform said how long to wait: in this chat, or in all of them.
    Wait { time: Duration, everywhere: bool },
    /// Certainly not posted; a later attempt may work.
    No(String),
    /// The request may have arrived, but no readable response did.
    Maybe(String),
    /// The platform answered with a fault of its own, which may have come after posting. Unlike
    /// [`Sent::Maybe`], any number of these leave the part to be tried again.
    ServerError(String),
    /// Not posted, because the chat now has this id.
    Moved(Id),
    /// Not posted because of what it holds, as by a filter. Another text may get through.
    Filtered(String),
    /// Not posted, and it never will be: the bot is blocked, or the chat is gone.
    Never(String),
}

/// At most this many requests, from 1 to 64, within any such time, of up to two minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub requests: usize,
    pub per: Duration,
}

/// The facts about a platform that the gateway paces itself by.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Capabilities {
    /// The limit over all chats.
    pub rate: Option<Rate>,
    /// Whether that limit is on every request. Otherwise it is on sending in bulk, and a short answer
    /// may pass it.
    pub is_rate_strict: bool,
    /// How often typing must be renewed so that it does not lapse.
    pub typing_every: Duration,
    /// Typing and preview requests a second, over all chats, that stay well under the published limits.
    pub cosmetic_per_second: u32,
    /// The time to leave between two posts that nobody has asked for, over all chats. It leaves room
    /// under the published limits for answers, typing and previews.
    pub unasked_gap: Duration,
    pub has_previews: bool,
    pub has_voice_notes: bool,
    /// Whether [`Chat::history`] can be asked. Otherwise the gateway keeps the lines that it is handed.
    pub has_history: bool,
    /// The least time between edits of previews in a group; in a DM it is a second.
    pub group_edit_every: Duration,
    /// Whether an answer that would take many messages, or a call's long argument, goes as a file.
    pub long_answer_as_file: bool,
    /// How long the platform surely recognises a nonce and posts nothing for it; zero for never.
    pub nonce_memory: Duration,
}

impl Capabilities {
    pub(crate) fn edit_every(&self, is_dm: bool) -> Duration {
        if is_dm { MIN_EDIT_INTERVAL } else { self.group_edit_every.max(MIN_EDIT_INTERVAL) }
    }
}
