//! The requests that read from Discord, one attempt each: for catching up, and for what a turn asks.

use std::time::Duration;

use serde_json::Value;
use serenity::http::{LightMethod, Request, Route};
use serenity::model::id::{ChannelId, GuildId, MessageId, UserId};
use turngate_gateway::types::Id;
use turngate_gateway::util::json_depth;

use crate::incoming::addressing::held_roles;
use crate::rest::{Bucket, Response, Rest, codes, open_dm};

/// The most messages that Discord gives at once.
pub(crate) const PAGE: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Query {
    /// The [`PAGE`] messages that follow this id, in no promised order.
    After(ChannelId, u64),
    /// At most this many of the messages before this one, or of the latest, in no promised order.
    Before(ChannelId, Option<MessageId>, usize),
    /// Null for one that is gone.
    Message(ChannelId, MessageId),
    Channel(ChannelId),
    /// Null for someone who has left.
    Member(GuildId, UserId),
    /// The DM channel with this person, which they do not see until something is said in it.
    Dm(UserId),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LookupError {
    Wait(Duration),
    Transient(String),
    Permanent(String),
}

impl LookupError {
    pub(crate) fn reason(self) -> String {
        match self {
            Self::Wait(_) => "Discord asks us to wait".into(),
            Self::Transient(why) | Self::Permanent(why) => why,
        }
    }
}

/// One attempt at a query, and none while Discord asks us to wait.
pub(crate) trait HistorySource {
    async fn look_up(&self, query: Query) -> Result<Value, LookupError>;
}

impl HistorySource for Rest {
    async fn look_up(&self, query: Query) -> Result<Value, LookupError> {
        let get = |route| Request::new(route, LightMethod::Get);
        let (bucket, request) = match query {
            Query::After(channel_id, id) => {
                let params = vec![("after", id.to_string()), ("limit", PAGE.to_string())];
                let request = get(Route::ChannelMessages { channel_id }).params(Some(params));
                (Bucket::History(channel_id), request)
            }
            Query::Before(channel_id, id, limit) => {
                let mut params = vec![("limit", limit.to_string())];
                params.extend(id.map(|id| ("before", id.to_string())));
                let request = get(Route::ChannelMessages { channel_id }).params(Some(params));
                (Bucket::History(channel_id), request)
            }
            Query::Message(channel_id, message_id) => {
                (Bucket::Message(channel_id), get(Route::ChannelMessage { channel_id, message_id }))
            }
            Query::Channel(channel_id) => {
                (Bucket::Channel(channel_id), get(Route::Channel { channel_id }))
            }
            Query::Member(guild_id, user_id) => {
                (Bucket::Member(guild_id), get(Route::GuildMember { guild_id, user_id }))
            }
            Query::Dm(user) => (Bucket::OpenDm, open_dm(user)),
        };
        if let Some(limit) = self.rate_limits.lock().remaining(bucket) {
            return Err(LookupError::Wait(limit.time));
        }
        let response = self.call_in(bucket, request).await;
        read(&response.map_err(|error| LookupError::Transient(error.to_string()))?)
    }
}

/// Empty for someone who has left.
pub(crate) async fn roles(rest: &Rest, guild: &Id, user: &Id) -> Result<Vec<Id>, String> {
    let ids = guild.as_str().parse().ok().zip(user.as_str().parse().ok());
    let (guild, user) = ids.ok_or("the ids are none of Discord's")?;
    let member = rest.look_up(Query::Member(guild, user)).await.map_err(LookupError::reason)?;
    if member.is_null() {
        return Ok(Vec::new());
    }
    let roles = member["roles"].as_array().ok_or("the answer lists no roles")?;
    Ok(held_roles(guild, roles.iter().filter_map(Value::as_str).map(Id::new)))
}

fn read(response: &Response) -> Result<Value, LookupError> {
    match (response.status.as_u16(), response.code(), response.rate_limit()) {
        (200..300, ..) => {
            // One message that is nested too deeply must not cost its page.
            let body = String::from_utf8_lossy(&response.body);
            serde_json::from_str(&json_depth::prune(&body, json_depth::PORTABLE)).map_err(|error| {
                LookupError::Transient(format!("the answer cannot be read: {error}"))
            })
        }
        (404, Some(codes::UNKNOWN_MEMBER | codes::UNKNOWN_MESSAGE | codes::UNKNOWN_USER), _) => {
            Ok(Value::Null)
        }
        (429, _, Some(limit)) => Err(LookupError::Wait(limit.time)),
        (403, Some(codes::BLOCKED_BY_CLOUDFLARE), _) => {
            Err(LookupError::Transient(response.summary()))
        }
        (403, ..) => Err(LookupError::Permanent(format!(
            "{}: give the bot View Channel and Read Message History there",
            response.summary()
        ))),
        (400 | 401 | 404, ..) => Err(LookupError::Permanent(response.summary())),
        _ => Err(LookupError::Transient(response.summary())),
    }
}
