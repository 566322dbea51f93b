//! Files, quotes, and what arrives in several pieces.

use serde_json::{Value, json};
use turngate_tests::telegram::{Fault, Method};
use turngate_tests::{ALICE, Answer, BOB, FakeChat, FakeModel, FakeTelegram, Room, Scene};

use super::{DM, TOPIC, answering, assert_token_unlogged, start};

const JPEG: &[u8] = b"\xff\xd8\xff\xe0\0\x10JFIF\0";

/// Alice's message with `content` under `key`.
fn with(chat: &FakeTelegram, room: Room, caption: &str, key: &str, content: Value) -> Value {
    let mut message = chat.message(ALICE, room, caption);
    let fields = message.as_object_mut().expect("a message");
    for (old, new) in [("text", "caption"), ("entities", "caption_entities")] {
        if let Some(value) = fields.remove(old).filter(|_| !caption.is_empty()) {
            fields.insert(new.into(), value);
        }
    }
    message[key] = content;
    message
}

fn photo(chat: &FakeTelegram, room: Room, caption: &str) -> Value {
    let size = chat.file(JPEG, json!({ "width": 1280, "height": 960 }));
    with(chat, room, caption, "photo", json!([size]))
}

fn document(chat: &FakeTelegram, caption: &str) -> Value {
    let file = chat.file(b"buy milk", json!({ "file_name": "a.txt", "mime_type": "text/plain" }));
    with(chat, DM, caption, "document", file)
}

fn images(body: &Value) -> usize {
    body.to_string().matches("data:image/jpeg;base64,").count()
}

#[tokio::test]
async fn a_photo_and_a_document_reach_the_model() {
    let scene = answering("seen").await;
    scene.chat.deliver(photo(&scene.chat, DM, ""));
    scene.posts(1).await;
    scene.chat.deliver(document(&scene.chat, "and this"));
    let asked = scene.model.requests.nth(1).await;
    assert!(asked.mentions("and this") && asked.mentions("buy milk"), "{asked:?}");
    assert_eq!(images(&asked.body), 1);
}

#[tokio::test]
async fn a_voice_note_is_transcribed() {
    let model = FakeModel::echo();
    let settings = json!({ "transcription": model.config() });
    let scene = Scene::<FakeTelegram>::start(model, settings).await;
    let voice = scene.chat.file(b"call mum", json!({ "duration": 2, "mime_type": "audio/ogg" }));
    scene.chat.deliver(with(&scene.chat, DM, "", "voice", voice));
    assert!(scene.model.requests.nth(0).await.mentions("call mum"));
    assert_eq!(scene.model.recordings.nth(0).await.name, "voice.ogg");
}

#[tokio::test]
async fn what_cannot_be_read_gets_one_line() {
    let scene = start(FakeModel::echo()).await;
    let chat = &scene.chat;
    (0..2).for_each(|_| chat.fail(Method::Download, Fault::CutResponse));
    let huge = chat.file(b"", json!({ "file_name": "b.txt", "file_size": 30_000_000 }));
    let cases = [
        (with(chat, DM, "", "video", chat.file(b"x", json!({ "duration": 3 }))), "video"),
        (
            with(chat, DM, "", "voice", chat.file(b"x", json!({ "duration": 3 }))),
            "not set up to hear voice notes",
        ),
        (with(chat, DM, "", "document", huge), "too large"),
        (document(chat, ""), "download failed"),
    ];
    for (number, (message, why)) in cases.into_iter().enumerate() {
        chat.deliver(message);
        let posts = scene.posts(number + 1).await;
        assert!(posts[number].contains(why), "{posts:?}");
    }
    assert_eq!(chat.called(Method::GetFile, 1).await.len(), 2);
    assert_eq!(scene.model.requests.count(), 0);
    assert_token_unlogged(&scene.gateway);
}

#[tokio::test]
async fn a_rejected_image_does_not_spoil_later_turns() {
    let scene = start(FakeModel::start(|asked| match images(&asked.body) {
        0 => Answer::text("fine"),
        _ => Answer::Error(400, "You uploaded an unsupported image.".into()),
    }))
    .await;
    scene.chat.deliver(photo(&scene.chat, DM, "look"));
    scene.posts(1).await;
    assert_eq!(scene.ask("and now?").await, "fine");
    assert_eq!(scene.model.requests.all().iter().filter(|it| images(&it.body) > 0).count(), 1);
}

