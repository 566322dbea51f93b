//! Servers that are slow, absent, odd or wrongly set up.

use serde_json::json;
use tokio_util::sync::CancellationToken;
use turngate_tests::log::PATIENCE;
use turngate_tests::mcp::{Dialect, FakeMcp, Mode, Over, Seen};

use super::{
    WAYS, assert_holds, assert_works, call, connected, entry, failure, lines_with, offered,
    speaking, start, with_kit,
};

fn stalling(method: &'static str, release: &CancellationToken) -> FakeMcp {
    FakeMcp::start(Mode { stall: Some((method, release.clone())), ..Mode::default() })
}

#[tokio::test]
async fn hung_servers_hold_up_nobody_and_join_when_they_answer() {
    let release = CancellationToken::new();
    let (mute, vague) = (stalling("initialize", &release), stalling("tools/list", &release));
    let kit = FakeMcp::start(Mode::default());
    let patient = |server, over| entry(server, over, json!({ "connect_timeout": "1h" }));
    let scene = start(json!({
        "hung1": patient(&mute, Over::Stdio),
        "hung2": patient(&mute, Over::Http),
        "hung3": patient(&vague, Over::Stdio),
        "hung4": patient(&vague, Over::Http),
        "kit": kit.config(Over::Stdio),
    }))
    .await;
    connected(&scene, "kit").await;
    assert_works(&scene, "kit__search").await;
    assert_eq!(scene.ask("/status").await.matches("connecting").count(), 4);

    release.cancel();
    for server in ["hung1", "hung2", "hung3", "hung4"] {
        connected(&scene, server).await;
        assert_works(&scene, &format!("{server}__search")).await;
    }
}

#[tokio::test]
async fn connect_timeout_covers_the_handshake_and_the_listing() {
    for over in [Over::Stdio, Over::Http] {
        for method in ["initialize", "tools/list"] {
            let kit = stalling(method, &CancellationToken::new());
            let scene =
                start(json!({ "kit": entry(&kit, over, json!({ "connect_timeout": "200ms" })) }))
                    .await;
            scene.gateway.logged(&["WARN", "kit", "200ms", "connect_timeout"]).await;
            assert_holds(&scene.ask("/status").await, &["kit", "down", "200ms"]);
        }
    }
}

#[tokio::test]
async fn a_server_that_starts_after_the_gateway_is_found() {
    let mut kit = FakeMcp::start(Mode::default());
    kit.switch_off();
    let scene = start(json!({ "kit": kit.config(Over::Http) })).await;
    scene.gateway.logged(&["WARN", "kit", "cannot be reached"]).await;
    assert!(offered(&scene).await.is_empty());
    kit.switch_on();
    connected(&scene, "kit").await;
    assert_works(&scene, "kit__search").await;
}

#[tokio::test]
async fn a_server_that_is_down_keeps_its_tools_and_its_calls_are_not_sent() {
    for dialect in [Dialect::Sessions, Dialect::Stateless] {
        let mut kit = speaking(dialect);
        let scene = with_kit(&kit, Over::Http, json!({ "connect_timeout": "2s" })).await;
        kit.saw(1, &Seen::Listening).await;
        kit.switch_off();
        scene.gateway.logged(&["WARN", "kit", "down"]).await;
        assert_eq!(offered(&scene).await.len(), 6);
        assert_eq!(failure(&call(&scene, "kit__write", json!({ "query": "x" })).await), "not_sent");

        kit.switch_on();
        let back = |lines: &[String]| {
            lines.iter().filter(|line| line.contains("server connected")).nth(1).cloned()
        };
        scene.gateway.log.until("a second connection", back).await;
        assert_works(&scene, "kit__write").await;
        assert_eq!(kit.count(&Seen::call("write", "x")), 0);
    }
}

#[tokio::test]
async fn a_changed_list_is_read_again() {
    for (over, dialect) in WAYS.into_iter().filter(|(_, dialect)| *dialect != Dialect::Plain) {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, over, json!({})).await;
        if (over, dialect) != (Over::Stdio, Dialect::Sessions) {
            kit.saw(1, &Seen::Listening).await;
        }
        kit.set_tools(vec![json!({ "name": "fresh", "inputSchema": { "type": "object" } })]);
        scene.gateway.logged(&["tools have changed", "kit"]).await;
        assert_eq!(offered(&scene).await, ["kit__fresh"]);
        assert_eq!([Seen::Handshake, Seen::List].map(|seen| kit.count(&seen)), [1, 2]);
    }
}

