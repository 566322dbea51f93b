//! Which chats to read after a login, and from where.

use std::cmp::Reverse;

use jiff::Timestamp;
use serenity::model::id::{ChannelId, GuildId};
use turngate_gateway::ports::{CatchUp, KnownChat};

use crate::incoming::{COMMAND_ID_PREFIX, Guild};
use crate::snowflake::id_at;

/// Channels and threads that the journal does not know, for each new session.
const MAX_NEW_CHATS: usize = 200;

/// All of a chat that follows one id.
#[derive(Clone, Copy)]
pub(super) struct MissedRange {
    pub(super) channel: ChannelId,
    pub(super) guild: Option<GuildId>,
    pub(super) after: u64,
    /// The bot has been spoken to there, so it is meant to have access.
    pub(super) known: bool,
}

impl MissedRange {
    pub(super) fn new_dm(channel: ChannelId, after: u64) -> Self {
        Self { channel, guild: None, after, known: false }
    }
}

pub(super) fn known_ranges(
    journal: &CatchUp,
    wanted: impl Fn(Option<GuildId>) -> bool,
) -> Vec<MissedRange> {
    let floor = id_at(journal.not_before);
    let range = |chat: &KnownChat| {
        Some(MissedRange {
            channel: chat.chat.as_str().parse().ok()?,
            guild: chat.guild.as_ref().map(|id| id.as_str().parse()).transpose().ok()?,
            after: floor.max(
                chat.last_message.as_str().trim_start_matches(COMMAND_ID_PREFIX).parse().ok()?,
            ),
            known: true,
        })
    };
    journal.chats.iter().filter_map(range).filter(|range| wanted(range.guild)).collect()
}

/// How far to look into chats that the journal does not know.
#[derive(Default)]
pub(super) struct NewChats {
    after: u64,
    left: usize,
    /// When this process was first logged in, as an id.
    first_ready: Option<u64>,
}

impl NewChats {
    /// Returns the id after which to read in a new session. Nothing is read from before both the
    /// journal's messages and this process's first session, so that what was said before this
    /// installation existed is never answered.
    pub(super) fn plan(&mut self, journal: &CatchUp, known: &[MissedRange]) -> Option<u64> {
        let first_ready = self.first_ready.map(|id| id_at(journal.not_before).max(id));
        self.first_ready.get_or_insert_with(|| id_at(Timestamp::now()));
        self.after = known.iter().map(|range| range.after).chain(first_ready).min()?;
        self.left = MAX_NEW_CHATS;
        Some(self.after)
    }

    /// The guild's channels where something has been written lately, the most recent first.
    pub(super) fn take_from(
        &mut self,
        guild: &Guild,
        has_gap: impl Fn(ChannelId) -> bool,
    ) -> Vec<MissedRange> {
        let mut active: Vec<_> = (guild.channels.iter().chain(&guild.threads))
            .filter(|it| it.last_message_id.is_some_and(|id| id.get() > self.after))
            .filter(|it| !has_gap(it.id))
            .collect();
        active.sort_by_key(|it| Reverse(it.last_message_id));
        active.truncate(self.left);
        self.left -= active.len();
        let guild = Some(guild.id);
        let after = self.after;
        active.iter().map(|it| MissedRange { channel: it.id, guild, after, known: false }).collect()
    }
}
