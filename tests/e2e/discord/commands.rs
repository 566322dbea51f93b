//! Slash commands, autocomplete, approval buttons and pairing.

use std::time::Duration;

use serde_json::{Value, json};
use turngate_tests::discord::{CATEGORY, Fault, INTERACTION_TOKEN, Route};
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeDiscord, FakeModel, Room, STRANGER, Scene, Signal,
};

use super::{DM, start, start_against};

/// The model has `write` called for each message, and then says the result.
async fn with_tools(approval: &str) -> (Scene<FakeDiscord>, FakeMcp) {
    let mcp = FakeMcp::start(Mode::default());
    let model = FakeModel::start(|asked| match asked.results().first() {
        Some(result) => Answer::text(format!("result: {result}")),
        None => Answer::call("s__write", json!({ "query": asked.last_said() })),
    });
    let mut server = mcp.config(Over::Http);
    server["approval"] = approval.into();
    let scene: Scene<FakeDiscord> =
        Scene::start(model, json!({ "mcp_servers": { "s": server } })).await;
    while scene.chat.draft(ALICE, DM, "tool", "").await["data"]["choices"] == json!([]) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    (scene, mcp)
}

fn private(callback: &Value) -> &str {
    assert_eq!((&callback["type"], &callback["data"]["flags"]), (&json!(4), &json!(64)));
    callback["data"]["content"].as_str().expect("a line")
}

/// Those of the post with this number.
async fn buttons(chat: &FakeDiscord, post: usize) -> Value {
    chat.called(Route::Post, post + 1).await[post].body["components"][0]["components"].clone()
}

#[tokio::test]
async fn commands_are_registered_despite_a_failure_and_only_when_they_differ() {
    let chat = FakeDiscord::start();
    chat.fail(Route::Register, Fault::Refuse(500, 0));
    let mut scene = start_against(chat, &[]);
    let all = scene.chat.called(Route::Register, 2).await.remove(1).body;
    let tool = all.as_array().unwrap().iter().find(|it| it["name"] == "tool").unwrap();
    assert_eq!(tool["options"][0]["autocomplete"], true);

    scene.gateway.restart(Signal::TERM).await;
    scene.chat.called(Route::Commands, 3).await;
    assert_eq!(scene.ask("hello").await, "heard hello");
    assert_eq!(scene.chat.called(Route::Register, 0).await.len(), 2);
}

#[tokio::test]
async fn a_slash_command_is_deferred_and_filled_in_and_its_token_is_never_logged() {
    let allow = json!([{ "channels": [CATEGORY] }]);
    let settings = json!({ "log": { "level": "trace" }, "discord": { "allow": allow } });
    let mut scene: Scene<FakeDiscord> = Scene::start(FakeModel::echo(), settings).await;
    scene.chat.fail(Route::EditResponse, Fault::CutResponse);
    assert_eq!(scene.chat.slash(BOB, Room::Group, "help", &[]).await["type"], 5);
    let fills = scene.chat.called(Route::EditResponse, 2).await;
    assert_eq!(fills[1].body["allowed_mentions"], json!({ "parse": [] }));
    scene.gateway.stop().await;
    let posts = scene.chat.posts(Room::Group, 1).await;
    assert!(matches!(&posts[..], [only] if only.contains("/stop")), "{posts:?}");
    let log = scene.gateway.log.all();
    assert_eq!(log.iter().find(|line| line.contains(INTERACTION_TOKEN)), None);
}

#[tokio::test]
async fn without_a_working_token_the_answer_is_an_ordinary_message_and_no_reply() {
    for fault in [Fault::Refuse(401, 50027), Fault::Refuse(404, 10015), Fault::Stall] {
        let mut scene = start(FakeModel::echo()).await;
        scene.chat.fail(Route::EditResponse, fault.clone());
        scene.chat.slash(BOB, Room::Group, "stop", &[]).await;
        scene.chat.called(Route::EditResponse, 1).await;
        if matches!(fault, Fault::Stall) {
            scene.gateway.restart(Signal::KILL).await;
        }
        let post = scene.chat.called(Route::Post, 1).await.remove(0).body;
        assert!(post["content"].as_str().unwrap().contains("othing"), "{fault:?}: {post}");
        assert!(post["message_reference"].is_null(), "{fault:?}");
    }
}

