//! All that is remembered of each guild: the names of its roles, channels and active threads, what
//! lies inside what, and the members who wrote lately. Discord's own limits on a guild bound the rest.

use std::collections::{HashMap, HashSet};
use std::iter;

use serenity::model::id::{ApplicationId, ChannelId, GuildId, MessageId, RoleId, UserId};
use turngate_gateway::types::{PlaceInfo, PlaceKind};

use super::event::Event;
use super::members::RecentMembers;
use super::model::{Channel, ChannelKind, Role};

/// A thread lies in a channel, and a channel in a category.
const DEPTH: usize = 2;

#[derive(Default)]
pub(crate) struct Directory {
    bot: Option<UserId>,
    application: Option<ApplicationId>,
    guilds: HashMap<GuildId, Layout>,
    awaited: HashSet<GuildId>,
    pub(crate) members: RecentMembers,
}

#[derive(Default)]
struct Layout {
    own_role: Option<RoleId>,
    roles: HashMap<RoleId, Box<str>>,
    channels: HashMap<ChannelId, Listing>,
}

/// What is kept of a category, a channel or a thread.
struct Listing {
    name: Box<str>,
    parent: Option<ChannelId>,
    kind: ChannelKind,
    /// The bot opened it.
    is_own: bool,
    /// As of when it was last described.
    last_message: Option<MessageId>,
}

impl Listing {
    fn is_thread(&self) -> bool {
        matches!(self.kind, ChannelKind::PublicThread | ChannelKind::PrivateThread)
    }

    fn of(channel: &Channel, bot: Option<UserId>) -> Self {
        Self {
            name: channel.name.as_deref().unwrap_or_default().into(),
            parent: channel.parent_id,
            kind: channel.kind(),
            is_own: bot.is_some() && channel.owner_id == bot,
            last_message: channel.last_message_id,
        }
    }
}

impl Directory {
    pub(crate) fn bot(&self) -> Option<UserId> {
        self.bot
    }

    pub(crate) fn application(&self) -> Option<ApplicationId> {
        self.application
    }

    /// The newest session has named this guild, but not yet described it.
    pub(crate) fn awaits(&self, guild: GuildId) -> bool {
        self.awaited.contains(&guild)
    }

    pub(crate) fn own_role(&self, guild: GuildId) -> Option<RoleId> {
        self.guilds.get(&guild)?.own_role
    }

    /// The channel and category that `channel` lies in, the nearest first.
    pub(crate) fn parents(
        &self,
        guild: GuildId,
        channel: ChannelId,
    ) -> impl Iterator<Item = ChannelId> {
        let parent = move |child: &ChannelId| self.listing(guild, *child)?.parent;
        iter::successors(parent(&channel), parent).take(DEPTH)
    }

    pub(crate) fn guild_of(&self, channel: ChannelId) -> Option<GuildId> {
        self.guilds.iter().find(|(_, it)| it.channels.contains_key(&channel)).map(|(id, _)| *id)
    }

    /// None for a channel that is not known.
    pub(crate) fn kind(&self, guild: GuildId, channel: ChannelId) -> Option<ChannelKind> {
        Some(self.listing(guild, channel)?.kind)
    }

    pub(crate) fn last_message(&self, guild: GuildId, channel: ChannelId) -> Option<MessageId> {
        self.listing(guild, channel)?.last_message
    }

    pub(crate) fn place_info(&self, guild: GuildId, channel: ChannelId) -> Option<PlaceInfo> {
        Some(self.describe(guild, self.listing(guild, channel)?))
    }

    /// Describes a channel that need not be known.
    pub(super) fn place_info_of(&self, guild: GuildId, channel: &Channel) -> PlaceInfo {
        self.describe(guild, &Listing::of(channel, self.bot))
    }

    pub(super) fn role_name(&self, guild: GuildId, role: RoleId) -> Option<&str> {
        self.guilds.get(&guild)?.roles.get(&role).map(|name| &**name)
    }

    /// None for a thread that may be hidden from those in the chat `here`. They could otherwise learn
    /// its title by mentioning its id.
    pub(super) fn channel_name(
        &self,
        guild: GuildId,
        channel: ChannelId,
        here: ChannelId,
    ) -> Option<&str> {
        let listing = self.listing(guild, channel)?;
        let is_visible = match listing.kind {
            ChannelKind::PrivateThread => false,
            ChannelKind::PublicThread => {
                self.parents(guild, here).chain([here]).any(|it| Some(it) == listing.parent)
            }
            _ => true,
        };
        is_visible.then_some(&listing.name)
    }

    /// Takes in a channel that REST has described. An archived thread stays until the next session.
    pub(crate) fn learn(&mut self, guild: GuildId, channel: &Channel) {
        let listing = Listing::of(channel, self.bot);
        self.layout(guild).channels.insert(channel.id, listing);
    }

    pub(crate) fn note(&mut self, event: &Event) {
        match event {
            Event::Ready { user, application, guilds, .. } => {
                self.bot = Some(user.id);
                self.application = application.as_ref().map(|it| it.id);
                self.awaited.extend(guilds.iter().map(|guild| guild.id));
            }
            Event::GuildCreate(guild) if !guild.unavailable => {
                self.awaited.remove(&guild.id);
                self.guilds.remove(&guild.id);
                self.note_roles(guild.id, &guild.roles);
                self.note_channels(guild.id, guild.channels.iter().chain(&guild.threads));
            }
            Event::GuildDelete { id } => {
                self.guilds.remove(id);
            }
            Event::GuildRoleCreate { guild_id, role } => self.note_roles(*guild_id, [role]),
            Event::GuildRoleDelete { guild_id, role_id } => {
                let layout = self.layout(*guild_id);
                layout.own_role.take_if(|own| own == role_id);
                layout.roles.remove(role_id);
            }
            Event::ChannelCreate(channel @ Channel { guild_id: Some(guild), .. }) => {
                self.note_channels(*guild, [channel]);
            }
            Event::ChannelDelete(Channel { id, guild_id: Some(guild), .. }) => {
                // A channel's threads go with it. A category's channels stay, and are announced.
                let channels = &mut self.layout(*guild).channels;
                channels.retain(|key, it| key != id && !(it.is_thread() && it.parent == Some(*id)));
            }
            Event::ThreadListSync { guild_id, threads } => self.note_channels(*guild_id, threads),
            _ => {}
        }
    }

