//! A chat message, as every platform hands it over.

use std::fmt;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Id, PlaceInfo, PlaceKind};
use crate::util::text::shorten;

const TITLE_CHARS: usize = 60;
const ARCHIVES: [&str; 9] = ["7z", "bz2", "gz", "jar", "rar", "tar", "tgz", "xz", "zip"];
/// What is declared for every `.ts` file, though most are TypeScript.
const TRANSPORT_STREAM: &str = "video/mp2t";

/// Where a message was written, and so where its answer goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The platform's key in the configuration file.
    pub platform: CompactString,
    /// A DM, channel, thread or group. In an address, `@<user>` stands for that person's DM.
    pub chat: Id,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Id>,
}

impl Place {
    /// Whose DM it is, if it is written as `@<user>`.
    pub(crate) fn person(&self) -> Option<&str> {
        self.chat.as_str().strip_prefix('@')
    }
}

/// The place's *address*: `<platform>:<chat>[/<topic>]`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.platform, self.chat)?;
        self.topic.as_ref().map_or(Ok(()), |topic| write!(f, "/{topic}"))
    }
}

/// A message as it reads to people: a mention of a person, a role or a channel is a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Unique within its chat.
    pub id: Id,
    pub place: Place,
    pub author: Id,
    pub author_name: String,
    #[serde(rename = "direct")]
    pub is_dm: bool,
    /// Without the mention that addressed the bot; a command is bare, as in `/stop`. May be empty.
    pub text: String,
    pub sent_at: Timestamp,
    #[serde(default, skip_serializing_if = "Extras::is_empty")]
    pub extras: Extras,
    #[serde(default, skip_serializing_if = "PlaceInfo::is_empty")]
    pub place_info: PlaceInfo,
}

impl Message {
    /// When it came to read as it does.
    pub fn written_at(&self) -> Timestamp {
        self.extras.edited_at.unwrap_or(self.sent_at)
    }

    /// Such as a bare mention, or a message whose content was withheld.
    pub fn is_blank(&self) -> bool {
        let Extras { attachments, quote, .. } = &self.extras;
        self.text.trim().is_empty() && attachments.is_empty() && quote.is_none()
    }

    /// For the thread that is opened from it.
    pub(crate) fn title(&self) -> String {
        let first_line = self.text.trim().lines().next().unwrap_or(&self.author_name);
        shorten(first_line.trim(), TITLE_CHARS).into()
    }

    /// The message as if it had been written in the thread that was opened from it.
    pub(crate) fn in_thread(&self, thread: &Id, membership: &Membership) -> (Self, Membership) {
        let place = Place { chat: thread.clone(), ..self.place.clone() };
        let within = self.place_info.name.clone();
        let place_info = PlaceInfo { kind: PlaceKind::OwnThread, name: self.title(), within };
        let mut membership = membership.clone();
        membership.parents.insert(0, self.place.chat.clone());
        (Self { place, place_info, ..self.clone() }, membership)
    }
}

/// What a message may have beside its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extras {
    /// The message's own files, and those of the message that it quotes.
    pub attachments: Vec<Attachment>,
    pub quote: Option<Quote>,
    /// The message is part of an album, or so long that the client may have split it. Its turn
    /// waits a moment, to be joined with what follows.
    pub more_follows: bool,
    /// When it was changed, if this is the message as it reads after that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Withheld>,
}

/// What people can see of a message, and the platform does not show to a bot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    Text,
    /// The message that it replies to.
    Quote,
}

impl Extras {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// With an extension that suits its content.
    pub name: String,
    /// As declared; empty if not known. `audio/*` is transcribed.
    pub mime: String,
    /// As declared; zero if not known.
    pub size: u64,
    /// What [`crate::ports::Chat::download`] needs, which is stored and so holds no secret. Empty for what is
    /// no file, such as a story.
    pub source: String,
}

impl Attachment {
    /// Something that people see in a message and that we cannot read. Its sender is told so.
    pub fn unreadable(name: impl Into<String>) -> Self {
        Self { name: name.into(), mime: String::new(), size: 0, source: String::new() }
    }

    /// False for a video or an archive, which is not worth a download.
    pub(crate) fn may_be_readable(&self) -> bool {
        let is_video = self.mime.starts_with("video/") && self.mime != TRANSPORT_STREAM;
        let is_archive = self.name.rsplit_once('.').is_some_and(|(_, extension)| {
            ARCHIVES.iter().any(|known| known.eq_ignore_ascii_case(extension))
        });
        !self.source.is_empty() && !is_video && !is_archive
    }
}

/// The message that this one replies to, or forwards.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub author: String,
    pub text: String,
    pub forwarded: bool,
    /// When it was first written, if it comes from another chat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<Timestamp>,
    /// It is not stored: the intake puts its verdict in [`super::Circumstances`].
    #[serde(skip)]
    pub writer: Writer,
}

/// Who wrote a quoted message.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Writer {
    /// Another bot, a channel, or someone in another chat.
    #[default]
    Outsider,
    /// With the message's id.
    Us(Id),
    /// Someone in this chat.
    Person(Id),
}

/// What the access check needs to know beyond the message itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub roles: Vec<Id>,
    /// The platform would not name the author's roles, so one of them may be denied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub roles_unknown: bool,
    /// The chats around this one: a thread's channel, a channel's category.
    pub parents: Vec<Id>,
    pub guild: Option<Id>,
    /// The author is a group or a channel, in whose name any of its admins may have written.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_anonymous: bool,
}

/// A message that is being answered. In a group the answer is a reply to it, if it is still there.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplyTo {
    pub id: Id,
    /// In a DM an answer is posted plainly, and not as a reply.
    pub is_dm: bool,
}
