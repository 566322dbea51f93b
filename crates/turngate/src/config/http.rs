//! The `http` section.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use config::Value;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use turngate_gateway::types::ClientSettings;

use super::error::{Problem, Within, without_value};
use super::values::{Text, Words, written};
use super::{Warning, budget, section};

const MAX_NAME: usize = 64;
/// A shorter token is easy to guess, and too short to be redacted.
const SHORT_TOKEN: usize = 8;

#[derive(Clone, Debug, Default)]
pub(crate) struct HttpSettings {
    pub listen: Option<SocketAddr>,
    /// Each client's token, by the client's name.
    pub tokens: BTreeMap<String, SecretString>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    listen: Option<Text>,
    mcp_clients: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ClientKeys {
    token: Option<Text>,
    #[serde(deserialize_with = "written")]
    include: Option<Words>,
    #[serde(deserialize_with = "written")]
    episode: Option<Value>,
}

pub(super) fn read(
    value: Value,
    warnings: &mut Vec<Warning>,
) -> Result<(HttpSettings, BTreeMap<String, ClientSettings>), Problem> {
    let keys: Keys = section::read(value)?;
    let listen = Text::filled(keys.listen).map(|text| text.parse()).transpose().map_err(|_| {
        Problem::at("listen", "should be an IP address and a port, such as 127.0.0.1:8787")
    })?;
    let mut http = HttpSettings { listen, ..HttpSettings::default() };
    let mut clients = BTreeMap::new();
    let entries = section::entries(keys.mcp_clients, "clients by name").within("mcp_clients")?;
    for (name, value) in entries {
        let key = format!("mcp_clients.{}", without_value(&name));
        let (token, settings) = client(&name, value, &http).within(&key)?;
        if token.len() < SHORT_TOKEN {
            warnings.push(Warning::new(
                format!("http.{key}.token: is easy to guess"),
                "make one with `openssl rand -hex 32`",
            ));
        }
        if settings.include.is_empty() {
            warnings.push(Warning::new(
                format!("http.{key}.include: is empty, so no tool is offered"),
                "remove it for all",
            ));
        }
        http.tokens.insert(name.clone(), token.into());
        clients.insert(name, settings);
    }
    if listen.is_none() && !clients.is_empty() {
        let fix = "is needed for `mcp_clients`; write an address such as 127.0.0.1:8787";
        return Err(Problem::at("listen", fix));
    }
    Ok((http, clients))
}

fn client(
    name: &str,
    value: Value,
    earlier: &HttpSettings,
) -> Result<(String, ClientSettings), Problem> {
    // The name becomes part of a session's name, which operators type.
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    if !is_plain || !(1..=MAX_NAME).contains(&name.chars().count()) {
        let fix = format!("name a client with up to {MAX_NAME} letters, digits, `.`, `_` or `-`");
        return Err(fix.into());
    }
    let keys: ClientKeys = section::read(value)?;
    let settings = ClientSettings {
        include: keys.include.map_or_else(|| vec!["*".to_owned()], |words| words.0),
        episode: keys.episode.map(budget::episode).transpose().within("episode")?,
    };
    Ok((token(keys.token, earlier).within("token")?, settings))
}

fn token(written: Option<Text>, earlier: &HttpSettings) -> Result<String, Problem> {
    let token =
        Text::filled(written).ok_or("is missing or empty; make one with `openssl rand -hex 32`")?;
    if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("holds a space or a character beyond ASCII; write the token alone, \
                    without `Bearer`"
            .into());
    }
    match earlier.tokens.iter().find(|(_, taken)| taken.expose_secret() == token) {
        Some((owner, _)) => Err(format!("is also {owner}'s; give each client its own").into()),
        None => Ok(token),
    }
}
