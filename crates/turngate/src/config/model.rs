//! The `model` section, with its fallbacks.

use std::time::Duration;

use config::{Value, ValueKind};
use serde::Deserialize;
use turngate_gateway::types::ModelSettings;
use turngate_model::Endpoint;

use super::error::{Problem, Within, join};
use super::provider::Destination;
use super::values::{Count, Text, TimeOrNever};
use super::{Warning, budget, section};

/// The default where there are fallbacks. It leaves them most of the default `turn.timeout`.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    provider: Option<Text>,
    base_url: Option<Text>,
    api_key: Option<Text>,
    headers: Value,
    name: Option<Text>,
    context_tokens: Option<Count>,
    idle_timeout: Option<TimeOrNever>,
    params: Value,
    price: Value,
    fallbacks: Value,
}

pub(super) struct Models {
    /// The first model's endpoint, and then each fallback's.
    pub endpoints: Vec<Endpoint>,
    /// The first model's destination, which `transcription` inherits.
    pub destination: Destination,
    pub first: ModelSettings,
    pub fallbacks: Vec<ModelSettings>,
    /// The first model, as an agent's inherits it.
    entry: Entry,
}

/// One model, or what stands in for the keys that one leaves out.
#[derive(Clone, Default)]
struct Entry {
    destination: Destination,
    params: serde_json::Map<String, serde_json::Value>,
    settings: ModelSettings,
    idle_timeout_is_written: bool,
}

/// An agent's first model inherits from the `top_level`'s as a fallback does. It gets none of the top
/// level's fallbacks, which might take its chats to a host that was not chosen for them.
pub(super) fn read(
    value: Value,
    section: &str,
    top_level: Option<&Models>,
    turn_timeout_is_written: bool,
    warnings: &mut Vec<Warning>,
) -> Result<Models, Problem> {
    let mut keys: Keys = section::read(value)?;
    let listed = match std::mem::take(&mut keys.fallbacks).kind {
        ValueKind::Nil => Vec::new(),
        ValueKind::Array(items) => items,
        _ => return Err(Problem::at("fallbacks", "should be a list, such as [{ name: other }]")),
    };
    let mut defaults = top_level.map(|models| models.entry.clone()).unwrap_or_default();
    if !defaults.idle_timeout_is_written {
        let applies = !listed.is_empty() && !turn_timeout_is_written;
        defaults.settings.idle_timeout = if applies { Some(IDLE_TIMEOUT) } else { None };
    }
    let first = entry(keys, &defaults)?;
    warnings.extend(first.destination.warning(section));
    let mut models = Models {
        endpoints: vec![first.endpoint()],
        destination: first.destination.clone(),
        first: first.settings.clone(),
        fallbacks: Vec::new(),
        entry: first.clone(),
    };
    for (index, item) in listed.into_iter().enumerate() {
        let key = format!("fallbacks[{index}]");
        let fallback = section::read(item).and_then(|keys| entry(keys, &first)).within(&key)?;
        warnings.extend(fallback.destination.warning(&join(section, &key)));
        models.add(&fallback);
    }
    Ok(models)
}

fn entry(keys: Keys, above: &Entry) -> Result<Entry, Problem> {
    if keys.fallbacks.kind != ValueKind::Nil {
        let message = "a fallback has none of its own; list them all in model.fallbacks";
        return Err(Problem::at("fallbacks", message));
    }
    let defaults = &above.settings;
    let name = keys.name.map_or(defaults.name.clone(), |name| name.0.trim().to_owned());
    if name.is_empty() {
        let message = "is missing; set it to the model's name, as its provider spells it";
        return Err(Problem::at("name", message));
    }
    Ok(Entry {
        idle_timeout_is_written: above.idle_timeout_is_written || keys.idle_timeout.is_some(),
        destination: above
            .destination
            .overridden(keys.provider, keys.base_url.as_ref(), keys.api_key)?
            .with_headers(keys.headers)?,
        params: match keys.params.kind {
            ValueKind::Nil => above.params.clone(),
            _ => params(keys.params).within("params")?,
        },
        settings: ModelSettings {
            name,
            context_tokens: keys.context_tokens.map_or(defaults.context_tokens, |count| count.0),
            price: budget::price(keys.price).within("price")?.or(defaults.price),
            idle_timeout: keys.idle_timeout.map_or(defaults.idle_timeout, |time| time.0),
        },
    })
}

fn params(value: Value) -> Result<serde_json::Map<String, serde_json::Value>, Problem> {
    let table = section::entries(value, "fields for the request")?;
    Value::from(table).try_deserialize().map_err(|error| Problem::new(error.to_string()))
}

impl Entry {
    fn endpoint(&self) -> Endpoint {
        self.destination.endpoint(self.settings.name.clone(), self.params.clone())
    }
}

impl Models {
    /// `/model` chooses by name, so a second `m` is shown as `m#2`.
    fn add(&mut self, fallback: &Entry) {
        self.endpoints.push(fallback.endpoint());
        let mut name = fallback.settings.name.clone();
        let mut copies = 1;
        while self.fallbacks.iter().chain([&self.first]).any(|m| m.name.eq_ignore_ascii_case(&name))
        {
            copies += 1;
            name = format!("{}#{copies}", fallback.settings.name);
        }
        self.fallbacks.push(ModelSettings { name, ..fallback.settings.clone() });
    }
}
