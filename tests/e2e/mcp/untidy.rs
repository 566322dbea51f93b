//! Replies as servers really write them mean the same over every transport.

use serde_json::json;
use turngate_tests::mcp::{Dialect, FakeMcp, Mode, Over, Seen};

use super::{WAYS, assert_holds, assert_works, call, failure, speaking, with_kit};

const RESULT: &str = r#""result":{"content":[{"type":"text","text":"fine"}]}"#;

#[tokio::test]
async fn an_untidy_reply_is_read() {
    let replies = [
        r#"{"id":$ID,RESULT}"#,
        r#"{"jsonrpc":"2.0","id":"$ID",RESULT}"#,
        r#"{"jsonrpc":"2.0","id":$ID.0,RESULT}"#,
        r#"{"jsonrpc":"2.0","id":$ID,RESULT,"error":null}"#,
        r#"{"jsonrpc":"2.0","id":$ID,RESULT,"error":{"code":0,"message":""}}"#,
        r#"[{"jsonrpc":"2.0","id":$ID,RESULT}]"#,
        "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":$ID,RESULT}\r",
        "{\n  \"jsonrpc\": \"2.0\",\n  \"id\": $ID,\n  RESULT\n}",
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":"fine"}}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":"fine"}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"method":"fine","score":NaN}}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"error":"fine"}"#,
        r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":"E1","message":"fine"}}"#,
    ];
    for (over, dialect) in WAYS {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, over, json!({})).await;
        for reply in replies {
            let result =
                call(&scene, "kit__run", json!({ "raw": reply.replace("RESULT", RESULT) })).await;
            assert!(result.contains("fine"), "{over:?} {dialect:?} {reply}: {result}");
            assert_eq!(
                result.contains("error"),
                !reply.to_lowercase().contains("result"),
                "{result}"
            );
        }
    }
}

/// The call's allowance is longer than the test's patience.
#[tokio::test]
async fn an_unreadable_reply_fails_at_once() {
    for (over, dialect) in WAYS {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, over, json!({ "timeout": "1h" })).await;
        for reply in [
            r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"te"#,
            r#"{"result":{"text":"a "quoted" word"},"jsonrpc":"2.0","id":$ID}"#,
            r#"{"jsonrpc":"2.0","id":$ID}"#,
        ] {
            let result = call(&scene, "kit__run", json!({ "raw": reply })).await;
            assert_eq!(failure(&result), "unknown", "{over:?} {dialect:?} {reply}");
            assert_holds(&result, &["not MCP"]);
        }
        assert_works(&scene, "kit__search").await;
    }
}

#[tokio::test]
async fn capabilities_of_any_shape_do_not_keep_a_server_down() {
    for capabilities in [json!({ "tools": [] }), json!({ "tools": true }), json!([]), json!({})] {
        let kit = FakeMcp::start(Mode { capabilities: Some(capabilities), ..Mode::default() });
        assert_works(&with_kit(&kit, Over::Stdio, json!({})).await, "kit__search").await;
    }
}

#[tokio::test]
async fn a_session_that_is_lost_under_a_successful_status_is_replaced() {
    for dialect in [Dialect::Sessions, Dialect::Plain] {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, Over::Http, json!({})).await;
        let result =
            call(&scene, "kit__run", json!({ "raw": r#"{"error":"Session not found"}"# })).await;
        assert_eq!(failure(&result), "unknown");
        assert_works(&scene, "kit__search").await;
        assert_eq!(kit.count(&Seen::Handshake), 2);
    }
}
