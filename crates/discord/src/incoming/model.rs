//! Discord's users, guilds and channels, with only the fields that we read.

use serde::Deserialize;
use serenity::model::channel::ChannelType;
use serenity::model::id::{ApplicationId, ChannelId, GuildId, MessageId, RoleId, UserId};

pub(crate) const MEDIA_CHANNEL: u8 = 16;

#[derive(Debug, Deserialize)]
pub(crate) struct Application {
    pub(crate) id: ApplicationId,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct User {
    pub(crate) id: UserId,
    #[serde(default)]
    username: String,
    global_name: Option<String>,
    #[serde(default)]
    pub(super) bot: bool,
    /// Only in the mentions of a live message.
    member: Option<Nickname>,
}

#[derive(Clone, Debug, Deserialize)]
struct Nickname {
    nick: Option<String>,
}

impl User {
    pub(crate) fn name(&self) -> &str {
        let nick = self.member.as_ref().and_then(|it| it.nick.as_ref());
        nick.or(self.global_name.as_ref()).unwrap_or(&self.username)
    }

    pub(crate) fn name_as(&self, member: Option<&Member>) -> String {
        member.and_then(|it| it.nick.as_deref()).unwrap_or(self.name()).to_owned()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Member {
    pub(crate) user: Option<Box<User>>,
    nick: Option<String>,
    pub(crate) roles: Vec<RoleId>,
}

/// A guild that is unavailable has nothing but its id.
#[derive(Debug, Deserialize)]
pub(crate) struct Guild {
    pub(crate) id: GuildId,
    #[serde(default)]
    pub(crate) unavailable: bool,
    #[serde(default)]
    pub(crate) roles: Vec<Role>,
    #[serde(default)]
    pub(crate) channels: Vec<Channel>,
    #[serde(default)]
    pub(crate) threads: Vec<Channel>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Role {
    pub(crate) id: RoleId,
    #[serde(default)]
    pub(super) name: String,
    tags: Option<RoleTags>,
}

#[derive(Debug, Deserialize)]
struct RoleTags {
    bot_id: Option<UserId>,
}

impl Role {
    /// Discord made this role for that bot, and gave it the bot's name.
    pub(crate) fn is_role_of(&self, bot: UserId) -> bool {
        self.tags.as_ref().is_some_and(|tags| tags.bot_id == Some(bot))
    }
}

/// A category, a channel or a thread.
#[derive(Debug, Deserialize)]
pub(crate) struct Channel {
    pub(crate) id: ChannelId,
    #[serde(default, rename = "type")]
    kind: u8,
    pub(super) name: Option<String>,
    /// Who opened a thread.
    pub(super) owner_id: Option<UserId>,
    pub(crate) guild_id: Option<GuildId>,
    pub(crate) parent_id: Option<ChannelId>,
    pub(crate) last_message_id: Option<MessageId>,
    thread_metadata: Option<ThreadMetadata>,
}

#[derive(Debug, Deserialize)]
struct ThreadMetadata {
    #[serde(default)]
    archived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ChannelKind {
    /// A thread can be opened from a message there.
    Text,
    /// It holds only threads, each of which has its first post within it.
    Forum,
    PublicThread,
    PrivateThread,
    Other,
}

impl Channel {
    pub(crate) fn kind(&self) -> ChannelKind {
        match ChannelType::from(self.kind) {
            ChannelType::Text | ChannelType::News => ChannelKind::Text,
            ChannelType::Forum | ChannelType::Unknown(MEDIA_CHANNEL) => ChannelKind::Forum,
            ChannelType::PublicThread | ChannelType::NewsThread => ChannelKind::PublicThread,
            ChannelType::PrivateThread => ChannelKind::PrivateThread,
            _ => ChannelKind::Other,
        }
    }

    pub(crate) fn is_archived(&self) -> bool {
        self.thread_metadata.as_ref().is_some_and(|thread| thread.archived)
    }
}
