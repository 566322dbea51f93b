//! What a person sends in one go, but arrives as several messages: an album, a paste that their
//! client has split, or a comment and the forwards that follow it.

use std::collections::VecDeque;

use crate::wire::Message;

/// In UTF-16 units. Clients split at a break somewhere before 4096.
const NEAR_LIMIT: usize = 3000;
/// Between the dates of two parts.
const MAX_GAP_SECONDS: u64 = 2;
/// Past this many senders, the oldest part is forgotten, and no message continues it.
const MAX_REMEMBERED: usize = 256;

/// What is kept of a message, to tell whether it continues another.
pub(crate) struct Part {
    /// The chat, the topic and the author.
    sender: (i64, Option<i32>, Option<i64>),
    date: i64,
    album: Option<String>,
    near_limit: bool,
    forwarded: bool,
}

impl Part {
    pub(crate) fn of(message: &Message) -> Self {
        let author = message.sender_chat.as_ref().map(|chat| chat.id);
        let author = author.or(message.from.as_ref().map(|user| user.id));
        Self {
            sender: (message.chat.id, message.topic(), author),
            date: message.date,
            album: message.album.clone(),
            near_limit: message.content.text.encode_utf16().count() >= NEAR_LIMIT,
            forwarded: message.forward_origin.is_some(),
        }
    }

    /// A comment does not show that a forward follows, and so waits only if that is here already.
    pub(crate) fn expects_more(&self, next: Option<&Self>) -> bool {
        self.album.is_some()
            || self.near_limit
            || self.forwarded
            || next.is_some_and(|next| next.continues(self))
    }

    fn continues(&self, last: &Self) -> bool {
        let same_album = self.album.is_some() && self.album == last.album;
        let soon = self.date.abs_diff(last.date) <= MAX_GAP_SECONDS;
        let rest_of_paste = last.near_limit && !last.forwarded;
        self.sender == last.sender && (same_album || soon && (rest_of_paste || self.forwarded))
    }
}

/// The last message to the bot of each recent sender, the oldest first.
#[derive(Default)]
pub(crate) struct RecentParts(VecDeque<Part>);

impl RecentParts {
    pub(crate) fn is_continued_by(&self, part: &Part) -> bool {
        self.0.iter().any(|last| part.continues(last))
    }

    /// Call this only once the gateway has the message, since until then it may be read again.
    pub(crate) fn remember(&mut self, part: Part) {
        self.0.retain(|last| last.sender != part.sender);
        if self.0.len() == MAX_REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back(part);
    }
}
