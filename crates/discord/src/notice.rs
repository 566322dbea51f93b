//! The few fields of the few events that we act on.
//!
//! serenity hands over an event that it cannot parse as raw JSON, and one strange embed or role is
//! enough for that. So every event is read from JSON, here, and nothing hangs on fields we ignore.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use serenity::model::event::Event;
use serenity::model::id::{
    ApplicationId, ChannelId, GuildId, MessageId, RoleId, UserId, WebhookId,
};
use turngate_gateway::NOT_ALLOWED;

use crate::content::{Content, Quoted};
use crate::incoming::Heard;
use crate::interaction::Interaction;

#[derive(Debug, Deserialize)]
#[serde(tag = "t", content = "d", rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Notice {
    Ready {
        user: User,
        application: Option<Application>,
        /// Each is described by a `GUILD_CREATE` later.
        #[serde(default)]
        guilds: Vec<Guild>,
        /// Its number, and how many there are.
        shard: Option<[u32; 2]>,
    },
    Resumed {},
    MessageCreate(Box<Post>),
    InteractionCreate(Box<Interaction>),
    /// No event of Discord's: a slash command on its way to the journal.
    #[serde(skip)]
    Command(ChannelId, Box<Heard>),
    GuildCreate(Guild),
    GuildDelete {
        id: GuildId,
    },
    #[serde(alias = "GUILD_ROLE_UPDATE")]
    GuildRoleCreate {
        guild_id: GuildId,
        role: Role,
    },
    GuildRoleDelete {
        guild_id: GuildId,
        role_id: RoleId,
    },
    #[serde(alias = "CHANNEL_UPDATE", alias = "THREAD_CREATE", alias = "THREAD_UPDATE")]
    ChannelCreate(Channel),
    #[serde(alias = "THREAD_DELETE")]
    ChannelDelete(Channel),
    ThreadListSync {
        guild_id: GuildId,
        threads: Vec<Channel>,
    },
}

impl Notice {
    pub(crate) fn read(event: Event) -> Option<Self> {
        let (kind, data) = match event {
            Event::Ready(event) => ("READY", json!(event)),
            Event::Resumed(_) => return Some(Self::Resumed {}),
            // Each of our own posts comes back, and is not worth converting.
            Event::MessageCreate(event) if event.message.author.bot => return None,
            Event::MessageCreate(event) => ("MESSAGE_CREATE", json!(event)),
            Event::InteractionCreate(event) => {
                let mut data = json!(event.interaction);
                data["type"] = json!(event.interaction.kind());
                ("INTERACTION_CREATE", data)
            }
            Event::GuildCreate(event) => ("GUILD_CREATE", json!(event)),
            Event::GuildDelete(event) => ("GUILD_DELETE", json!(event)),
            Event::GuildRoleCreate(event) => {
                ("GUILD_ROLE_CREATE", json!({"guild_id": event.role.guild_id, "role": event.role}))
            }
            Event::GuildRoleUpdate(event) => {
                ("GUILD_ROLE_UPDATE", json!({"guild_id": event.role.guild_id, "role": event.role}))
            }
            Event::GuildRoleDelete(event) => ("GUILD_ROLE_DELETE", json!(event)),
            Event::ChannelCreate(event) => ("CHANNEL_CREATE", json!(event)),
            Event::ChannelUpdate(event) => ("CHANNEL_UPDATE", json!(event)),
            Event::ChannelDelete(event) => ("CHANNEL_DELETE", json!(event)),
            Event::ThreadCreate(event) => ("THREAD_CREATE", json!(event)),
            Event::ThreadUpdate(event) => ("THREAD_UPDATE", json!(event)),
            Event::ThreadDelete(event) => ("THREAD_DELETE", json!(event)),
            Event::ThreadListSync(event) => ("THREAD_LIST_SYNC", json!(event)),
            Event::Unknown(event) => {
                tracing::debug!(name: NOT_ALLOWED, kind = event.kind, "serenity cannot parse a Discord event");
                return Self::from_json(&event.kind, event.value);
            }
            _ => return None,
        };
        Self::from_json(kind, data)
    }

    pub(crate) fn from_json(kind: &str, data: Value) -> Option<Self> {
        match serde_json::from_value(Value::from_iter([("t", kind.into()), ("d", data)])) {
            Ok(Self::MessageCreate(post)) if !post.may_be_for_us() => None,
            Ok(notice) => Some(notice),
            Err(error) if kind == "MESSAGE_CREATE" => {
                tracing::warn!(name: NOT_ALLOWED, %error, "a Discord message cannot be read, and is skipped");
                None
            }
            // The error may quote the payload, which holds a token.
            Err(_) if kind == "INTERACTION_CREATE" => {
                tracing::warn!(name: NOT_ALLOWED, "a Discord interaction cannot be read, and is left to fail");
                None
            }
            Err(error) => {
                tracing::trace!(name: NOT_ALLOWED, kind, %error, "a Discord event is skipped");
                None
            }
        }
    }
}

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
    /// When it arrived, unless it was replayed or read from the history.
    #[serde(skip)]
    pub(crate) arrived_live: Option<std::time::Instant>,
}

impl Post {
    /// Over REST, a message does not name its guild.
    pub(crate) fn from_history(mut data: Value, guild: Option<GuildId>) -> Option<Self> {
        data.as_object_mut()?.insert("guild_id".into(), json!(guild));
        match Notice::from_json("MESSAGE_CREATE", data)? {
            Notice::MessageCreate(post) => Some(*post),
            _ => None,
        }
    }

    /// Sifts out what can be told without knowing who we are, so that small talk is never queued.
    fn may_be_for_us(&self) -> bool {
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
    bot: bool,
}

impl User {
    pub(crate) fn name(&self) -> &str {
        self.global_name.as_ref().unwrap_or(&self.username)
    }

    pub(crate) fn name_as(&self, member: Option<&Member>) -> String {
        member.and_then(|it| it.nick.as_deref()).unwrap_or(self.name()).to_owned()
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Member {
    pub(crate) user: Option<User>,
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
    tags: Option<RoleTags>,
}

#[derive(Debug, Deserialize)]
struct RoleTags {
    bot_id: Option<UserId>,
}

impl Role {
    /// Discord made this role for that bot, and gave it the bot's name.
    pub(crate) fn stands_for(&self, bot: UserId) -> bool {
        self.tags.as_ref().is_some_and(|tags| tags.bot_id == Some(bot))
    }
}

/// A category, a channel or a thread.
#[derive(Debug, Deserialize)]
pub(crate) struct Channel {
    pub(crate) id: ChannelId,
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

impl Channel {
    pub(crate) fn is_archived(&self) -> bool {
        self.thread_metadata.as_ref().is_some_and(|thread| thread.archived)
    }
}
