//! The `transcription` section. Its address and key follow the same rules as a fallback's.

use config::Value;
use serde::Deserialize;
use turngate_gateway::types::Cost;
use turngate_model::{Endpoint, Format};

use super::error::Problem;
use super::provider::Destination;
use super::values::{Amount, Text};
use super::{Warning, section};

pub(crate) struct Transcription {
    pub endpoint: Endpoint,
    pub price_per_minute: Cost,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Keys {
    base_url: Option<Text>,
    api_key: Option<Text>,
    name: Option<Text>,
    price_per_minute: Option<Amount>,
}

pub(super) fn read(
    value: Value,
    model: &Destination,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Transcription>, Problem> {
    let keys: Keys = section::read(value)?;
    if keys.name.is_none() && (keys.base_url.is_some() || keys.api_key.is_some()) {
        let message = "is missing; set it to the speech model's name, such as whisper-1";
        return Err(Problem::at("name", message));
    }
    let Some(name) = Text::filled(keys.name) else { return Ok(None) };
    // A written `base_url: default` means OpenAI's host, whoever provides the model.
    let provider = if keys.base_url.is_some() { Some(Text("openai".into())) } else { None };
    let destination = model.overridden(provider, keys.base_url.as_ref(), keys.api_key)?;
    let endpoint = destination.endpoint(name, serde_json::Map::new());
    if endpoint.format == Format::Anthropic {
        let message = "is missing, and the model's provider has no transcription; write the \
                       address of an OpenAI-compatible server, or `default` for OpenAI's";
        return Err(Problem::at("base_url", message));
    }
    warnings.extend(destination.warning("transcription"));
    let price_per_minute = keys.price_per_minute.map(|amount| amount.0).unwrap_or_default();
    Ok(Some(Transcription { endpoint, price_per_minute }))
}
