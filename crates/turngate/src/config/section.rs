//! Reading a section into its struct, and guessing what an unknown key was meant to be.

use config::{ConfigError, Map, Value, ValueKind};
use serde::de::value::MapDeserializer;
use serde::de::{self, DeserializeOwned};

use super::error::{Problem, without_value};
use super::{
    access, attachments, audio, budget, features, hooks, http, jobs, log, model, platform, servers,
    session, top_level, turn, yaml,
};

/// The Jaro-Winkler similarity from which a word is offered as a correction.
const MIN_SIMILARITY: f64 = 0.85;

/// An empty section means its defaults. `T` must deny unknown fields.
pub(super) fn read<T: DeserializeOwned>(value: Value) -> Result<T, Problem> {
    deserialize(known_entries(value, keys_of::<T>())?)
}

/// A section's entries, provided that each of its keys is `known`.
pub(super) fn known_entries(value: Value, known: &[&str]) -> Result<Map<String, Value>, Problem> {
    let table = entries(value, &format!("the keys {}", list(known)))?;
    if let Some(key) = table.keys().find(|key| !known.contains(&key.as_str())) {
        let message = format!("unknown key; {}", fix(key, known));
        return Err(Problem::at(&without_value(key), message));
    }
    Ok(table)
}

pub(super) fn deserialize<T: DeserializeOwned>(table: Map<String, Value>) -> Result<T, Problem> {
    T::deserialize(Value::from(table)).map_err(|error| match error {
        ConfigError::At { error, key, .. } => {
            Problem::at(&key.unwrap_or_default(), error.to_string())
        }
        other => Problem::new(other.to_string()),
    })
}

/// A section as it is, for those whose keys the operator chooses.
pub(super) fn entries(value: Value, expected: &str) -> Result<Map<String, Value>, Problem> {
    let found = match value.kind {
        ValueKind::Table(table) => return Ok(table),
        ValueKind::Nil => return Ok(Map::new()),
        ValueKind::Array(items) if items.is_empty() => return Ok(Map::new()),
        ValueKind::Array(_) => "a list",
        _ => "a single value",
    };
    Err(format!("is {found}, but should hold {expected}, as indented `key: value` lines").into())
}

/// Each section's keys, and how to say where it is.
fn sections() -> Vec<(String, Vec<&'static str>)> {
    let platforms: Vec<_> = platform::names().iter().map(|name| format!("`{name}`")).collect();
    let under_platform = format!("under {}", platforms.join(" or "));
    let top_level_keys = top_level::key_names();
    let sections = [
        ("at the top level", top_level_keys.as_slice()),
        ("under `model`", keys_of::<model::Keys>()),
        ("under `transcription`", keys_of::<audio::TranscriptionKeys>()),
        ("under `speech`", keys_of::<audio::SpeechKeys>()),
        ("under `attachments`", keys_of::<attachments::Keys>()),
        (under_platform.as_str(), keys_of::<platform::Keys>()),
        ("under a platform's `allow`", keys_of::<access::RuleKeys>()),
        ("under `session`", keys_of::<session::Keys>()),
        ("under `session.idle_reset`", keys_of::<session::IdleKeys>()),
        ("under `turn`", keys_of::<turn::Keys>()),
        ("under a server's name in `mcp_servers`", keys_of::<servers::Keys>()),
        ("under a server's `sandbox`", keys_of::<servers::sandbox::Keys>()),
        ("under `episode`", keys_of::<budget::EpisodeKeys>()),
        ("under `spend`", keys_of::<budget::SpendKeys>()),
        ("under `memory`", keys_of::<features::MemoryKeys>()),
        ("under `channel_history`", keys_of::<features::HistoryKeys>()),
        // An agent's other keys are the top level's too.
        ("under an agent's name in `agents`", &["where"]),
        ("under `schedules`", keys_of::<jobs::ScheduleKeys>()),
        ("under a job's name in `jobs`", keys_of::<jobs::Keys>()),
        ("under `http`", keys_of::<http::Keys>()),
        ("under a client's name in `http.mcp_clients`", keys_of::<http::ClientKeys>()),
        ("under a hook's name in `http.hooks`", keys_of::<hooks::Keys>()),
        ("under `log`", keys_of::<log::Keys>()),
    ];
    sections.into_iter().map(|(place, keys)| (place.to_owned(), keys.to_vec())).collect()
}

fn fix(key: &str, known: &[&str]) -> String {
    if key.contains('\u{a0}') {
        return format!("it {}", yaml::NO_BREAK_SPACE);
    }
    if key.contains([':', '=', ' ']) {
        return "write `key: value`, with a space after the colon".to_owned();
    }
    if key.contains('.') {
        return "write the part after the dot on an indented line of its own".to_owned();
    }
    let places = sections().into_iter().filter(|(_, keys)| keys.contains(&key));
    let places = places.map(|(place, _)| place).collect::<Vec<_>>().join(" or ");
    match (nearest(key, known), places.is_empty()) {
        (Some(near), true) => format!("did you mean `{near}`?"),
        (Some(near), false) => format!("did you mean `{near}`, or to put it {places}?"),
        (None, false) => format!("did you mean to put it {places}?"),
        (None, true) => sections()
            .into_iter()
            .filter_map(|(place, keys)| Some((place, nearest(key, &keys)?)))
            .max_by(|a, b| similarity(key, a.1).total_cmp(&similarity(key, b.1)))
            .map_or_else(
                || format!("remove it, or use one of {}", list(known)),
                |(place, near)| format!("did you mean `{near}` {place}?"),
            ),
    }
}

pub(super) fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let scored = known.iter().map(|known| (similarity(word, known), *known));
    scored
        .filter(|(score, _)| *score >= MIN_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|best| best.1)
}

fn similarity(word: &str, known: &str) -> f64 {
    let word = word.to_lowercase().replace('-', "_");
    let similarity = strsim::jaro_winkler(&word, known);
    // Other tools' names tend to have a word more or less: `bot_token`, `tokens`.
    let includes = |long: &str, short: &str| long.split('_').any(|part| part == short);
    if includes(&word, known) || includes(known, &word) {
        similarity.max(MIN_SIMILARITY)
    } else {
        similarity
    }
}

pub(super) fn list(words: &[&str]) -> String {
    words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

/// A struct's field names, which serde tells to the error about a field that it lacks.
pub(super) fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    #[derive(Debug, thiserror::Error)]
    #[error("expected one of {0:?}")]
    struct Expected(&'static [&'static str]);

    impl de::Error for Expected {
        fn custom<M>(_: M) -> Self {
            Self(&[])
        }

        fn unknown_field(_: &str, expected: &'static [&'static str]) -> Self {
            Self(expected)
        }
    }

    let nameless = MapDeserializer::<_, Expected>::new([("", ())].into_iter());
    T::deserialize(nameless).err().map_or(&[], |expected| expected.0)
}
