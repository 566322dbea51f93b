//! What a reload does to servers, and to the calls and turns that use them.

use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use turngate_tests::agent::{Agent, Revision};
use turngate_tests::mcp::{FakeMcp, Mode, Over, Process, Seen};
use turngate_tests::process::is_alive;
use turngate_tests::{Answer, FakeModel, Signal};

use super::processes::{all_end, family, lingering};
use super::{
    Scene, assert_works, call, connected, entry, failure, obedient_model, offered, start, with_kit,
};

const TOKEN: &str = "ada-token-5e1f09c2";

async fn reload(scene: &Scene, servers: Value) {
    let path = scene.gateway.folder().join("config.yaml");
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(&path).expect("a file")).expect("JSON");
    config["mcp_servers"] = servers;
    std::fs::write(path, format!("{config:#}")).expect("a file");
    let output = tokio::process::Command::from(scene.gateway.command("reload")).output().await;
    assert!(output.as_ref().is_ok_and(|it| it.status.success()), "{output:?}");
}

/// The one server `kit`, whose connection settings differ with `version`.
fn kit_in(version: &str, kit: &FakeMcp, over: Over) -> Value {
    let mut entry = entry(kit, over, json!({ "timeout": "1h", "connect_timeout": "1h" }));
    entry[if over == Over::Stdio { "env" } else { "headers" }]["VERSION"] = version.into();
    json!({ "kit": entry })
}

async fn with_agent(model: FakeModel, servers: Value) -> (Scene, Agent) {
    let http = Agent::config(&json!({ "ada": { "token": TOKEN } }));
    let scene = Scene::start(model, json!({ "mcp_servers": servers, "http": http })).await;
    connected(&scene, "kit").await;
    let agent = Agent::connect(&scene.gateway, TOKEN, Revision::Stateless).await;
    (scene, agent)
}

/// A call that stays open until what is returned is dropped.
async fn hold(agent: &Agent, kit: &FakeMcp) -> impl Sized + use<> {
    let request = agent.post(&agent.call_request("kit__slow", &json!({ "query": "held" })));
    let mut holder = tokio::task::JoinSet::new();
    holder.spawn(async move { request.send().await.expect("a response").bytes().await });
    kit.saw(1, &Seen::call("slow", "held")).await;
    holder
}

fn processes(kit: &FakeMcp) -> Vec<Process> {
    let started = |seen| if let Seen::Started(process) = seen { Some(process) } else { None };
    kit.seen.all().into_iter().filter_map(started).collect()
}

#[tokio::test]
async fn only_a_changed_server_restarts_and_its_open_call_finishes() {
    for over in [Over::Stdio, Over::Http] {
        let (kit, other) = (FakeMcp::start(Mode::default()), FakeMcp::start(Mode::default()));
        let both = |version| json!({ "kit": kit_in(version, &kit, over)["kit"], "other": other.config(over) });
        let scene = start(both("1")).await;
        connected(&scene, "kit").await;
        connected(&scene, "other").await;
        let (result, ()) = tokio::join!(
            call(&scene, "kit__write", json!({ "query": "long", "seconds": 2 })),
            async {
                kit.saw(1, &Seen::call("write", "long")).await;
                reload(&scene, both("2")).await;
            }
        );
        assert_eq!(result, "found long");
        assert_works(&scene, "kit__search").await;
        assert_works(&scene, "other__search").await;
        assert_eq!([&kit, &other].map(|server| server.count(&Seen::Handshake)), [2, 1]);
        assert_eq!(kit.count(&Seen::call("write", "long")), 1);
    }
}

#[tokio::test]
async fn a_new_call_waits_for_the_newest_settings_and_two_copies_never_run() {
    let kit = lingering();
    let (scene, agent) = with_agent(obedient_model(), kit_in("1", &kit, Over::Stdio)).await;
    let (first, held) = (family(&kit).await, hold(&agent, &kit).await);
    reload(&scene, kit_in("2", &kit, Over::Stdio)).await;
    tokio::join!(assert_works(&scene, "kit__search"), async {
        scene.model.requests.nth(0).await;
        reload(&scene, kit_in("3", &kit, Over::Stdio)).await;
        assert_eq!((processes(&kit).len(), kit.count(&Seen::call("search", "it"))), (1, 0));
        drop(held);
        kit.saw(2, &Seen::Handshake).await;
        assert!(!is_alive(first[0]));
    });
    let versions: Vec<_> = processes(&kit).iter().map(|it| it.env["VERSION"].clone()).collect();
    assert_eq!(versions, ["1", "3"]);
    all_end(&first).await;
}

