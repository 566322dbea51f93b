//! A server that stops reading its input, because it hangs or because it is busy.

use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::{Answer, BOB, FakeChat, FakeModel, Room, Signal};

use super::{
    Scene, assert_holds, assert_works, call, connected, entry, failure, lines_with, start, with_kit,
};

const CAUSE: &str = "read none of its input for 30s";

async fn signal(kit: &FakeMcp, signal: Signal) {
    let pid = Pid::from_raw(kit.process().await.pids[0].cast_signed()).expect("a process");
    kill_process(pid, signal).expect("a delivered signal");
}

async fn shown_servers(scene: &Scene) -> String {
    scene.gateway.data("status").await["servers"].to_string()
}

/// A call that is more than a pipe holds, one that waits behind it, and a third to `witness`, which
/// so learns that both are on their way.
async fn jam(kit: &FakeMcp, witness: &FakeMcp, keys: Value) -> Scene {
    let servers =
        json!({ "kit": entry(kit, Over::Stdio, keys), "witness": witness.config(Over::Http) });
    let model = FakeModel::start(|asked| {
        let write = |server, arguments| (format!("{server}__write"), arguments);
        Answer::Calls(match asked.last_said() {
            _ if !asked.results().is_empty() => return Answer::text("done"),
            "jam" => vec![
                write("kit", json!({ "query": "large", "text": "x".repeat(100_000) })),
                write("kit", json!({ "query": "behind" })),
                write("witness", json!({ "query": "last" })),
            ],
            calls => serde_json::from_str(calls).expect("calls"),
        })
    });
    let scene = Scene::start(model, json!({ "mcp_servers": servers })).await;
    connected(&scene, "kit").await;
    connected(&scene, "witness").await;
    signal(kit, Signal::STOP).await;
    scene.say("jam");
    witness.saw(1, &Seen::call("write", "last")).await;
    scene
}

#[tokio::test]
async fn a_call_that_is_stopped_while_it_waits_behind_another_never_goes_out() {
    let (kit, witness) = (FakeMcp::start(Mode::default()), FakeMcp::start(Mode::default()));
    let scene = jam(&kit, &witness, json!({})).await;
    assert_holds(&scene.ask("/stop").await, &["Stopped"]);
    signal(&kit, Signal::CONT).await;
    assert_works(&scene, "kit__search").await;
    assert_eq!(["large", "behind"].map(|query| kit.count(&Seen::call("write", query))), [1, 0]);
    assert_eq!(kit.count(&Seen::Handshake), 1);
}

#[tokio::test]
async fn a_server_that_takes_no_input_is_down_and_restarted_unless_a_call_is_under_way() {
    tokio::join!(hung_with_little_to_read(), hung_with_a_call_behind(), busy());
}

async fn hung_with_little_to_read() {
    let kit = FakeMcp::start(Mode::default());
    let scene =
        with_kit(&kit, Over::Stdio, json!({ "tools": { "slow": { "timeout": "1s" } } })).await;
    signal(&kit, Signal::STOP).await;
    assert_eq!(failure(&call(&scene, "kit__slow", json!({ "query": "lost" })).await), "unknown");
    scene.gateway.logged(&["MCP server is down", CAUSE, "restarted"]).await;
    kit.saw(2, &Seen::List).await;
    assert_works(&scene, "kit__search").await;
    assert_eq!(kit.count(&Seen::call("slow", "lost")), 0);
}

/// The call that had not gone out is carried by the next process.
async fn hung_with_a_call_behind() {
    let (kit, witness) = (FakeMcp::start(Mode::default()), FakeMcp::start(Mode::default()));
    let scene = jam(&kit, &witness, json!({ "timeout": "1h" })).await;
    scene.chat.say(BOB, Room::Direct(BOB), r#"[["kit__write", {"query": "bob"}]]"#);
    scene.gateway.logged(&["MCP server is down", CAUSE]).await;
    assert_holds(&shown_servers(&scene).await, &["down", CAUSE, "timeout"]);
    assert_eq!(kit.count(&Seen::Handshake), 1);

    scene.say("/stop");
    assert_eq!(scene.chat.posts(Room::Direct(BOB), 1).await, ["done"]);
    let runs = ["large", "behind", "bob"].map(|query| kit.count(&Seen::call("write", query)));
    assert_eq!((runs, kit.count(&Seen::Handshake)), ([0, 0, 1], 2));
}

async fn busy() {
    let kit = FakeMcp::start(Mode::default());
    let scene = start(json!({ "kit": entry(&kit, Over::Stdio, json!({ "timeout": "1h" })) })).await;
    connected(&scene, "kit").await;
    scene.say(r#"[["kit__write", {"query": "long", "seconds": 20}]]"#);
    kit.saw(1, &Seen::call("write", "long")).await;
    signal(&kit, Signal::STOP).await;
    scene.chat.say(BOB, Room::Direct(BOB), r#"[["kit__write", {"query": "next"}]]"#);
    scene.gateway.logged(&["MCP server is down", CAUSE]).await;

    signal(&kit, Signal::CONT).await;
    scene.gateway.logged(&["reads its input again"]).await;
    scene.posts(1).await;
    scene.chat.posts(Room::Direct(BOB), 1).await;
    let asked = scene.model.requests.all();
    assert!(["found long", "found next"].iter().all(|it| asked.iter().any(|one| one.mentions(it))));
    assert!(!shown_servers(&scene).await.contains("down"));
    assert_eq!((kit.count(&Seen::Handshake), lines_with(&scene, "retrying")), (1, 0));
}
