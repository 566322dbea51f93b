//! What a conversation keeps beyond `/new`: its notes, and what was said in it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::command::TriggerKind;
use super::{Carrier, Event, Requester, SessionId, Taint};

/// Whose memory it is. It comes from the trigger, so the model has no say in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryScope {
    /// A session's name. That of a DM has no topic.
    pub name: String,
    /// The sessions `<name>/<topic>` belong to it too.
    pub has_topics: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub text: String,
    /// The untrusted text that the model had read when it wrote the note.
    pub taint: Option<Taint>,
}

/// Names the notes as they stood at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotesVersion(pub i64);

/// A message of a person's, or an answer of the bot's.
#[derive(Clone, Debug, PartialEq)]
pub struct Said {
    pub at: Timestamp,
    /// None for the bot.
    pub author: Option<Requester>,
    pub text: String,
    /// See [`Event::answer_taint`].
    pub taint: Option<Taint>,
}

impl NotesVersion {
    /// Before the first note.
    pub(crate) const EMPTY: Self = Self(0);
}

impl MemoryScope {
    pub fn of(session: &SessionId, person: &Requester) -> Self {
        if person.is_dm {
            let name = format!("{}:{}", person.place.platform, person.place.chat);
            Self { name, has_topics: true }
        } else {
            Self { name: session.to_string(), has_topics: false }
        }
    }

    /// The rule that the store's SQL must follow. Only tests call it.
    pub fn covers(&self, session: &SessionId) -> bool {
        let rest = session.as_str().strip_prefix(&self.name);
        rest.is_some_and(|rest| rest.is_empty() || (self.has_topics && rest.starts_with('/')))
    }
}

/// As the model reads them.
pub(crate) fn list_notes(notes: &[Note]) -> String {
    notes.iter().map(|note| format!("- {}", note.text)).collect::<Vec<_>>().join("\n")
}

impl Note {
    /// What a reader of it takes in.
    pub(crate) fn passed_on(&self) -> Option<Taint> {
        Some(self.taint.as_ref()?.through(Carrier::Note))
    }
}

impl Event {
    /// Who wrote it, if it is a message.
    pub fn author(&self) -> Option<Requester> {
        let Self::Received { message, membership, .. } = self else { return None };
        Some(Requester::of(message, Arc::clone(membership)))
    }

    /// The untrusted text that the model had read, if this is an answer of its.
    pub fn answer_taint(&self) -> Option<Taint> {
        let Self::Replied { taint, .. } = self else { return None };
        taint.clone()
    }

    /// What a search may find of this event, after the name of the person who said it, if it was not
    /// the bot. That is never a command, a quote, a file, a tool's result or anything recalled.
    pub fn said(&self) -> Option<(Option<&str>, &str)> {
        let said = match self {
            Self::Received { message, circumstances, .. }
                if TriggerKind::of(message, circumstances.has_command) == TriggerKind::Prompt =>
            {
                (Some(message.author_name.as_str()), message.text.as_str())
            }
            Self::Replied { reply, .. } if reply.calls.is_empty() => (None, reply.text.as_str()),
            _ => return None,
        };
        Some(said).filter(|(_, text)| !text.trim().is_empty())
    }
}
