//! Whether the bot could post in a place, asked without showing anything there.

use serde::Deserialize;
use serenity::http::Route;
use serenity::model::channel::ChannelType;
use serenity::model::id::{ChannelId, GuildId, TargetId, UserId};
use serenity::model::permissions::Permissions;
use turngate_gateway::ports::ProbeError;
use turngate_gateway::types::Place;
use turngate_gateway::util::text::shorten;

use super::{Probe, read};
use crate::incoming::{MEDIA_CHANNEL, User};
use crate::outgoing::Destination;
use crate::rest::{Response, codes, open_dm};

const MAX_NAME_CHARS: usize = 60;

#[derive(Deserialize)]
struct Channel {
    #[serde(rename = "type")]
    kind: ChannelType,
    name: Option<String>,
    guild_id: Option<GuildId>,
    parent_id: Option<ChannelId>,
    #[serde(default)]
    recipients: Vec<User>,
    #[serde(default)]
    permission_overwrites: Vec<Overwrite>,
    thread_metadata: Option<Thread>,
}

#[derive(Deserialize)]
struct Thread {
    #[serde(default)]
    locked: bool,
}

#[derive(Deserialize)]
struct Overwrite {
    /// A role or a member.
    id: TargetId,
    allow: Permissions,
    deny: Permissions,
}

#[derive(Deserialize)]
struct Role {
    id: TargetId,
    permissions: Permissions,
}

#[derive(Deserialize)]
struct Member {
    roles: Vec<TargetId>,
}

impl Probe {
    /// Names the place, as in `the channel "ops"`, if the bot may post there. Only a post would show
    /// that a person takes no DMs from the bot.
    pub async fn address(&self, place: &Place) -> Result<String, ProbeError> {
        let channel = match Destination::of(place) {
            Some(Destination::Channel(id)) => self.channel(id).await?,
            Some(Destination::Person(user)) => self.dm(user).await?,
            None => return Err(problem("Discord has no such id", "check the address")),
        };
        let name = channel.name();
        if matches!(channel.kind, ChannelType::Category | ChannelType::Directory)
            || channel.is_forum()
        {
            let fix = "name a text channel or a thread in it";
            return Err(problem(format!("{name} holds no messages of its own"), fix));
        }
        if let Some(guild) = channel.guild_id {
            self.check_permissions(guild, &channel).await?;
        }
        Ok(name)
    }

    async fn channel(&self, channel_id: ChannelId) -> Result<Channel, ProbeError> {
        let response = self.rest.ask(Route::Channel { channel_id }).await;
        match refusal(&response) {
            Some(codes::MISSING_ACCESS) => Err(problem(
                "the bot cannot see this channel",
                "invite it to that server, and give it View Channel there",
            )),
            Some(_) => Err(problem(
                "Discord knows no channel with this id",
                "take the id from Copy Channel ID; for a person's DM, write discord:@<user>",
            )),
            None => read(response),
        }
    }

    /// The person does not see the DM until something is said in it.
    async fn dm(&self, user: UserId) -> Result<Channel, ProbeError> {
        let response = self.rest.ask_with(open_dm(user)).await;
        match refusal(&response) {
            Some(code) => Err(problem(
                format!("Discord opens no DM with this person (error {code})"),
                "take the id from Copy User ID, and have them join a server that the bot is in",
            )),
            None => read(response),
        }
    }

    async fn check_permissions(&self, guild: GuildId, channel: &Channel) -> Result<(), ProbeError> {
        let name = channel.name();
        let Some((thread, parent)) = channel.thread_metadata.as_ref().zip(channel.parent_id) else {
            if self.permissions(guild, channel).await?.send_messages() {
                return Ok(());
            }
            let cause = format!("the bot may not write in {name}");
            return Err(problem(cause, "give it Send Messages there"));
        };
        let permissions = self.permissions(guild, &self.channel(parent).await?).await?;
        if !permissions.send_messages_in_threads() {
            let cause = format!("the bot may not write in {name}");
            return Err(problem(cause, "give it Send Messages in Threads there"));
        }
        if thread.locked && !permissions.manage_threads() {
            let fix = "unlock it, or give the bot Manage Threads";
            return Err(problem(format!("{name} is locked"), fix));
        }
        Ok(())
    }

    /// The bot's roles, and then the channel's exceptions for everyone, for those roles and for it.
    async fn permissions(
        &self,
        guild_id: GuildId,
        channel: &Channel,
    ) -> Result<Permissions, ProbeError> {
        let me: User = self.get(Route::UserMe).await?;
        let (roles, member): (Vec<Role>, Member) = tokio::try_join!(
            self.get(Route::GuildRoles { guild_id }),
            self.get(Route::GuildMember { guild_id, user_id: me.id })
        )?;
        let everyone = TargetId::new(guild_id.get());
        let held = roles.iter().filter(|it| it.id == everyone || member.roles.contains(&it.id));
        let mut permissions: Permissions = held.map(|role| role.permissions).collect();
        if permissions.administrator() {
            return Ok(Permissions::all());
        }
        for ids in [&[everyone][..], &member.roles, &[me.id.into()]] {
            let overwrites = channel.permission_overwrites.iter().filter(|it| ids.contains(&it.id));
            permissions -= overwrites.clone().map(|it| it.deny).collect();
            permissions |= overwrites.map(|it| it.allow).collect();
        }
        Ok(permissions)
    }
}

impl Channel {
    fn name(&self) -> String {
        let name = self.name.as_deref().or_else(|| self.recipients.first().map(User::name));
        let name = shorten(name.unwrap_or_default(), MAX_NAME_CHARS);
        match self.kind {
            ChannelType::Private => format!("the DM with {name:?}"),
            ChannelType::Category => format!("the category {name:?}"),
            _ if self.is_forum() => format!("the forum {name:?}"),
            _ if self.thread_metadata.is_some() => format!("the thread {name:?}"),
            _ => format!("the channel {name:?}"),
        }
    }

    fn is_forum(&self) -> bool {
        self.kind == ChannelType::Forum || u8::from(self.kind) == MEDIA_CHANNEL
    }
}

/// Discord's own code, if it refused the request for what it named.
fn refusal(response: &Result<Response, String>) -> Option<u32> {
    let response = response.as_ref().ok()?;
    let code = response.code()?;
    let is_refusal = matches!(response.status.as_u16(), 400 | 403 | 404);
    if is_refusal && code != codes::BLOCKED_BY_CLOUDFLARE { Some(code) } else { None }
}

fn problem(cause: impl Into<String>, fix: &'static str) -> ProbeError {
    ProbeError { cause: cause.into(), fix }
}
