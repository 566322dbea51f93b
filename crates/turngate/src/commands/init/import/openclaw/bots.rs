//! OpenClaw's bots, and who they hear. It has separate rules for DMs and for groups, and hears no
//! group until one is listed.

use anyhow::Result;
use serde_json::Value;

use super::OpenClaw;
use crate::commands::init::import::Bot;
use crate::commands::init::import::access::{Access, Area, Heard, Ids, id};
use crate::commands::init::import::source::settings_if_present;
use crate::commands::init::import::tree::{Tree, entries, is_filled, is_off, items, text, words};

const PAIRED: &str =
    "SELECT entry FROM channel_pairing_allow_entries WHERE channel_key = ? AND account_id = ?";
const ANY: &str = "*";

impl OpenClaw {
    /// Returns whether any chat has a list of tools of its own.
    pub(super) fn read_bots(&mut self) -> Result<bool> {
        let mut has_rules_by_chat = false;
        for name in [turngate_telegram::NAME, turngate_discord::NAME] {
            let Some((account, mut keys)) = self.account(name) else { continue };
            has_rules_by_chat |= has_key(&keys.0, &["tools", "toolsBySender"]);
            let Some(token) = self.token(name, &mut keys) else {
                self.found.leave(format!("The bot on {name}: its token was not found"));
                continue;
            };
            let mut access = Access::default();
            let listed = [keys.take("allowFrom"), keys.take("dm.allowFrom")];
            let listed = words(listed.iter().find(|it| !it.is_null()).unwrap_or(&Value::Null));
            let policy = text(&keys.take("dmPolicy")).or_else(|| text(&keys.take("dm.policy")));
            access.direct = match policy.as_deref() {
                _ if is_off(&keys.take("dm.enabled")) => Ids::new(),
                None | Some("pairing") => {
                    &access.ids(&listed) | &access.ids(&self.paired(name, &account)?)
                }
                Some("allowlist" | "open") => access.ids(&listed),
                Some(_) => Ids::new(),
            };
            if name == turngate_telegram::NAME {
                read_telegram(&mut access, &mut keys, &listed);
                let owners = words(&self.settings.take("commands.ownerAllowFrom"));
                let mut owners = owners.iter().filter_map(|it| id(it));
                let only = access.direct.first().filter(|_| access.direct.len() == 1).copied();
                self.found.owner = owners.find(|id| access.direct.contains(id)).or(only);
            } else {
                read_discord(&mut access, &mut keys);
            }
            let api_url = self.variables.filled(&keys.take("apiRoot"));
            self.found.leave_names(&format!("Under channels.{name}"), &keys.rest());
            self.found.add_bot(Bot { platform: name, token, api_url, access });
        }
        Ok(has_rules_by_chat)
    }

    /// The default account's name and keys, unless the platform is off.
    fn account(&mut self, name: &str) -> Option<(String, Tree)> {
        let mut keys = Tree(self.settings.take(&format!("channels.{name}")));
        if !keys.0.is_object() {
            return None;
        }
        let is_denied = words(&self.settings.0["plugins"]["deny"]).iter().any(|it| it == name);
        let plugin = self.settings.take(&format!("plugins.entries.{name}.enabled"));
        let is_on = !is_denied && !is_off(&plugin) && !is_off(&keys.take("enabled"));
        let accounts = keys.take("accounts");
        let has_own_token =
            ["token", "botToken", "tokenFile"].iter().any(|key| is_filled(&keys.0[key]));
        let first =
            entries(&accounts).next().filter(|_| !has_own_token && accounts["default"].is_null());
        let chosen = text(&keys.take("defaultAccount")).or_else(|| Some(first?.0.clone()));
        let chosen = chosen.unwrap_or_else(|| "default".into());
        let above = keys.0["allowFrom"].clone();
        for (key, value) in entries(&accounts[&chosen]) {
            keys.0[key] = value.clone();
        }
        // An account's `*` does not lift a list that stands above it.
        let is_open = |list: &Value| words(list).iter().any(|it| it == ANY);
        if is_open(&keys.0["allowFrom"]) && is_filled(&above) && !is_open(&above) {
            keys.0["allowFrom"] = above;
        }
        let others: Vec<_> =
            entries(&accounts).map(|it| it.0.clone()).filter(|it| *it != chosen).collect();
        self.found.leave_names(&format!("Its other accounts on {name}"), &others);
        if is_on && !is_off(&keys.take("enabled")) {
            return Some((chosen, keys));
        }
        self.found.leave(format!("The bot on {name}, which was turned off"));
        None
    }

    fn token(&mut self, name: &str, keys: &mut Tree) -> Option<String> {
        let file = keys.take("tokenFile");
        let token = match [keys.take("botToken"), keys.take("token")].into_iter().find(is_filled) {
            _ if is_filled(&file) => self.file(&file).ok(),
            Some(written) => self.secret(&written),
            None => self.variables.get(&format!("{}_BOT_TOKEN", name.to_uppercase())),
        };
        Some(token?.trim_start_matches("Bot ").to_owned())
    }

