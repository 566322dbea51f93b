//! Who the other gateway hears on one platform, as rules that admit nobody else.

use std::collections::BTreeSet;

pub(super) type Ids = BTreeSet<i64>;

#[derive(Default)]
pub(super) struct Access {
    /// Those who are heard in a DM.
    pub(super) direct: Ids,
    /// The narrowest that covers a group decides who is heard there.
    pub(super) groups: Vec<(Area, Heard)>,
    /// What could not be told by ids.
    pub(super) unclear: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Area {
    Anywhere,
    Guild(i64),
    Chat {
        id: i64,
        guild: Option<i64>,
    },
    /// Some place that goes by its name.
    Named {
        guild: Option<i64>,
    },
}

#[derive(Clone, PartialEq)]
pub(super) enum Heard {
    Nobody,
    People { users: Ids, roles: Ids },
    Everyone,
}

/// The lines of a platform's `allow` and `deny`, and what they leave out.
#[derive(Clone, Default)]
pub(in crate::commands::init) struct Rules {
    pub allow: Vec<String>,
    pub denied_chats: Vec<String>,
    pub(super) left_behind: Vec<String>,
}

impl Access {
    /// The numeric ones among `entries`, whose prefixes and brackets are taken off.
    pub(super) fn ids(&mut self, entries: &[String]) -> Ids {
        let mut ids = Ids::new();
        for entry in entries {
            match id(entry) {
                Some(id) => _ = ids.insert(id),
                None if entry == "*" => self.note_everyone(),
                None => {
                    self.unclear.push(format!("`{entry}` is no numeric id; add the id to `allow`"));
                }
            }
        }
        ids
    }

    pub(super) fn note_everyone(&mut self) {
        self.unclear.push("it let everyone in; if you want that, write `allow: everyone`".into());
    }

    pub(super) fn rules(&self, chats_key: &str) -> Rules {
        let mut written = Rules { left_behind: self.unclear.clone(), ..Rules::default() };
        let mut named = Ids::new();
        for (area, heard) in &self.groups {
            if *heard == Heard::Nobody {
                if let Area::Chat { id, .. } = area {
                    written.denied_chats.push(id.to_string());
                }
                continue;
            }
            if matches!(area, Area::Named { .. }) || self.has_exceptions(*area, heard) {
                let why = "a rule for groups that goes by names, or has exceptions; add their ids";
                written.left_behind.push(why.into());
                continue;
            }
            let place = match area {
                Area::Guild(id) => Some(format!("guilds: [{id}]")),
                Area::Chat { id, .. } => Some(format!("{chats_key}: [{id}]")),
                Area::Anywhere | Area::Named { .. } => None,
            };
            let (users, roles) = match (heard, &place) {
                (Heard::People { users, roles }, _) => (users, roles),
                (_, Some(place)) => {
                    written.allow.push(format!("{{ {place} }}  # anyone there"));
                    continue;
                }
                (_, None) => {
                    let why = "anyone was heard in any group; add the groups' ids to `allow`";
                    written.left_behind.push(why.into());
                    (&self.direct, &Ids::new())
                }
            };
            // Here, whoever is named may also send a DM.
            if !users.is_subset(&self.direct) {
                written.left_behind.push(format!(
                    "{} were heard only in groups, and naming them would let them send DMs too",
                    list(&(users - &self.direct))
                ));
            }
            let users = users & &self.direct;
            let people =
                [("users", &users), ("roles", roles)].into_iter().filter(|it| !it.1.is_empty());
            let mut keys: Vec<_> =
                people.map(|(key, ids)| format!("{key}: {}", list(ids))).collect();
            if !keys.is_empty() {
                keys.extend(place);
                written.allow.push(format!("{{ {} }}", keys.join(", ")));
                named.extend(users);
            }
        }
        if named != self.direct {
            let users = list(&(&self.direct - &named));
            written.allow.push(format!("{{ users: {users}, {chats_key}: [] }}  # in DMs only"));
        }
        written.left_behind.sort();
        written.left_behind.dedup();
        written
    }

    /// Whether a rule for all of `area` would admit someone where a narrower one keeps them out.
    /// `deny` can make up only for a chat where nobody is heard.
    fn has_exceptions(&self, area: Area, heard: &Heard) -> bool {
        self.groups.iter().filter(|(inner, _)| area.contains(*inner)).any(|inner| match inner {
            (Area::Chat { .. }, Heard::Nobody) => false,
            (_, there) => !there.includes(heard),
        })
    }
}

impl Area {
    pub(super) fn chat(key: &str, guild: Option<i64>) -> Self {
        id(key).map_or(Self::Named { guild }, |id| Self::Chat { id, guild })
    }

    /// A name may be that of any chat.
    fn contains(self, inner: Self) -> bool {
        match (self, inner) {
            (Self::Anywhere, _) => true,
            (Self::Guild(id), Self::Chat { guild, .. } | Self::Named { guild }) => {
                guild.is_none_or(|guild| guild == id)
            }
            (Self::Chat { guild: own, .. }, Self::Named { guild }) => {
                guild.is_none() && own.is_none()
            }
            _ => false,
        }
    }
}

impl Heard {
    pub(super) fn users(users: Ids) -> Self {
        Self::People { users, roles: Ids::new() }
    }

    fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Everyone, _) | (_, Self::Nobody) => true,
            (
                Self::People { users, roles },
                Self::People { users: other_users, roles: other_roles },
            ) => users.is_superset(other_users) && roles.is_superset(other_roles),
            _ => false,
        }
    }
}

pub(super) fn id(entry: &str) -> Option<i64> {
    let entry = entry.trim().to_lowercase();
    let prefixes = ["telegram:", "tg:", "discord:", "user:", "<@", "!"];
    let bare = prefixes.iter().fold(&*entry, |rest, it| rest.strip_prefix(it).unwrap_or(rest));
    bare.trim_end_matches('>').parse().ok().filter(|id| *id != 0)
}

fn list(ids: &Ids) -> String {
    format!("[{}]", ids.iter().map(i64::to_string).collect::<Vec<_>>().join(", "))
}
