//! Turns `<@1>`, `<@&2>` and `<#3>` into the names that people see in their place, and `<t:4>` into
//! its time.

use jiff::Timestamp;
use serenity::model::id::{ChannelId, GuildId, UserId};

use super::directory::Directory;
use super::model::User;

/// `<@&`, twenty digits and `>`.
const MAX_MENTION_BYTES: usize = 24;

/// Where the names of one guild's roles and channels are found.
#[derive(Clone, Copy)]
pub(super) struct Names<'a> {
    pub(super) directory: &'a Directory,
    pub(super) guild: Option<GuildId>,
    /// Where the text was written.
    pub(super) chat: ChannelId,
}

impl Names<'_> {
    /// `people` are those whom the message mentions. Code, an escaped mention and one whose name is
    /// not known stay as they were written.
    pub(super) fn put_into(self, text: &str, people: &[User]) -> String {
        let mut named = String::with_capacity(text.len());
        let mut rest = text;
        while let Some(at) = rest.find(['<', '`', '\\']) {
            let (before, from) = rest.split_at(at);
            named.push_str(before);
            let length = if let Some((length, name)) = self.leading_mention(from, people) {
                named.push_str(&name);
                length
            } else {
                let length = verbatim_length(from);
                named.push_str(&from[..length]);
                length
            };
            rest = &from[length..];
        }
        named + rest
    }

    /// The length of the mention that `text` begins with, and what it reads as.
    fn leading_mention(self, text: &str, people: &[User]) -> Option<(usize, String)> {
        let inner = text.strip_prefix('<')?;
        let inner = &inner[..inner.bytes().take(MAX_MENTION_BYTES).position(|it| it == b'>')?];
        if let Some(time) = inner.strip_prefix("t:") {
            let time = Timestamp::from_second(time.split(':').next()?.parse().ok()?).ok()?;
            return Some((inner.len() + 2, time.to_string()));
        }
        let (sign, name) = if let Some(role) = inner.strip_prefix("@&") {
            let name = self.directory.role_name(self.guild?, role.parse().ok()?)?;
            // The role of all members is called "@everyone".
            ('@', name.trim_start_matches('@'))
        } else if let Some(channel) = inner.strip_prefix('#') {
            ('#', self.directory.channel_name(self.guild?, channel.parse().ok()?, self.chat)?)
        } else {
            let user = inner.strip_prefix("@!").or_else(|| inner.strip_prefix('@'))?;
            let user: UserId = user.parse().ok()?;
            ('@', people.iter().find(|it| it.id == user)?.name())
        };
        (!name.is_empty()).then(|| (inner.len() + 2, format!("{sign}{name}")))
    }
}

/// The length of the escape, the code or the lone sign that `text` begins with.
fn verbatim_length(text: &str) -> usize {
    if let Some(escaped) = text.strip_prefix('\\') {
        return 1 + escaped.chars().next().map_or(0, char::len_utf8);
    }
    let after = text.trim_start_matches('`');
    let fence = &text[..text.len() - after.len()];
    if fence.is_empty() {
        return 1;
    }
    after.find(fence).map_or(fence.len(), |code| code + 2 * fence.len())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::incoming::Event;

    fn named(text: &str) -> String {
        let guild = json!({
            "id": "5",
            "roles": [{"id": "5", "name": "@everyone"}, {"id": "50", "name": "mods"}],
            "channels": [{"id": "20", "name": "help"}],
            "threads": [
                {"id": "30", "type": 12, "name": "Secret", "parent_id": "20"},
                {"id": "31", "type": 11, "name": "Printer", "parent_id": "20"},
                {"id": "32", "type": 11, "name": "Whom to ban", "parent_id": "21"},
            ],
        });
        let mut directory = Directory::default();
        directory.note(&Event::from_json("GUILD_CREATE", guild).unwrap());
        let people: Vec<User> = from_value(json!([
            {"id": "7", "username": "ada", "global_name": "Ada"},
            {"id": "8", "username": "bo", "member": {"nick": "<@7>"}},
        ]))
        .unwrap();
        Names { directory: &directory, guild: Some(GuildId::new(5)), chat: 20.into() }
            .put_into(text, &people)
    }

    #[test]
    fn people_roles_and_channels_read_as_their_names() {
        for (written, read) in [
            ("é<@7>, <@!7>: ask <@&50> in <#20>", "é@Ada, @Ada: ask @mods in #help"),
            ("at <t:1800000000:R> <t:0>", "at 2027-01-15T08:00:00Z 1970-01-01T00:00:00Z"),
            ("<@&5> <<@7>>", "@everyone <@Ada>"),
            ("<@8> <#31>", "@<@7> #Printer"),
            ("`a` <@7> ` <@7>", "`a` @Ada ` @Ada"),
        ] {
            assert_eq!(named(written), read);
        }
    }

    #[test]
    fn code_and_what_has_no_known_name_stay_as_written() {
        for written in [
            "`<@7>` and ``a ` <#20>``",
            "```json\n{\"a\": \"`<@&50>`\"}\n```",
            "\\<@7> \\é \\",
            "<@9> <@&9> <#9> <#30> <#32> <@0> <@> <#é> <:wave:7> <@99999999999999999999999> <",
        ] {
            assert_eq!(named(written), written);
        }
    }
}
