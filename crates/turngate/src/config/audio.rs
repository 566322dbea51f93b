//! The sections `transcription` and `speech`. Their address and key follow the same rules as a
//! fallback's.

use config::Value;
use serde::Deserialize;
use turngate_gateway::types::{Cost, SpeakWhen, SpeechSettings};
use turngate_model::{Endpoint, Format};

use super::error::Problem;
use super::provider::Destination;
use super::values::{Amount, Text};
use super::{Warning, section};

/// OpenAI's, which most other servers know too.
const DEFAULT_VOICE: &str = "alloy";

pub(crate) struct Transcription {
    pub endpoint: Endpoint,
    pub price_per_minute: Cost,
}

pub(crate) struct Speech {
    pub endpoint: Endpoint,
    pub voice: String,
    pub settings: SpeechSettings,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TranscriptionKeys {
    base_url: Option<Text>,
    api_key: Option<Text>,
    name: Option<Text>,
    price_per_minute: Option<Amount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SpeechKeys {
    base_url: Option<Text>,
    api_key: Option<Text>,
    name: Option<Text>,
    voice: Option<Text>,
    when: Option<Text>,
    price_per_million_chars: Option<Amount>,
}

/// What both sections say of their server.
struct Server {
    section: &'static str,
    example: &'static str,
    /// The section has a key that means nothing without a name.
    is_begun: bool,
    base_url: Option<Text>,
    api_key: Option<Text>,
    name: Option<Text>,
}

pub(super) fn transcription(
    value: Value,
    model: &Destination,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Transcription>, Problem> {
    let TranscriptionKeys { base_url, api_key, name, price_per_minute } = section::read(value)?;
    let is_begun = base_url.is_some() || api_key.is_some();
    let server = Server {
        section: "transcription",
        example: "whisper-1",
        is_begun,
        base_url,
        api_key,
        name,
    };
    let price_per_minute = price_per_minute.map(|amount| amount.0).unwrap_or_default();
    Ok(server
        .endpoint(model, warnings)?
        .map(|endpoint| Transcription { endpoint, price_per_minute }))
}

pub(super) fn speech(
    value: Value,
    model: &Destination,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Speech>, Problem> {
    let SpeechKeys { base_url, api_key, name, voice, when, price_per_million_chars } =
        section::read(value)?;
    let is_begun = [&base_url, &api_key, &voice, &when].iter().any(|key| key.is_some());
    let when = match Text::filled(when).as_deref() {
        None | Some("voice") => SpeakWhen::Voice,
        Some("always") => SpeakWhen::Always,
        Some(_) => {
            let message = "must be `voice`, to speak the answers to voice notes, or `always`";
            return Err(Problem::at("when", message));
        }
    };
    let server = Server { section: "speech", example: "tts-1", is_begun, base_url, api_key, name };
    let price_per_million_chars =
        price_per_million_chars.map(|amount| amount.0).unwrap_or_default();
    let voice = Text::filled(voice).unwrap_or_else(|| DEFAULT_VOICE.into());
    let settings = SpeechSettings { when, price_per_million_chars };
    Ok(server.endpoint(model, warnings)?.map(|endpoint| Speech { endpoint, voice, settings }))
}

impl Server {
    /// None if the section is off.
    fn endpoint(
        self,
        model: &Destination,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<Endpoint>, Problem> {
        let Self { section, example, is_begun, base_url, api_key, name } = self;
        if name.is_none() && is_begun {
            let message =
                format!("is missing; set it to the speech model's name, such as {example}");
            return Err(Problem::at("name", message));
        }
        let Some(name) = Text::filled(name) else { return Ok(None) };
        // A written `base_url: default` means OpenAI's host, whoever provides the model.
        let provider = base_url.as_ref().map(|_| Text("openai".into()));
        let destination = model.overridden(provider, base_url.as_ref(), api_key)?;
        let endpoint = destination.endpoint(name, serde_json::Map::new());
        if endpoint.format == Format::Anthropic {
            let message = format!(
                "is missing, and the model's provider has no {section}; write the address of an \
                 OpenAI-compatible server, or `default` for OpenAI's"
            );
            return Err(Problem::at("base_url", message));
        }
        warnings.extend(destination.warning(section));
        Ok(Some(endpoint))
    }
}
