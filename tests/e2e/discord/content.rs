//! Files and voice notes, replies and forwards, and a session that a channel shares.

use serde_json::{Value, json};
use turngate_tests::discord::{BOT, Fault, Hosted, Route};
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::{ALICE, Answer, BOB, FakeChat, FakeDiscord, FakeModel, Person, Room, Scene};

use super::{DM, start};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0";
const PNG_BASE64: &str = "iVBORw0KGgoA";

/// Alice sends a message with one field and no text, and waits for the next post.
async fn send(chat: &FakeDiscord, field: &str, value: Value) -> String {
    let before = chat.posts(DM, 0).await.len();
    let mut message = chat.message(ALICE, DM, "");
    message[field] = value;
    chat.deliver(&message);
    chat.posts(DM, before + 1).await.swap_remove(before)
}

fn file(chat: &FakeDiscord, name: &str, mime: &str, bytes: &[u8]) -> Value {
    chat.attachment(name, mime, Hosted::Bytes(bytes.into()))
}

#[tokio::test]
async fn a_long_paste_and_a_photo_reach_the_model_and_the_file_host_gets_no_token() {
    let Scene { chat, model, gateway: _gateway } = start(FakeModel::echo()).await;
    let paste = file(&chat, "message.txt", "text/plain; charset=utf-8", b"a long paste");
    send(&chat, "attachments", json!([paste, file(&chat, "a.png", "image/png", PNG)])).await;
    let asked = model.requests.nth(0).await;
    assert!(asked.mentions("a long paste"));
    assert!(asked.body.to_string().contains(&format!("data:image/png;base64,{PNG_BASE64}")));
    assert_eq!(chat.downloads().all(), [("message.txt".into(), false), ("a.png".into(), false)]);
}

#[tokio::test]
async fn what_cannot_or_may_not_be_fetched_gets_a_line() {
    let Scene { chat, gateway: _gateway, model: _model } = start(FakeModel::echo()).await;
    let elsewhere = FakeDiscord::start();
    let foreign = file(&elsewhere, "foreign.txt", "text/plain", b"text");
    let redirect = Hosted::Redirect(foreign["url"].as_str().unwrap().into());
    for (attachment, why) in [
        (chat.attachment("moved.txt", "text/plain", redirect), "download failed"),
        (foreign, "download failed"),
        (chat.attachment("endless.txt", "text/plain", Hosted::Endless), "too large"),
        (file(&chat, "clip.mp4", "video/mp4", b"video"), "I read text"),
    ] {
        let line = send(&chat, "attachments", json!([attachment])).await;
        assert!(line.contains(why), "{line}");
    }
    // The moved file is tried twice. The endless one outgrows its declared size, and is fetched again
    // with room for the most.
    assert_eq!((chat.downloads().count(), elsewhere.downloads().count()), (4, 0));
}

#[tokio::test]
async fn a_voice_note_is_transcribed() {
    let model = FakeModel::echo();
    let settings = json!({ "transcription": model.config() });
    let scene: Scene<FakeDiscord> = Scene::start(model, settings).await;
    let mut note = file(&scene.chat, "voice-message.ogg", "audio/ogg", b"spoken words");
    (note["duration_secs"], note["waveform"]) = (json!(1.5), json!("AAYGBgY="));
    let mut message = scene.chat.message(ALICE, DM, "");
    (message["flags"], message["attachments"]) = (json!(1 << 13), json!([note]));
    scene.chat.deliver(&message);
    assert!(scene.model.requests.nth(0).await.mentions("spoken words"));
}

#[tokio::test]
async fn what_is_replied_to_or_forwarded_reaches_the_model() {
    let Scene { chat, model, gateway: _gateway } = start(FakeModel::echo()).await;
    let mut own = chat.message(Person(BOT), DM, "said before");
    own["attachments"] = json!([file(&chat, "old.txt", "text/plain", b"attached before")]);
    send(&chat, "referenced_message", own).await;
    let asked = model.requests.nth(0).await;
    assert!(asked.mentions("said before") && asked.mentions("attached before"));

    let mut original = chat.message(BOB, DM, "passed along");
    let fields = original.as_object_mut().unwrap();
    fields.retain(|key, _| !["id", "channel_id", "author"].contains(&key.as_str()));
    send(&chat, "message_snapshots", json!([{ "message": original }])).await;
    assert!(model.requests.nth(1).await.mentions("passed along"));
}

