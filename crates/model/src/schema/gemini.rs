//! The subset of JSON Schema that Gemini takes: no references, one type, and enums of text only.

use serde_json::{Value, json};

use super::{MAX_DEPTH, MAX_INLINED, Schema, add_properties, list, repair, target};

const KEPT: [&str; 10] = [
    "description",
    "title",
    "nullable",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "pattern",
];

/// Writes the schema anew from the keywords that are known to pass.
pub(crate) fn repair_for_gemini(schema: &Schema) -> Schema {
    let root = repair(schema);
    Rewriter { root: &root, budget: MAX_INLINED, within: Vec::new() }.rewrite(&root, 0)
}

struct Rewriter<'a> {
    root: &'a Schema,
    budget: usize,
    /// The targets being written out, so that a recursive type stops at its first repeat.
    within: Vec<&'a Schema>,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, node: &Schema, depth: usize) -> Schema {
        if depth >= MAX_DEPTH {
            return any_object();
        }
        let mut new = self.inherited(node, depth + 1);
        new.extend(KEPT.iter().filter_map(|key| Some(((*key).into(), node.get(*key)?.clone()))));
        set_type(&mut new, node);
        if let Some(Value::Object(properties)) = node.get("properties") {
            let own = properties.iter().map(|(name, it)| (name.clone(), self.child(it, depth + 1)));
            if let Value::Object(all) = new.entry("properties").or_insert(json!({})) {
                all.extend(own);
            }
            new.insert("type".into(), "object".into());
        }
        add_required(&mut new, node);
        if new.get("type").is_some_and(|kind| kind == "array") && !new.contains_key("items") {
            // Gemini has no tuples, so each item may have the type of any place in one.
            let items = match node.get("prefixItems") {
                Some(places) => &json!({ "anyOf": places }),
                None => node.get("items").unwrap_or(&Value::Null),
            };
            new.insert("items".into(), self.child(items, depth + 1));
        }
        set_choices(&mut new, node);
        new
    }

    /// Gemini wants a type everywhere, so a value without one may have each.
    fn child(&mut self, node: &Value, depth: usize) -> Value {
        let mut new = node.as_object().map(|it| self.rewrite(it, depth)).unwrap_or_default();
        if !new.contains_key("anyOf") && !new.contains_key("type") {
            let kinds = ["string", "number", "boolean", "object"];
            new.insert("anyOf".into(), kinds.map(|kind| json!({ "type": kind })).into());
        }
        new.into()
    }

    /// What the node takes from its reference and its branches.
    fn inherited(&mut self, node: &Schema, depth: usize) -> Schema {
        let mut new = match target(node, self.root, &mut self.budget) {
            Some(found) if !self.within.iter().any(|it| std::ptr::eq(*it, found)) => {
                self.within.push(found);
                let inlined = self.rewrite(found, depth);
                self.within.pop();
                inlined
            }
            _ if node.contains_key("$ref") => any_object(),
            _ => Schema::new(),
        };
        for part in list(node.get("allOf")).iter().filter_map(Value::as_object) {
            let part = self.rewrite(part, depth);
            add_properties(&mut new, &part);
            add_required(&mut new, &part);
            for (key, value) in part {
                new.entry(key).or_insert(value);
            }
        }
        let branches = list(node.get("anyOf")).iter().chain(list(node.get("oneOf")));
        let (null, others): (Vec<_>, Vec<_>) = branches.partition(|it| it["type"] == "null");
        if !null.is_empty() {
            new.insert("nullable".into(), true.into());
        }
        // A branch with no type only constrains the node, which Gemini has no way to say.
        let mut others: Vec<_> = others
            .into_iter()
            .filter_map(|it| Some(self.rewrite(it.as_object()?, depth)))
            .filter(|it| it.contains_key("type") || it.contains_key("anyOf"))
            .map(Value::Object)
            .collect();
        others.dedup();
        match others.as_slice() {
            [] => {}
            [Value::Object(only)] => new.extend(only.clone()),
            _ => new.extend([("anyOf".into(), others.into())]),
        }
        new
    }
}

fn any_object() -> Schema {
    Schema::from_iter([("type".into(), "object".into())])
}

fn set_type(new: &mut Schema, node: &Schema) {
    let kind = node.get("type");
    let kinds = kind.into_iter().chain(list(kind)).filter_map(Value::as_str);
    let (null, others): (Vec<_>, Vec<_>) = kinds.partition(|kind| *kind == "null");
    if !null.is_empty() {
        new.insert("nullable".into(), true.into());
    }
    if let Some(first) = others.first() {
        new.insert("type".into(), (*first).into());
    }
}

/// Gemini refuses to require a property that is not defined.
fn add_required(new: &mut Schema, node: &Schema) {
    let mut required = list(new.get("required")).to_vec();
    for name in list(node.get("required")) {
        let defined = name.as_str().and_then(|name| new.get("properties")?.get(name));
        if defined.is_some() && !required.contains(name) {
            required.push(name.clone());
        }
    }
    if !required.is_empty() {
        new.insert("required".into(), required.into());
    }
}

/// Choices other than text move to the description, so that the value keeps its type. So do
/// those with an empty text among them, which Gemini refuses.
fn set_choices(new: &mut Schema, node: &Schema) {
    let choices = list(node.get("enum")).iter().chain(node.get("const"));
    let choices: Vec<_> = choices.filter(|it| !it.is_null()).cloned().collect();
    let Some(first) = choices.first() else { return };
    if choices.iter().all(|it| it.is_string() && it != "") {
        new.insert("type".into(), "string".into());
        new.insert("enum".into(), choices.into());
        return;
    }
    let kind = match first {
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        _ => "string",
    };
    new.entry("type").or_insert(kind.into());
    let written = new.get("description").and_then(Value::as_str).unwrap_or_default();
    let description = format!("{written} One of {}.", Value::from(choices));
    new.insert("description".into(), description.trim_start().into());
}
