//! The seam to the append-only journal, from which everything about a session is read back.

use std::fmt;
use std::ops::RangeInclusive;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::budget::Cost;
use crate::chat::{KnownChat, Link, Message};
use crate::event::Event;
use crate::files::{FileId, FileReader};
use crate::ledger::Day;
use crate::pairing::Person;
use crate::settings::Scope;

/// Operations take effect in the order in which they are made. Writing does not fail: a journal
/// that cannot write keeps trying, and whoever waits for it waits. That also bounds its queue,
/// since no work begins until the entry that announces it is stored.
#[async_trait]
pub trait Journal: FileReader {
    /// Stores a [`Event::Received`] entry and any that follow it in one commit, unless the journal
    /// already has that message.
    async fn accept(&self, session: &SessionId, entries: Vec<Entry>) -> Novelty;

    /// Only queues the entry. It goes with the next operation, so that a burst takes one commit.
    fn append(&self, session: &SessionId, entry: Entry);

    /// Sets what is queued on its way, and does not wait.
    fn flush(&self);

    /// Returns once everything appended so far would survive that.
    async fn secure(&self, against: Hazard);

    /// Returns once the file is stored, which is done a few parts at a time so that other writes get
    /// their turn. It is kept for as long as an entry of the session names it.
    async fn store_file(&self, session: &SessionId, file: FileId, bytes: Bytes);

    /// The next of the session's entries, oldest first, within [`PAGE_BYTES`] and one more entry.
    async fn load(&self, session: &SessionId, from: LoadFrom) -> Result<Page, Unreadable>;

    /// Queues `json` to stand in for the session's entries so far, in place of any earlier snapshot.
    /// It is only a shortcut: no load returns it once one of those entries is erased, or a later
    /// rest needs none of them.
    fn save_snapshot(&self, session: &SessionId, json: String);

    /// The sessions whose last entry is not [`Event::Rested`].
    async fn unfinished(&self) -> Result<Vec<SessionId>, Unreadable>;

    /// The latest first.
    async fn recent_sessions(&self, most: usize) -> Result<Vec<SessionId>, Unreadable>;

    /// Each payer's sum of that day's [`Event::Charged`] entries.
    async fn spent_on(&self, day: Day) -> Result<Vec<(String, Cost)>, Unreadable>;

    /// The chats in which a message was accepted most recently, the latest first.
    async fn recent_chats(&self, platform: &str, most: usize)
    -> Result<Vec<KnownChat>, Unreadable>;

    /// Erases what is older than `expiry`, a little at a time so that writes get their turn.
    async fn erase(&self, expiry: Expiry);

    /// Takes a session's entries so far out of every later load, at once. The session may go on
    /// while they are erased.
    async fn begin_forget(&self, session: &SessionId) -> Result<Position, NotErased>;

    /// Erases those entries and their files as [`Journal::erase`] does, and returns how many there
    /// were. What guards a promise stays: the ids of handled messages, and spend.
    async fn finish_forget(&self, session: &SessionId, until: Position)
    -> Result<usize, NotErased>;

    /// Both steps, for a session that has no task.
    async fn forget(&self, session: &SessionId) -> Result<usize, NotErased> {
        let until = self.begin_forget(session).await?;
        self.finish_forget(session, until).await
    }

    async fn paired(&self) -> Result<Vec<Person>, Unreadable>;

    /// Returns once that is stored.
    async fn set_paired(&self, person: &Person, paired: bool);

    /// Down while it cannot write.
    fn health(&self) -> Link;
}

/// How much of a session is read at once, so that a long one holds up no other.
pub const PAGE_BYTES: usize = 512 << 10;

/// A place in the order of the journal's entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadFrom {
    /// The session's snapshot if it has one, or else as for `Beginning`.
    Snapshot,
    /// As far back as the last [`Event::Rested`] asks.
    Beginning,
    After(Position),
}

#[derive(Debug, Default)]
pub struct Page {
    /// Stands in for all that came before `entries`.
    pub snapshot: Option<String>,
    pub entries: Vec<Entry>,
    /// What `entries` take as they are stored.
    pub bytes: usize,
    /// Where the page ends, if more may follow.
    pub more_after: Option<Position>,
}

#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    /// For entries.
    pub content: Timestamp,
    /// For what guards a promise: the ids of handled messages, spend, and unfinished work.
    pub guards: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    New,
    Seen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    Crash,
    PowerCut,
}

#[derive(Debug, thiserror::Error)]
#[error("the journal cannot be read: {0}")]
pub struct Unreadable(pub String);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotErased(pub String);

impl From<Unreadable> for NotErased {
    fn from(Unreadable(cause): Unreadable) -> Self {
        Self(cause)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub at: Timestamp,
    /// None for what concerns the whole session.
    pub turn: Option<TurnId>,
    pub event: Event,
}

/// A conversation's name: `<platform>:<chat>[/<topic>][:<user>]`, or `mcp:<client>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(String);

impl SessionId {
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    pub fn of(message: &Message, scope: Scope) -> Self {
        let place = &message.place;
        let topic = place.topic.as_ref().map(|topic| format!("/{topic}")).unwrap_or_default();
        let user = if message.direct || scope == Scope::Chat {
            String::new()
        } else {
            format!(":{}", message.author)
        };
        Self(format!("{}:{}{topic}{user}", place.platform, place.chat))
    }

    pub fn of_client(client: &str) -> Self {
        Self(format!("mcp:{client}"))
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

/// Names an accepted message and all that follows from it. It is random rather than counted
/// because nonces are made from it, and those must not recur when a data folder is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TurnId(pub i64);

impl TurnId {
    const DIGITS: usize = 13;
    const SHORT_DIGITS: usize = 8;

    pub(crate) fn random() -> Self {
        // 52 bits, which every JSON reader keeps whole.
        Self(fastrand::i64(0..1 << 52))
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
        let is_hex = !digits.is_empty() && digits.chars().all(|digit| digit.is_ascii_hexdigit());
        is_hex.then_some(padded("0")?..=padded("f")?)
    }
}

impl fmt::Display for TurnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:01$x}", self.0, Self::DIGITS)
    }
}
