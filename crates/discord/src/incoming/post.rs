//! A message as Discord sends it.

use jiff::Timestamp;
use serde::Deserialize;
use serenity::model::id::{ChannelId, GuildId, MessageId, RoleId, WebhookId};

use super::content::{Content, Quoted};
use super::model::{Member, User};

#[derive(Debug, Deserialize)]
pub(crate) struct Post {
    pub(crate) id: MessageId,
    pub(crate) channel_id: ChannelId,
    pub(crate) guild_id: Option<GuildId>,
    pub(crate) author: User,
    pub(crate) member: Option<Member>,
    #[serde(flatten)]
    pub(crate) content: Content,
    pub(crate) timestamp: Timestamp,
    #[serde(default)]
    pub(crate) mentions: Vec<User>,
    #[serde(default)]
    pub(crate) mention_roles: Vec<RoleId>,
    pub(crate) referenced_message: Option<Quoted>,
    #[serde(rename = "type")]
    kind: u32,
    webhook_id: Option<WebhookId>,
    /// When the message arrived, unless it was replayed or read from the history.
    #[serde(skip)]
    pub(crate) arrived_live: Option<std::time::Instant>,
}

impl Post {
    /// False if the message cannot be for a bot, whichever we are. Such messages are never queued.
    pub(super) fn may_be_for_us(&self) -> bool {
        const PLAIN: u32 = 0;
        const REPLY: u32 = 19;
        let by_a_person = !self.author.bot && self.webhook_id.is_none();
        let for_someone = self.guild_id.is_none()
            || !self.mentions.is_empty()
            || !self.mention_roles.is_empty()
            || self.referenced_message.is_some();
        by_a_person && for_someone && matches!(self.kind, PLAIN | REPLY)
    }
}
