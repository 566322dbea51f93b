//! `turngate forget`, judged by the bytes left in the data folder.

use serde_json::json;
use turngate_tests::{ALICE, BOB, FakeChat, FakeModel, FakeTelegram, Room, Turngate};

type Scene = turngate_tests::Scene<FakeTelegram>;

fn is_on_disk(gateway: &Turngate, text: &str) -> bool {
    let files = std::fs::read_dir(gateway.folder().join("data")).expect("a data folder");
    let mut contents = files.filter_map(|file| std::fs::read(file.ok()?.path()).ok());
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
    let (_, cure) = refusal.split_once("run `turngate ").expect(&refusal);
    drop(reader);
    scene.gateway.output(cure.split('`').next().unwrap()).await;
    assert_eq!(left(&scene.gateway), ["bob-in-public", "bob-in-private"]);
}
