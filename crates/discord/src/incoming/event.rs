//! The few fields of the few events that we act on.
//!
//! Every event is read from JSON, here, so that nothing depends on a field that we ignore.

use serde::Deserialize;
use serde_json::{Value, json};
use serenity::model::id::{ChannelId, GuildId, RoleId};
use turngate_gateway::NOT_ALLOWED;

use super::interaction::Interaction;
use super::message::Incoming;
use super::model::{Application, Channel, Guild, Role, User};
use super::post::Post;

#[derive(Debug, Deserialize)]
#[serde(tag = "t", content = "d", rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Event {
    Ready {
        user: User,
        application: Option<Application>,
        /// Each is described by a `GUILD_CREATE` later.
        #[serde(default)]
        guilds: Vec<Guild>,
        /// The shard's number, and how many there are.
        shard: Option<[u32; 2]>,
    },
    Resumed {},
    /// Also for an edit by its author, which has the whole message.
    #[serde(alias = "MESSAGE_UPDATE")]
    MessageCreate(Box<Post>),
    InteractionCreate(Box<Interaction>),
    /// Not sent by Discord: a slash command on its way to the journal.
    #[serde(skip)]
    Command(ChannelId, Box<Incoming>),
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

impl Event {
    /// None for an event that we do not act on, or cannot read.
    pub(crate) fn from_json(kind: &str, data: Value) -> Option<Self> {
        match serde_json::from_value(Value::from_iter([("t", kind.into()), ("d", data)])) {
            Ok(Self::MessageCreate(post)) if !post.is_speech() => None,
            // Discord also updates a message when it has fetched a link's preview.
            Ok(Self::MessageCreate(mut post)) if kind == "MESSAGE_UPDATE" => {
                post.edited_at = Some(post.edited_timestamp?);
                Some(Self::MessageCreate(post))
            }
            Ok(event) => Some(event),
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

/// Reads a message that was fetched over REST, where it does not name its guild.
pub(crate) fn post_from_history(mut data: Value, guild: Option<GuildId>) -> Option<Post> {
    data.as_object_mut()?.insert("guild_id".into(), json!(guild));
    match Event::from_json("MESSAGE_CREATE", data)? {
        Event::MessageCreate(post) => Some(*post),
        _ => None,
    }
}
