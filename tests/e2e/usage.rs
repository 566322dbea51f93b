//! `turngate usage`.

use serde_json::{Value, json};
use turngate_tests::mcp::{FakeMcp, Mode};
use turngate_tests::process::has;
use turngate_tests::{ALICE, Answer, BOB, FakeChat, FakeModel, FakeTelegram, Room, Turngate};

type Scene = turngate_tests::Scene<FakeTelegram>;

/// Each row's key, turns and calls.
async fn rows(gateway: &Turngate, options: &str) -> Value {
    let report = gateway.data(&format!("usage {options}")).await;
    let rows = report["rows"].as_array().expect("rows").iter();
    rows.map(|row| json!([row["key"], row["turns"], row["calls"]])).collect()
}

#[tokio::test]
async fn use_is_summed_beside_a_running_gateway_and_after_it() {
    let kit = FakeMcp::start(Mode::default());
    let model = FakeModel::start(|asked| match asked.last_said() {
        "look" if asked.results().is_empty() => {
            Answer::call("kit__search", json!({ "query": "x" }))
        }
        _ => Answer::text("done"),
    });
    let settings = json!({ "mcp_servers": { "kit": { "cost": 0.25 } } });
    let mut scene = Scene::with_kit(&kit, model, settings).await;
    assert!(scene.gateway.shown("usage").await.contains("no use since"));
    scene.ask("look").await;
    scene.ask("hello").await;
    scene.ask("/help").await;
    scene.chat.ask(BOB, Room::Direct(BOB), "hello").await;
    let [alice, bob] = [ALICE, BOB].map(|person| format!("telegram:{}", person.0));
    let by_person = json!([[alice, 2, 1], [bob, 1, 0]]);
    assert_eq!(rows(&scene.gateway, "--since 1h").await, by_person);

    scene.gateway.stop().await;
    let gateway = &scene.gateway;
    assert_eq!(rows(gateway, "--since 2020-01-31").await, by_person);
    assert_eq!(rows(gateway, "--by Tool").await, json!([["kit__search", 1, 1]]));
    assert_eq!(rows(gateway, "--by agent").await, json!([["default", 3, 1]]));
    assert_eq!(rows(gateway, "--since 1ms").await, json!([]));
    let text = gateway.shown("usage").await;
    for part in ["PERSON TURNS CALLS TOKENS IN TOKENS OUT COST CACHED NAME", "(total) 3 1", "0.25"]
    {
        assert!(has(&text, part), "{part:?} is not in:\n{text}");
    }
    for (options, cure) in [
        ("--since 7", "with its unit"),
        ("--since 01/02/2020", "such as 2027-01-05"),
        ("--since 2999-01-01", "has not come yet"),
        ("--by user", "person, agent, model, tool, day"),
    ] {
        let output = gateway.output(&format!("usage {options}")).await;
        let refusal = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && refusal.contains(cure), "{output:?}");
    }
}
