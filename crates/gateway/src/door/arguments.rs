//! Reading a call's arguments, and fitting a model's to the tool's schema.
//!
//! Fitting changes only a value that the schema would refuse, and only where one reading is left.
//! Whatever else is wrong is for the server to say.

use serde_json::{Map, Value};

use super::CallError;
use crate::types::{Arguments, Effect, OutcomeKind};
use crate::util::json_depth;

/// How deep arguments are fitted, and how deep a value may be that came as text. Together they stay
/// within what can be stored.
const MAX_LEVELS: usize = 16;
/// How many references and alternatives are followed for one value.
const MAX_BRANCHES: usize = 64;

type Schema = Map<String, Value>;

pub(super) fn parse(arguments: &str) -> Result<Arguments, CallError> {
    // Models write nothing, or `null`, for a tool without parameters.
    if arguments.trim().is_empty() {
        return Ok(Arguments::new());
    }
    if json_depth::exceeds(arguments, json_depth::PORTABLE) {
        let message =
            format!("The arguments are nested over {} levels deep.", json_depth::PORTABLE);
        return Err(CallError::new(OutcomeKind::Invalid, message));
    }
    // Some write the object as a string.
    let inner = serde_json::from_str::<String>(arguments).ok();
    let inner = inner.filter(|it| !json_depth::exceeds(it, json_depth::PORTABLE));
    let parsed: Result<Option<Arguments>, _> =
        serde_json::from_str(inner.as_deref().unwrap_or(arguments));
    parsed.map(Option::unwrap_or_default).map_err(|error| {
        let hint = if arguments.contains(['“', '”']) { " Use straight quotes." } else { "" };
        let message = format!("The arguments must be a JSON object: {error}.{hint}");
        CallError::new(OutcomeKind::Invalid, message)
    })
}

pub(super) fn fit(arguments: &mut Arguments, schema: &Schema, effect: Effect) {
    Fitter { root: schema, effect }.fit_object(arguments, schema, 0);
}

#[derive(Clone, Copy)]
struct Fitter<'a> {
    root: &'a Schema,
    effect: Effect,
}

impl<'a> Fitter<'a> {
    fn fit_object(self, object: &mut Arguments, schema: &'a Schema, level: usize) {
        let required =
            schema.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        object.retain(|name, value| {
            let Some(branches) =
                schema.get("properties").and_then(|it| self.branches(it.get(name)?))
            else {
                return true;
            };
            self.fit_value(value, &branches, level);
            !self.is_filler(value)
                || required.iter().any(|it| it == name)
                || branches.iter().any(|it| takes(it, value))
        });
    }

    /// Models fill what they have no use for with null or an empty text. To a tool that writes, either
    /// may be meant to clear something.
    fn is_filler(self, value: &Value) -> bool {
        match self.effect {
            Effect::Reads => value.is_null() || value == "",
            Effect::Undeclared => value.is_null(),
            Effect::Writes => false,
        }
    }

