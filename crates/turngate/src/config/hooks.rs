//! The section `http.hooks`.

use std::collections::BTreeMap;

use config::Value;
use serde::Deserialize;
use turngate_api::http::HookCredential;
use turngate_gateway::types::{Access, HookSettings};

use super::error::{Problem, Within};
use super::values::{Text, Words, bearer_token, written};
use super::{address, jobs, section};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    token: Option<Text>,
    secret: Option<Text>,
    to: Option<Text>,
    prompt: Option<Text>,
    tools: Words,
    #[serde(deserialize_with = "written")]
    agent: Option<Text>,
}

pub(super) fn read_one(
    value: Value,
    platforms: &BTreeMap<String, Access>,
) -> Result<(HookCredential, HookSettings), Problem> {
    let keys: Keys = section::read(value)?;
    let credential = match (Text::filled(keys.token), Text::filled(keys.secret)) {
        (Some(token), None) => HookCredential::Token(bearer_token(token).within("token")?.into()),
        (None, Some(secret)) => HookCredential::Secret(secret.into()),
        (Some(_), Some(_)) => {
            return Err("has both `token` and `secret`; keep the one that its sender uses".into());
        }
        (None, None) => {
            return Err("needs a `token`, or a `secret` for a sender that signs; make one with `openssl rand -hex 32`".into());
        }
    };
    let prompt = Text::filled(keys.prompt);
    let Words(tools) = keys.tools;
    if prompt.is_none() && !tools.is_empty() {
        return Err(Problem::at(
            "tools",
            "has no use without `prompt`, since no model is asked; write one, or remove this",
        ));
    }
    Ok((
        credential,
        HookSettings {
            to: address::read(keys.to, platforms).within("to")?,
            prompt,
            tools,
            agent: jobs::agent(keys.agent)?,
        },
    ))
}
