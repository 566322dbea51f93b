//! The `discord` and `telegram` sections.

use std::collections::BTreeMap;

use config::Value;
use secrecy::SecretString;
use serde::Deserialize;
use turngate_gateway::types::Access;
use url::Url;

use super::error::{Problem, Within};
use super::expand::Origins;
use super::values::{Flag, Text, address};
use super::{access, section};

pub(super) const NAMES: [&str; 2] = [DISCORD.name, TELEGRAM.name];

const DISCORD: Kind = Kind { name: "discord", api_url: "https://discord.com", has_guilds: true };
const TELEGRAM: Kind =
    Kind { name: "telegram", api_url: "https://api.telegram.org", has_guilds: false };

struct Kind {
    name: &'static str,
    api_url: &'static str,
    has_guilds: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Platform {
    pub token: SecretString,
    pub api_url: Url,
}

/// Those that have a token.
#[derive(Default)]
pub(super) struct Platforms {
    pub discord: Option<Platform>,
    pub telegram: Option<Platform>,
    pub access: BTreeMap<String, Access>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    token: Option<Text>,
    api_url: Option<Text>,
    allow: Value,
    deny: Value,
    admins: Value,
    pairing: Option<Flag>,
}

pub(super) fn read(discord: Value, telegram: Value) -> Result<Platforms, Problem> {
    let mut access = BTreeMap::new();
    let discord = read_one(discord, &DISCORD, &mut access).within(DISCORD.name)?;
    let telegram = read_one(telegram, &TELEGRAM, &mut access).within(TELEGRAM.name)?;
    Ok(Platforms { discord, telegram, access })
}

fn read_one(
    value: Value,
    kind: &Kind,
    access: &mut BTreeMap<String, Access>,
) -> Result<Option<Platform>, Problem> {
    let keys: Keys = section::read(value)?;
    let rules = Access {
        allow: access::allow(keys.allow, kind.has_guilds).within("allow")?,
        deny: access::people(keys.deny, kind.has_guilds).within("deny")?,
        admins: access::people(keys.admins, kind.has_guilds).within("admins")?,
        pairing: keys.pairing.is_some_and(|flag| flag.0),
    };
    let api_url = Text::filled(keys.api_url);
    let api_url = address(api_url.as_deref().unwrap_or(kind.api_url)).within("api_url")?;
    let Some(written) = Text::filled(keys.token) else { return Ok(None) };
    let token = token(&written).within("token")?;
    access.insert(kind.name.to_owned(), rules);
    Ok(Some(Platform { token, api_url }))
}

/// Discord's token travels in a header and Telegram's in a URL's path.
fn token(written: &str) -> Result<SecretString, &'static str> {
    let token = written.strip_prefix("Bot ").unwrap_or(written);
    if token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:".contains(&byte)) {
        Ok(token.into())
    } else {
        Err("holds a space, a quote or another character that no bot token has; copy it again")
    }
}

impl Platforms {
    /// Sees that a gateway with these platforms would have someone to talk to.
    pub(super) fn review(
        &self,
        has_clients: bool,
        origins: &Origins,
        warnings: &mut Vec<String>,
    ) -> Result<(), Problem> {
        if self.access.is_empty() && !has_clients {
            let [discord, telegram] = NAMES.map(|name| {
                let key = format!("{name}.token");
                origins.variable(&key).map_or(key.clone(), |name| format!("{name} ({key})"))
            });
            return Err(Problem::new(format!(
                "no platform has a token; set {discord} or {telegram}, \
                 or talk in the terminal with `turngate chat`"
            )));
        }
        let is_shut = |rules: &Access| !rules.pairing && access::admits_nobody(&rules.allow);
        for (name, _) in self.access.iter().filter(|(_, rules)| is_shut(rules)) {
            let key = format!("{name}.allow.users");
            let place = origins.variable(&key).unwrap_or(&key);
            warnings.push(format!(
                "{name}.allow: admits nobody, so only admins are heard; put your id in {place} \
                 (write to the bot, and the log shows it)"
            ));
        }
        Ok(())
    }
}
