//! Tool schemas, repaired so that no provider refuses a whole request over one of them.
//!
//! A repair may loosen a schema, since the tool's server checks the arguments anyway. It never
//! fails, and it copies only a schema that it changes.

mod gemini;
mod plain;

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value, json};

pub(crate) use self::gemini::repair_for_gemini;
pub(crate) use self::plain::plain;

type Schema = Map<String, Value>;

/// Whatever is nested deeper accepts any value.
const MAX_DEPTH: usize = 32;
/// How many references one schema may have written out, since each can double its size.
const MAX_INLINED: usize = 256;

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const REFUSED_AT_ROOT: [&str; 7] = ["allOf", "anyOf", "oneOf", "$ref", "enum", "const", "not"];
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

/// An object with `properties` and no alternatives at its root, whose arrays all have `items`.
pub(crate) fn repair(schema: &Schema) -> Cow<'_, Schema> {
    let mut root = Cow::Borrowed(schema);
    if REFUSED_AT_ROOT.iter().any(|key| schema.contains_key(*key)) {
        let mut budget = MAX_INLINED;
        root = Cow::Owned(flatten(schema, schema, 0, &mut budget));
    }
    if root.get("type").is_none_or(|kind| kind != "object") {
        root.to_mut().insert("type".into(), "object".into());
    }
    if !root.get("properties").is_some_and(Value::is_object) {
        root.to_mut().insert("properties".into(), json!({}));
    }
    let Some(once) = repaired(&root, &root, 0) else { return root };
    // Repairing may have removed what a reference points at.
    Cow::Owned(repaired(&once, &once, 0).unwrap_or(once))
}

/// One object with the properties of every branch, which requires what all of them require.
fn flatten(node: &Schema, root: &Schema, depth: usize, budget: &mut usize) -> Schema {
    let mut flat = node.clone();
    flat.retain(|key, _| !REFUSED_AT_ROOT.contains(&key.as_str()));
    if depth == MAX_DEPTH {
        return flat;
    }
    let mut required = list(node.get("required")).to_vec();
    for key in ["$ref", "allOf", "anyOf", "oneOf"] {
        let branches: Vec<_> = match key {
            "$ref" => target(node, root, budget).into_iter().collect(),
            _ => list(node.get(key)).iter().filter_map(Value::as_object).collect(),
        };
        let branches: Vec<_> =
            branches.into_iter().map(|it| flatten(it, root, depth + 1, budget)).collect();
        for branch in &branches {
            add_properties(&mut flat, branch);
            for name in list(branch.get("required")) {
                let always = matches!(key, "$ref" | "allOf")
                    || branches.iter().all(|it| list(it.get("required")).contains(name));
                if always && !required.contains(name) {
                    required.push(name.clone());
                }
            }
        }
    }
    if !required.is_empty() {
        flat.insert("required".into(), required.into());
    }
    flat
}

fn add_properties(flat: &mut Schema, branch: &Schema) {
    let Some(Value::Object(added)) = branch.get("properties") else { return };
    let Value::Object(properties) = flat.entry("properties").or_insert(json!({})) else { return };
    for (name, schema) in added {
        let known = properties.entry(name).or_insert_with(|| schema.clone());
        if known == schema {
            continue;
        }
        // The field that tells branches apart has another value in each.
        match known.get_mut("anyOf").and_then(Value::as_array_mut) {
            Some(choices) if choices.contains(schema) => {}
            Some(choices) if schema.get("anyOf").is_none() => choices.push(schema.clone()),
            _ => *known = json!({ "anyOf": [known.take(), schema] }),
        }
    }
}

/// What the node's `$ref` points at, if that is within the schema and the budget.
fn target<'a>(node: &Schema, root: &'a Schema, budget: &mut usize) -> Option<&'a Schema> {
    let found = resolve(node.get("$ref")?, root)?;
    *budget = budget.checked_sub(1)?;
    Some(found)
}

fn resolve<'a>(reference: &Value, root: &'a Schema) -> Option<&'a Schema> {
    let path = reference.as_str()?.strip_prefix("#/")?;
    let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    root.get(first)?.pointer(rest)?.as_object()
}

/// None if the node needs nothing.
fn repaired(node: &Schema, root: &Schema, depth: usize) -> Option<Schema> {
    if depth == MAX_DEPTH {
        return Some(Schema::new());
    }
    let mut fixed = Cow::Borrowed(node);
    for (key, value) in node {
        if !is_well_formed(key, value, root) {
            fixed.to_mut().remove(key);
        } else if let Some(value) = repaired_keyword(key, value, root, depth + 1) {
            fixed.to_mut().insert(key.clone(), value);
        }
    }
    let kind = fixed.get("type");
    let is_array = kind.into_iter().chain(list(kind)).any(|kind| kind == "array");
    if is_array && !fixed.contains_key("items") {
        fixed.to_mut().insert("items".into(), json!({}));
    }
    match fixed {
        Cow::Borrowed(_) => None,
        Cow::Owned(fixed) => Some(fixed),
    }
}

fn is_well_formed(key: &str, value: &Value, root: &Schema) -> bool {
    let is_type = |value: &Value| TYPES.iter().any(|kind| value == kind);
    let all = |test: fn(&Value) -> bool| value.as_array().is_some_and(|it| it.iter().all(test));
    match key {
        "$schema" => false,
        "$ref" => value == "#" || resolve(value, root).is_some(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "multipleOf" => value.as_f64().is_some_and(|step| step > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => value.is_u64(),
        "type" => is_type(value) || (all(is_type) && *value != json!([])),
        "required" => all(Value::is_string),
        "properties" | "items" => value.is_object(),
        "description" | "title" => value.is_string(),
        "enum" | "allOf" | "anyOf" | "oneOf" => !list(Some(value)).is_empty(),
        _ => true,
    }
}

/// Follows only the keywords that hold schemas: a `default` or a property's name is data.
fn repaired_keyword(key: &str, value: &Value, root: &Schema, depth: usize) -> Option<Value> {
    let child = |child: &Value| match child {
        Value::Object(node) => repaired(node, root, depth).map(Value::Object),
        Value::Bool(_) => None,
        _ => Some(json!({})),
    };
    let mut fixed = None;
    match (key, value) {
        (
            "items"
            | "additionalProperties"
            | "not"
            | "if"
            | "then"
            | "else"
            | "contains"
            | "propertyNames",
            _,
        ) => return child(value),
        ("required", Value::Array(names)) => {
            let mut seen = HashSet::new();
            let unique: Vec<_> = names.iter().filter(|name| seen.insert(*name)).collect();
            return if unique.len() < names.len() { Some(json!(unique)) } else { None };
        }
        ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
            for (name, new) in named.iter().filter_map(|(name, it)| Some((name, child(it)?))) {
                fixed.get_or_insert_with(|| value.clone())[name] = new;
            }
        }
        (_, Value::Array(nodes)) if key == "prefixItems" || COMBINATORS.contains(&key) => {
            for (at, new) in nodes.iter().enumerate().filter_map(|(at, it)| Some((at, child(it)?)))
            {
                fixed.get_or_insert_with(|| value.clone())[at] = new;
            }
        }
        _ => {}
    }
    fixed
}

fn list(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests;