#[tokio::test]
async fn a_reply_about_the_asker_is_shown_to_them_alone() {
    let scene = start(FakeModel::echo()).await;
    for (posts, name) in (1..).zip(["status", "usage", "help", "new", "stop"]) {
        let callback = scene.chat.slash(BOB, Room::Group, name, &[]).await;
        let flags = if posts <= 3 { json!(64) } else { Value::Null };
        assert_eq!((&callback["type"], &callback["data"]["flags"]), (&json!(5), &flags), "{name}");
        scene.chat.posts(Room::Group, posts).await;
    }
    assert!(scene.chat.called(Route::Post, 0).await.is_empty());
}

#[tokio::test]
async fn without_a_working_token_a_private_reply_is_not_posted_to_the_channel() {
    for fault in [Fault::Refuse(404, 10015), Fault::Stall] {
        let mut scene = start(FakeModel::echo()).await;
        scene.chat.fail(Route::EditResponse, fault.clone());
        scene.chat.slash(BOB, Room::Group, "help", &[]).await;
        scene.chat.called(Route::EditResponse, 1).await;
        if matches!(fault, Fault::Stall) {
            scene.gateway.restart(Signal::KILL).await;
        }
        let post = scene.chat.posts(Room::Group, 1).await.remove(0);
        assert!(post.contains("send the command again") && !post.contains("/stop"), "{post}");
    }
}

#[tokio::test]
async fn a_command_that_is_interrupted_leaves_nothing_thinking() {
    let script = |asked: &turngate_tests::Asked| match asked.number {
        1 => Answer::hang(),
        _ => Answer::text("done"),
    };
    let scene = start(FakeModel::start(script)).await;
    scene.ask("one").await;
    scene.chat.slash(ALICE, DM, "retry", &[]).await;
    scene.model.requests.nth(1).await;
    scene.ask("two").await;
    scene.chat.called(Route::DeleteResponse, 1).await;
}

#[tokio::test]
async fn a_command_is_acknowledged_while_its_chat_is_catching_up() {
    let mut scene = start(FakeModel::echo()).await;
    scene.ask("one").await;
    scene.chat.fail(Route::History, Fault::Stall);
    scene.gateway.restart(Signal::TERM).await;
    scene.chat.called(Route::History, 1).await;
    assert_eq!(scene.chat.slash(ALICE, DM, "help", &[]).await["type"], 5);
    assert_eq!(scene.chat.first_chats_history().await.len(), 1);
}

