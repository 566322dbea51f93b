//! The `http` section.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use config::Value;
use secrecy::ExposeSecret;
use serde::Deserialize;
use turngate_api::http::{Credentials, HookCredential};
use turngate_gateway::types::{Access, ClientSettings, HookSettings};

use super::error::{Problem, Within, without_value};
use super::values::{MAX_NAME, Text, Words, bearer_token, check_name, written};
use super::{Warning, budget, hooks, section};

/// A shorter token is easy to guess, and too short to be redacted.
const SHORT_TOKEN: usize = 8;

#[derive(Clone, Debug, Default)]
pub(crate) struct HttpSettings {
    pub listen: Option<SocketAddr>,
    pub credentials: Credentials,
}

/// What the gateway is told of those who may call, by their names.
#[derive(Default)]
pub(super) struct Callers {
    pub clients: BTreeMap<String, ClientSettings>,
    pub hooks: BTreeMap<String, HookSettings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    listen: Option<Text>,
    mcp_clients: Value,
    hooks: Value,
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
    platforms: &BTreeMap<String, Access>,
    warnings: &mut Vec<Warning>,
) -> Result<(HttpSettings, Callers), Problem> {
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
        warnings.extend(if_easy_to_guess(&format!("{key}.token"), &token));
        if settings.include.is_empty() {
            warnings.push(Warning::new(
                format!("http.{key}.include: is empty, so no tool is offered"),
                "remove it for all",
            ));
        }
        http.credentials.clients.insert(name.clone(), token.into());
        clients.insert(name, settings);
    }
    let mut hooks = BTreeMap::new();
    for (name, value) in section::entries(keys.hooks, "hooks by name").within("hooks")? {
        let key = format!("hooks.{}", without_value(&name));
        let hook = check_name(&name).and_then(|()| hooks::read_one(value, platforms));
        let (credential, settings) = hook.within(&key)?;
        let kind = if matches!(credential, HookCredential::Token(_)) { "token" } else { "secret" };
        let key = format!("{key}.{kind}");
        // Whoever may call the hook could otherwise call that client's tools.
        check_is_no_clients(credential.value(), &http).within(&key)?;
        warnings.extend(if_easy_to_guess(&key, credential.value()));
        http.credentials.hooks.insert(name.clone(), credential);
        hooks.insert(name, settings);
    }
    if listen.is_none() && !(clients.is_empty() && hooks.is_empty()) {
        let section = if clients.is_empty() { "hooks" } else { "mcp_clients" };
        let fix = format!("is needed for `{section}`; write an address such as 127.0.0.1:8787");
        return Err(Problem::at("listen", fix));
    }
    Ok((http, Callers { clients, hooks }))
}

fn if_easy_to_guess(key: &str, token: &str) -> Option<Warning> {
    (token.len() < SHORT_TOKEN).then(|| {
        Warning::new(
            format!("http.{key}: is easy to guess"),
            "make one with `openssl rand -hex 32`",
        )
    })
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
    check_is_no_clients(&token, earlier)?;
    bearer_token(token)
}

fn check_is_no_clients(token: &str, earlier: &HttpSettings) -> Result<(), Problem> {
    match earlier.credentials.clients.iter().find(|(_, taken)| taken.expose_secret() == token) {
        Some((owner, _)) => Err(format!("is also {owner}'s; give each client its own").into()),
        None => Ok(()),
    }
}
