//! Elicitation: a server's form as questions for a person, and their answers as its result.

use serde_json::{Value, json};
use tracing::info;
use turngate_gateway::ports::Questions;
use turngate_gateway::types::{Bounds, Field, FieldKind, Form, FormAnswer, Tool};
use turngate_gateway::util::raw_json::{items, members, pick, string};

pub(crate) const METHOD: &str = "elicitation/create";

/// `params` is the JSON of the request's parameters.
pub(crate) async fn ask(questions: &Questions, tool: &Tool, params: &str) -> FormAnswer {
    let Some(form) = read(params) else {
        info!(
            tool = tool.name,
            "declined a request for input that cannot be put as questions in a chat"
        );
        return FormAnswer::Declined;
    };
    questions.ask(form).await
}

pub(crate) fn result(answer: FormAnswer) -> Value {
    match answer {
        FormAnswer::Accepted(content) => json!({ "action": "accept", "content": content }),
        FormAnswer::Declined => json!({ "action": "decline" }),
        FormAnswer::Cancelled => json!({ "action": "cancel" }),
    }
}

/// None for one that sends the person to a URL, or that needs what cannot be asked.
fn read(params: &str) -> Option<Form> {
    let [mode, message, schema] = pick(params, ["mode", "message", "requestedSchema"]);
    if mode.is_some_and(|mode| mode != "\"form\"") {
        return None;
    }
    let [properties, required] = pick(schema.unwrap_or_default(), ["properties", "required"]);
    let required: Vec<_> = items(required.unwrap_or_default()).filter_map(string).collect();
    let mut fields = Vec::new();
    for (name, schema) in members(properties.unwrap_or_default()) {
        let schema: Value = serde_json::from_str(schema).ok()?;
        let is_required = required.contains(&name);
        let Some(kind) = kind(&schema) else {
            if is_required {
                return None;
            }
            continue;
        };
        let title = schema["title"].as_str().unwrap_or(&name);
        let label =
            schema["description"].as_str().map_or(title.into(), |more| format!("{title}: {more}"));
        let default = schema.get("default").filter(|it| !it.is_null()).cloned();
        fields.push(Field { name: name.into(), label, kind, is_required, default });
    }
    Some(Form { message: string(message?)?.into(), fields })
}

fn kind(schema: &Value) -> Option<FieldKind> {
    let bounds =
        |min: &str, max: &str| Bounds { min: schema[min].as_f64(), max: schema[max].as_f64() };
    if let Some(choices) = choices(schema) {
        return Some(FieldKind::Choice(choices));
    }
    Some(match schema["type"].as_str() {
        Some("boolean") => FieldKind::YesNo,
        Some("string") => FieldKind::Text(bounds("minLength", "maxLength")),
        Some("number") => FieldKind::Number(bounds("minimum", "maximum")),
        Some("integer") => FieldKind::WholeNumber(bounds("minimum", "maximum")),
        // A chat has no boxes to tick, so one of the choices makes the list.
        Some("array") if schema["minItems"].as_u64() <= Some(1) => {
            let alone = |(label, value)| (label, json!([value]));
            FieldKind::Choice(choices(&schema["items"])?.into_iter().map(alone).collect())
        }
        // Pydantic writes an optional field as this or null.
        None => schema["anyOf"].as_array()?.iter().find_map(kind)?,
        Some(_) => return None,
    })
}

/// Each value after its label.
fn choices(schema: &Value) -> Option<Vec<(String, Value)>> {
    let choice = |title: &Value, value: &Value| {
        let label =
            [title, value].into_iter().filter_map(Value::as_str).find(|it| !it.trim().is_empty());
        (label.map_or_else(|| value.to_string(), String::from), value.clone())
    };
    let choices: Vec<_> = if let Some(values) = schema["enum"].as_array() {
        (0..).zip(values).map(|(at, value)| choice(&schema["enumNames"][at], value)).collect()
    } else {
        let titled = schema["oneOf"].as_array().or(schema["anyOf"].as_array())?;
        titled.iter().filter_map(|it| Some(choice(&it["title"], it.get("const")?))).collect()
    };
    if choices.is_empty() { None } else { Some(choices) }
}
