//! Notes, search and a group's lines, through the real store and the real wire.

use serde_json::{Value, json};
use turngate_tests::journal::{add_event, restore_format_1};
use turngate_tests::{ALICE, Answer, BOB, FakeChat, FakeModel, FakeTelegram, Room, Signal};

use crate::forget::is_on_disk;
use crate::storage::eventually;

type Scene = turngate_tests::Scene<FakeTelegram>;

/// Takes `TOOL {ARGUMENTS}` as an order to make that call, and answers with its result.
pub(crate) fn obedient() -> FakeModel {
    FakeModel::start(|asked| {
        let line = asked.last_said().lines().last().unwrap_or_default();
        let order = line
            .split_once(' ')
            .and_then(|(tool, json)| Some((tool, serde_json::from_str(json).ok()?)));
        match (asked.results().first(), order) {
            (Some(result), _) => Answer::text(*result),
            (None, Some((tool, arguments))) => Answer::call(tool, arguments),
            (None, None) => Answer::text("I see."),
        }
    })
}

fn everything() -> Value {
    json!({
        "memory": { "notes": true, "search": true },
        "channel_history": { "from": "allowed", "recent": 5 },
        "schedules": { "who": "trusted" },
    })
}

#[tokio::test]
async fn each_request_begins_with_the_bytes_of_the_one_before_it() {
    let mut scene = Scene::start(obedient(), everything()).await;
    for n in 0..20 {
        scene.chat.deliver(scene.chat.message(BOB, Room::Group, &format!("aside {n}")));
        let order = match n % 4 {
            0 => format!(r#"remember {{"text": "Note {n}"}}"#),
            1 => r#"search_history {"query": "Note"}"#.into(),
            2 => format!(r#"forget_note {{"text": "Note {}"}}"#, n - 2),
            _ => r#"read_chat {"limit": 3}"#.into(),
        };
        scene.chat.say(ALICE, Room::Group, &order);
        // A long result is posted in parts, so the posts do not count the turns.
        let has_ended = |lines: &[String]| {
            (lines.iter().filter(|line| line.contains("turn ended")).count() > n).then_some(())
        };
        scene.gateway.log.until("the turn's end", has_ended).await;
        if n == 9 {
            scene.gateway.restart(Signal::TERM).await;
        }
    }
    let requests = scene.model.requests.all();
    assert!(requests.len() == 40 && requests[39].mentions("aside 19"));
    for pair in requests.windows(2) {
        let [earlier, later] = [0, 1].map(|it| pair[it].body["messages"].to_string());
        assert!(later.starts_with(earlier.trim_end_matches(']')), "{earlier}\n{later}");
        assert_eq!(pair[0].body["tools"].to_string(), pair[1].body["tools"].to_string());
    }
}

/// Each word stands in a message, a note or a line, and the last is in the index under its stem.
async fn with_words() -> (Scene, [&'static str; 4]) {
    let scene = Scene::start(obedient(), everything()).await;
    scene.chat.deliver(scene.chat.message(ALICE, Room::Group, "marmalade"));
    scene.ask(r#"remember {"text": "hazelnut"}"#).await;
    scene.ask("The quokkas are Zigzagging").await;
    assert!(scene.ask(r#"search_history {"query": "zigzag"}"#).await.contains("quokkas"));
    let words = ["marmalade", "hazelnut", "quokka", "zigzag"];
    assert!(words.iter().all(|word| is_on_disk(&scene.gateway, word)));
    (scene, words)
}

#[tokio::test]
async fn forgetting_in_chat_and_by_the_operator_leaves_no_word_on_the_disk() {
    let (scene, [line, own @ ..]) = with_words().await;
    scene.ask("/forget").await;
    scene.say("/forget yes");
    scene
        .chat
        .reads(Room::Direct(ALICE), |posts| posts.iter().any(|it| it.contains("It is gone")))
        .await;
    assert_eq!(own.map(|word| is_on_disk(&scene.gateway, word)), [false; 3]);
    assert!(is_on_disk(&scene.gateway, line));
    scene.gateway.shown(&format!("forget --user {}", ALICE.0)).await;
    assert!(!is_on_disk(&scene.gateway, line));
}

#[tokio::test]
async fn retention_leaves_no_word_on_the_disk() {
    let (scene, words) = with_words().await;
    scene.gateway.edit_config(|config| config["session"] = json!({ "retention": "1s" }));
    scene.gateway.shown("reload").await;
    eventually("the words to go", async || !words.iter().any(|it| is_on_disk(&scene.gateway, it)))
        .await;
}

#[tokio::test]
async fn the_conversations_of_a_folder_in_format_1_can_be_searched() {
    let mut scene = Scene::start(obedient(), everything()).await;
    scene.gateway.stop().await;
    let data = scene.gateway.folder().join("data");
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::create_dir(&data).unwrap();
    restore_format_1(&data);
    let reply =
        json!({ "replied": { "model": "m", "reply": { "text": "It is at gate 47." }, "took": 1 } });
    add_event(&data, &format!("telegram:{}", ALICE.0), &reply.to_string());
    scene.gateway.start_again();
    let found = scene.ask(r#"search_history {"query": "gates long ago"}"#).await;
    assert!(found.contains("gate 47") && !found.contains("Long ago"), "{found}");
}