    fn note_roles<'a>(&mut self, guild: GuildId, roles: impl IntoIterator<Item = &'a Role>) {
        let bot = self.bot;
        let layout = self.layout(guild);
        for role in roles {
            layout.roles.insert(role.id, role.name.as_str().into());
            if bot.is_some_and(|bot| role.is_role_of(bot)) {
                layout.own_role = Some(role.id);
            }
        }
    }

    fn note_channels<'a>(&mut self, guild: GuildId, all: impl IntoIterator<Item = &'a Channel>) {
        for channel in all {
            // An archived thread is announced again when someone writes in it.
            if channel.is_archived() {
                self.layout(guild).channels.remove(&channel.id);
            } else {
                self.learn(guild, channel);
            }
        }
    }

    fn describe(&self, guild: GuildId, listing: &Listing) -> PlaceInfo {
        let name = listing.name.to_string();
        if !listing.is_thread() {
            return PlaceInfo { kind: PlaceKind::Channel, name, within: String::new() };
        }
        let channel = listing.parent.and_then(|parent| self.listing(guild, parent));
        PlaceInfo {
            kind: if listing.is_own { PlaceKind::OwnThread } else { PlaceKind::Thread },
            name,
            within: channel.map(|it| it.name.to_string()).unwrap_or_default(),
        }
    }

    fn listing(&self, guild: GuildId, channel: ChannelId) -> Option<&Listing> {
        self.guilds.get(&guild)?.channels.get(&channel)
    }

    fn layout(&mut self, guild: GuildId) -> &mut Layout {
        self.guilds.entry(guild).or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const GUILD: GuildId = GuildId::new(5);

    fn after(events: &[(&str, Value)]) -> Directory {
        let guild = json!({
            "id": "5",
            "roles": [{"id": "50"}, {"id": "51", "tags": {"bot_id": "2"}},
                      {"id": "52", "tags": {"bot_id": "1"}}],
            "channels": [{"id": "10"}, {"id": "20", "parent_id": "10"}],
            "threads": [{"id": "30", "type": 11, "parent_id": "20"}],
        });
        let start = [("READY", json!({"user": {"id": "1"}})), ("GUILD_CREATE", guild)];
        let mut directory = Directory::default();
        for (kind, data) in start.iter().chain(events) {
            directory.note(&Event::from_json(kind, data.clone()).unwrap());
        }
        directory
    }

    fn around_thread(events: &[(&str, Value)]) -> Vec<u64> {
        after(events).parents(GUILD, ChannelId::new(30)).map(ChannelId::get).collect()
    }

    #[test]
    fn parents_follow_moves() {
        assert_eq!(around_thread(&[]), [20, 10]);
        let moved = |to| ("CHANNEL_UPDATE", json!({"id": "20", "guild_id": "5", "parent_id": to}));
        assert_eq!(around_thread(&[moved(Some("11"))]), [20, 11]);
        assert_eq!(around_thread(&[moved(None)]), [20]);
    }

    #[test]
    fn names_follow_renames_and_a_thread_is_the_bots_own_if_the_bot_opened_it() {
        let channel = json!({"id": "20", "guild_id": "5", "name": "help", "parent_id": "10"});
        for (owner, kind) in [("9", PlaceKind::Thread), ("1", PlaceKind::OwnThread)] {
            let thread = json!({
                "id": "30", "guild_id": "5", "type": 11, "name": "Printer", "parent_id": "20",
                "owner_id": owner,
            });
            let directory =
                after(&[("THREAD_UPDATE", thread), ("CHANNEL_UPDATE", channel.clone())]);
            let info = |id| directory.place_info(GUILD, ChannelId::new(id)).unwrap();
            assert_eq!(info(30), PlaceInfo { kind, name: "Printer".into(), within: "help".into() });
            let kind = PlaceKind::Channel;
            assert_eq!(info(20), PlaceInfo { kind, name: "help".into(), within: String::new() });
        }
    }

    #[test]
    fn what_is_gone_or_archived_is_forgotten() {
        let archived = json!({
            "id": "30", "guild_id": "5", "parent_id": "20", "thread_metadata": {"archived": true},
        });
        for event in [
            ("THREAD_UPDATE", archived),
            ("THREAD_DELETE", json!({"id": "30", "guild_id": "5"})),
            ("CHANNEL_DELETE", json!({"id": "20", "guild_id": "5"})),
            ("GUILD_DELETE", json!({"id": "5"})),
            ("GUILD_CREATE", json!({"id": "5"})),
        ] {
            assert_eq!(around_thread(std::slice::from_ref(&event)), [0; 0], "{event:?}");
        }
    }

    #[test]
    fn the_own_role_is_the_one_made_for_this_bot() {
        let deleted = |id| ("GUILD_ROLE_DELETE", json!({"guild_id": "5", "role_id": id}));
        assert_eq!(after(&[deleted("51")]).own_role(GUILD), Some(RoleId::new(52)));
        assert_eq!(after(&[deleted("52")]).own_role(GUILD), None);
    }
}