#[tokio::test]
async fn tools_are_completed_and_called_for_those_who_may() {
    let (Scene { chat, gateway: _gateway, .. }, _mcp) = with_tools("never").await;
    let offered = json!({ "choices": [{ "name": "s__search", "value": "s__search" }] });
    assert_eq!(chat.draft(ALICE, DM, "tool", "sea").await, json!({ "type": 8, "data": offered }));
    assert_eq!(chat.draft(STRANGER, Room::Group, "tool", "").await["data"]["choices"], json!([]));

    let options = [("arguments", r#"{"query": "tea"}"#), ("name", "s__search")];
    let refusal = chat.slash(STRANGER, Room::Group, "tool", &options).await;
    assert!(private(&refusal).contains("not allowed"));
    chat.slash(ALICE, DM, "tool", &options).await;
    assert!(chat.posts(DM, 1).await[0].contains("found tea"));
    assert_eq!(chat.posts(Room::Group, 0).await, [""; 0]);
}

#[tokio::test]
async fn only_the_askers_first_press_runs_the_call() {
    let (scene, mcp) = with_tools("always").await;
    let (chat, room) = (&scene.chat, Room::Group);
    assert!(chat.ask(ALICE, room, "tea").await.contains("tea"));
    let approve = &buttons(chat, 0).await[0];
    for other in [BOB, STRANGER] {
        assert!(private(&chat.press(other, room, approve).await).contains("Only an admin"));
    }
    assert_eq!(mcp.count(&Seen::call("write", "tea")), 0);
    assert_eq!(private(&chat.press(ALICE, room, approve).await), "Approved.");
    assert!(private(&chat.press(ALICE, room, approve).await).contains("no longer"));
    let name = ALICE.name();
    let settled = format!("`s__write` (`query: tea`) for {name}: approved by {name}.");
    chat.reads(room, |all| all == [&settled, "result: found tea"]).await;
    assert_eq!(chat.called(Route::Edit, 1).await[0].body["components"], json!([]));
    assert_eq!(mcp.count(&Seen::call("write", "tea")), 1);
}

#[tokio::test]
async fn a_denied_call_does_not_run() {
    let (scene, mcp) = with_tools("always").await;
    scene.say("tea");
    let deny = &buttons(&scene.chat, 0).await[1];
    assert_eq!(private(&scene.chat.press(ALICE, DM, deny).await), "Denied.");
    let is_settled = |all: &[String]| matches!(all, [line, answer] if line.contains("denied by") && answer.starts_with("result"));
    scene.chat.reads(DM, is_settled).await;
    assert_eq!(mcp.count(&Seen::call("write", "tea")), 0);
}

#[tokio::test]
async fn a_stranger_is_let_in_by_their_code() {
    let settings = json!({ "discord": { "pairing": true } });
    let scene: Scene<FakeDiscord> = Scene::start(FakeModel::echo(), settings).await;
    let room = Room::Direct(STRANGER);
    let offer = scene.chat.ask(STRANGER, room, "hello").await;
    let code = offer.split_once("turngate pair ").unwrap().1.split('`').next().unwrap();
    let paired = scene.gateway.command("pair").arg(code).output().unwrap();
    assert!(paired.status.success(), "{paired:?}");
    scene.chat.posts(room, 2).await;
    assert_eq!(scene.chat.ask(STRANGER, room, "again").await, "heard again");
    assert_eq!(scene.model.requests.count(), 1);
}

#[tokio::test]
async fn at_shutdown_a_running_command_stops_thinking_and_is_answered_after_the_restart() {
    let script = |asked: &turngate_tests::Asked| match asked.number {
        1 => Answer::hang(),
        number => Answer::text(format!("answer {number}")),
    };
    let mut scene = start(FakeModel::start(script)).await;
    scene.ask("one").await;
    scene.chat.slash(ALICE, DM, "help", &[]).await;
    scene.posts(2).await;
    scene.chat.slash(ALICE, DM, "retry", &[]).await;
    scene.model.requests.nth(1).await;
    assert!(scene.gateway.stop().await.success());
    assert_eq!(scene.chat.called(Route::DeleteResponse, 0).await.len(), 1);
    scene.gateway.start_again();
    let is_answered = |all: &[String]| matches!(all, [_, _, last] if last.contains("answer 2"));
    scene.chat.reads(DM, is_answered).await;
}

#[tokio::test]
async fn at_shutdown_a_command_that_was_not_taken_says_so() {
    let mut scene = start(FakeModel::echo()).await;
    scene.ask("one").await;
    scene.chat.fail(Route::History, Fault::Stall);
    scene.gateway.restart(Signal::TERM).await;
    scene.chat.called(Route::History, 1).await;
    scene.chat.slash(ALICE, DM, "new", &[]).await;
    assert!(scene.gateway.stop().await.success());
    let posts = scene.posts(2).await;
    assert!(posts[1].contains("did not take that command"), "{posts:?}");
}

#[tokio::test]
async fn a_discord_that_does_not_answer_does_not_hold_up_the_shutdown() {
    let mut scene = start(FakeModel::echo()).await;
    scene.ask("one").await;
    for route in [Route::History, Route::Callback, Route::EditResponse] {
        scene.chat.fail(route, Fault::Stall);
    }
    scene.gateway.restart(Signal::TERM).await;
    scene.chat.called(Route::History, 1).await;
    scene.chat.slash(ALICE, DM, "new", &[]).await;
    assert!(scene.gateway.stop().await.success());
    scene.gateway.logged(&["may still show as thinking", "commands=1"]).await;
}
