//! All that is remembered of each guild: the bot's own role, and what lies inside what.

use std::collections::{HashMap, HashSet};
use std::iter;

use serenity::model::id::{ApplicationId, ChannelId, GuildId, RoleId, UserId};

use super::event::Event;
use super::model::{Channel, Role};

/// A thread lies in a channel, and a channel in a category.
const DEPTH: usize = 2;

#[derive(Default)]
pub(crate) struct Directory {
    bot: Option<UserId>,
    application: Option<ApplicationId>,
    guilds: HashMap<GuildId, Layout>,
    awaited: HashSet<GuildId>,
}

#[derive(Default)]
struct Layout {
    own_role: Option<RoleId>,
    parents: HashMap<ChannelId, ChannelId>,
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
        let parent = move |child: &ChannelId| self.guilds.get(&guild)?.parents.get(child).copied();
        iter::successors(parent(&channel), parent).take(DEPTH)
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
                self.layout(*guild_id).own_role.take_if(|own| own == role_id);
            }
            Event::ChannelCreate(channel @ Channel { guild_id: Some(guild), .. }) => {
                self.note_channels(*guild, [channel]);
            }
            Event::ChannelDelete(Channel { id, guild_id: Some(guild), .. }) => {
                self.layout(*guild).parents.retain(|child, parent| child != id && parent != id);
            }
            Event::ThreadListSync { guild_id, threads } => self.note_channels(*guild_id, threads),
            _ => {}
        }
    }

    fn note_roles<'a>(&mut self, guild: GuildId, roles: impl IntoIterator<Item = &'a Role>) {
        if let Some(bot) = self.bot
            && let Some(role) = roles.into_iter().find(|role| role.is_role_of(bot))
        {
            self.layout(guild).own_role = Some(role.id);
        }
    }

    fn note_channels<'a>(&mut self, guild: GuildId, all: impl IntoIterator<Item = &'a Channel>) {
        let parents = &mut self.layout(guild).parents;
        for channel in all {
            // An archived thread is announced again when someone writes in it.
            match channel.parent_id {
                Some(parent) if !channel.is_archived() => parents.insert(channel.id, parent),
                _ => parents.remove(&channel.id),
            };
        }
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
            "threads": [{"id": "30", "parent_id": "20"}],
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
