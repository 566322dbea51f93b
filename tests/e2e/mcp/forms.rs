//! A server's form reaches the person as questions, in each revision of the protocol.

use serde_json::{Value, json};
use turngate_tests::mcp::{Dialect, FakeMcp, Mode, Over};

use super::{WAYS, assert_holds, call, speaking, with_kit};

fn form(properties: &Value) -> Value {
    let schema = json!({ "type": "object", "properties": properties, "required": ["city"] });
    json!({ "form": { "message": "Where to?", "requestedSchema": schema } })
}

#[tokio::test]
async fn the_persons_answers_reach_the_server() {
    // A response in plain JSON has no room for a request.
    for (over, dialect) in WAYS.into_iter().filter(|way| way.1 != Dialect::Plain) {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, over, json!({})).await;
        let classes = json!([{ "const": 1, "title": "First" }, { "const": 2, "title": "Second" }]);
        let fields = json!({ "city": { "type": "string" }, "class": { "oneOf": classes } });
        let question = scene.ask(&json!([["kit__run", form(&fields)]]).to_string()).await;
        assert_holds(&question, &["kit", "Where to?", "city"]);
        scene.say("Oslo");
        scene.posts(3).await;
        scene.say("second");
        let result = scene.model.requests.nth(1).await.results()[0].to_owned();
        let expected = json!({ "action": "accept", "content": { "city": "Oslo", "class": 2 } });
        assert_eq!(result, expected.to_string(), "{over:?} {dialect:?}");
    }
}

#[tokio::test]
async fn what_a_chat_cannot_ask_is_declined() {
    let kit = FakeMcp::start(Mode::default());
    let scene = with_kit(&kit, Over::Stdio, json!({})).await;
    let link =
        json!({ "form": { "mode": "url", "message": "Log in", "url": "http://127.0.0.1/" } });
    for arguments in [link, form(&json!({ "city": { "type": "object" } }))] {
        assert_eq!(call(&scene, "kit__run", arguments).await, r#"{"action":"decline"}"#);
    }
}
