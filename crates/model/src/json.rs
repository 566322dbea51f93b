//! JSON read loosely, because servers differ in what they omit, null or retype.

use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use turngate_gateway::util::json_depth;

pub(crate) type Fields = Map<String, Value>;

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// One that is nested too deeply does not count: the provider would refuse every request with it.
pub(crate) fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{')
        && !json_depth::exceeds(json, json_depth::PORTABLE)
        && serde_json::from_str::<IgnoredAny>(json).is_ok()
}

/// Returns about how many bytes it copied.
pub(crate) fn overlay(fields: &mut Fields, newer: &Fields) -> usize {
    let mut bytes = 0;
    for (key, value) in newer {
        match (fields.get_mut(key), value) {
            (Some(known), _) if known == value || value.is_null() || value == "" => {}
            (Some(Value::Object(known)), Value::Object(more)) => bytes += overlay(known, more),
            _ => {
                bytes += key.len() + value.to_string().len();
                fields.insert(key.clone(), value.clone());
            }
        }
    }
    bytes
}