#[tokio::test]
async fn what_serenity_does_not_know_reaches_the_model_all_the_same() {
    let Scene { chat, model, gateway: _gateway } = start(FakeModel::echo()).await;
    let mut original = chat.message(BOB, DM, "");
    original["components"] = json!([{ "type": 10, "content": "Build 7 failed" }]);
    send(&chat, "message_snapshots", json!([{ "message": original }])).await;
    assert!(model.requests.nth(0).await.mentions("Build 7 failed"));
    let sticker = json!([{ "id": "77", "name": "wave", "format_type": 1 }]);
    assert_eq!(send(&chat, "sticker_items", sticker).await, "heard (sticker) wave");
}

#[tokio::test]
async fn what_discord_withholds_is_not_answered_blind() {
    let scene = start(FakeModel::echo()).await;
    let mut unpinged = scene.chat.message(ALICE, Room::Group, "");
    unpinged["referenced_message"] = scene.chat.message(Person(BOT), Room::Group, "Paris.");
    scene.chat.deliver(&unpinged);
    assert!(scene.chat.posts(Room::Group, 1).await[0].contains("not shown the text"));
    assert_eq!(scene.model.requests.count(), 0);

    let mut about_another = scene.chat.message(ALICE, Room::Group, &format!("<@{BOT}> true?"));
    about_another["referenced_message"] = scene.chat.message(BOB, Room::Group, "");
    scene.chat.deliver(&about_another);
    assert!(scene.chat.posts(Room::Group, 2).await[1].contains("not shown the message"));
}

#[tokio::test]
async fn a_mention_by_an_edit_is_answered_and_no_post_has_a_link_preview() {
    let scene = start(FakeModel::echo()).await;
    scene.chat.mention_by_edit(ALICE, "forgot");
    assert_eq!(scene.chat.posts(Room::Group, 1).await, ["heard forgot"]);
    assert_eq!(scene.chat.called(Route::Post, 1).await[0].body["flags"], 4);
}

#[tokio::test]
async fn an_answer_that_automod_blocks_ends_in_a_notice() {
    let scene = start(FakeModel::echo()).await;
    scene.chat.fail(Route::Post, Fault::Refuse(400, 200_000));
    assert!(scene.ask("swear").await.starts_with("This chat refused"));
}

#[tokio::test]
async fn an_image_from_a_tool_is_posted_once() {
    let mcp = FakeMcp::start(Mode::default());
    let image = json!({ "type": "image", "mimeType": "image/png", "data": PNG_BASE64 });
    let call = json!({ "query": "draw", "reply": { "result": { "content": [image] } } });
    let model = FakeModel::start(move |asked| match asked.number {
        0 => Answer::call("s__run", call.clone()),
        _ => Answer::text("here"),
    });
    let settings = json!({ "mcp_servers": { "s": mcp.config(Over::Http) } });
    let scene: Scene<FakeDiscord> = Scene::start(model, settings).await;
    scene.chat.fail(Route::Post, Fault::Exhaust(std::time::Duration::ZERO));
    scene.chat.fail(Route::Post, Fault::CutResponse);
    scene.say("draw");
    let calls = scene.chat.called(Route::Post, 3).await;
    assert_eq!(calls[1].body["upload"]["bytes"], json!(PNG));
    assert_eq!(calls[1].body, calls[2].body);
    assert_eq!(scene.posts(2).await, ["here", ""]);
}

#[tokio::test]
async fn in_a_guild_the_answer_is_a_reply_unless_history_may_not_be_read() {
    let scene = start(FakeModel::echo()).await;
    let question = scene.chat.message(BOB, Room::Group, &format!("<@{BOT}> one"));
    scene.chat.deliver(&question);
    let reference = json!({ "message_id": question["id"], "fail_if_not_exists": false });
    assert_eq!(scene.chat.called(Route::Post, 1).await[0].body["message_reference"], reference);

    scene.chat.fail(Route::Post, Fault::Refuse(400, 160_002));
    for (room, text) in [(Room::Group, "two"), (Room::Group, "three"), (DM, "four")] {
        assert_eq!(scene.chat.ask(ALICE, room, text).await, format!("heard {text}"));
    }
    let calls = scene.chat.called(Route::Post, 5).await;
    assert!(calls[2..].iter().all(|call| call.body["message_reference"].is_null()));
}

#[tokio::test]
async fn a_shared_session_names_its_speakers() {
    let settings = json!({ "session": { "scope": "chat" } });
    let model = FakeModel::start(|_| Answer::text("noted"));
    let scene: Scene<FakeDiscord> = Scene::start(model, settings).await;
    scene.chat.ask(ALICE, Room::Group, "tea").await;
    scene.chat.ask(BOB, Room::Group, "coffee").await;
    let asked = scene.model.requests.nth(1).await;
    assert!(["alice", "tea", "bob", "coffee"].iter().all(|word| asked.mentions(word)));
}
