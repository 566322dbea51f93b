//! `turngate audit`, and the same calls in `explain`.

use serde_json::{Value, json};
use turngate_tests::journal::restore_format_1;
use turngate_tests::mcp::{FakeMcp, Mode};
use turngate_tests::{ALICE, Answer, BOB, FakeChat, FakeModel, FakeTelegram, Room};

use crate::storage::eventually;

type Scene = turngate_tests::Scene<FakeTelegram>;

/// Alice searches, Bob searches with a secret, and Alice's write waits for the guard until Bob approves it.
async fn after_three_calls(kit: &FakeMcp) -> Scene {
    let model = FakeModel::start(|asked| match asked.last_said().split_once(' ') {
        Some((tool, query)) if asked.results().is_empty() => {
            Answer::call(&format!("kit__{tool}"), json!({ "query": query }))
        }
        _ => Answer::text("done"),
    });
    let settings = json!({
        "guard": { "untrusted": ["kit__search"] },
        "telegram": { "admins": { "users": [BOB.0] } },
    });
    let mut scene = Scene::with_kit(kit, model, settings).await;
    let chat = &scene.chat;
    chat.ask(ALICE, Room::Group, "search page").await;
    chat.ask(BOB, Room::Direct(BOB), &format!("search {}\u{1b}[2J\u{202e}", FakeModel::KEY)).await;
    chat.ask(ALICE, Room::Group, "write plan").await;
    let waits = async || scene.gateway.shown("audit -n 1").await.contains("waiting");
    eventually("the waiting call", waits).await;
    assert_eq!(chat.press(BOB, "Approve").await, "Approved.");
    chat.reads(Room::Group, |all| all.len() == 3 && all[2] == "done").await;
    assert!(scene.gateway.stop().await.success());
    scene
}

async fn tools(scene: &Scene, filters: &str) -> Vec<Value> {
    let calls = scene.gateway.data(&format!("audit {filters}")).await;
    calls.as_array().expect("a list").iter().map(|call| call["tool"].clone()).collect()
}

#[tokio::test]
async fn calls_are_listed_and_filtered_with_the_gateway_stopped() {
    let scene = after_three_calls(&FakeMcp::start(Mode::default())).await;
    let write = &scene.gateway.data("audit").await[0];
    let after = ["the output of kit__search"];
    for (field, value) in [
        ("tool", json!("kit__write")),
        ("person", json!(format!("telegram:{}", ALICE.0))),
        ("name", json!(ALICE.name())),
        ("agent", json!("default")),
        ("arguments", json!({ "query": "plan" })),
        ("outcome", json!("done")),
        (
            "approval",
            json!({ "approved": true, "by": BOB.0.to_string(), "name": BOB.name(), "after": after }),
        ),
    ] {
        assert_eq!(write[field], value, "{write:#}");
    }
    let (search, write) = ("kit__search", "kit__write");
    for (filters, expected) in [
        ("--since 1h".into(), &[write, search, search][..]),
        ("--since 1ms".into(), &[]),
        ("-n 2".into(), &[write, search]),
        ("--tool search".into(), &[search, search]),
        ("--tool kit__w*".into(), &[write]),
        (format!("--person {}", ALICE.0), &[write, search]),
        (format!("--person telegram:{} --tool write", BOB.0), &[]),
    ] {
        assert_eq!(tools(&scene, &filters).await, expected, "{filters}");
    }

    let explained = scene.gateway.shown("explain").await;
    assert!(explained.contains("plan") && explained.contains(&BOB.name()), "{explained}");
    assert_eq!(scene.gateway.data("explain").await["tool_calls"][0]["approval"]["approved"], true);
}

#[tokio::test]
async fn arguments_show_no_secret_and_steer_no_terminal_even_without_the_configuration() {
    let scene = after_three_calls(&FakeMcp::start(Mode::default())).await;
    scene.gateway.edit_config(|config| config["model"]["api_key"] = "${UNSET_KEY}".into());
    let explain = format!("explain --session telegram:{}", BOB.0);
    for line in ["audit", "audit --json", &explain, &format!("{explain} --json")] {
        let shown = scene.gateway.shown(line).await;
        assert!(shown.contains("[redacted]") && !shown.contains(FakeModel::KEY), "{shown}");
        assert!(!shown.contains(['\u{1b}', '\u{202e}']), "{shown:?}");
    }
}

#[tokio::test]
async fn the_first_releases_calls_are_listed() {
    let mut scene = Scene::start(FakeModel::echo(), json!({})).await;
    scene.gateway.stop().await;
    assert_eq!(scene.gateway.shown("audit").await.trim(), "The journal has no calls.");
    let data = scene.gateway.folder().join("data");
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::create_dir(&data).unwrap();
    restore_format_1(&data);
    let calls = scene.gateway.data("audit --tool kit__write").await;
    let outcomes = calls.as_array().unwrap().iter().map(|it| (&it["arguments"], &it["outcome"]));
    assert!(
        outcomes.clone().any(|it| it == (&json!({ "fate": "lost" }), &json!("unknown"))),
        "{calls:#}"
    );
    assert!(
        outcomes.clone().any(|it| it == (&json!({ "seconds": 15 }), &json!("done"))),
        "{calls:#}"
    );
}
