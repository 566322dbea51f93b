//! MCP servers that send too much, or nest too deeply.

use serde_json::{Value, json};
use turngate_tests::mcp::{Dialect, FakeMcp, Mode, Over, Seen};
use turngate_tests::{Answer, FakeModel, FakeTelegram, Signal, bulk};

use super::{ABYSS, assert_holds, capped, nested};

type Scene = turngate_tests::Scene<FakeTelegram>;

/// A pipe, events and plain JSON.
const WAYS: [(Over, Dialect); 3] = [
    (Over::Stdio, Dialect::Sessions),
    (Over::Http, Dialect::Sessions),
    (Over::Http, Dialect::Plain),
];

/// The model calls `kit__run` with what a person says, and then says "done". No timeout comes to
/// the gateway's aid.
async fn start(mut entry: Value) -> Scene {
    let model = FakeModel::start(|asked| match serde_json::from_str(asked.last_said()) {
        Ok(arguments) if asked.results().is_empty() => Answer::call("kit__run", arguments),
        _ => Answer::text("done"),
    });
    (entry["timeout"], entry["connect_timeout"]) = ("1h".into(), "1h".into());
    capped(model, json!({ "mcp_servers": { "kit": entry } })).await
}

async fn connected(over: Over, dialect: Dialect) -> (Scene, FakeMcp) {
    let kit = FakeMcp::start(Mode { dialect, ..Mode::default() });
    let scene = start(kit.config(over)).await;
    scene.gateway.logged(&["MCP server connected"]).await;
    (scene, kit)
}

/// What the model is told.
async fn run(scene: &Scene, arguments: Value) -> String {
    assert_eq!(scene.ask(&arguments.to_string()).await, "done");
    scene.model.requests.all().pop().expect("a request").results()[0].into()
}

async fn run_for(scene: &Scene, content: Value) -> String {
    let result = json!({ "content": [], "structuredContent": { "it": content } });
    run(scene, json!({ "query": "much", "reply": { "result": result } })).await
}

async fn assert_works(scene: &Scene) {
    assert_eq!(run(scene, json!({ "query": "it" })).await, "found it");
}

/// A server that runs `script` before it speaks MCP.
fn launched(kit: &FakeMcp, script: &str) -> Value {
    let (plain, script) = (kit.config(Over::Stdio), format!(r#"{script}; exec "$0" "$@""#));
    json!({ "command": "sh", "args": ["-c", script, plain["command"], plain["args"][0]] })
}

#[tokio::test]
async fn a_result_of_a_gigabyte_fails_its_call_and_is_not_asked_for_again() {
    for (over, dialect) in WAYS {
        let (scene, kit) = connected(over, dialect).await;
        assert_holds(&run_for(&scene, bulk::mebibytes(1024)).await, &["unknown", "16 MiB"]);
        // Only a pipe is shared, and has to be replaced.
        kit.saw(if over == Over::Stdio { 2 } else { 1 }, &Seen::List).await;
        assert_works(&scene).await;
        assert_eq!(kit.count(&Seen::call("run", "much")), 1);
    }
}

#[tokio::test]
async fn a_gigabyte_line_of_noise_on_stdout_restarts_the_server() {
    let kit = FakeMcp::start(Mode::default());
    let once = "mkdir flooded 2>/dev/null && head -c 1073741824 /dev/zero";
    let scene = start(launched(&kit, once)).await;
    scene.gateway.logged(&["kit", "a line of over 32 MiB"]).await;
    scene.gateway.logged(&["MCP server connected"]).await;
    assert_works(&scene).await;
}

#[tokio::test]
async fn a_gigabyte_line_on_stderr_is_cut() {
    let kit = FakeMcp::start(Mode::default());
    let script = "{ printf 'dump: '; head -c 1073741824 /dev/zero; echo; echo over; } >&2";
    let scene = start(launched(&kit, script)).await;
    assert_eq!(scene.ask("meanwhile").await, "done");
    assert!(scene.gateway.logged(&["stderr", "dump:…"]).await.len() < 200);
    scene.gateway.logged(&["MCP server connected"]).await;
    assert_works(&scene).await;
}

#[tokio::test]
async fn a_result_is_read_to_the_last_level_that_can_be_and_refused_beyond() {
    for (over, dialect) in WAYS {
        let (scene, kit) = connected(over, dialect).await;
        assert_holds(&run_for(&scene, bulk::levels(124)).await, &[&"[".repeat(124)]);
        for levels in [125, ABYSS] {
            let told = run_for(&scene, bulk::levels(levels)).await;
            assert_holds(&told, &["unknown", "nested over 127 levels"]);
        }
        assert_works(&scene).await;
        assert_eq!(kit.count(&Seen::List), 1);
    }
}

#[tokio::test]
async fn a_deep_schema_costs_its_tool_and_an_unreadable_one_the_listing() {
    let tools = |levels| {
        let schema = json!({ "type": "object", "default": bulk::levels(levels) });
        vec![json!({ "name": "deep", "inputSchema": schema }), json!({ "name": "run" })]
    };
    for (over, dialect) in WAYS {
        let kit = FakeMcp::start(Mode { dialect, ..Mode::default() });
        kit.set_tools(tools(ABYSS));
        let scene = start(kit.config(over)).await;
        scene.gateway.logged(&["kit", "nested over 127 levels"]).await;
        kit.set_tools(tools(122));
        scene.gateway.logged(&["left out a tool", "deep"]).await;
        scene.gateway.logged(&["MCP server connected"]).await;
        assert_works(&scene).await;
        assert_eq!(scene.model.requests.nth(0).await.tools(), ["kit__run"]);
    }
}

#[tokio::test]
async fn a_list_of_a_gigabyte_keeps_its_beginning() {
    let kit = FakeMcp::start(Mode { page: Some(1), ..Mode::default() });
    let padded =
        |number| json!({ "name": format!("t{number}"), "description": bulk::mebibytes(2) });
    kit.set_tools([json!({ "name": "run" })].into_iter().chain((0..512).map(padded)).collect());
    let mut entry = kit.config(Over::Http);
    entry["include"] = json!(["run"]);
    let scene = start(entry).await;
    scene.gateway.logged(&["the list of tools does not end"]).await;
    scene.gateway.logged(&["MCP server connected"]).await;
    assert_works(&scene).await;
}

#[tokio::test]
async fn the_deepest_arguments_that_pass_are_read_back_after_a_crash() {
    let (mut scene, kit) = connected(Over::Stdio, Dialect::Sessions).await;
    let refused = run(&scene, json!({ "query": "deeper", "it": nested(125) })).await;
    assert_holds(&refused, &["nested over 100 levels"]);

    scene.say(&json!({ "query": "deep", "seconds": 3600, "it": nested(99) }).to_string());
    kit.saw(1, &Seen::call("run", "deep")).await;
    scene.gateway.restart(Signal::KILL).await;
    assert_eq!(scene.posts(2).await[1], "done");
    let resumed = scene.model.requests.all().pop().expect("a request");
    assert_holds(resumed.results()[0], &["unknown", "restarted"]);
    assert_eq!(["deeper", "deep"].map(|query| kit.count(&Seen::call("run", query))), [0, 1]);
}
