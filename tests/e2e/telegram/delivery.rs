//! Endings, when Telegram pushes back or the process dies.

use std::fs;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use turngate_tests::telegram::{Call, Fault, Method};
use turngate_tests::{ALICE, Answer, BOB, FakeChat, FakeModel, FakeTelegram, Room, Shown, Signal};

use super::{TOPIC, answering, start};

const MARK: &str = "(possible repeat)\n";

#[tokio::test]
async fn a_part_whose_response_is_lost_goes_once_more_marked_and_the_next_follows() {
    let scene = answering(["a", "b", "c"].map(|it| it.repeat(4000)).join("\n\n")).await;
    for fault in [Fault::None, Fault::CutResponse, Fault::CutResponse] {
        scene.chat.fail(Method::SendMessage, fault);
    }
    scene.say("go");
    let [a, b, c] = ["a", "b", "c"].map(|it| it.repeat(4000));
    assert_eq!(scene.posts(4).await, [a, b.clone(), format!("{MARK}{b}"), c]);
}

#[tokio::test]
async fn a_bot_that_is_blocked_tries_once_and_answers_when_let_back_in() {
    let scene = start(FakeModel::echo()).await;
    let blocked = Fault::refuse(403, "Forbidden: bot was blocked by the user");
    scene.chat.fail(Method::SendMessage, blocked);
    scene.say("one");
    scene.gateway.logged(&["cannot be delivered", "blocked"]).await;
    assert_eq!(scene.ask("two").await, "heard two");
    assert_eq!(scene.chat.called(Method::SendMessage, 2).await.len(), 2);
}

#[tokio::test]
async fn an_answer_follows_a_group_that_became_a_supergroup() {
    let scene = start(FakeModel::echo()).await;
    let mut message = scene.chat.message(ALICE, Room::Group, "@fake_bot hello");
    message["chat"] = json!({ "id": -77, "type": "group", "title": "Team" });
    scene.chat.fail(Method::SendMessage, Fault::Migrated(FakeTelegram::GROUP));
    scene.chat.deliver(message);
    assert_eq!(scene.chat.posts(Room::Group, 1).await, ["heard hello"]);
    let sends = scene.chat.called(Method::SendMessage, 2).await;
    let chats: Vec<_> = sends.iter().map(|send| &send["chat_id"]).collect();
    assert_eq!(chats, [-77, FakeTelegram::GROUP]);
}

#[tokio::test]
async fn a_stuck_chat_delays_no_other() {
    for fault in [Fault::Stall, Fault::Flood(1800)] {
        let scene = start(FakeModel::echo()).await;
        scene.chat.fail(Method::SendMessage, fault.clone());
        scene.say("held");
        scene.chat.called(Method::SendMessage, 1).await;
        assert_eq!(scene.chat.ask(BOB, Room::Direct(BOB), "free").await, "heard free");
        assert_eq!(scene.posts(0).await, [""; 0], "{fault:?}");
    }
}

#[tokio::test]
async fn a_message_that_a_crash_left_unanswered_gets_its_answer_or_if_stale_a_failure_line() {
    for (catch_up, is_fresh) in [("1h", true), ("1ms", false)] {
        let model = FakeModel::start(|asked| match asked.number {
            0 => Answer::hang(),
            _ => Answer::text("done"),
        });
        let mut scene = start(model).await;
        scene.say("one");
        scene.model.requests.nth(0).await;
        // Confirmed, so only the journal has it now.
        let confirms = |call: &Call| call.params["offset"] == 2;
        scene.chat.calls().find("the confirmation", confirms).await;
        let file = scene.gateway.folder().join("config.yaml");
        let mut config: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        config["session"]["catch_up"] = catch_up.into();
        fs::write(file, config.to_string()).unwrap();
        scene.gateway.restart(Signal::KILL).await;
        let ending = scene.posts(1).await.remove(0);
        assert_eq!(ending == "done", is_fresh, "{ending}");
        assert_eq!(scene.model.requests.count(), 1 + usize::from(is_fresh));
    }
}

#[tokio::test]
async fn a_topic_that_is_not_found_is_tried_once_more_by_a_reply_that_can_land_nowhere_else() {
    let scene = start(FakeModel::echo()).await;
    scene
        .chat
        .fail(Method::SendMessage, Fault::refuse(400, "Bad Request: message thread not found"));
    let question = scene.chat.message(ALICE, TOPIC, "@fake_bot hi");
    scene.chat.deliver(question.clone());
    let again = scene.chat.called(Method::SendMessage, 2).await.swap_remove(1);
    assert!(again["message_thread_id"].is_null());
    assert_eq!(again["reply_parameters"], json!({ "message_id": question["message_id"] }));
}

#[tokio::test]
async fn typing_shows_in_a_forums_general_topic_and_its_refusal_holds_up_no_answer() {
    let release = CancellationToken::new();
    let held = Answer::text("done").after(&release);
    let scene = start(FakeModel::start(move |_| held.clone())).await;
    scene.chat.fail(Method::SendChatAction, Fault::None);
    scene.chat.fail(Method::SendChatAction, Fault::Flood(3600));
    scene.chat.say(ALICE, Room::Group, "hi");
    scene.chat.called(Method::SendChatAction, 2).await;
    assert_eq!(scene.chat.shown().all(), [Shown::Typing { room: Room::Group }]);
    release.cancel();
    assert_eq!(scene.chat.posts(Room::Group, 1).await, ["done"]);
}