    fn fit_value(self, value: &mut Value, branches: &[&'a Schema], level: usize) {
        if level == MAX_LEVELS {
            return;
        }
        let is_taken = |value: &Value| branches.iter().any(|branch| takes(branch, value));
        if !is_taken(value)
            && let Some(reading) = readings(value).find(is_taken)
        {
            *value = reading;
        }
        let mut taking = branches.iter().filter(|branch| takes(branch, value));
        let (Some(schema), None) = (taking.next(), taking.next()) else { return };
        match value {
            Value::Object(object) => self.fit_object(object, schema, level + 1),
            Value::Array(items) if !schema.contains_key("prefixItems") => {
                if let Some(branches) = schema.get("items").and_then(|it| self.branches(it)) {
                    for item in items {
                        self.fit_value(item, &branches, level + 1);
                    }
                }
            }
            Value::String(text) => fit_case(text, schema),
            _ => {}
        }
    }

    /// The typed schemas of which a value must fit one. None if it may be anything, or that is unclear.
    fn branches(self, schema: &'a Value) -> Option<Vec<&'a Schema>> {
        let (mut typed, mut open) = (Vec::new(), vec![schema.as_object()?]);
        for _ in 0..MAX_BRANCHES {
            let Some(node) = open.pop() else { return Some(typed) };
            let list = |key| node.get(key).and_then(Value::as_array);
            if node.contains_key("type") {
                typed.push(node);
            } else if let Some(reference) = node.get("$ref") {
                let path = reference.as_str()?.strip_prefix("#/")?;
                let (first, rest) = path.split_at(path.find('/')?);
                open.push(self.root.get(first)?.pointer(rest)?.as_object()?);
            } else {
                let only = list("allOf").filter(|parts| parts.len() == 1);
                for branch in
                    list("anyOf").or(list("oneOf")).or(only).filter(|it| !it.is_empty())?
                {
                    open.push(branch.as_object()?);
                }
            }
        }
        None
    }
}

/// Whether `value` has one of the schema's types. A type that we do not know takes anything.
fn takes(schema: &Schema, value: &Value) -> bool {
    let has = |kind: &Value| match kind.as_str().unwrap_or_default() {
        "string" => value.is_string(),
        "number" => value.is_number(),
        "integer" => value.is_i64() || value.is_u64(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => true,
    };
    let is_nullable = value.is_null() && schema.get("nullable").is_some_and(|it| it == true);
    is_nullable
        || schema
            .get("type")
            .is_some_and(|it| it.as_array().map_or_else(|| has(it), |all| all.iter().any(has)))
}

/// What else `value` could mean, the likeliest first.
fn readings(value: &Value) -> impl Iterator<Item = Value> + use<> {
    let whole = |number: &Value| {
        Some(
            format!("{}", number.as_f64().filter(|it| it.abs() < 1e15)?)
                .parse::<i64>()
                .ok()?
                .into(),
        )
    };
    let alone = || Some(Value::Array(vec![value.clone()]));
    let readings = match value {
        Value::String(text) => {
            let text = text.trim();
            let word = ["true", "false"].into_iter().find(|it| it.eq_ignore_ascii_case(text));
            let parsed = Some(word.unwrap_or(text))
                .filter(|json| !json_depth::exceeds(json, MAX_LEVELS))
                .and_then(|json| serde_json::from_str::<Value>(json).ok())
                // A longer run of digits would lose some as a fraction.
                .filter(|it| !it.is_f64() || text.contains(['.', 'e', 'E']));
            // It may be a list that is written in some other way, or stand for none.
            let is_one_item = !text.contains(|c: char| c.is_whitespace() || ",;[".contains(c))
                && !["", "none", "null"].iter().any(|it| it.eq_ignore_ascii_case(text));
            [parsed.clone(), parsed.as_ref().and_then(whole), is_one_item.then(alone).flatten()]
        }
        // 1.10 and 1.1 are the same number, and not the same text.
        Value::Number(number) if number.is_f64() => [whole(value), alone(), None],
        Value::Number(_) => [Some(value.to_string().into()), alone(), None],
        Value::Bool(_) => [Some(value.to_string().into()), None, None],
        Value::Object(fields) if !fields.is_empty() => [alone(), None, None],
        Value::Null | Value::Array(_) | Value::Object(_) => [None, None, None],
    };
    readings.into_iter().flatten()
}

fn fit_case(text: &mut String, schema: &Schema) {
    let choices = schema.get("enum").and_then(Value::as_array).into_iter().flatten();
    let mut alike = choices.filter_map(Value::as_str).filter(|it| it.eq_ignore_ascii_case(text));
    if let (Some(choice), None) = (alike.next(), alike.next()) {
        *text = choice.into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fitted(schema: &Value, value: &Value) -> Option<Value> {
        fitted_for(Effect::Reads, schema, value)
    }

    fn fitted_for(effect: Effect, schema: &Value, value: &Value) -> Option<Value> {
        let definitions =
            json!({ "count": { "type": "integer" }, "loop": { "$ref": "#/$defs/loop" } });
        let root = json!({ "properties": { "a": schema }, "$defs": definitions });
        let mut arguments = parse(&json!({ "a": value }).to_string()).unwrap();
        fit(&mut arguments, root.as_object().unwrap(), effect);
        arguments.remove("a")
    }

    #[test]
    fn a_value_with_one_reading_gets_it() {
        let of = |kind| json!({ "type": kind });
        let integers = json!({ "type": "array", "items": of("integer") });
        let cases = [
            (of("integer"), json!(" 5"), json!(5)),
            (of("integer"), json!(5.0), json!(5)),
            (of("integer"), json!("5.0"), json!(5)),
            (of("number"), json!("-0.5"), json!(-0.5)),
            (of("boolean"), json!("False"), json!(false)),
            (of("string"), json!(12_345), json!("12345")),
            (integers.clone(), json!("[\"1\", 2]"), json!([1, 2])),
            (integers, json!("7"), json!([7])),
            (
                json!({ "type": "object", "properties": { "b": of("integer") } }),
                json!("{\"b\": \"1\"}"),
                json!({ "b": 1 }),
            ),
            (json!({ "anyOf": [{ "$ref": "#/$defs/count" }, of("null")] }), json!("5"), json!(5)),
            (json!({ "type": ["integer", "null"] }), json!("null"), Value::Null),
            (json!({ "type": "string", "enum": ["OPEN", "CLOSED"] }), json!("open"), json!("OPEN")),
        ];
        for (schema, value, expected) in cases {
            assert_eq!(fitted(&schema, &value), Some(expected), "{schema} {value}");
        }
        for blank in [Value::Null, json!("")] {
            assert_eq!(fitted(&of("integer"), &blank), None);
            assert_eq!(fitted_for(Effect::Writes, &of("integer"), &blank), Some(blank));
        }
    }

    #[test]
    fn a_value_that_fits_or_has_no_sure_reading_stays() {
        let of = |kind| json!({ "type": kind });
        let cases = [
            (of("string"), json!("[1]")),
            (of("string"), json!("")),
            (of("string"), json!(1.1)),
            (of("integer"), json!("007")),
            (of("integer"), json!("5.5")),
            (of("number"), json!("123456789012345678901234567890")),
            (of("boolean"), json!("yes")),
            (of("array"), json!("a, b")),
            (of("array"), json!("a b")),
            (of("array"), json!("None")),
            (of("array"), json!(false)),
            (of("array"), json!({})),
            (of("array"), json!("[".repeat(50) + &"]".repeat(50))),
            (of("a type of next year"), json!("5")),
            (json!({ "type": ["string", "integer"] }), json!("5")),
            (json!({ "anyOf": [of("integer"), {}] }), json!("5")),
            (json!({ "type": "integer", "nullable": true }), Value::Null),
            (json!({ "type": "string", "enum": ["ab", "AB"] }), json!("Ab")),
            (json!({ "$ref": "#/$defs/loop" }), json!("5")),
            (json!({}), Value::Null),
        ];
        for (schema, value) in cases {
            assert_eq!(fitted(&schema, &value).as_ref(), Some(&value), "{schema}");
        }
    }
}
