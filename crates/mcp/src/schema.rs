//! Drops the definitions in a tool's schema that nothing refers to. Some servers copy all of their
//! API's into every tool, and the model would pay for them in each request.

use std::collections::HashSet;

use serde_json::{Map, Value};

const HOLDERS: [&str; 2] = ["$defs", "definitions"];

pub(crate) fn drop_unused_definitions(schema: &mut Map<String, Value>) {
    if HOLDERS.iter().any(|holder| schema.contains_key(*holder))
        && let Some(used) = used_definitions(schema)
    {
        for holder in HOLDERS {
            let Some(Value::Object(named)) = schema.get_mut(holder) else { continue };
            named.retain(|name, _| used.contains(&(holder, name.clone())));
            if named.is_empty() {
                schema.remove(holder);
            }
        }
    }
}

/// None where a reference has a form that we do not follow, such as an anchor's.
fn used_definitions(schema: &Map<String, Value>) -> Option<HashSet<(&'static str, String)>> {
    let mut used = HashSet::new();
    let mut open: Vec<_> =
        schema.iter().filter(|(key, _)| !HOLDERS.contains(&key.as_str())).map(keyed).collect();
    while let Some((key, value)) = open.pop() {
        match value {
            Value::Object(fields) => open.extend(fields.iter().map(keyed)),
            Value::Array(items) => open.extend(items.iter().map(|item| ("", item))),
            Value::String(reference)
                if key == "$ref" || key == "$dynamicRef" || reference.starts_with("#/") =>
            {
                let mut path = reference.split('/');
                if path.next() != Some("#") || reference.contains(['~', '%']) {
                    return None;
                }
                let first = path.next();
                let Some(holder) = HOLDERS.into_iter().find(|it| first == Some(it)) else {
                    continue;
                };
                let name = path.next()?;
                if used.insert((holder, name.to_owned())) {
                    open.extend(schema.get(holder).and_then(|it| it.get(name)).map(|it| ("", it)));
                }
            }
            _ => {}
        }
    }
    Some(used)
}

fn keyed<'a>((key, value): (&'a String, &'a Value)) -> (&'a str, &'a Value) {
    (key, value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kept(reference: &str) -> Vec<String> {
        let definitions = json!({
            "a": { "items": [{ "$ref": "#/$defs/b" }] },
            "b": { "properties": { "again": { "$ref": "#/$defs/a" } } },
            "c": { "$anchor": "sea", "$ref": "#/$defs/c" },
        });
        let mut schema =
            json!({ "properties": { "x": { "$ref": reference } }, "$defs": definitions });
        drop_unused_definitions(schema.as_object_mut().unwrap());
        schema["$defs"].as_object().into_iter().flat_map(Map::keys).cloned().collect()
    }

    #[test]
    fn a_definition_stays_if_any_reference_may_reach_it() {
        assert_eq!(kept("#/$defs/a"), ["a", "b"]);
        assert_eq!(kept("#/$defs/b/properties/again"), ["a", "b"]);
        assert_eq!(kept("#/properties/y"), [""; 0]);
        for unclear in ["#sea", "#/%24defs/c", "other.json#/$defs/c"] {
            assert_eq!(kept(unclear), ["a", "b", "c"]);
        }
    }
}
