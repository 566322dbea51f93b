//! The process, as systemd and an operator meet it.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::net::UnixDatagram;
use tokio::time::timeout;
use turngate_tests::log::PATIENCE;
use turngate_tests::process::binary;
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Room, Scene, Signal,
    Turngate,
};

pub(crate) async fn hear(socket: &UnixDatagram, wanted: &str) {
    let mut buffer = [0; 1024];
    loop {
        let length =
            timeout(PATIENCE, socket.recv(&mut buffer)).await.expect(wanted).expect(wanted);
        if String::from_utf8_lossy(&buffer[..length]).lines().any(|line| line == wanted) {
            return;
        }
    }
}

#[tokio::test]
async fn systemd_hears_ready_watchdog_status_and_stopping_even_with_the_platform_away() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    let (model, mut chat) = (FakeModel::start(|_| Answer::hang()), FakeTelegram::start());
    chat.go_away();
    let env = [("NOTIFY_SOCKET", path.to_str().unwrap()), ("WATCHDOG_USEC", "300000")];
    let config = json!({ "model": model.config(), "telegram": chat.config() });
    let mut gateway = Turngate::with_env(config, &env);

    hear(&socket, "READY=1").await;
    for _ in 0..3 {
        hear(&socket, "WATCHDOG=1").await;
    }
    chat.come_back();
    hear(&socket, "STATUS=telegram up, idle").await;
    chat.say(ALICE, Room::Direct(ALICE), "hang");
    hear(&socket, "STATUS=telegram up, 1 turn running").await;
    chat.ask(ALICE, Room::Direct(ALICE), "/stop").await;
    gateway.signal(Signal::TERM);
    hear(&socket, "STOPPING=1").await;
    assert!(gateway.exited().await.success());
}

#[tokio::test]
async fn journald_gets_a_priority_on_each_line_and_nobody_else_does() {
    let model = FakeModel::echo();
    let chat = FakeTelegram::start();
    let telegram = json!({ "token": "1:wrong-token-0123456789", "api_url": chat.url() });
    let mut gateway = Turngate::start(json!({ "model": model.config(), "telegram": telegram }));
    gateway.exited().await;
    let path = gateway.folder().join("stderr");
    for (format, is_journal) in [("text", true), ("json", true), ("text", false)] {
        gateway.edit_config(|config| config["log"]["format"] = format.into());
        let stderr = std::fs::File::create(&path).unwrap();
        let file = stderr.metadata().unwrap();
        let stream = format!("{}:{}", file.dev(), if is_journal { file.ino() } else { 0 });
        let mut command = tokio::process::Command::from(gateway.command("run"));
        command.env("JOURNAL_STREAM", stream).stderr(stderr).status().await.unwrap();
        let log = std::fs::read_to_string(&path).unwrap();
        let priorities: BTreeSet<_> =
            log.lines().map(|line| line.strip_prefix('<').map(|rest| &rest[..2])).collect();
        let wanted = if is_journal { &[Some("3>"), Some("4>"), Some("6>")][..] } else { &[None] };
        assert_eq!(Vec::from_iter(priorities), wanted, "{log}");
    }
}

#[tokio::test]
async fn a_second_gateway_on_the_same_folder_is_refused() {
    let scene = Scene::<FakeTelegram>::start(FakeModel::echo(), json!({})).await;
    assert!(scene.gateway.refusal("run").await.contains("another turngate is running"));
    assert!(scene.ask("still here").await.contains("still here"));
}

#[tokio::test]
async fn each_turn_logs_one_line_of_json_without_the_conversation() {
    let settings = json!({ "log": { "format": "json" } });
    let mut scene = Scene::<FakeTelegram>::start(FakeModel::echo(), settings).await;
    scene.ask("a private matter").await;
    scene.gateway.stop().await;
    let log = scene.gateway.log.all();
    assert!(!log.concat().contains("private"));
    let lines = log.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let turns: Vec<_> = lines.filter(|line| line["message"] == "turn ended").collect();
    let [turn] = &turns[..] else { panic!("{turns:?}") };
    assert_eq!(turn["session"], format!("telegram:{}", ALICE.0));
    assert_eq!((&turn["ending"], &turn["rounds"]), (&json!("answered"), &json!(0)));
}

#[tokio::test]
async fn the_example_file_runs_unedited_from_the_environment() {
    let (model, discord, telegram) =
        (FakeModel::echo(), FakeDiscord::start(), FakeTelegram::start());
    let home = tempfile::tempdir().unwrap();
    let text = |section: Value, key: &str| section[key].as_str().unwrap().to_owned();
    let _gateway = tokio::process::Command::new(binary())
        .args(["--config", concat!(env!("CARGO_MANIFEST_DIR"), "/../config.example.yaml")])
        .env_clear()
        .env("HOME", home.path())
        .env("MODEL_NAME", FakeModel::NAME)
        .env("MODEL_API_KEY", FakeModel::KEY)
        .env("MODEL_BASE_URL", text(model.config(), "base_url"))
        .env("DISCORD_BOT_TOKEN", text(discord.config(), "token"))
        .env("DISCORD_API_URL", discord.url())
        .env("DISCORD_ALLOWED_USERS", ALICE.0.to_string())
        .env("TELEGRAM_BOT_TOKEN", FakeTelegram::TOKEN)
        .env("TELEGRAM_API_URL", telegram.url())
        .env("TELEGRAM_ALLOWED_USERS", format!("{}, {}", ALICE.0, BOB.0))
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    discord.connected(1).await;
    telegram.connected(1).await;
    assert!(discord.ask(ALICE, Room::Group, "one").await.contains("one"));
    assert!(telegram.ask(BOB, Room::Direct(BOB), "two").await.contains("two"));
}