#[tokio::test]
async fn a_removed_server_drains_and_leaves_no_process_and_its_turn_goes_on() {
    let (kit, release) = (lingering(), CancellationToken::new());
    let late_call = Answer::call("kit__search", json!({ "query": "late" })).after(&release);
    let model = FakeModel::start(move |asked| match asked.number {
        0 => late_call.clone(),
        _ => Answer::text("done"),
    });
    let (scene, agent) = with_agent(model, kit_in("1", &kit, Over::Stdio)).await;
    let (family, held) = (family(&kit).await, hold(&agent, &kit).await);
    let (result, ()) = tokio::join!(call(&scene, "anything", json!({})), async {
        scene.model.requests.nth(0).await;
        reload(&scene, json!({})).await;
        release.cancel();
    });
    assert_eq!(failure(&result), "invalid");
    assert_eq!(kit.count(&Seen::call("search", "late")), 0);
    assert!(offered(&scene).await.is_empty());
    assert!(is_alive(family[0]) && kit.count(&Seen::cancelled("held")) == 0);
    drop(held);
    all_end(&family).await;

    reload(&scene, kit_in("1", &kit, Over::Stdio)).await;
    crate::storage::eventually("its tools", async || offered(&scene).await.len() == 6).await;
}

#[tokio::test]
async fn a_stop_does_not_wait_for_a_server_that_drains() {
    let kit = lingering();
    let (mut scene, agent) = with_agent(obedient_model(), kit_in("1", &kit, Over::Stdio)).await;
    let (family, _held) = (family(&kit).await, hold(&agent, &kit).await);
    reload(&scene, kit_in("2", &kit, Over::Stdio)).await;
    assert!(scene.gateway.stop().await.success());
    for process in processes(&kit) {
        all_end(&process.pids).await;
    }
    all_end(&family).await;
}

#[tokio::test]
async fn filters_and_rules_restart_nothing_and_need_no_server() {
    let mut kit = FakeMcp::start(Mode::default());
    let scene = with_kit(&kit, Over::Http, json!({ "include": ["search"] })).await;
    let keys = json!({ "include": ["s*"], "connect_timeout": "9s", "timeout": "9s" });
    reload(&scene, json!({ "kit": entry(&kit, Over::Http, keys) })).await;
    assert_eq!(offered(&scene).await, ["kit__search", "kit__slow"]);
    assert_works(&scene, "kit__search").await;
    assert_eq!([Seen::Handshake, Seen::List].map(|seen| kit.count(&seen)), [1, 1]);

    kit.saw(1, &Seen::Listening).await;
    kit.switch_off();
    scene.gateway.logged(&["WARN", "kit", "down"]).await;
    let keys = json!({ "exclude": ["s*", "*u*", "crash"] });
    reload(&scene, json!({ "kit": entry(&kit, Over::Http, keys) })).await;
    assert_eq!(offered(&scene).await, ["kit__write"]);
}

#[tokio::test]
async fn a_server_that_hangs_in_its_handshake_is_replaced_at_once() {
    let stall = Some(("initialize", CancellationToken::new()));
    let (mute, kit) = (FakeMcp::start(Mode { stall, ..Mode::default() }), lingering());
    let scene = start(kit_in("1", &mute, Over::Stdio)).await;
    let hung = mute.process().await;
    reload(&scene, kit_in("1", &kit, Over::Stdio)).await;
    connected(&scene, "kit").await;
    assert_works(&scene, "kit__search").await;
    all_end(&hung.pids).await;
}

#[tokio::test]
async fn a_cancellation_that_a_frozen_server_never_reads_holds_up_no_restart() {
    let kit = FakeMcp::start(Mode::default());
    let mut servers = kit_in("1", &kit, Over::Stdio);
    servers["kit"]["timeout"] = "200ms".into();
    let (scene, agent) = with_agent(obedient_model(), servers).await;
    let frozen = kit.process().await.pids;
    kill_process(Pid::from_raw(frozen[0].cast_signed()).unwrap(), Signal::STOP).unwrap();
    let fills_the_pipe = json!({ "query": "x".repeat(1 << 20) });
    assert_eq!(agent.call("kit__search", fills_the_pipe).await["isError"], true);
    reload(&scene, kit_in("2", &kit, Over::Stdio)).await;
    assert_works(&scene, "kit__search").await;
    all_end(&frozen).await;
}
