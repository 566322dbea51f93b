use super::*;

fn object(value: &Value) -> &Schema {
    value.as_object().unwrap()
}

#[test]
fn a_sound_schema_is_not_copied() {
    let properties = json!({ "$schema": { "type": "string", "default": { "type": "array" } } });
    let schema = json!({ "type": "object", "properties": properties });
    assert!(matches!(repair(object(&schema)), Cow::Borrowed(_)));
}

#[test]
fn branches_at_the_root_become_one_object() {
    let schema = json!({ "$schema": "x", "oneOf": [
        { "properties": { "k": { "const": "a" }, "l": { "type": "array" } }, "required": ["k", "l"] },
        { "properties": { "k": { "const": "b" } }, "required": ["k"] },
    ] });
    let expected = json!({ "type": "object", "required": ["k"], "properties": {
        "k": { "anyOf": [{ "const": "a" }, { "const": "b" }] },
        "l": { "type": "array", "items": {} },
    } });
    assert_eq!(*repair(object(&schema)), *object(&expected));
}

#[test]
fn gemini_gets_references_written_out() {
    let level = json!({ "anyOf": [{ "$ref": "#/$defs/l" }, { "type": "null" }] });
    let definitions = json!({ "l": { "type": "integer", "enum": [1, 2] } });
    let schema =
        json!({ "properties": { "a": level }, "required": ["a", "b"], "$defs": definitions });
    let level = json!({ "type": "integer", "nullable": true, "description": "One of [1,2]." });
    let expected = json!({ "type": "object", "properties": { "a": level }, "required": ["a"] });
    assert_eq!(repair_for_gemini(object(&schema)), *object(&expected));
}

#[test]
fn references_that_double_at_each_step_stay_small() {
    let next = |n: usize| json!({ "$ref": format!("#/$defs/{}", n + 1) });
    let step = |n: usize| (n.to_string(), json!({ "anyOf": [next(n), next(n)] }));
    let definitions: Schema = (1..60).map(step).collect();
    let schema =
        json!({ "allOf": [next(0)], "properties": { "a": next(0) }, "$defs": definitions });
    assert!(Value::from(repair_for_gemini(object(&schema))).to_string().len() < 20_000);
}

#[test]
fn keywords_that_would_be_refused_go() {
    let schema = json!({ "required": ["a", "b", "a"], "anyOf": [{ "title": "t" }], "properties": {
        "a": { "minimum": 0, "exclusiveMinimum": true, "maxLength": "9", "multipleOf": 0 },
        "b": { "$ref": "#/$defs/missing" },
        "c": { "$ref": "#/anyOf/0" },
        "d": { "$ref": "#/properties/a" },
        "e": { "$ref": "#/properties/f/items/0" },
        "f": { "items": [{}] },
    } });
    let expected = json!({ "type": "object", "required": ["a", "b"], "properties": {
        "a": { "minimum": 0 }, "b": {}, "c": {}, "d": { "$ref": "#/properties/a" }, "e": {}, "f": {},
    } });
    assert_eq!(*repair(object(&schema)), *object(&expected));
}

#[test]
fn gemini_gets_no_constraining_branch_and_no_empty_choice() {
    let schema = json!({ "properties": {
        "a": { "type": "integer", "anyOf": [{ "minimum": 5 }, { "maximum": 1 }] },
        "b": { "enum": ["", "x"] },
    } });
    let expected = json!({ "type": "object", "properties": {
        "a": { "type": "integer" },
        "b": { "type": "string", "description": r#"One of ["","x"]."# },
    } });
    assert_eq!(repair_for_gemini(object(&schema)), *object(&expected));
}

#[test]
fn for_gemini_a_tuple_and_an_untyped_value_keep_their_types() {
    let pair =
        json!({ "type": "array", "prefixItems": [{ "type": "integer" }, { "type": "string" }] });
    let schema = json!({ "type": "object", "properties": { "pair": pair, "any": {} } });
    let repaired = json!(repair_for_gemini(schema.as_object().unwrap()));
    assert_eq!(repaired["properties"]["pair"]["items"]["anyOf"], pair["prefixItems"]);
    assert_eq!(repaired["properties"]["any"]["anyOf"][1]["type"], "number");
}
