//! The data folder: full, newer, damaged, and forgetting on time.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};
use tokio::time::sleep;
use turngate_tests::log::PATIENCE;
use turngate_tests::telegram::Method;
use turngate_tests::{ALICE, FakeChat, FakeModel, FakeTelegram, Room, Signal, Turngate};

type Scene = turngate_tests::Scene<FakeTelegram>;

const BAD_DATA: Option<i32> = Some(65);

pub(crate) async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "waited in vain for {what}");
        sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) async fn at_rest(gateway: &Turngate) {
    eventually("all work to end", async || gateway.data("status").await["busy_sessions"] == 0)
        .await;
}

fn journal(gateway: &Turngate) -> PathBuf {
    gateway.folder().join("data/journal.db")
}

/// The database and its write-ahead log.
fn stored(gateway: &Turngate) -> Vec<u8> {
    let files = ["db", "db-wal"].map(|extension| journal(gateway).with_extension(extension));
    files.iter().flat_map(|file| std::fs::read(file).unwrap_or_default()).collect()
}

pub(crate) fn limit_file_size(gateway: &Turngate, current: Option<u64>) {
    let limit = Rlimit { current, ..getrlimit(Resource::Fsize) };
    let pid = Pid::from_raw(gateway.pid().cast_signed()).expect("a process id");
    prlimit(Some(pid), Resource::Fsize, limit).expect("a new limit");
}

/// Telegram forgets every update before this one.
async fn confirmed(chat: &FakeTelegram) -> i64 {
    let polls = chat.called(Method::GetUpdates, 1).await;
    polls.iter().filter_map(|poll| poll["offset"].as_i64()).max().unwrap_or(0)
}

/// A gateway that has held one conversation, and has been stopped.
async fn used(settings: Value) -> Scene {
    let mut scene = Scene::start(FakeModel::echo(), settings).await;
    scene.ask("hello").await;
    assert!(scene.gateway.stop().await.success());
    scene
}

/// Overwrites the page that a table begins on.
fn spoil(gateway: &Turngate, table: &str) {
    let db = Connection::open(journal(gateway)).expect("a database");
    let sql = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = ?";
    let (page, size): (u32, u32) =
        db.query_row(sql, [table], |row| row.try_into()).expect("the table");
    drop(db);
    let mut bytes = std::fs::read(journal(gateway)).expect("a file");
    bytes[((page - 1) * size) as usize..][..size as usize].fill(0xAA);
    std::fs::write(journal(gateway), bytes).expect("a file");
}

/// Makes the journal too large to be checked whole at start-up.
fn inflate(gateway: &Turngate) {
    let sql = "CREATE TABLE ballast AS SELECT zeroblob(17000000)";
    Connection::open(journal(gateway)).and_then(|db| db.execute_batch(sql)).expect("ballast");
}

/// Starts the gateway again, and returns its last words.
async fn refusal(scene: &mut Scene) -> String {
    let before = stored(&scene.gateway);
    scene.gateway.start_again();
    assert_eq!(scene.gateway.exited().await.code(), BAD_DATA);
    assert!(stored(&scene.gateway) == before, "the journal was written to");
    scene.gateway.log.all().pop().expect("a log line")
}

#[tokio::test]
async fn a_full_disk_stops_intake_and_loses_nothing() {
    let settings = json!({ "turn": { "on_new_message": "queue" } });
    let mut scene = Scene::start(FakeModel::echo(), settings).await;
    scene.ask("zero").await;
    eventually("a confirmation", async || confirmed(&scene.chat).await > 0).await;
    at_rest(&scene.gateway).await;
    assert_eq!(scene.gateway.data("status").await["healthy"], true);
    let confirmed_before = confirmed(&scene.chat).await;

    limit_file_size(&scene.gateway, Some(0));
    for text in ["one", "two", "three"] {
        scene.say(text);
    }
    scene.gateway.logged(&["ERROR", "the journal cannot be written", "free some space"]).await;
    let (text, json) = (scene.gateway.shown("status").await, scene.gateway.data("status").await);
    assert!(text.contains("unhealthy") && text.contains("free some space"), "{text}");
    assert_eq!((&json["healthy"], &json["journal"]["state"]), (&json!(false), &json!("down")));
    assert_eq!(confirmed(&scene.chat).await, confirmed_before);
    assert_eq!((scene.model.requests.count(), scene.posts(1).await.len()), (1, 1));

    limit_file_size(&scene.gateway, getrlimit(Resource::Fsize).current);
    scene.gateway.logged(&["the journal can be written again"]).await;
    scene.posts(4).await;
    assert_eq!(scene.gateway.data("status").await["healthy"], true);
    assert!(scene.gateway.stop().await.success());
    assert_eq!(scene.posts(4).await, ["heard zero", "heard one", "heard two", "heard three"]);
}