    fn paired(&mut self, name: &str, account: &str) -> Result<Vec<String>> {
        if !self.database.exists() {
            // An earlier release's. One with a database no longer reads it.
            let file = self.folder.join(format!("credentials/{name}-allowFrom.json"));
            return Ok(words(&settings_if_present(&file)?["allowFrom"]));
        }
        let paired = self.database.texts("The people who have paired", PAIRED, &[name, account]);
        Ok(paired.map_err(|cause| self.found.leave(cause)).unwrap_or_default())
    }
}

/// `listed` is `allowFrom`.
fn read_telegram(access: &mut Access, keys: &mut Tree, listed: &[String]) {
    let restricts = |chat: &Value| {
        is_off(&chat["enabled"]) || has_key(chat, &["allowFrom", "dmPolicy", "groupPolicy"])
    };
    let has_restricted_topic = |chat: &Value| entries(&chat["topics"]).any(|(_, it)| restricts(it));
    for (key, _) in
        entries(&keys.take("direct")).filter(|(_, it)| restricts(it) || has_restricted_topic(it))
    {
        access.direct.retain(|user| key != ANY && id(key) != Some(*user));
        access.unclear.push(format!("the DM {key} had rules of its own, so it is not heard"));
    }
    let policy = text(&keys.take("groupPolicy"));
    let senders = Some(words(&keys.take("groupAllowFrom"))).filter(|it| !it.is_empty());
    let groups = keys.take("groups");
    if policy.as_deref() == Some("open") && entries(&groups).next().is_none() {
        access.groups.push((Area::Anywhere, Heard::Everyone));
    }
    for (key, group) in entries(&groups) {
        let own = group["allowFrom"].is_array().then(|| words(&group["allowFrom"]));
        let senders = own.as_deref().or(senders.as_deref()).unwrap_or(listed);
        let heard = match text(&group["groupPolicy"]).or_else(|| policy.clone()).as_deref() {
            _ if is_off(&group["enabled"]) => Heard::Nobody,
            _ if has_restricted_topic(group) => {
                access
                    .unclear
                    .push(format!("the group {key} had rules by topic, so it is not heard"));
                Heard::Nobody
            }
            Some("open") if own.is_none() => Heard::Everyone,
            None | Some("allowlist" | "open") => {
                let is_open = senders.is_empty() && own.is_none() && key != ANY;
                let is_open = is_open || senders.iter().any(|it| it == ANY);
                if is_open { Heard::Everyone } else { Heard::users(access.ids(senders)) }
            }
            Some(_) => Heard::Nobody,
        };
        access
            .groups
            .push((if key == ANY { Area::Anywhere } else { Area::chat(key, None) }, heard));
    }
}

fn read_discord(access: &mut Access, keys: &mut Tree) {
    let guilds = keys.take("guilds");
    match text(&keys.take("groupPolicy")).as_deref() {
        Some("open") if entries(&guilds).next().is_none() => {
            access.groups.push((Area::Anywhere, Heard::Everyone));
        }
        None | Some("allowlist" | "open") => {}
        Some(_) => return,
    }
    for (key, guild) in entries(&guilds) {
        let whole = match id(key) {
            Some(id) => Area::Guild(id),
            None if key == ANY => Area::Anywhere,
            None => Area::Named { guild: None },
        };
        let mut channels = entries(&guild["channels"]).peekable();
        // A list of channels shuts out all others.
        let is_listed = channels.peek().is_some();
        if guild["channels"][ANY].is_null() {
            let heard =
                if is_listed { Heard::Nobody } else { heard_in(access, guild, &Value::Null) };
            access.groups.push((whole, heard));
        }
        for (name, channel) in channels {
            let heard = heard_in(access, guild, channel);
            access
                .groups
                .push((if name == ANY { whole } else { Area::chat(name, id(key)) }, heard));
        }
    }
}

fn heard_in(access: &mut Access, guild: &Value, channel: &Value) -> Heard {
    if [&guild["enabled"], &channel["enabled"], &channel["allow"]].into_iter().any(is_off) {
        return Heard::Nobody;
    }
    let [users, roles] = ["users", "roles"]
        .map(|key| words(if channel[key].is_null() { &guild[key] } else { &channel[key] }));
    if (users.is_empty() && roles.is_empty()) || users.iter().any(|it| it == ANY) {
        return Heard::Everyone;
    }
    Heard::People { users: access.ids(&users), roles: access.ids(&roles) }
}

/// At any depth.
fn has_key(value: &Value, keys: &[&str]) -> bool {
    entries(value).any(|(key, inner)| keys.contains(&key.as_str()) || has_key(inner, keys))
        || items(value).any(|item| has_key(item, keys))
}
