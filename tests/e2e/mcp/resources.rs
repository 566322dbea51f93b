//! `read_resource`.

use serde_json::json;
use turngate_tests::mcp::{FakeMcp, Mode, Over};

use super::{
    Scene, WAYS, assert_holds, call, failure, obedient_model, offered, speaking, with_kit,
};

#[tokio::test]
async fn resources_are_listed_and_read() {
    for (over, dialect) in WAYS {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, over, json!({ "resources": true })).await;
        for (arguments, words) in [
            (json!({}), ["note://plan", "The plan"]),
            (json!({ "uri": "note://plan" }), ["note://plan", "Ship on Monday"]),
            (json!({ "uri": "note://plan", "server": "kit" }), ["note://plan", "Ship on Monday"]),
            (json!({ "uri": "note://plan", "server": "kat" }), ["must be one of", "kit"]),
            (json!({ "uri": "note://other" }), ["error", "Resource not found"]),
        ] {
            assert_holds(&call(&scene, "read_resource", arguments).await, &words);
        }
    }
}

#[tokio::test]
async fn resources_are_for_those_who_may_use_their_server() {
    for keys in [json!({}), json!({ "resources": true, "access": "admins" })] {
        let kit = FakeMcp::start(Mode::default());
        let scene = with_kit(&kit, Over::Http, keys).await;
        assert!(!offered(&scene).await.contains(&"read_resource".into()));
        let result = call(&scene, "read_resource", json!({ "uri": "note://plan" })).await;
        assert_eq!(failure(&result), "invalid");
    }
}

#[tokio::test]
async fn a_resource_is_untrusted_if_its_server_is() {
    for (untrusted, outcome) in [("kit__search", "found it"), ("kit__*", "denied")] {
        let kit = FakeMcp::start(Mode::default());
        let settings = json!({
            "guard": { "untrusted": [untrusted] },
            "mcp_servers": { "kit": { "resources": true, "approvers": "admins" } },
        });
        let scene = Scene::with_kit(&kit, obedient_model(), settings).await;
        call(&scene, "read_resource", json!({ "uri": "note://plan" })).await;
        assert_holds(&call(&scene, "kit__write", json!({ "query": "it" })).await, &[outcome]);
    }
}