#[tokio::test]
async fn odd_tools_are_renamed_or_left_out_and_the_rest_work() {
    let kit = FakeMcp::start(Mode { page: Some(2), ..Mode::default() });
    let long = "long".repeat(30);
    let names = ["get time", "get.time", "get_time", &long];
    let sound = names.map(|name| json!({ "name": name, "inputSchema": { "type": "object" } }));
    let odd = [
        json!({ "name": "bare" }),
        json!({ "name": "bare", "description": 7 }),
        json!({ "name": "bad", "inputSchema": "text" }),
        json!({ "inputSchema": {} }),
        json!(null),
    ];
    kit.set_tools(odd.into_iter().chain(sound).collect());
    let scene = start(json!({ "my kit": kit.config(Over::Stdio) })).await;
    connected(&scene, "my kit").await;

    let tools = offered(&scene).await;
    assert_eq!(tools.len(), 5, "{tools:?}");
    for tool in &tools {
        assert_eq!(call(&scene, tool, json!({})).await.trim(), "found");
    }
    assert!(names.iter().chain(&["bare"]).all(|name| kit.count(&Seen::call(name, "")) == 1));
    assert_eq!(kit.count(&Seen::List), 1);
    scene.gateway.logged(&["WARN", "left out", "count=3"]).await;
}

#[tokio::test]
async fn filters_choose_what_is_offered_and_what_may_be_called() {
    let kit = FakeMcp::start(Mode::default());
    let filters = json!({ "include": ["s*", "run", "serach"], "exclude": ["slow"] });
    let scene = with_kit(&kit, Over::Stdio, filters).await;
    assert_eq!(offered(&scene).await, ["kit__search", "kit__run"]);
    assert_eq!(failure(&call(&scene, "kit__write", json!({ "query": "x" })).await), "invalid");
    assert_eq!(kit.count(&Seen::call("write", "x")), 0);
    scene.gateway.logged(&["WARN", "include", "serach"]).await;
    assert_eq!(lines_with(&scene, "matches none"), 1);
}

#[tokio::test]
async fn each_mistake_is_named_with_its_fix_and_without_secrets() {
    let kit = FakeMcp::start(Mode::default());
    let url = kit.config(Over::Http)["url"].as_str().unwrap().to_owned();
    let secret = "hush0123456789";
    let dies = "echo starting >&2; echo \"bad key $KEY\" >&2; exit 3";
    let mistakes = [
        (
            "absent",
            json!({ "command": "no-such-server", "env": { "PATH": "/no/where" } }),
            "/no/where",
        ),
        ("homeless", json!({ "command": "sh", "cwd": "/no/folder" }), "/no/folder"),
        (
            "dying",
            json!({ "command": "sh", "args": ["-c", dies], "env": { "KEY": secret } }),
            "bad key",
        ),
        ("locked", json!({ "url": format!("{url}?key={secret}") }), "Authorization"),
        ("legacy", json!({ "url": url.replace("/mcp", "/sse") }), "legacy SSE"),
        ("astray", json!({ "url": format!("{url}/{secret}") }), "404"),
    ];
    let servers = mistakes.iter().map(|(name, entry, _)| ((*name).to_owned(), entry.clone()));
    let scene = start(servers.collect()).await;
    for (name, _, words) in &mistakes {
        scene.gateway.logged(&["WARN", name, words]).await;
    }
    let status = scene.ask("/status").await;
    assert_holds(&status, &mistakes.map(|(_, _, words)| words));
    assert!(!status.contains(secret), "{status}");
    assert_eq!(lines_with(&scene, secret), 0);
}

#[tokio::test]
async fn a_crash_loop_is_retried_but_warned_of_once() {
    let entry = json!({ "command": "sh", "args": ["-c", "echo attempt $$ >&2; exit 1"] });
    let scene = start(json!({ "kit": entry })).await;
    let attempts = |lines: &[String]| {
        let starts = lines.iter().filter(|line| line.contains("INFO") && line.contains("attempt"));
        (starts.count() >= 4).then_some(())
    };
    scene.gateway.log.until("four attempts", attempts).await;
    assert_eq!(lines_with(&scene, "MCP server is down"), 1);
}

#[tokio::test]
async fn instructions_reach_the_prompt_within_a_bound() {
    for dialect in [Dialect::Sessions, Dialect::Stateless] {
        let instructions = Some(format!("Search first. {}The end.", "And so on. ".repeat(1000)));
        let kit = FakeMcp::start(Mode { dialect, instructions, ..Mode::default() });
        let scene = with_kit(&kit, Over::Http, json!({})).await;
        scene.ask("hello").await;
        let request = scene.model.requests.all().pop().expect("a request").body.to_string();
        assert!(request.contains("Search first.") && !request.contains("The end."), "{request}");
    }
}

#[tokio::test]
async fn a_list_that_has_grown_old_is_renewed_beside_the_turns() {
    for dialect in [Dialect::Plain, Dialect::Stateless] {
        let kit = FakeMcp::start(Mode { dialect, quiet: true, ..Mode::default() });
        let scene = with_kit(&kit, Over::Http, json!({})).await;
        kit.set_tools(vec![json!({ "name": "fresh", "inputSchema": { "type": "object" } })]);
        let renewed = async {
            while offered(&scene).await != ["kit__fresh"] {
                tokio::time::sleep(PATIENCE / 200).await;
            }
        };
        tokio::time::timeout(PATIENCE, renewed).await.expect("the new list");
    }
}
