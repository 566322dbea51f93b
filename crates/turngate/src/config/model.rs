//! The `model` section.

use config::Value;
use serde::Deserialize;
use turngate_gateway::settings::ModelSettings;
use turngate_model::Endpoint;

use super::error::{Problem, Within};
use super::values::{Count, Text, address, choose};
use super::{budget, section};

const OPENAI: &str = "https://api.openai.com/v1";
/// Both speak Chat Completions.
const PROVIDERS: &[(&str, ())] = &[("openai", ()), ("openai-chat", ())];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    provider: Option<Text>,
    base_url: Option<Text>,
    api_key: Option<Text>,
    name: Option<Text>,
    context_tokens: Option<Count>,
    params: Value,
    price: Value,
}

pub(super) fn read(
    value: Value,
    warnings: &mut Vec<String>,
) -> Result<(Endpoint, ModelSettings), Problem> {
    let keys: Keys = section::read(value)?;
    choose(keys.provider, PROVIDERS).within("provider")?;
    let name = Text::filled(keys.name)
        .ok_or("is missing; set it to the model's name, as its provider spells it")
        .within("name")?;
    // Empty text is no default here: it would send a local server's key and chats to OpenAI.
    let base_url = keys.base_url.as_ref().map_or(OPENAI, |written| written.0.trim());
    let base_url = address(base_url).within("base_url")?;
    if base_url.path().trim_end_matches('/').ends_with("/chat/completions") {
        return Err(Problem::at("base_url", "ends in /chat/completions; leave that part off"));
    }
    let api_key = Text::filled(keys.api_key);
    match &api_key {
        Some(key) if !key.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
            let message = "holds a line break or another character that no key has; copy it again";
            return Err(Problem::at("api_key", message));
        }
        None if base_url.as_str().starts_with(OPENAI) => warnings.push(
            "model.api_key: is empty, and OpenAI needs one; set it, or point model.base_url elsewhere"
                .to_owned(),
        ),
        _ => {}
    }
    let usual = ModelSettings::default();
    let settings = ModelSettings {
        idle_timeout: None,
        price: budget::price(keys.price).within("price")?,
        name: name.clone(),
        context_tokens: keys.context_tokens.map_or(usual.context_tokens, |count| count.0),
    };
    let params = params(keys.params).within("params")?;
    let format = turngate_model::Format::Chat;
    Ok((Endpoint { format, base_url, api_key: api_key.map(Into::into), name, params }, settings))
}

fn params(value: Value) -> Result<serde_json::Map<String, serde_json::Value>, Problem> {
    let table = section::entries(value, "fields for the request")?;
    Value::from(table).try_deserialize().map_err(|error| Problem::new(error.to_string()))
}
