//! What people and their platforms send.

use serde_json::json;
use tokio_util::sync::CancellationToken;
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Room, Scene, Signal,
};

use super::{assert_holds, capped, nested};

const FLOOD: usize = 1000;

/// Alice floods, and Bob is answered while the model still holds back all that is hers.
async fn flood<C: FakeChat>(on_new_message: &str) -> Scene<C> {
    let release = CancellationToken::new();
    let held = release.clone();
    let model = FakeModel::start(move |asked| match asked.last_said() {
        "hello" => Answer::text("hello, Bob"),
        said => Answer::text(said.lines().last().unwrap_or_default()).after(&held),
    });
    let scene = capped::<C>(model, json!({ "turn": { "on_new_message": on_new_message } })).await;
    (1..=FLOOD).for_each(|number| scene.say(&format!("line {number}")));
    assert_eq!(scene.chat.ask(BOB, Room::Direct(BOB), "hello").await, "hello, Bob");
    // Behind her flood in any case, so that all of it has been dealt with.
    assert_holds(&status(&scene).await, &["waiting"]);
    release.cancel();
    scene
}

async fn status<C: FakeChat>(scene: &Scene<C>) -> String {
    scene.say("/status");
    let is_status = |post: &String| post.contains("Now:");
    let posts = scene.chat.reads(Room::Direct(ALICE), |posts| posts.iter().any(is_status)).await;
    posts.into_iter().find(is_status).unwrap_or_default()
}

async fn interrupting<C: FakeChat>() {
    let scene = flood::<C>("interrupt").await;
    assert_eq!(scene.posts(2).await[1..], [format!("line {FLOOD}")]);
    // Ten before the gateway waits for a lull, and one for each time that this machine stalls.
    assert!(scene.model.requests.count() < 30, "{}", scene.model.requests.count());
    let last = scene.model.requests.all().pop().expect("a request");
    assert_eq!(last.body.to_string().matches("line ").count(), FLOOD);
}

async fn queueing<C: FakeChat>() {
    let scene = flood::<C>("queue").await;
    let answers: Vec<_> = (1..=33).map(|number| format!("line {number}")).collect();
    let posts = scene.posts(2 + answers.len()).await;
    assert_holds(&posts[0], &["Too many messages"]);
    assert_eq!(posts[2..], answers);
    assert_eq!(scene.model.requests.count(), answers.len() + 1);
}

#[tokio::test]
async fn a_flood_that_interrupts_gets_one_answer_and_holds_up_nobody() {
    interrupting::<FakeTelegram>().await;
    interrupting::<FakeDiscord>().await;
}

#[tokio::test]
async fn a_flood_that_queues_gets_one_refusal_and_holds_up_nobody() {
    queueing::<FakeTelegram>().await;
    queueing::<FakeDiscord>().await;
}

#[tokio::test]
async fn a_telegram_update_of_any_depth_keeps_its_text() {
    let scene = capped::<FakeTelegram>(FakeModel::echo(), json!({})).await;
    for (count, levels) in (1..).zip([120, 123, 124, 300]) {
        let mut message = scene.chat.message(ALICE, Room::Direct(ALICE), &levels.to_string());
        message["unknown_field"] = nested(levels);
        scene.chat.deliver(message);
        assert_eq!(scene.posts(count).await[count - 1], format!("heard {levels}"));
    }
}

#[tokio::test]
async fn a_discord_message_of_any_depth_keeps_its_text_live_or_missed() {
    let mut scene = capped::<FakeDiscord>(FakeModel::echo(), json!({})).await;
    let deliver = |chat: &FakeDiscord, text: &str, levels| {
        let mut message = chat.message(ALICE, Room::Direct(ALICE), text);
        message["unknown_field"] = nested(levels);
        chat.deliver(&message);
    };
    for (count, levels) in (1..).zip([120, 300]) {
        deliver(&scene.chat, &levels.to_string(), levels);
        assert_eq!(scene.posts(count).await[count - 1], format!("heard {levels}"));
    }

    scene.gateway.signal(Signal::TERM);
    scene.gateway.exited().await;
    deliver(&scene.chat, "missed", 300);
    scene.gateway.start_again();
    assert_eq!(scene.posts(3).await[2], "heard missed");
}
