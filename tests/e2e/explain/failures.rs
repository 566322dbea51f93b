//! Each of the four failures that turngate exists to prevent is named on one screen.

use std::future::pending;

use axum::Router;
use serde_json::json;
use turngate_tests::agent::{Agent, Revision};
use turngate_tests::mcp::{FakeMcp, Mode};
use turngate_tests::{Answer, FakeModel, Server};

use super::{Scene, explains, model_that_calls, query, shows};

const TOKEN: &str = "agent-token-3c9b1d70";

#[tokio::test]
async fn endless_turn() {
    let kit = FakeMcp::start(Mode::default());
    let model = FakeModel::start(|asked| {
        let search = |it| ("kit__slow".into(), json!({ "query": it, "seconds": 2 }));
        if asked.may_call() {
            Answer::Calls(["flights", "trains", "ferries"].map(search).into())
        } else {
            Answer::Error(502, "managed tool budget exhausted".into())
        }
    });
    let price = json!({ "model": { "price": { "input": 3, "output": 15 } } });
    let scene = Scene::with_kit(&kit, model, price).await;

    let failure = scene.ask("How do I get to Oslo?").await;
    let id = failure.split_once("(turn ").unwrap().1.trim_end_matches(')');
    scene.gateway.logged(&["turn ended", &format!("turn={id}")]).await;
    let parts = [
        "failed after",
        "managed tool budget exhausted",
        "limit: repeats",
        "6 repeats of kit__slow",
        "3 rounds, 3 calls, 6 repeats",
        "; cost 0.",
        "s delivered",
    ];
    explains(&scene.gateway, &format!("explain {id}"), &parts).await;
}

#[tokio::test]
async fn frozen_heartbeat() {
    let mute = Server::start(Router::new().fallback(pending::<()>));
    let servers =
        json!({ "mcp_servers": { "wiki": { "url": mute.url(), "connect_timeout": "1h" } } });
    let scene = Scene::start(FakeModel::echo(), servers).await;

    scene.ask("What does the wiki say?").await;
    let parts =
        ["answered after", "server wiki was not connected", "turngate doctor", "s delivered"];
    explains(&scene.gateway, "explain", &parts).await;
}

#[tokio::test]
async fn timeout_that_lied() {
    let kit = FakeMcp::start(Mode::default());
    let model = model_that_calls("kit__write", json!({ "query": "report", "seconds": 6 }));
    let scene =
        Scene::with_kit(&kit, model, json!({ "mcp_servers": { "kit": { "timeout": "4s" } } }))
            .await;

    scene.ask("Export the report").await;
    let parts = [
        "kit__write timed out: no reply came in 4s",
        "left running, and finished after",
        "Raise mcp_servers.kit.timeout",
        "1 call,",
    ];
    explains(&scene.gateway, "explain", &parts).await;
}

#[tokio::test]
async fn side_door() {
    let kit = FakeMcp::start(Mode::default());
    let http = Agent::config(&json!({ "agent": { "token": TOKEN } }));
    let settings = json!({ "episode": { "max_steps": 2 }, "http": http });
    let scene =
        Scene::with_kit(&kit, model_that_calls("kit__search", query("model")), settings).await;
    let (gateway, agent) =
        (&scene.gateway, Agent::connect(&scene.gateway, TOKEN, Revision::Sessions).await);

    scene.ask("Look it up").await;
    scene.ask(r#"/tool kit__search {"query": "hand"}"#).await;
    explains(gateway, "explain", &["call kit__search", "max_steps, after 2 steps"]).await;
    for it in ["one", "two", "three"] {
        agent.call("kit__search", query(it)).await;
    }
    let parts = ["direct call of kit__search", "refused", "episode reset mcp:agent"];
    explains(gateway, "explain", &parts).await;
    let list = shows(gateway, "turns", &["episode.max_steps mcp:agent", "/tool kit__search"]).await;
    println!("$ turngate turns\n{list}");
    let calls = gateway.data("turns --session mcp --ending called").await;
    let limits: Vec<_> = calls.as_array().unwrap().iter().map(|it| it["limit"].as_str()).collect();
    assert_eq!(limits, [Some("episode.max_steps"), None, None]);
}
