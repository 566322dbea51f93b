//! The names of people, chats, sessions, turns and files.

use std::fmt;
use std::ops::RangeInclusive;

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};

use super::{Message, Place, Scope};

/// A platform's id for a person, role, chat or message. It is held inline, since loading a session
/// copies several for each stored message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(CompactString);

impl Id {
    pub fn new(id: impl fmt::Display) -> Self {
        Self(format_compact!("{id}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A conversation's name, `<platform>:<chat>[/<topic>][:<user>]`, or that of a session without people:
/// `mcp:<client>`, `job:<name>[@<conversation>]`, `hook:<name>` or `send:<address>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(String);

impl SessionId {
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    pub fn of(message: &Message, scope: Scope) -> Self {
        Self::in_place(&message.place, message, scope)
    }

    /// For a message whose turn runs in `place`.
    pub(crate) fn in_place(place: &Place, message: &Message, scope: Scope) -> Self {
        let topic = place.topic.as_ref().map(|topic| format!("/{topic}")).unwrap_or_default();
        let user = if message.is_dm || scope == Scope::Chat {
            String::new()
        } else {
            format!(":{}", message.author)
        };
        Self(format!("{}:{}{topic}{user}", place.platform, place.chat))
    }

    pub fn of_client(client: &str) -> Self {
        Self(format!("mcp:{client}"))
    }

    /// A job that was made in chat names that conversation, so that its runs can be erased with it.
    pub fn of_job(name: &str, conversation: Option<&Self>) -> Self {
        Self(conversation.map_or_else(|| format!("job:{name}"), |it| format!("job:{name}@{it}")))
    }

    pub fn of_hook(name: &str) -> Self {
        Self(format!("hook:{name}"))
    }

    pub(crate) fn of_sends(to: &Place) -> Self {
        Self(format!("send:{to}"))
    }

    /// The job whose runs this session has.
    pub fn job(&self) -> Option<&str> {
        self.0.strip_prefix("job:")?.split('@').next()
    }

    /// Whether it has runs, hooks or `turngate send`, for which no person waits.
    pub fn is_unattended(&self) -> bool {
        matches!(self.platform(), "job" | "hook" | "send")
    }

    pub(crate) fn client(&self) -> Option<&str> {
        self.0.strip_prefix("mcp:")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn platform(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(platform, _)| platform)
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names a turn, and groups its entries in the journal. A client's call, an announcement and a request for
/// approval each have such a group too. It is random rather than counted because nonces are made
/// from it, and those must not recur when a data folder is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TurnId(pub i64);

impl TurnId {
    const DIGITS: usize = 13;
    const SHORT_DIGITS: usize = 8;

    pub(crate) fn random() -> Self {
        Self(random_number())
    }

    /// What a person is shown. The whole id begins with it, so a search of the log finds it.
    pub fn short(self) -> String {
        self.to_string().chars().take(Self::SHORT_DIGITS).collect()
    }

    /// The ids that begin with `digits`; none if no id can.
    pub fn beginning_with(digits: &str) -> Option<RangeInclusive<Self>> {
        let missing = Self::DIGITS.checked_sub(digits.len())?;
        let padded = |digit: &str| {
            i64::from_str_radix(&format!("{digits}{}", digit.repeat(missing)), 16).ok().map(Self)
        };
        if digits.is_empty() || !digits.chars().all(|digit| digit.is_ascii_hexdigit()) {
            return None;
        }
        Some(padded("0")?..=padded("f")?)
    }
}

impl fmt::Display for TurnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:01$x}", self.0, Self::DIGITS)
    }
}

/// Names a stored file. It is random and shown to nobody, so that no text from outside can name a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId(pub i64);

impl FileId {
    pub fn random() -> Self {
        Self(random_number())
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:013x}", self.0)
    }
}

/// A number of 52 bits, which every JSON reader keeps whole.
pub(crate) fn random_number() -> i64 {
    fastrand::i64(0..1 << 52)
}
