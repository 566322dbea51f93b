//! A running service is asked what it sees, and is not disturbed.

use std::os::unix::fs::symlink;

use serde_json::json;
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::telegram::{Fault, Method};
use turngate_tests::{FakeDiscord, FakeTelegram, Scene, Signal};

use super::{Report, able_model, with};

async fn examine<C>(scene: &Scene<C>) -> Report {
    Report::of(&mut scene.gateway.command("doctor").into()).await
}

/// The service's own polls are held for longer, or not at all.
fn doctors_polls(telegram: &FakeTelegram) -> usize {
    let calls = telegram.calls().all();
    calls.iter().filter(|it| it.method == Method::GetUpdates && it.params["timeout"] == 3).count()
}

#[tokio::test]
async fn telegram_is_polled_only_once_the_service_has_stopped() {
    let mut scene = Scene::<FakeTelegram>::start(able_model(), json!({})).await;
    scene.ask("before").await;
    let report = examine(&scene).await;
    report.fails(&[]);
    report.says("telegram", "ok", &["the service is connected"]);
    assert_eq!(scene.ask("after").await, "heard after");

    scene.gateway.signal(Signal::STOP);
    let report = examine(&scene).await;
    report.fails(&["service"]);
    report.says("service", "fail", &["no reply", "restart"]);
    scene.gateway.signal(Signal::CONT);
    assert_eq!(doctors_polls(&scene.chat), 0);

    scene.gateway.stop().await;
    examine(&scene).await.fails(&[]);
    assert_eq!(doctors_polls(&scene.chat), 1);
}

#[tokio::test]
async fn discord_gets_no_second_session() {
    let scene = Scene::<FakeDiscord>::start(able_model(), json!({})).await;
    scene.ask("before").await;
    let greetings = scene.chat.greetings().count();
    examine(&scene).await.says("discord", "ok", &["the service is connected"]);
    assert_eq!(scene.ask("after").await, "heard after");
    assert_eq!(scene.chat.greetings().count(), greetings);
}

#[tokio::test]
async fn a_rival_that_the_service_meets_fails_the_platform() {
    let scene = Scene::<FakeTelegram>::start(able_model(), json!({})).await;
    (0..100).for_each(|_| scene.chat.fail(Method::GetUpdates, Fault::rival()));
    // It ends any poll that is already held.
    scene.say("hello");
    scene.gateway.logged(&["another"]).await;
    let report = examine(&scene).await;
    report.fails(&["telegram"]);
    report.says("telegram", "fail", &["the service is not connected", "another"]);
}

#[tokio::test]
async fn a_server_that_works_only_in_this_shell_is_pointed_out() {
    let (kit, bin) = (FakeMcp::start(Mode::default()), tempfile::tempdir().unwrap());
    let (entry, program) = (kit.config(Over::Stdio), bin.path().join("only-here"));
    symlink(entry["command"].as_str().unwrap(), &program).unwrap();
    let settings = json!({ "mcp_servers": { "kit": with(entry, "command", "only-here") } });
    let scene = Scene::<FakeTelegram>::start(able_model(), settings).await;
    scene.gateway.logged(&["MCP server is down"]).await;
    let mut doctor = tokio::process::Command::from(scene.gateway.command("doctor"));
    let report = Report::of(doctor.env("PATH", bin.path())).await;
    report.fails(&["mcp kit"]);
    let program = program.to_str().unwrap();
    report.says("mcp kit", "ok", &["found as", program]);
    report.says(
        "mcp kit",
        "fail",
        &["in this shell, but not", "not found", "--allow-path", program],
    );
}

#[tokio::test]
async fn a_file_that_the_service_has_not_read_is_pointed_out() {
    let kit = FakeMcp::start(Mode::default());
    let settings = json!({ "mcp_servers": { "kit": { "timeout": "30s" } } });
    let scene = Scene::<FakeTelegram>::with_kit(&kit, able_model(), settings).await;
    scene.gateway.edit_config(|config| {
        config["model"]["name"] = "newer".into();
        config["mcp_servers"]["kit"]["timeout"] = "3m".into();
    });
    let report = examine(&scene).await;
    report.says("service", "warn", &["fake-model", "newer", "turngate reload"]);
    report.says("mcp kit", "warn", &["3m in the file, but 30s in the service", "turngate reload"]);
}