#[tokio::test]
async fn what_a_full_disk_kept_out_is_answered_after_a_crash() {
    let mut scene = Scene::start(FakeModel::echo(), json!({})).await;
    limit_file_size(&scene.gateway, Some(0));
    scene.say("one");
    scene.gateway.logged(&["the journal cannot be written"]).await;
    scene.gateway.restart(Signal::KILL).await;
    assert_eq!(scene.posts(1).await, ["heard one"]);
}

#[tokio::test]
async fn a_newer_folder_is_refused_untouched_in_a_line_of_json_at_any_level() {
    let mut scene = used(json!({ "log": { "format": "json", "level": "off" } })).await;
    let db = Connection::open(journal(&scene.gateway)).unwrap();
    db.pragma_update(None, "user_version", 999).unwrap();
    drop(db);
    let line: Value = serde_json::from_str(&refusal(&mut scene).await).unwrap();
    assert_eq!(line["level"], "ERROR");
    assert!(line["message"].as_str().unwrap().contains("is in format 999"), "{line}");
}

#[tokio::test]
async fn damage_met_at_the_start_is_reported_and_never_overwritten() {
    for (large, table) in [(false, "events"), (true, "spend")] {
        let mut scene = used(json!({})).await;
        if large {
            inflate(&scene.gateway);
        }
        spoil(&scene.gateway, table);
        let line = refusal(&mut scene).await;
        assert!(line.contains("is damaged") && line.contains("restore a backup"), "{line}");
    }
}

#[tokio::test]
async fn damage_met_later_ends_the_process_and_confirms_nothing() {
    let mut scene = used(json!({})).await;
    inflate(&scene.gateway);
    spoil(&scene.gateway, "events");
    scene.say("again");
    assert!(refusal(&mut scene).await.contains("is damaged"));

    std::fs::remove_dir_all(scene.gateway.folder().join("data")).unwrap();
    scene.gateway.start_again();
    let is_answer = |shown: &_| format!("{shown:?}").contains("heard again");
    scene.chat.shown().find("the answer", is_answer).await;
}

#[tokio::test]
async fn retention_erases_a_conversation_from_the_disk_and_from_the_history() {
    let mut scene = used(json!({})).await;
    let holds_it = |gateway: &_| String::from_utf8_lossy(&stored(gateway)).contains("hello");
    assert!(holds_it(&scene.gateway));
    let file = scene.gateway.folder().join("config.yaml");
    let mut config: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    config["session"] = json!({ "retention": "1s" });
    std::fs::write(file, config.to_string()).unwrap();

    scene.gateway.start_again();
    eventually("the text to go", async || !holds_it(&scene.gateway)).await;
    assert_eq!(scene.ask("again").await, "heard again");
    assert!(!scene.model.requests.nth(1).await.mentions("hello"));
}

#[tokio::test]
async fn idle_reset_forgets_silently_where_it_is_set() {
    for (group, direct) in [("100ms", "never"), ("never", "100ms")] {
        let settings = json!({ "session": { "idle_reset": { "group": group, "direct": direct } } });
        let scene = Scene::start(FakeModel::echo(), settings).await;
        for (room, limit) in [(Room::Group, group), (Room::Direct(ALICE), direct)] {
            scene.chat.ask(ALICE, room, "earlier").await;
            at_rest(&scene.gateway).await;
            sleep(Duration::from_millis(150)).await;
            let answer = scene.chat.ask(ALICE, room, "later").await;
            assert!(answer.starts_with("heard") && answer.ends_with("later"), "{answer}");
            let request = scene.model.requests.all().pop().unwrap();
            assert_eq!(request.mentions("earlier"), limit == "never", "in {room:?}");
        }
    }
}
