//! A message as Discord sends it.

use jiff::Timestamp;
use serde::Deserialize;
use serenity::model::id::{ChannelId, GuildId, MessageId, RoleId, WebhookId};
use turngate_gateway::NOT_ALLOWED;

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
    pub(super) edited_timestamp: Option<Timestamp>,
    /// The same, if it came as an edit.
    #[serde(skip)]
    pub(crate) edited_at: Option<Timestamp>,
    #[serde(default)]
    pub(crate) mention_roles: Vec<RoleId>,
    pub(crate) referenced_message: Option<Quoted>,
    #[serde(rename = "type")]
    kind: u32,
    webhook_id: Option<WebhookId>,
    /// Its author is known to be no member of the guild, and so has no roles at all.
    #[serde(skip)]
    pub(crate) is_by_outsider: bool,
    /// When the message arrived, unless it was replayed or read from the history.
    #[serde(skip)]
    pub(crate) arrived_live: Option<std::time::Instant>,
}

impl Post {
    /// False for Discord's own notices, such as that someone has joined.
    pub(super) fn is_speech(&self) -> bool {
        const PLAIN: u32 = 0;
        const REPLY: u32 = 19;
        const SLASH_COMMANDS_RESPONSE: u32 = 20;
        const MENU_COMMANDS_RESPONSE: u32 = 23;
        const LAST_KNOWN: u32 = 46;
        match self.kind {
            PLAIN | REPLY => true,
            SLASH_COMMANDS_RESPONSE | MENU_COMMANDS_RESPONSE => self.is_by_bot(),
            kind => {
                if kind > LAST_KNOWN {
                    tracing::info!(name: NOT_ALLOWED, kind, "a Discord message of a type that this release does not know is taken for a notice");
                }
                false
            }
        }
    }

    pub(crate) fn is_by_bot(&self) -> bool {
        self.author.bot || self.is_by_webhook()
    }

    /// Each of our own posts comes back so.
    pub(crate) fn is_by_bot_user(&self) -> bool {
        self.author.bot
    }

    /// Such an author is no member of the guild.
    pub(crate) fn is_by_webhook(&self) -> bool {
        self.webhook_id.is_some()
    }

    /// It has nothing that we may see.
    pub(crate) fn is_blank(&self) -> bool {
        self.content.is_blank()
    }

    /// False if the message cannot address a bot, whichever we are.
    pub(crate) fn may_be_for_us(&self) -> bool {
        let for_someone = self.guild_id.is_none()
            || !self.content.mentions.is_empty()
            || !self.mention_roles.is_empty()
            || self.referenced_message.is_some();
        !self.is_by_bot() && for_someone
    }
}
