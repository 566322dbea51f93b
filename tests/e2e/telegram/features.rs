//! The menu, buttons, pairing, replies, shared sessions and outgoing files.

use serde_json::{Value, json};
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::telegram::{Fault, Method};
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeModel, FakeTelegram, Room, STRANGER, Scene, Signal,
};

use super::{DM, TOPIC, answering, prompts, start, start_against};

/// The model calls `kit__run` with these arguments, and then says "done".
async fn calling(arguments: Value, approval: &str) -> (Scene<FakeTelegram>, FakeMcp) {
    let kit = FakeMcp::start(Mode::default());
    let mut entry = kit.config(Over::Http);
    entry["approval"] = approval.into();
    let model = FakeModel::start(move |asked| match asked.results()[..] {
        [] => Answer::call("kit__run", arguments.clone()),
        _ => Answer::text("done"),
    });
    let scene = Scene::start(model, json!({ "mcp_servers": { "kit": entry } })).await;
    scene.gateway.logged(&["MCP server connected"]).await;
    (scene, kit)
}

#[tokio::test]
async fn the_menu_is_tried_again_and_lists_what_help_does() {
    let chat = FakeTelegram::start();
    chat.fail(Method::SetMyCommands, Fault::CutResponse);
    chat.fail(Method::SetMyCommands, Fault::HoldResponse);
    let scene = start_against(chat, "info");
    let menu = &scene.chat.called(Method::SetMyCommands, 2).await[1]["commands"];
    let help = scene.ask("/help").await;
    let names = menu.as_array().unwrap().iter().map(|it| it["command"].as_str().unwrap());
    assert_eq!(names.filter(|name| help.contains(&format!("/{name}"))).count(), 10, "{menu}");
}

#[tokio::test]
async fn only_the_askers_first_press_runs_the_call() {
    let (scene, kit) = calling(json!({ "query": "deploy" }), "always").await;
    let (chat, call) = (&scene.chat, Seen::call("run", "deploy"));
    let request = chat.ask(ALICE, TOPIC, "go").await;
    assert!(request.contains("kit__run") && request.contains("deploy"), "{request}");
    for person in [STRANGER, BOB] {
        assert!(chat.press(person, "Approve").await.contains("Only an admin"));
    }
    assert_eq!(kit.count(&call), 0);
    assert_eq!(chat.press(ALICE, "Approve").await, "Approved.");
    let settled = format!("kit__run (query: deploy) for {0}: approved by {0}.", ALICE.name());
    let shown = |html: &String| turngate_tests::telegram::visible(html).unwrap();
    chat.reads(TOPIC, |all| all.iter().map(shown).eq([&settled, "done"])).await;
    assert!(chat.press(ALICE, "Approve").await.contains("no longer"));
    assert_eq!(kit.count(&call), 1);
}

#[tokio::test]
async fn a_denial_counts_although_its_answer_hangs() {
    let (scene, kit) = calling(json!({ "query": "deploy" }), "always").await;
    scene.ask("go").await;
    scene.chat.fail(Method::AnswerCallbackQuery, Fault::Stall);
    assert_eq!(scene.chat.press(ALICE, "Deny").await, "Denied.");
    let is_settled = |all: &[String]| matches!(all, [line, done] if line.contains("denied by") && done == "done");
    scene.chat.reads(DM, is_settled).await;
    assert!(scene.chat.press(ALICE, "Approve").await.contains("no longer"));
    assert_eq!(kit.count(&Seen::call("run", "deploy")), 0);
}

#[tokio::test]
async fn a_button_from_before_a_restart_runs_nothing() {
    let (mut scene, kit) = calling(json!({ "query": "deploy" }), "always").await;
    scene.ask("go").await;
    scene.gateway.restart(Signal::KILL).await;
    scene.posts(2).await;
    assert!(scene.chat.press(ALICE, "Approve").await.contains("no longer"));
    assert_eq!(kit.count(&Seen::call("run", "deploy")), 0);
}

#[tokio::test]
async fn a_stranger_is_let_in_by_their_code() {
    let settings = json!({ "telegram": { "pairing": true } });
    let scene = Scene::<FakeTelegram>::start(FakeModel::echo(), settings).await;
    let room = Room::Direct(STRANGER);
    let offer = scene.chat.ask(STRANGER, room, "hello").await;
    let code = &offer.split_once("turngate pair ").unwrap().1[..8];
    let paired = scene.gateway.command("pair").arg(code).output().unwrap();
    assert!(paired.status.success(), "{paired:?}");
    scene.chat.say(STRANGER, room, "again");
    scene.chat.reads(room, |all| all.iter().any(|it| it == "heard again")).await;
    assert_eq!(prompts(&scene), ["again"]);
}

#[tokio::test]
async fn an_answer_is_a_reply_in_a_group_only() {
    let scene = start(FakeModel::echo()).await;
    let question = scene.chat.message(ALICE, TOPIC, "@fake_bot hello");
    scene.chat.deliver(question.clone());
    scene.chat.posts(TOPIC, 1).await;
    scene.ask("hello").await;
    let sends = scene.chat.called(Method::SendMessage, 2).await;
    let reply =
        json!({ "message_id": question["message_id"], "allow_sending_without_reply": true });
    assert_eq!(
        [&sends[0]["reply_parameters"], &sends[1]["reply_parameters"]],
        [&reply, &Value::Null]
    );
}

#[tokio::test]
async fn a_shared_session_tells_the_model_who_spoke() {
    let settings = json!({ "session": { "scope": "chat" } });
    let scene = Scene::<FakeTelegram>::start(FakeModel::echo(), settings).await;
    scene.chat.ask(ALICE, TOPIC, "apples").await;
    scene.chat.ask(BOB, TOPIC, "pears").await;
    let asked = scene.model.requests.nth(1).await;
    assert!(
        asked.mentions("apples\n\n[from \"alice\"") && asked.mentions("pears\n\n[from \"bob\"")
    );
}

#[tokio::test]
async fn a_tools_image_goes_as_a_photo_or_else_as_a_document() {
    let image = json!({ "type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png" });
    let (scene, _kit) =
        calling(json!({ "reply": { "result": { "content": [image] } } }), "never").await;
    scene.chat.fail(Method::SendPhoto, Fault::None);
    scene.chat.fail(Method::SendPhoto, Fault::refuse(400, "Bad Request: PHOTO_INVALID_DIMENSIONS"));
    for (number, room) in [TOPIC, Room::Other(78)].into_iter().enumerate() {
        scene.chat.say(ALICE, room, "draw");
        let (place, file) = scene.chat.uploads().nth(number).await;
        assert_eq!((place, &*file.bytes), (room, &b"\x89PNG\r\n\x1a\n"[..]));
        assert_eq!(scene.chat.called(Method::SendDocument, 0).await.len(), number);
    }
}

#[tokio::test]
async fn a_very_long_answer_goes_as_its_beginning_and_a_file() {
    let answer = "All work and no play.\n\n".repeat(3000);
    let scene = answering(&answer).await;
    scene.chat.say(ALICE, TOPIC, "go");
    let (room, file) = scene.chat.uploads().nth(0).await;
    assert_eq!((room, file.name.rsplit('.').next()), (TOPIC, Some("md")));
    assert_eq!(String::from_utf8(file.bytes).unwrap().trim(), answer.trim());
    let posts = scene.chat.posts(TOPIC, 1).await;
    assert!(posts.len() <= 12 && posts[0].starts_with("All work"));
}
