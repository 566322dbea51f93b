//! Another gateway's settings, whose values may be of any type.

use serde_json::Value;

const SHORT_LIST: usize = 10;

/// Settings, from which each is taken as it is used.
#[derive(Default)]
pub(super) struct Tree(pub Value);

impl Tree {
    /// `path` has dots between its keys.
    pub(super) fn take(&mut self, path: &str) -> Value {
        let found = path.split('.').try_fold(&mut self.0, |value, key| value.get_mut(key));
        found.map(Value::take).unwrap_or_default()
    }

    /// The names of the settings that are left, two levels deep if they are few, and never with a value.
    pub(super) fn rest(&self) -> Vec<String> {
        let is_long = filled_entries(&self.0).count() > SHORT_LIST;
        let mut names = Vec::new();
        for (key, value) in filled_entries(&self.0) {
            let inner: Vec<_> = filled_entries(value).map(|(key, _)| key.as_str()).collect();
            names.push(match inner.len() {
                1..=4 if !is_long => format!("{key} ({})", inner.join(", ")),
                _ => key.clone(),
            });
        }
        names
    }
}

/// A text or a number that is not empty.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// A list, or one text with commas.
pub(super) fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().filter_map(text).collect(),
        one => {
            let words = text(one).unwrap_or_default();
            words.split(',').map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()).collect()
        }
    }
}

/// Whether a switch is written, and says no.
pub(super) fn is_off(value: &Value) -> bool {
    *value == false
        || text(value).is_some_and(|it| ["false", "no", "off", "0"].contains(&&*it.to_lowercase()))
}

pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => entries.values().any(is_filled),
        _ => true,
    }
}

fn filled_entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    entries(value).filter(|(_, value)| is_filled(value))
}

/// Lays `over` on `value`, section by section.
pub(super) fn merge(value: &mut Value, over: Value) {
    match (value, over) {
        (Value::Object(entries), Value::Object(over)) => {
            for (key, over) in over {
                merge(entries.entry(key).or_insert(Value::Null), over);
            }
        }
        (_, Value::Null) => {}
        (value, over) => *value = over,
    }
}
