//! Reading a section into its struct.

use config::{ConfigError, Map, Value, ValueKind};
use serde::de::value::MapDeserializer;
use serde::de::{self, DeserializeOwned};

use super::error::{Problem, without_value};
use super::hints;

/// An empty section means its defaults. `T` must deny unknown fields.
pub(super) fn read<T: DeserializeOwned>(value: Value) -> Result<T, Problem> {
    deserialize(known_entries(value, keys_of::<T>())?)
}

/// A section's entries, provided that each of its keys is `known`.
pub(super) fn known_entries(value: Value, known: &[&str]) -> Result<Map<String, Value>, Problem> {
    let table = entries(value, &format!("the keys {}", list(known)))?;
    if let Some(key) = table.keys().find(|key| !known.contains(&key.as_str())) {
        let message = format!("unknown key; {}", hints::for_unknown_key(key, known));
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
