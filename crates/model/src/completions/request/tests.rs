use std::sync::Arc;

use turngate_gateway::types::{Effect, Item, Reply, ToolCall};

use super::*;
use crate::calls::MAX_NAME_CHARS;

const BARE: ModelRequest<'_> = ModelRequest {
    system: "",
    history: &[],
    tools: &[],
    may_call: true,
    has_fallback: false,
    upload: None,
};

fn body(params: Value, request: ModelRequest<'_>) -> Value {
    let template = Template::new("m".into(), serde_json::from_value(params).unwrap());
    let dialect = Dialect::of(&"http://127.0.0.1".parse().unwrap(), "m");
    serde_json::to_value(template.fill(request, &dialect)).unwrap()
}

fn tool(schema: Value) -> Arc<Tool> {
    Arc::new(Tool {
        name: "s__find".into(),
        server: "s".into(),
        remote_name: "find".into(),
        description: "Finds.".into(),
        schema: Arc::new(serde_json::from_value(schema).unwrap()),
        hint: Effect::Undeclared,
        is_open_world: None,
    })
}

fn said(text: &str) -> Item {
    Item::Assistant(Arc::new(Reply { text: text.into(), ..Reply::default() }))
}

fn called(name: &str, arguments: &str) -> Item {
    let call = ToolCall { id: "c1".into(), name: name.into(), arguments: arguments.into() };
    Item::Assistant(Arc::new(Reply { calls: vec![call], ..Reply::default() }))
}

#[test]
fn a_conversation_with_tools() {
    let schema = json!({ "type": "object", "properties": { "q": { "type": "string" } } });
    let history = [
        Item::User("hi".into()),
        called("s__find", r#"{"q": "x"}"#),
        Item::Result { call_id: "c1".into(), content: "found".into() },
        said(" \n"),
        said("there"),
    ];
    let tools = [tool(schema.clone())];
    let request = ModelRequest {
        system: "Be brief.",
        history: &history,
        tools: &tools,
        may_call: true,
        has_fallback: false,
        upload: None,
    };
    let function = json!({ "name": "s__find", "arguments": r#"{"q": "x"}"# });
    let call = json!({ "type": "function", "id": "c1", "function": function });
    let definition = json!({ "name": "s__find", "description": "Finds.", "parameters": schema });
    let expected = json!({
        "model": "m",
        "stream": true,
        "stream_options": { "include_usage": true },
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": "hi" },
            { "role": "assistant", "content": null, "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "c1", "content": "found" },
            { "role": "assistant", "content": "there" },
        ],
        "tools": [{ "type": "function", "function": definition }],
    });
    assert_eq!(body(json!({}), request), expected);
}

#[test]
fn bad_calls_in_history_are_repaired() {
    let sent = |name: &str, arguments| {
        let body = body(json!({}), ModelRequest { history: &[called(name, arguments)], ..BARE });
        body["messages"][0]["tool_calls"][0]["function"].clone()
    };
    for arguments in ["", "null", "[1]", "\"{}\"", "{\"q\":", "{}{}", "{'q': 1}"] {
        assert_eq!(sent("f", arguments)["arguments"], "{}", "{arguments}");
    }
    assert_eq!(sent("", "{}")["name"], "unnamed");
    assert_eq!(sent("a.b c<|語-_", "{}")["name"], "a_b_c___-_");
    assert_eq!(sent(&"n".repeat(99), "{}")["name"], "n".repeat(MAX_NAME_CHARS));
}

#[test]
fn every_schema_is_an_object_with_properties() {
    for schema in [json!({}), json!({ "type": "object" }), json!({ "properties": null })] {
        let body = body(json!({}), ModelRequest { tools: &[tool(schema)], ..BARE });
        let expected = json!({ "type": "object", "properties": {} });
        assert_eq!(body["tools"][0]["function"]["parameters"], expected);
    }
}

#[test]
fn the_gateway_has_the_last_word_on_calling() {
    let params = json!({ "tool_choice": "required", "parallel_tool_calls": false });
    let tools = [tool(json!({}))];
    for (may_call, choice) in [(true, "required"), (false, "none")] {
        let with_tools = body(params.clone(), ModelRequest { tools: &tools, may_call, ..BARE });
        assert_eq!(with_tools["tool_choice"], choice);
        assert_eq!(with_tools["parallel_tool_calls"], false);
        let without = body(params.clone(), ModelRequest { may_call, ..BARE });
        for key in ["tools", "tool_choice", "parallel_tool_calls"] {
            assert_eq!(without.get(key), None, "{key}");
        }
    }
}

#[test]
fn params_add_replace_and_remove_fields() {
    let params = json!({ "top_p": 0.5, "stream_options": null, "model": "x", "tools": [1] });
    let expected = json!({ "model": "m", "top_p": 0.5, "stream": true, "messages": [] });
    assert_eq!(body(params, BARE), expected);
    let expected = json!({ "model": "m", "stream": false, "messages": [] });
    assert_eq!(body(json!({ "stream": false }), BARE), expected);
}

#[test]
fn mistrals_own_api_gets_documents_in_its_form_and_no_stream_options() {
    let media = vec![crate::fake::file("a.pdf", "application/pdf", 1)];
    let history = [Item::User(turngate_gateway::types::Content { text: "".into(), media })];
    for (host, is_mistrals) in [("api.mistral.ai", true), ("notmistral.ai", false)] {
        let dialect = Dialect::of(&format!("https://{host}/v1").parse().unwrap(), "mistral-large");
        let template = Template::new("m".into(), Map::new());
        let body = json!(template.fill(ModelRequest { history: &history, ..BARE }, &dialect));
        assert_eq!(body["messages"][0]["content"][0]["document_url"].is_string(), is_mistrals);
        assert_eq!(body["stream_options"].is_null(), is_mistrals);
    }
}
