//! A server's `oauth` section.

use config::Value;
use serde::Deserialize;
use turngate_mcp::OAuthSettings;

use super::error::Problem;
use super::section;
use super::values::{Text, Words};

pub(super) const HAS_HEADER: &str =
    "has an Authorization header, which is sent in place of a login; remove it to use OAuth";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    client_id: Option<Text>,
    client_secret: Option<Text>,
    scopes: Words,
}

pub(super) fn read(value: Value) -> Result<OAuthSettings, Problem> {
    let keys: Keys = section::read(value)?;
    let scopes = keys.scopes.0.iter().flat_map(|scopes| scopes.split_whitespace());
    let settings = OAuthSettings {
        client_id: Text::filled(keys.client_id),
        client_secret: Text::filled(keys.client_secret),
        scopes: scopes.map(str::to_owned).collect(),
    };
    if settings.client_secret.is_some() && settings.client_id.is_none() {
        return Err(Problem::at("client_secret", "needs the `client_id` that goes with it"));
    }
    Ok(settings)
}
