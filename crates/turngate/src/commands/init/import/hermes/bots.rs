//! Hermes's bots, and who they hear. Whoever it allows is heard in DMs and in every group, unless a
//! list of places says otherwise.

use anyhow::Result;
use serde_json::Value;

use super::Hermes;
use crate::commands::init::import::Bot;
use crate::commands::init::import::access::{Access, Area, Heard, Ids, id};
use crate::commands::init::import::source::settings_if_present;
use crate::commands::init::import::tree::{Tree, entries, is_off, merge, words};
use crate::commands::init::import::variables::Variables;

/// One platform's settings, which may each be a key or a variable.
struct Platform<'a> {
    name: &'static str,
    keys: Tree,
    variables: &'a mut Variables,
}

impl Hermes {
    pub(super) fn read_bots(&mut self) -> Result<()> {
        let earlier = settings_if_present(&self.folder.join("gateway.json"))?;
        for name in [turngate_telegram::NAME, turngate_discord::NAME] {
            let keys = self.keys_of(name, &earlier["platforms"][name]);
            let mut paired = Vec::new();
            for folder in ["platforms/pairing", "pairing"] {
                let file = self.folder.join(folder).join(format!("{name}-approved.json"));
                paired.extend(entries(&settings_if_present(&file)?).map(|(id, _)| id.clone()));
            }
            let mut platform = Platform { name, keys, variables: &mut self.variables };
            if is_off(&platform.keys.take("enabled")) {
                self.found.leave(format!("The bot on {name}, which was turned off"));
                continue;
            }
            let Some(bot) = platform.bot(&paired) else { continue };
            self.found.leave_names(&format!("Under {name}"), &platform.keys.rest());
            if name == turngate_telegram::NAME {
                let home = self.variables.get("TELEGRAM_HOME_CHANNEL").and_then(|it| id(&it));
                self.found.owner = home.filter(|id| bot.access.direct.contains(id));
            }
            self.found.add_bot(bot);
        }
        Ok(())
    }

    /// A platform may have a section in four places. Its token, its switch and its `extra` are merged
    /// from all, and its other keys come from the last.
    fn keys_of(&mut self, name: &str, earlier: &Value) -> Tree {
        let paths = [format!("platforms.{name}"), format!("gateway.platforms.{name}"), name.into()];
        let written = paths.map(|path| self.settings.take(&path));
        let (mut keys, mut last) = (Tree::default(), Value::Null);
        for section in [earlier.clone()].into_iter().chain(written).filter(Value::is_object) {
            let mut section = Tree(section);
            merge(&mut keys.0, section.take("extra"));
            for key in ["token", "enabled"] {
                merge(&mut keys.0, serde_json::json!({ key: section.take(key) }));
            }
            last = section.0;
        }
        merge(&mut keys.0, last);
        keys
    }
}

impl Platform<'_> {
    fn bot(&mut self, paired: &[String]) -> Option<Bot> {
        let written = self.variables.filled(&self.keys.take("token"));
        let token = self.variable("bot_token").or(written)?;
        let api_url = self.variables.filled(&self.keys.take("base_url"));
        let mut access = Access::default();
        let switches =
            [self.variable("allow_all_users"), self.variables.get("GATEWAY_ALLOW_ALL_USERS")];
        if switches.into_iter().flatten().any(|it| !is_off(&it.into())) {
            access.note_everyone();
        }
        access.direct = access.ids(paired);
        if self.name == turngate_telegram::NAME {
            self.read_telegram(&mut access);
        } else {
            self.read_discord(&mut access);
        }
        let api_url =
            api_url.map(|it| it.trim_end_matches('/').trim_end_matches("/bot").to_owned());
        Some(Bot { platform: self.name, token, api_url, access })
    }

    fn read_telegram(&mut self, access: &mut Access) {
        let only = self.keys.take("allow_from");
        let mut listed =
            self.variable("allowed_users").map_or_else(|| words(&only), |it| words(&it.into()));
        listed.extend(words(&self.variables.get("GATEWAY_ALLOWED_USERS").into()));
        let listed = access.ids(&listed);
        access.direct.extend(listed);
        let in_groups = self.list("group_allow_from", "group_allowed_users");
        let (mut open_chats, mut users): (Ids, Ids) =
            access.ids(&in_groups).iter().partition(|id| **id < 0);
        open_chats.extend(access.ids(&self.list("group_allowed_chats", "group_allowed_chats")));
        users.extend(&access.direct);
        // The key, unlike the variable, shuts out whoever it does not name.
        if !only.is_null() && !words(&only).contains(&"*".into()) {
            let only = access.ids(&words(&only));
            (access.direct, users) = (&access.direct & &only, &users & &only);
            open_chats.clear();
        }
        let by_topic = ["allowed_topics", "ignored_threads"].map(|key| self.list(key, key));
        if by_topic.iter().any(|list| !list.is_empty()) {
            return access
                .unclear
                .push("it went by topics, so no group is heard; add them to `allow`".into());
        }
        let written = words(&self.keys.take("allowed_chats"));
        let chats = if written.is_empty() {
            words(&self.variable("allowed_chats").into())
        } else {
            written
        };
        open_chats.retain(|chat| chats.is_empty() || chats.contains(&chat.to_string()));
        access.groups.extend(
            open_chats.iter().map(|id| (Area::Chat { id: *id, guild: None }, Heard::Everyone)),
        );
        let areas = chats.iter().filter_map(|it| id(it)).map(|id| Area::Chat { id, guild: None });
        let areas = areas.chain(chats.is_empty().then_some(Area::Anywhere));
        access.groups.extend(areas.map(|area| (area, Heard::users(users.clone()))));
    }

    fn read_discord(&mut self, access: &mut Access) {
        let listed = access.ids(&self.list("allow_from", "allowed_users"));
        access.direct.extend(listed);
        let roles = access.ids(&words(&self.variable("allowed_roles").into()));
        let heard = Heard::People { users: access.direct.clone(), roles };
        let allowed = self.list("allowed_channels", "allowed_channels");
        if allowed.is_empty() || allowed.contains(&"*".into()) {
            access.groups.push((Area::Anywhere, heard));
        } else {
            access.groups.extend(allowed.iter().map(|it| (Area::chat(it, None), heard.clone())));
        }
        let ignored = self.list("ignored_channels", "ignored_channels");
        access.groups.extend(ignored.iter().map(|it| (Area::chat(it, None), Heard::Nobody)));
    }

    /// The variable wins over the key.
    fn list(&mut self, key: &str, variable: &str) -> Vec<String> {
        let written = self.keys.take(key);
        words(&self.variable(variable).map_or(written, Value::from))
    }

    fn variable(&mut self, name: &str) -> Option<String> {
        self.variables.get(&format!("{}_{name}", self.name).to_uppercase())
    }
}
