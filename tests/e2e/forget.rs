//! `turngate forget`, judged by the bytes left in the data folder.

use rustix::process::{Resource, getrlimit};
use serde_json::json;
use turngate_tests::{ALICE, BOB, FakeChat, FakeModel, FakeTelegram, Room, Turngate};

use crate::storage::{at_rest, eventually, limit_file_size};

type Scene = turngate_tests::Scene<FakeTelegram>;

const RESERVE: &str = "journal.reserve";

pub(crate) fn is_on_disk(gateway: &Turngate, text: &str) -> bool {
    let files = std::fs::read_dir(gateway.folder().join("data")).expect("a data folder");
    // The reserve is large, and is never written to.
    let paths = files.flatten().map(|file| file.path()).filter(|it| !it.ends_with(RESERVE));
    let mut contents = paths.filter_map(|path| std::fs::read(path).ok());
    contents.any(|bytes| bytes.windows(text.len()).any(|window| window == text.as_bytes()))
}

async fn conversations(scope: &str) -> Scene {
    let scene = Scene::start(FakeModel::echo(), json!({ "session": { "scope": scope } })).await;
    scene.ask("alice-in-private").await;
    scene.chat.ask(ALICE, Room::Group, "alice-in-public").await;
    scene.chat.ask(BOB, Room::Group, "bob-in-public").await;
    scene.chat.ask(BOB, Room::Direct(BOB), "bob-in-private").await;
    scene
}

fn left(gateway: &Turngate) -> Vec<&'static str> {
    let all = ["alice-in-private", "alice-in-public", "bob-in-public", "bob-in-private"];
    all.into_iter().filter(|text| is_on_disk(gateway, text)).collect()
}

#[tokio::test]
async fn a_session_goes_from_the_disk_and_the_model_whether_the_gateway_runs_or_not() {
    for stopped in [false, true] {
        let mut scene = conversations("user_in_chat").await;
        if stopped {
            scene.gateway.stop().await;
        }
        let session = format!("telegram:{}", ALICE.0);
        let erased = scene.gateway.data(&format!("forget {session}")).await;
        assert_eq!(erased[0]["session"], session);
        assert_eq!(left(&scene.gateway), ["alice-in-public", "bob-in-public", "bob-in-private"]);
        if stopped {
            scene.gateway.start_again();
        }
        scene.ask("afresh").await;
        assert_eq!(scene.model.requests.count(), 5);
        assert!(!scene.model.requests.nth(4).await.mentions("alice-in-private"));
    }
}

#[tokio::test]
async fn a_person_goes_from_every_session_that_they_wrote_in() {
    let kept =
        [("user_in_chat", &["bob-in-public", "bob-in-private"][..]), ("chat", &["bob-in-private"])];
    for (scope, kept) in kept {
        let scene = conversations(scope).await;
        let shown = scene.gateway.shown(&format!("forget --user {}", ALICE.0)).await;
        assert_eq!(shown.matches("Erased telegram:").count(), 2, "{shown}");
        assert_eq!(left(&scene.gateway), kept);
    }
}

#[tokio::test]
async fn a_name_that_matches_nothing_erases_nothing_and_says_so() {
    let scene = conversations("user_in_chat").await;
    let elsewhere = format!("--user discord:{}", ALICE.0);
    for target in ["telegram:9", "telegram:%", "discord:1", "--user 71", "--user %", &elsewhere] {
        let refusal = scene.gateway.refusal(&format!("forget {target}")).await;
        assert!(refusal.contains("nothing is stored"), "{refusal}");
    }
    assert_eq!(left(&scene.gateway).len(), 4);
}

#[tokio::test]
async fn a_groups_name_lists_its_sessions_and_erases_none() {
    let scene = conversations("user_in_chat").await;
    let group = format!("telegram:{}", FakeTelegram::GROUP);
    let refusal = scene.gateway.refusal(&format!("forget {group}")).await;
    assert!(refusal.contains(&format!("{group}:{}", BOB.0)), "{refusal}");
    assert_eq!(left(&scene.gateway).len(), 4);
}

#[tokio::test]
async fn text_that_a_reader_keeps_on_the_disk_is_never_called_erased() {
    let scene = conversations("user_in_chat").await;
    let reader =
        rusqlite::Connection::open(scene.gateway.folder().join("data/journal.db")).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM events").unwrap();
    let refusal = scene.gateway.refusal(&format!("forget --user {}", ALICE.0)).await;
    let (_, fix) = refusal.split_once("run `turngate ").expect(&refusal);
    drop(reader);
    scene.gateway.output(fix.split('`').next().unwrap()).await;
    assert_eq!(left(&scene.gateway), ["bob-in-public", "bob-in-private"]);
}

#[tokio::test]
async fn a_photo_goes_with_its_session() {
    let scene = conversations("user_in_chat").await;
    let photo = [b"\xff\xd8\xff\xe0", "alice-in-a-photo".repeat(20_000).as_bytes()].concat();
    let mut message = scene.chat.message(ALICE, Room::Direct(ALICE), "look");
    message["photo"] = json!([scene.chat.file(&photo, json!({ "width": 9, "height": 9 }))]);
    scene.chat.deliver(message);
    scene.posts(2).await;
    assert!(is_on_disk(&scene.gateway, "alice-in-a-photo"));
    scene.gateway.shown(&format!("forget telegram:{}", ALICE.0)).await;
    assert!(!is_on_disk(&scene.gateway, "alice-in-a-photo"));
}

#[tokio::test]
async fn a_gateway_that_cannot_write_is_given_the_reserve_and_waited_for() {
    let scene = conversations("user_in_chat").await;
    at_rest(&scene.gateway).await;
    let reserve = scene.gateway.folder().join("data").join(RESERVE);
    assert!(reserve.exists());
    limit_file_size(&scene.gateway, Some(0));
    scene.chat.say(BOB, Room::Direct(BOB), "waiting");
    scene.gateway.logged(&["the journal cannot be written"]).await;
    let make_room = async {
        eventually("the reserve to go", async || !reserve.exists()).await;
        limit_file_size(&scene.gateway, getrlimit(Resource::Fsize).current);
    };
    let command = format!("forget telegram:{}", ALICE.0);
    tokio::join!(scene.gateway.shown(&command), make_room);
    assert_eq!(left(&scene.gateway), ["alice-in-public", "bob-in-public", "bob-in-private"]);
    assert!(reserve.exists());
    assert_eq!(scene.chat.posts(Room::Direct(BOB), 2).await[1], "heard waiting");
}
