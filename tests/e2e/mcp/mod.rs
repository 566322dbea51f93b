//! MCP servers, as the model and the operator meet them.

mod calls;
mod discovery;
mod forms;
mod identify;
mod pins;
mod processes;
mod progress;
mod reloading;
mod resources;
mod sandbox;
mod stalls;
mod untidy;

use serde_json::{Value, json};
use turngate_tests::mcp::{Dialect, FakeMcp, Mode, Over};
use turngate_tests::{Answer, FakeModel, FakeTelegram, assert_holds};

type Scene = turngate_tests::Scene<FakeTelegram>;

/// Every way in which a server can be reached.
const WAYS: [(Over, Dialect); 5] = [
    (Over::Stdio, Dialect::Sessions),
    (Over::Stdio, Dialect::Stateless),
    (Over::Http, Dialect::Sessions),
    (Over::Http, Dialect::Plain),
    (Over::Http, Dialect::Stateless),
];

/// Makes the calls that a person lists in JSON, and then says "done".
fn obedient_model() -> FakeModel {
    FakeModel::start(|asked| match serde_json::from_str(asked.last_said()) {
        Ok(calls) if asked.results().is_empty() => Answer::Calls(calls),
        _ => Answer::text("done"),
    })
}

async fn start(servers: Value) -> Scene {
    Scene::start(obedient_model(), json!({ "mcp_servers": servers })).await
}

/// A gateway that is connected to one server, `kit`, whose entry has these `keys` too.
async fn with_kit(kit: &FakeMcp, over: Over, keys: Value) -> Scene {
    let scene = start(json!({ "kit": entry(kit, over, keys) })).await;
    connected(&scene, "kit").await;
    scene
}

fn entry(server: &FakeMcp, over: Over, mut keys: Value) -> Value {
    for (key, value) in server.config(over).as_object().expect("an entry") {
        keys[key] = value.clone();
    }
    keys
}

fn speaking(dialect: Dialect) -> FakeMcp {
    FakeMcp::start(Mode { dialect, ..Mode::default() })
}

async fn connected(scene: &Scene, server: &str) {
    scene.gateway.logged(&["MCP server connected", server]).await;
}

/// What the model is told about one round of calls.
async fn call_all(scene: &Scene, calls: Value) -> Vec<String> {
    assert_eq!(scene.ask(&calls.to_string()).await, "done");
    let last = scene.model.requests.all().pop().expect("a request");
    last.results().into_iter().map(String::from).collect()
}

async fn call(scene: &Scene, tool: &str, arguments: Value) -> String {
    call_all(scene, json!([[tool, arguments]])).await.remove(0)
}

async fn assert_works(scene: &Scene, tool: &str) {
    assert_eq!(call(scene, tool, json!({ "query": "it" })).await, "found it");
}

/// The tools that a new turn is offered.
async fn offered(scene: &Scene) -> Vec<String> {
    scene.ask("hello").await;
    scene
        .model
        .requests
        .all()
        .pop()
        .expect("a request")
        .tools()
        .into_iter()
        .map(String::from)
        .collect()
}

/// The kind of failure that a result reports.
#[track_caller]
fn failure(result: &str) -> Value {
    let form: Value =
        serde_json::from_str(result).unwrap_or_else(|_| panic!("no failure: {result}"));
    form["kind"].clone()
}

fn lines_with(scene: &Scene, words: &str) -> usize {
    scene.gateway.log.all().iter().filter(|line| line.contains(words)).count()
}
