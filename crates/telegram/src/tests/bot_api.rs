//! The adapter against a Bot API server on loopback.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use turngate_gateway::ports::{Chat, Outgoing, Sent};
use turngate_gateway::types::{Attachment, Health, Id, Place};
use turngate_tests::telegram::{FakeTelegram, Fault, Method};
use turngate_tests::{ALICE, BOB, FakeChat, Room, Shown};

use super::Inbox;
use crate::{NAME, SetupError, Telegram};

pub(super) fn start() -> (FakeTelegram, Telegram) {
    let fake = FakeTelegram::start();
    let telegram = Telegram::new(&FakeTelegram::TOKEN.into(), &fake.url().parse().unwrap());
    (fake, telegram.unwrap())
}

pub(super) fn place(chat: impl std::fmt::Display) -> Place {
    Place { platform: NAME.into(), chat: Id::new(chat), topic: None }
}

async fn send(telegram: &Telegram, place: &Place, text: &str) -> Sent {
    telegram.send(Outgoing::plain(place, text, "1")).await
}

/// Moves this runtime's clock only. Left paused, it would race with the sockets.
async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn each_failure_is_reported_for_what_it_is_after_one_attempt() {
    let (fake, telegram) = start();
    let faults = [
        (Fault::Migrated(-1005), r#"Moved(Id("-1005"))"#),
        (Fault::CutResponse, "Maybe("),
        (Fault::Page(200), "Maybe("),
        (Fault::refuse(401, "Unauthorized"), "No("),
        (Fault::refuse(429, "Too Many Requests"), "No("),
        (Fault::refuse(403, "Forbidden: bot was blocked by the user"), "Never("),
        (Fault::refuse(403, "Forbidden: bot was kicked from the group chat"), "Never("),
        (Fault::refuse(403, "Forbidden: user is deactivated"), "Never("),
        (Fault::refuse(400, "Bad Request: chat not found"), "Never("),
        (Fault::refuse(400, "Bad Request: message thread not found"), "Never("),
        (Fault::refuse(413, "Request Entity Too Large"), "Never("),
        (Fault::Flood(7), "Wait { time: 7s, everywhere: false }"),
    ];
    for (attempts, (fault, expected)) in (1..).zip(faults) {
        fake.fail(Method::SendMessage, fault.clone());
        let sent = format!("{:?}", send(&telegram, &place(ALICE.0), "hi").await);
        assert!(sent.starts_with(expected), "{fault:?} gave {sent}");
        assert!(!sent.contains("AAFake"), "{sent}");
        assert_eq!(fake.calls().count(), attempts);
    }
}

#[tokio::test]
async fn a_server_error_is_certain_only_if_the_request_was_not_passed_on() {
    let faults = [
        (Fault::refuse(502, "Bad Gateway"), "No("),
        (Fault::Page(502), "No("),
        (Fault::Page(503), "No("),
        (Fault::Page(504), "ServerError("),
        (Fault::refuse(500, "Internal Server Error"), "ServerError("),
    ];
    for (fault, expected) in faults {
        let (fake, telegram) = start();
        let alice = place(ALICE.0);
        fake.fail(Method::SendMessage, fault);
        // Once the request is there, the only timer left to jump is teloxide's pause.
        let hurry = async {
            fake.calls().nth(0).await;
            tokio::time::pause();
        };
        let (sent, ()) = tokio::join!(send(&telegram, &alice, "hi"), hurry);
        tokio::time::resume();
        assert!(format!("{sent:?}").starts_with(expected), "{sent:?}");
    }
}

#[tokio::test]
async fn without_a_connection_nothing_was_sent() {
    let (mut fake, telegram) = start();
    fake.go_away();
    let sent = send(&telegram, &place(ALICE.0), "hi").await;
    assert!(matches!(&sent, Sent::No(why) if why.contains("refused") && !why.contains("AAFake")));
}

#[tokio::test]
async fn the_client_waits_for_a_response_as_long_as_it_is_asked_to() {
    let (fake, telegram) = start();
    fake.fail(Method::SendMessage, Fault::HoldResponse);
    let alice = place(ALICE.0);
    let an_hour = async {
        fake.posts(Room::Direct(ALICE), 1).await;
        skip(Duration::from_hours(1)).await;
        telegram.typing(&alice).await;
    };
    tokio::select! {
        biased;
        sent = send(&telegram, &alice, "hi") => panic!("gave up with {sent:?}"),
        () = an_hour => {}
    }
}

#[tokio::test]
async fn refused_markup_goes_again_as_plain_text_to_the_same_topic() {
    let (fake, telegram) = start();
    let topic = Place { topic: Some(Id::new(5)), ..place(FakeTelegram::GROUP) };
    assert!(matches!(send(&telegram, &topic, "<b>1 &lt; 2, @alice").await, Sent::Yes(Some(_))));
    let plain = json!({
        "chat_id": FakeTelegram::GROUP,
        "message_thread_id": 5,
        "text": "1 < 2, ＠alice",
        "link_preview_options": { "is_disabled": true },
    });
    assert_eq!(fake.called(Method::SendMessage, 2).await[1..], [plain]);
}

#[tokio::test]
async fn typing_pauses_in_a_chat_that_is_in_a_flood_wait() {
    for method in [Method::SendMessage, Method::SendChatAction] {
        let (fake, telegram) = start();
        let (alice, bob) = (place(ALICE.0), place(BOB.0));
        fake.fail(method, Fault::Flood(600));
        if method == Method::SendMessage {
            send(&telegram, &alice, "hi").await;
        } else {
            telegram.typing(&alice).await;
        }
        telegram.typing(&alice).await;
        telegram.typing(&bob).await;
        skip(Duration::from_mins(10)).await;
        telegram.typing(&alice).await;
        let expected = [BOB, ALICE].map(|person| Shown::Typing { room: Room::Direct(person) });
        assert_eq!(fake.shown().all(), expected);
    }
}

#[tokio::test]
async fn a_send_makes_no_request_in_a_chat_that_is_in_a_flood_wait() {
    let (fake, telegram) = start();
    let (alice, wait) = (place(ALICE.0), Duration::from_mins(10));
    fake.fail(Method::SendMessage, Fault::Flood(600));
    send(&telegram, &alice, "refused").await;
    skip(wait / 2).await;
    let sent = send(&telegram, &alice, "early").await;
    assert!(matches!(sent, Sent::Wait { time, everywhere: false } if time <= wait / 2), "{sent:?}");
    assert_eq!(fake.calls().count(), 1);
    assert!(matches!(
        send(&telegram, &place(FakeTelegram::GROUP), "elsewhere").await,
        Sent::Yes(Some(_))
    ));
    skip(wait / 2).await;
    assert!(matches!(send(&telegram, &alice, "due").await, Sent::Yes(Some(_))));
}

#[tokio::test]
async fn a_stalled_poll_is_replaced_although_sends_work() {
    let (fake, telegram) = start();
    let (inbox, stop) = (Arc::<Inbox>::default(), CancellationToken::new());
    fake.fail(Method::GetUpdates, Fault::Stall);
    let story = async {
        let polls = fake.called(Method::GetUpdates, 1).await;
        assert_eq!(
            polls,
            [
                json!({ "timeout": 0, "allowed_updates": ["message", "edited_message", "callback_query"] })
            ]
        );
        fake.say(ALICE, Room::Direct(ALICE), "anyone?");
        assert!(matches!(send(&telegram, &place(ALICE.0), "hi").await, Sent::Yes(Some(_))));
        assert!(!inbox.health_reports.all().contains(&Health::Up));

        skip(Duration::from_secs(15)).await;
        assert_eq!(inbox.texts.nth(0).await, "anyone?");
        assert!(matches!(
            inbox.health_reports.all()[..],
            [Health::Connecting, Health::Down(_), Health::Up]
        ));
        fake.called(Method::GetUpdates, 3).await;
        stop.cancel();
    };
    let (ended, ()) = tokio::join!(telegram.listen(inbox.clone(), stop.clone()), story);
    ended.unwrap();
}

#[tokio::test]
async fn a_token_that_is_revoked_ends_listening() {
    for description in ["Unauthorized", "Not Found", "Unauthorized: invalid token specified"] {
        let (fake, telegram) = start();
        fake.fail(Method::GetUpdates, Fault::refuse(401, description));
        let ended = telegram.listen(Arc::<Inbox>::default(), CancellationToken::new()).await;
        assert!(ended.unwrap_err().0.contains("telegram.token"));
    }
}

#[test]
fn an_api_url_must_be_http() {
    let telegram = Telegram::new(&FakeTelegram::TOKEN.into(), &"localhost:8081".parse().unwrap());
    assert!(matches!(telegram, Err(SetupError::NotHttp)));
}

#[tokio::test]
async fn edits_and_deletions_report_what_became_of_them() {
    let (fake, telegram) = start();
    let group = place(FakeTelegram::GROUP);
    let Sent::Yes(Some(id)) = send(&telegram, &group, "one").await else { panic!("no id") };
    assert!(matches!(telegram.edit(&group, &id, "one").await, Sent::Yes(_)));
    assert!(matches!(telegram.edit(&group, &id, "<b>@alice").await, Sent::Yes(_)));
    fake.reads(Room::Group, |all| all == ["＠alice"]).await;

    fake.fail(Method::EditMessageText, Fault::Flood(600));
    assert!(matches!(telegram.edit(&group, &id, "two").await, Sent::Wait { .. }));
    assert!(matches!(telegram.delete(&group, &id).await, Sent::Wait { .. }));
    skip(Duration::from_mins(10)).await;
    assert_eq!(telegram.delete(&group, &id).await, Sent::Yes(None));
    assert!(matches!(telegram.edit(&group, &id, "two").await, Sent::Never(_)));
}

#[tokio::test]
async fn a_download_is_bounded_follows_no_redirect_and_keeps_the_token() {
    let (fake, telegram) = start();
    let bytes = vec![7; 8 << 20];
    let source = fake.file(&bytes, json!({}))["file_id"].as_str().unwrap().into();
    let file = Attachment { name: "a".into(), mime: String::new(), size: 0, source };
    assert!(telegram.download(&file, bytes.len()).await.unwrap() == bytes);
    assert!((1001..bytes.len()).contains(&telegram.download(&file, 1000).await.unwrap().len()));

    let itself = format!("{}/file/bot{}/documents/0", fake.url(), FakeTelegram::TOKEN);
    for fault in [Fault::Redirect(itself), Fault::Page(404), Fault::CutResponse] {
        fake.fail(Method::Download, fault);
        let error = telegram.download(&file, 1000).await.unwrap_err();
        assert!(!error.contains("AAFake"), "{error}");
    }
}