#[tokio::test]
async fn an_album_in_a_group_is_one_turn() {
    let scene = answering("three").await;
    let item = |caption, album: &str| {
        let mut item = photo(&scene.chat, TOPIC, caption);
        item["media_group_id"] = album.into();
        item
    };
    let items = [item("@fake_bot count", "1"), item("", "1"), item("", "1"), item("", "2")];
    scene.chat.deliver_all(items);
    assert_eq!(scene.chat.posts(TOPIC, 1).await, ["three"]);
    let requests = scene.model.requests.all();
    assert_eq!(requests.iter().map(|asked| images(&asked.body)).collect::<Vec<_>>(), [3]);
}

#[tokio::test]
async fn a_split_paste_in_a_group_is_one_turn() {
    let scene = answering("read").await;
    let first = format!("@fake_bot {}", "a".repeat(4086));
    let pieces =
        [(ALICE, &*first), (BOB, "chatter"), (ALICE, &"b".repeat(4096)), (ALICE, "the end")];
    scene.chat.deliver_all(pieces.map(|(who, text)| scene.chat.message(who, Room::Group, text)));
    assert_eq!(scene.chat.posts(Room::Group, 1).await, ["read"]);
    let [asked] = &scene.model.requests.all()[..] else { panic!("more than one request") };
    assert!(["aaaa", "bbbb", "the end"].iter().all(|piece| asked.mentions(piece)));
    assert!(!asked.mentions("chatter"));
}

#[tokio::test]
async fn a_forward_and_its_comment_are_one_turn_and_its_words_command_nothing() {
    let scene = answering("noted").await;
    let comment = scene.chat.message(ALICE, Room::Group, "@fake_bot what is this?");
    let mut forward = scene.chat.message(ALICE, Room::Group, "/new");
    forward["forward_origin"] =
        json!({ "type": "hidden_user", "date": 1, "sender_user_name": "Carol" });
    scene.chat.deliver_all([comment, forward]);
    assert_eq!(scene.chat.posts(Room::Group, 1).await, ["noted"]);
    let [asked] = &scene.model.requests.all()[..] else { panic!("more than one request") };
    assert!(
        asked.mentions("what is this?")
            && asked.mentions(
                "[Forwarded from Carol, written Thu 1970-01-01 00:00 UTC:]\n```\n/new\n```"
            )
    );
}

#[tokio::test]
async fn a_reply_brings_the_quoted_words_and_their_photo() {
    let scene = answering("a cat").await;
    let mut reply = scene.chat.message(BOB, TOPIC, "@fake_bot who?");
    reply["reply_to_message"] = photo(&scene.chat, TOPIC, "my cat, and my dog");
    reply["quote"] = json!({ "text": "my cat", "position": 0, "is_manual": true });
    scene.chat.deliver(reply);
    let asked = scene.model.requests.nth(0).await;
    assert!(asked.mentions("[In reply to alice:]\n```\nmy cat\n```") && !asked.mentions("my dog"));
    assert_eq!(images(&asked.body), 1);
}

#[tokio::test]
async fn a_fast_clock_is_named_and_costs_no_live_message_but_a_backlog_can_be_too_old() {
    let mut scene = answering("fine").await;
    let dated_two_hours_ago = |chat: &FakeTelegram| {
        let mut message = chat.message(ALICE, DM, "hi");
        message["date"] = (jiff::Timestamp::now().as_second() - 7200).into();
        chat.deliver(message);
    };
    scene.ask("hello").await;
    dated_two_hours_ago(&scene.chat);
    assert_eq!(scene.posts(2).await[1], "fine");
    scene.gateway.logged(&["clock seems to be", "ahead"]).await;
    assert!(scene.gateway.shown("status").await.contains("ahead of the platform's"));

    scene.gateway.stop().await;
    dated_two_hours_ago(&scene.chat);
    scene.gateway.start_again();
    assert!(scene.posts(3).await[2].contains("away for too long"));
}

#[tokio::test]
async fn a_mention_by_an_edit_is_answered() {
    let scene = start(FakeModel::echo()).await;
    scene.chat.mention_by_edit(ALICE, "forgot");
    assert_eq!(scene.chat.posts(Room::Group, 1).await, ["heard forgot"]);
}

#[tokio::test]
async fn the_new_id_of_a_group_is_logged() {
    let scene = start(FakeModel::echo()).await;
    scene.chat.deliver(with(&scene.chat, Room::Group, "", "migrate_to_chat_id", json!(-1_009_999)));
    scene.gateway.logged(&[&FakeTelegram::GROUP.to_string(), "supergroup -1009999"]).await;
}

#[tokio::test]
async fn a_download_that_breaks_once_at_either_step_is_made_again() {
    let scene = answering("seen").await;
    for (number, method) in [Method::GetFile, Method::Download].into_iter().enumerate() {
        scene.chat.fail(method, Fault::CutResponse);
        scene.chat.deliver(document(&scene.chat, "look"));
        assert_eq!(scene.posts(number + 1).await[number], "seen");
    }
}
