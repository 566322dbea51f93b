//! A server's reply as text and files for the model. It is read as plain JSON, so that one
//! unfamiliar part does not cost the rest.

use rmcp::model::{ErrorData, ServerResult};
use serde_json::Value;
use turngate_gateway::tools::{Called, Output};

use crate::files::Files;

pub(crate) fn result(result: &ServerResult) -> Called {
    let result = match serde_json::to_value(result) {
        Ok(result) => result,
        Err(error) => return Called::Unknown(format!("the reply could not be read: {error}")),
    };
    match result["resultType"].as_str() {
        None | Some("complete") => {
            let mut files = Files::default();
            let text = text(&result, &mut files);
            let is_error = result["isError"] == true;
            Called::Done(Output {
                text,
                more_chars: 0,
                is_error,
                media: files.0,
                raw: Some(result.to_string().into()),
            })
        }
        Some("input_required") => Called::Done(failure(
            "The tool stopped to ask for more input, which cannot be given here.".into(),
        )),
        Some(kind) => Called::Unknown(format!("the server sent a {kind} in place of a result")),
    }
}

pub(crate) fn error(error: &ErrorData) -> Output {
    let data = error.data.as_ref().map(|data| format!("\n{data}")).unwrap_or_default();
    failure(format!("{} (error {}){data}", error.message, error.code.0))
}

fn failure(text: String) -> Output {
    Output { text, is_error: true, ..Output::default() }
}

fn text(result: &Value, files: &mut Files) -> String {
    let mut parts: Vec<_> = match &result["content"] {
        Value::Null => Vec::new(),
        Value::Array(blocks) => blocks.iter().map(|it| block(it, files)).collect(),
        lone => vec![block(lone, files)],
    };
    let structured = &result["structuredContent"];
    // Some servers copy their blocks there, base64 and all.
    let copies_blocks = structured.as_object().is_some_and(|wrapper| {
        wrapper.len() == 1 && wrapper.values().all(|inner| *inner == result["content"])
    }) && !parts.is_empty();
    if !structured.is_null() && !copies_blocks && !repeats(structured, &parts) {
        parts.push(structured.to_string());
    }
    parts.retain(|part| !part.trim().is_empty());
    parts.join("\n")
}

fn block(block: &Value, files: &mut Files) -> String {
    let resource = &block["resource"];
    match (block["type"].as_str(), block["text"].as_str().or(block.as_str())) {
        (_, Some(text)) => text.into(),
        (Some(kind @ ("image" | "audio")), _) => file(kind, block, "data", files),
        (Some("resource_link"), _) => {
            format!("[link: {}]", fields(block, &["uri", "name", "mimeType", "description"]))
        }
        (Some("resource"), _) => match resource["text"].as_str() {
            Some(text) => format!("[resource: {}]\n{text}", fields(resource, &["uri"])),
            None => file("resource", resource, "blob", files),
        },
        _ => block.to_string(),
    }
}

/// Keeps the file whose data is under `key`, and names it or says why it is left out.
fn file(kind: &str, holder: &Value, key: &str, files: &mut Files) -> String {
    let uri = holder["uri"].as_str();
    match files.keep(holder[key].as_str().unwrap_or_default(), uri) {
        Ok(file) => {
            let source = uri.map(|uri| format!(", from {uri}")).unwrap_or_default();
            format!("[{kind}: {}{source}]", file.name)
        }
        Err(reason) => {
            format!("[{kind}, not shown, as {reason}: {}]", fields(holder, &["uri", "mimeType"]))
        }
    }
}

fn fields(object: &Value, keys: &[&str]) -> String {
    keys.iter().filter_map(|key| object[key].as_str()).collect::<Vec<_>>().join(", ")
}

