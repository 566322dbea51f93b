//! MCP servers that send too much, or nest too deeply.

use futures::future::join_all;
use serde_json::{Value, json};
use turngate_tests::agent::{Agent, Revision};
use turngate_tests::mcp::{Dialect, FakeMcp, Mode, Over, Seen};
use turngate_tests::{Answer, FakeModel, FakeTelegram, Signal, bulk};

use super::{ABYSS, assert_holds, capped, nested};

type Scene = turngate_tests::Scene<FakeTelegram>;

const TOKEN: &str = "agent-token-6d02c4fe";
const KEPT_CHARS: usize = 500;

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

/// The model makes the calls that a person lists in JSON, to servers `kit0`, `kit1` and so on.
async fn with_kits(ways: &[(Over, Dialect)]) -> (Scene, Vec<FakeMcp>) {
    let start = |(_, dialect): &(Over, Dialect)| {
        FakeMcp::start(Mode { dialect: *dialect, ..Mode::default() })
    };
    let kits: Vec<_> = ways.iter().map(start).collect();
    let mut settings = json!({
        "turn": { "max_tool_calls": 200, "max_result_chars": KEPT_CHARS },
        "http": Agent::config(&json!({ "agent": { "token": TOKEN } })),
    });
    for (number, (kit, (over, _))) in kits.iter().zip(ways).enumerate() {
        let mut entry = kit.config(*over);
        entry["timeout"] = "1h".into();
        settings["mcp_servers"][format!("kit{number}")] = entry;
    }
    let model = FakeModel::start(|asked| match serde_json::from_str(asked.last_said()) {
        Ok(calls) if asked.results().is_empty() => Answer::Calls(calls),
        _ => Answer::text("done"),
    });
    let scene: Scene = capped(model, settings).await;
    for number in 0..ways.len() {
        scene.gateway.logged(&["MCP server connected", &format!("kit{number}")]).await;
    }
    (scene, kits)
}

/// Makes `count` calls at once, spread over `servers`, and checks all that the model is told.
async fn assert_values_are_cut(scene: &Scene, servers: usize, count: usize, bytes: usize) {
    let call = |n: usize| json!([format!("kit{}__search", n % servers), { "query": format!("{n:03}"), "values": bytes }]);
    let calls: Value = (0..count).map(call).collect();
    assert_eq!(scene.ask(&calls.to_string()).await, "done");
    let values = bulk::SMALL_VALUE.repeat(bytes / bulk::SMALL_VALUE.len());
    let whole = format!("found 000\n{{\"values\":[{values}0]}}");
    let note = format!("[Cut: these are the first {KEPT_CHARS} of {} characters.]", whole.len());
    let told = |n| format!("found {n:03}{}\n{note}", &whole[9..KEPT_CHARS]);
    let asked = scene.model.requests.all().pop().expect("a request");
    assert_eq!(asked.results(), (0..count).map(told).collect::<Vec<_>>());
}

#[tokio::test]
async fn results_of_many_small_values_are_cut_and_counted_up_to_the_largest() {
    for way in WAYS {
        let (scene, _kits) = with_kits(&[way]).await;
        assert_values_are_cut(&scene, 1, 1, (16 << 20) - 200).await;
    }
}

#[tokio::test]
async fn large_results_from_several_servers_wait_for_room() {
    let (scene, _kits) = with_kits(&WAYS).await;
    assert_values_are_cut(&scene, WAYS.len(), 6, 3_700_000).await;
}

#[tokio::test]
async fn a_round_whose_results_are_more_than_the_memory_is_read_one_by_one() {
    for way in WAYS {
        let (scene, _kits) = with_kits(&[way]).await;
        let result = json!({ "content": [{ "type": "text", "text": bulk::mebibytes(2) }] });
        let call = |n| json!(["kit0__run", { "n": n, "reply": { "result": result } }]);
        let calls: Value = (0..128).map(call).collect();
        assert_eq!(scene.ask(&calls.to_string()).await, "done");
        let note = format!("[Cut: these are the first {KEPT_CHARS} of {} characters.]", 2 << 20);
        let asked = scene.model.requests.all().pop().expect("a request");
        assert_eq!(asked.results(), vec![format!("{}\n{note}", "x".repeat(KEPT_CHARS)); 128]);
    }
}

#[tokio::test]
async fn a_large_error_is_cut_and_a_large_stray_reply_is_dropped() {
    let values = bulk::small_values(6 << 20);
    for (over, dialect) in WAYS {
        let (scene, _kit) = connected(over, dialect).await;
        let error = json!({ "code": 7, "message": "no", "data": values });
        let told = run(&scene, json!({ "reply": { "error": error } })).await;
        assert_holds(&told, &["no (error 7)\n[{\"a\":1,", "[Cut: these are the first 30000 of"]);

        scene.say(&json!({ "reply": { "id": 4711, "result": { "it": values } } }).to_string());
        scene.gateway.logged(&["never sent", "4711"]).await;
    }
}

#[tokio::test]
async fn a_schema_of_very_many_values_costs_only_its_tool() {
    let schema = json!({ "type": "object", "default": bulk::small_values(6 << 20) });
    for (over, dialect) in WAYS {
        let kit = FakeMcp::start(Mode { dialect, ..Mode::default() });
        kit.set_tools(vec![
            json!({ "name": "wide", "inputSchema": schema }),
            json!({ "name": "run" }),
        ]);
        let scene = start(kit.config(over)).await;
        scene.gateway.logged(&["left out tools", "32 MiB of memory"]).await;
        scene.gateway.logged(&["MCP server connected"]).await;
        assert_works(&scene).await;
        assert_eq!(scene.model.requests.nth(0).await.tools(), ["kit__run"]);
    }
}

#[tokio::test]
async fn clients_get_large_results_whole() {
    let (scene, _kits) = with_kits(&WAYS[..2]).await;
    let result = json!({
        "content": [{ "type": "text", "text": bulk::mebibytes(1) }],
        "structuredContent": { "values": bulk::small_values(3_700_000) },
        "_meta": { "theirs": 1 },
    });
    let whole: Value = serde_json::from_str(&bulk::expanded(&result).await).expect("JSON");
    join_all(Revision::ALL.into_iter().enumerate().map(async |(number, revision)| {
        let agent = Agent::connect(&scene.gateway, TOKEN, revision).await;
        let arguments = json!({ "reply": { "result": result } });
        let got = agent.call(&format!("kit{number}__run"), arguments).await;
        assert!(["content", "structuredContent"].iter().all(|key| got[key] == whole[key]));
        assert_eq!((&got["isError"], &got["_meta"]["theirs"]), (&json!(false), &json!(1)));
        assert_eq!(got["_meta"]["turngate/result"], Value::Null);
    }))
    .await;
}

#[tokio::test]
async fn a_round_whose_files_are_more_than_the_budget_ends() {
    let (scene, _kits) = with_kits(&WAYS).await;
    let call = |n: usize| json!([format!("kit{}__search", n % 3), { "query": "it", "n": n, "zip": 4_000_000 }]);
    let calls: Value = (0..30).map(call).collect();
    assert_eq!(scene.ask(&calls.to_string()).await, "done");
    let asked = scene.model.requests.all().pop().expect("a request");
    assert_eq!(asked.results().len(), 30);
    for told in asked.results() {
        assert_holds(told, &["found it\n[resource: found.zip, from file:///found.zip]"]);
    }
}
