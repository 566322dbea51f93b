//! A schema with nothing but types, descriptions and choices, for a provider that has refused it.

use serde_json::Value;

use super::{Schema, list, repair_for_gemini};

const KEPT: [&str; 6] = ["type", "description", "properties", "required", "items", "enum"];

pub(crate) fn plain(schema: &Schema) -> Schema {
    let mut schema = repair_for_gemini(schema);
    strip(&mut schema);
    schema
}

/// Of several alternatives the first stays. Arguments are fitted to the real schema afterwards.
fn strip(node: &mut Schema) {
    while let Some(branches) = node.remove("anyOf") {
        let first = list(Some(&branches)).first().and_then(Value::as_object);
        for (key, value) in first.into_iter().flatten() {
            node.entry(key).or_insert_with(|| value.clone());
        }
    }
    node.retain(|key, _| KEPT.contains(&key.as_str()));
    if let Some(Value::Object(items)) = node.get_mut("items") {
        strip(items);
    }
    if let Some(Value::Object(properties)) = node.get_mut("properties") {
        properties.values_mut().filter_map(Value::as_object_mut).for_each(strip);
    }
}
