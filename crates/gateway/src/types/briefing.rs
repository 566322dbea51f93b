//! What a turn is told of where it runs, beside its input.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::marks::label;
use super::{Id, Message, NotesVersion, Outside, Taint};
use crate::util::text::shorten;

/// The most lines of one chat that are kept, or read at once.
pub const MAX_LINES: usize = 200;
/// A longer line is cut.
const MAX_LINE_CHARS: usize = 2000;

/// A group's kind and name, as its people see them. A DM has the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlaceInfo {
    pub kind: PlaceKind,
    /// Empty if it is not known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The name of a thread's channel, or of a topic's group. Empty if there is none, or it is not known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub within: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlaceKind {
    #[default]
    Unknown,
    Group,
    Channel,
    Topic,
    /// It has a first post, which [`crate::ports::Chat::first_post`] gives.
    Thread,
    /// A thread that the bot opened.
    OwnThread,
}

/// Something that was said in a group, to anyone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub id: Id,
    pub author: Id,
    pub author_name: String,
    /// With a word for each of its files; at most about `MAX_LINE_CHARS`.
    pub text: String,
    pub sent_at: Timestamp,
    /// Set unless the words are those of a person who is heard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outside: Option<Outside>,
}

/// Only what is news to the conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Briefing {
    /// The platform and the place, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_post: Option<Line>,
    /// Whether the platform has said what the thread began with. Until it has, each turn asks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_thread_looked_up: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub servers_down: Option<Vec<String>>,
    /// The system prompt has the notes as they stood at this version. Their text is
    /// not stored again here, so that an erased note leaves every prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notes: Option<NotesVersion>,
    /// The marks of those notes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
}

/// What others said in the group since the conversation's last turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecentLines {
    /// The oldest first.
    pub lines: Vec<Line>,
    /// More were said before these, and are left out.
    pub has_gap: bool,
    /// The message that they came before.
    pub until: LineMark,
}

/// How far a conversation has been shown its group's lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineMark {
    pub chat: Id,
    pub id: Id,
    pub sent_at: Timestamp,
}

impl PlaceInfo {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_thread(&self) -> bool {
        matches!(self.kind, PlaceKind::Thread | PlaceKind::OwnThread)
    }

    /// Such as `the channel "general"`.
    pub(crate) fn for_model(&self) -> String {
        let kind = match self.kind {
            PlaceKind::Unknown | PlaceKind::Group => "group",
            PlaceKind::Channel => "channel",
            PlaceKind::Topic => "topic",
            PlaceKind::Thread | PlaceKind::OwnThread => "thread",
        };
        let place = match label(&self.name) {
            name if name.is_empty() => format!("a {kind}"),
            name => format!("the {kind} \"{name}\""),
        };
        if self.within.is_empty() {
            place
        } else {
            format!("{place} of \"{}\"", label(&self.within))
        }
    }
}

impl Line {
    pub fn of(message: &Message, is_by_bot: bool) -> Self {
        let files = message.extras.attachments.iter().map(|file| format!("(file: {})", file.name));
        let own = Some(message.text.clone()).filter(|text| !text.is_empty());
        let forward = message.extras.quote.iter().filter(|quote| quote.forwarded);
        let outside = forward.clone().next().map(|_| Outside::Forward);
        let outside = outside.or(is_by_bot.then_some(Outside::Stranger));
        let forward = forward.map(|it| format!("(forwarded from {}: {})", it.author, it.text));
        let text = own.into_iter().chain(forward).chain(files).collect::<Vec<_>>().join(" ");
        Self {
            id: message.id.clone(),
            author: message.author.clone(),
            author_name: message.author_name.clone(),
            text: shorten(&text, MAX_LINE_CHARS).into(),
            sent_at: message.sent_at,
            outside,
        }
    }

    pub(crate) fn taint(&self) -> Option<Taint> {
        self.outside.clone().map(Taint::from)
    }
}