/// Servers should send structured content as text too, and SDKs wrap what is no object in one key.
/// The model need not pay for both.
fn repeats(structured: &Value, parts: &[String]) -> bool {
    let says = |part: &String, value: &Value| {
        value == part || serde_json::from_str::<Value>(part).is_ok_and(|said| said == *value)
    };
    parts.iter().any(|part| says(part, structured))
        || match structured {
            Value::Object(wrapper) if wrapper.len() == 1 => {
                wrapper.values().all(|inner| repeats(inner, parts))
            }
            Value::Array(items) if !items.is_empty() && items.len() == parts.len() => {
                parts.iter().zip(items).all(|(part, item)| says(part, item))
            }
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render(reply: Value) -> Called {
        match result(&serde_json::from_value(reply).unwrap()) {
            Called::Done(output) => Called::Done(Output { raw: None, ..output }),
            other => other,
        }
    }

    fn done(text: &str) -> Called {
        Called::Done(Output {
            media: Vec::new(),
            text: text.into(),
            is_error: false,
            raw: None,
            more_chars: 0,
        })
    }

    #[test]
    fn every_kind_of_content_is_told() {
        let mut content = vec![
            json!({"type": "text", "text": "hello"}),
            json!({"type": "audio", "data": "", "mimeType": "audio/wav"}),
            json!({"type": "resource_link", "uri": "file:///a", "name": "a"}),
            json!({"type": "resource", "resource": {"uri": "file:///b", "text": "inside"}}),
            json!({"type": "resource", "resource": {"uri": "file:///c", "blob": "?"}}),
        ];
        let text = "hello\n[audio, not shown, as it is empty: audio/wav]\n\
                    [link: file:///a, a]\n[resource: file:///b]\ninside\n\
                    [resource, not shown, as its data is not base64: file:///c]";
        assert_eq!(render(json!({"content": content})), done(text));

        content.push(json!({"type": "hologram"}));
        let text = format!("{text}\n{{\"type\":\"hologram\"}}");
        assert_eq!(render(json!({"content": content})), done(&text));
        assert_eq!(render(json!({"content": content, "resultType": "complete"})), done(&text));
    }

    #[test]
    fn images_and_documents_are_kept_and_named() {
        let content = json!([
            {"type": "image", "data": "/9j/", "mimeType": "image/png"},
            {"type": "resource", "resource": {"uri": "file:///tax.pdf", "blob": "JVBERg=="}},
        ]);
        let reply = json!({"content": content, "structuredContent": {"content": content}});
        let Called::Done(output) = render(reply) else { panic!("no result") };
        assert_eq!(output.text, "[image: file.jpg]\n[resource: tax.pdf, from file:///tax.pdf]");
        let kinds: Vec<_> = output.media.iter().map(|file| &file.mime).collect();
        assert_eq!(kinds, ["image/jpeg", "application/pdf"]);
    }

    #[test]
    fn structured_content_is_told_once() {
        for (texts, structured, expected) in [
            (vec![], json!({"n": 1}), r#"{"n":1}"#),
            (vec!["found one"], json!({"n": 1}), "found one\n{\"n\":1}"),
            (vec![r#"{ "n": 1 }"#], json!({"n": 1}), r#"{ "n": 1 }"#),
            (vec!["plain"], json!({"result": "plain"}), "plain"),
            (vec!["a", "2"], json!({"result": ["a", 2]}), "a\n2"),
            (vec![], json!({"result": []}), r#"{"result":[]}"#),
        ] {
            let content: Vec<_> =
                texts.iter().map(|t| json!({"type": "text", "text": t})).collect();
            let reply = json!({"content": content, "structuredContent": structured});
            assert_eq!(render(reply), done(expected));
        }
    }

    #[test]
    fn emptiness_and_failure_are_plain() {
        assert_eq!(render(json!({})), done(""));
        for reply in [
            json!({"content": [], "isError": true}),
            json!({"resultType": "input_required", "requestState": "x"}),
        ] {
            assert!(matches!(render(reply), Called::Done(Output { is_error: true, .. })));
        }
    }
}
