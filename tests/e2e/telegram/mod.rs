//! What is particular to Telegram.

mod delivery;
mod features;
mod incoming;
mod places;
mod previews;
mod unasked;

use serde_json::{Value, json};
use turngate_tests::telegram::{Fault, Method, visible};
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeModel, FakeTelegram, Room, STRANGER, Scene, Shown, Signal,
    Turngate,
};

const DM: Room = Room::Direct(ALICE);
const TOPIC: Room = Room::Other(77);

async fn start(model: FakeModel) -> Scene<FakeTelegram> {
    Scene::start(model, json!({})).await
}

async fn answering(answer: impl Into<String>) -> Scene<FakeTelegram> {
    let answer = Answer::text(answer);
    start(FakeModel::start(move |_| answer.clone())).await
}

/// Starts against a fake that is already in trouble, so without waiting for a connection.
fn start_against(chat: FakeTelegram, log_level: &str) -> Scene<FakeTelegram> {
    let model = FakeModel::echo();
    let log = json!({ "level": log_level });
    let config = json!({ "model": model.config(), "telegram": chat.config(), "log": log });
    Scene { gateway: Turngate::start(config), chat, model }
}

fn prompts(scene: &Scene<FakeTelegram>) -> Vec<String> {
    scene.model.requests.all().iter().map(|asked| asked.last_said().to_string()).collect()
}

fn assert_token_unlogged(gateway: &Turngate) {
    let (_, secret) = FakeTelegram::TOKEN.split_once(':').expect("an id and a secret");
    assert!(gateway.log.all().iter().all(|line| !line.contains(secret)));
}

#[tokio::test]
async fn it_outlasts_a_network_that_is_away_at_boot_and_again_later() {
    let mut chat = FakeTelegram::start();
    chat.go_away();
    let mut scene = start_against(chat, "info");
    scene.say("early");
    scene.gateway.logged(&["telegram", "refused"]).await;
    assert!(scene.gateway.shows_link("down").await.contains("refused"));
    scene.chat.come_back();
    assert_eq!(scene.posts(1).await, ["heard early"]);
    scene.gateway.shows_link("up").await;

    // Only once that turn is over, or its answer would count as lost.
    scene.gateway.logged(&["answered"]).await;
    scene.chat.go_away();
    scene.say("late");
    scene.chat.come_back();
    assert_eq!(scene.posts(2).await, ["heard early", "heard late"]);
    assert_token_unlogged(&scene.gateway);
}

#[tokio::test]
async fn a_rival_poller_is_named_and_outlasted() {
    let chat = FakeTelegram::start();
    (0..100).for_each(|_| chat.fail(Method::GetUpdates, Fault::rival()));
    let scene = start_against(chat, "info");
    scene.gateway.logged(&["409", "another program", "stop it"]).await;
    scene.chat.called(Method::GetUpdates, 2).await;
    assert!(scene.gateway.shows_link("down").await.contains("another program"));
    scene.chat.heal();
    assert_eq!(scene.ask("hello").await, "heard hello");
    scene.gateway.shows_link("up").await;
}

#[tokio::test]
async fn a_poll_whose_response_is_lost_loses_no_message() {
    let chat = FakeTelegram::start();
    chat.say(ALICE, DM, "hello");
    chat.fail(Method::GetUpdates, Fault::CutResponse);
    assert_eq!(start_against(chat, "info").posts(1).await, ["heard hello"]);
}

#[tokio::test]
async fn an_update_that_is_served_again_after_a_restart_is_answered_once() {
    let mut scene = start(FakeModel::echo()).await;
    scene.chat.called(Method::GetUpdates, 2).await;
    // The poll that would have confirmed it.
    scene.chat.fail(Method::GetUpdates, Fault::Stall);
    scene.ask("one").await;
    scene.chat.called(Method::GetUpdates, 3).await;
    scene.gateway.restart(Signal::TERM).await;
    scene.chat.called(Method::GetUpdates, 5).await;
    scene.say("two");
    assert_eq!(scene.posts(2).await, ["heard one", "heard two"]);
    assert_eq!(prompts(&scene), ["one", "two"]);
}

#[tokio::test]
async fn a_refused_token_ends_the_process_with_cause_and_fix() {
    let (chat, model) = (FakeTelegram::start(), FakeModel::echo());
    let mut section = chat.config();
    section["token"] = "8100000001:revoked-long-ago".into();
    let mut gateway = Turngate::start(json!({ "model": model.config(), "telegram": section }));
    assert_eq!(gateway.exited().await.code(), Some(78));
    gateway.logged(&["refused the token", "telegram.token", "@BotFather"]).await;
    assert!(gateway.log.all().iter().all(|line| !line.contains("revoked-long-ago")));
}

#[tokio::test]
async fn the_token_stays_out_of_the_log_when_errors_quote_the_url() {
    let chat = FakeTelegram::start();
    let quoting = format!("Bad Request: /bot{}/sendMessage", FakeTelegram::TOKEN);
    chat.fail(Method::GetUpdates, Fault::Page(404));
    chat.fail(Method::SendMessage, Fault::Refuse(400, quoting));
    let mut scene = start_against(chat, "trace");
    scene.say("hello");
    scene.gateway.logged(&["Cannot reach", "[redacted]"]).await;
    scene.gateway.logged(&["Bad Request", "[redacted]"]).await;
    scene.gateway.stop().await;
    assert_token_unlogged(&scene.gateway);
}

#[tokio::test]
async fn in_a_group_only_what_addresses_the_bot_is_answered() {
    let scene = start(FakeModel::echo()).await;
    let chat = &scene.chat;
    for aside in ["lunch?", "@other_bot hi", "/ban", "/help@other_bot"] {
        chat.deliver(chat.message(BOB, Room::Group, aside));
        chat.deliver(chat.message(BOB, TOPIC, aside));
    }
    assert_eq!(chat.ask(ALICE, Room::Group, "one").await, "heard one");

    let mut reply = chat.message(ALICE, Room::Group, "two");
    reply["reply_to_message"] = chat.message(ALICE, Room::Group, "heard one");
    reply["reply_to_message"]["from"] = FakeTelegram::bot();
    // A chain of replies has a thread id too, to which nothing can be sent.
    reply["message_thread_id"] = 1.into();
    chat.deliver(reply);
    assert_eq!(
        chat.posts(Room::Group, 2).await[1],
        "heard two\n\n[In reply to Fake:]\n\n<pre>heard one</pre>"
    );

    chat.deliver(chat.message(ALICE, Room::Group, "/help@fake_bot"));
    assert!(chat.posts(Room::Group, 3).await[2].contains("/stop"));
    assert_eq!(prompts(&scene), ["one", "two\n\n[In reply to Fake:]\n```\nheard one\n```"]);
    assert_eq!(chat.called(Method::SendMessage, 3).await.len(), 3);
}

#[tokio::test]
async fn each_topic_is_a_conversation_of_its_own() {
    let scene = start(FakeModel::echo()).await;
    assert_eq!(scene.chat.ask(ALICE, TOPIC, "apples").await, "heard apples");
    assert_eq!(scene.chat.ask(ALICE, Room::Group, "pears").await, "heard pears");
    assert!(!scene.model.requests.nth(1).await.body.to_string().contains("apples"));
}

#[tokio::test]
async fn a_long_bold_answer_stays_in_its_topic_with_every_part_valid() {
    let words: Vec<_> = (0..900).map(|n| format!("word{n}😀")).collect();
    let scene = answering(format!("**{}**", words.join(" "))).await;
    scene.chat.say(ALICE, TOPIC, "go");
    let last = |it: &Shown| matches!(it, Shown::Post { text, .. } if text.contains("word899"));
    scene.chat.shown().find("the last part", last).await;

    let parts = scene.chat.posts(TOPIC, 2).await;
    assert!(parts.iter().all(|part| part.starts_with("<b>")));
    let seen: Vec<_> = parts.iter().map(|part| visible(part).unwrap()).collect();
    assert_eq!(seen.join(" ").split_whitespace().collect::<Vec<_>>(), words);
    let sends = scene.chat.called(Method::SendMessage, 2).await;
    assert_eq!(sends.len(), parts.len());
    assert!(sends.iter().all(|send| send["link_preview_options"]["is_disabled"] == true));
}

#[tokio::test]
async fn angle_brackets_and_formatting_both_survive() {
    let scene = answering("😀**Use** Vec<String> & `a<b`").await;
    let expected = "😀<b>Use</b> Vec&lt;String&gt; &amp; <code>a&lt;b</code>";
    assert_eq!(scene.ask("how?").await, expected);
}

#[tokio::test]
async fn refused_markup_arrives_as_plain_text() {
    let scene = answering("**1** < 2").await;
    let refusal = Fault::refuse(400, "Bad Request: can't parse entities: Unsupported start tag");
    scene.chat.fail(Method::SendMessage, refusal);
    assert_eq!(scene.ask("so?").await, "1 < 2");
}

#[tokio::test]
async fn an_answer_in_a_group_pings_nobody() {
    let scene = answering("ask @carol or [Dan](tg://user?id=7)").await;
    let post = scene.chat.ask(ALICE, Room::Group, "who?").await;
    assert!(post.starts_with("ask <code>@carol</code> or Dan") && !post.contains("<a"), "{post}");
}

#[tokio::test]
async fn a_message_newer_than_the_library_keeps_its_text() {
    let scene = start(FakeModel::echo()).await;
    let mut message = scene.chat.message(ALICE, DM, "on Friday");
    message["entities"] =
        json!([{ "type": "date_time", "offset": 3, "length": 6, "unix_time": 1 }]);
    message["reply_to_message"] = json!({ "message_id": 1, "hologram": {} });
    scene.chat.deliver(json!({ "unreadable": true }));
    scene.chat.deliver(message);
    let post = scene.posts(1).await.remove(0);
    assert!(
        post.starts_with("heard on Friday") && post.contains("(I could not read hologram"),
        "{post}"
    );
}

fn sticker(mut message: Value) -> Value {
    message.as_object_mut().expect("a message").remove("text");
    message["sticker"] = json!({ "file_id": "a", "file_unique_id": "b", "type": "regular" });
    message
}

#[tokio::test]
async fn a_sticker_gets_a_hint_without_the_model() {
    let scene = start(FakeModel::echo()).await;
    scene.chat.deliver(sticker(scene.chat.message(ALICE, DM, "")));
    scene.posts(1).await;
    assert_eq!(scene.model.requests.count(), 0);
}

#[tokio::test]
async fn a_stranger_is_logged_and_not_answered_whatever_they_send() {
    let scene = start(FakeModel::echo()).await;
    let (chat, room) = (&scene.chat, Room::Direct(STRANGER));
    chat.say(STRANGER, room, "hello");
    chat.say(STRANGER, room, "/help");
    chat.say(STRANGER, Room::Group, "hello");
    chat.deliver(sticker(chat.message(STRANGER, room, "")));
    scene.ask("mine").await;
    scene.gateway.logged(&[&STRANGER.0.to_string(), "allow"]).await;
    assert_eq!(prompts(&scene), ["mine"]);
    assert_eq!(chat.called(Method::SendMessage, 1).await.len(), 1);
}

#[tokio::test]
async fn a_token_alone_admits_nobody() {
    let (chat, model) = (FakeTelegram::start(), FakeModel::echo());
    let section = json!({ "token": FakeTelegram::TOKEN, "api_url": chat.url() });
    let mut gateway = Turngate::start(json!({ "model": model.config(), "telegram": section }));
    chat.say(ALICE, DM, "hello");
    gateway.logged(&[&ALICE.0.to_string(), "allow"]).await;
    gateway.stop().await;
    assert_eq!((model.requests.count(), chat.shown().count()), (0, 0));
}

#[tokio::test]
async fn an_anonymous_sender_is_not_admitted_by_the_stand_in() {
    let scene = start(FakeModel::echo()).await;
    let mut message = scene.chat.message(BOB, Room::Group, "@fake_bot masked");
    message["sender_chat"] = json!({ "id": -1_009, "type": "channel", "title": "Mask" });
    scene.chat.deliver(message);
    scene.gateway.logged(&["-1009", "allow"]).await;
    scene.ask("mine").await;
    assert_eq!(prompts(&scene), ["mine"]);
}

#[tokio::test]
async fn typing_shows_in_the_topic_until_the_answer_is_sent() {
    let release = tokio_util::sync::CancellationToken::new();
    let answer = Answer::text("done").after(&release);
    let mut scene = start(FakeModel::start(move |_| answer.clone())).await;
    scene.chat.say(ALICE, TOPIC, "go");
    assert_eq!(scene.chat.shown().nth(0).await, Shown::Typing { room: TOPIC });
    release.cancel();
    scene.chat.posts(TOPIC, 1).await;
    scene.gateway.stop().await;
    let last = scene.chat.shown().all().pop();
    assert_eq!(last, Some(Shown::Post { room: TOPIC, text: "done".into() }));
}

#[tokio::test]
async fn flood_waits_delay_the_answer_but_neither_lose_nor_double_it() {
    let mut scene = start(FakeModel::echo()).await;
    scene.chat.fail(Method::SendChatAction, Fault::Flood(600));
    scene.chat.fail(Method::SendMessage, Fault::Flood(1));
    scene.ask("hello").await;
    scene.gateway.stop().await;
    assert_eq!(scene.chat.shown().all(), [Shown::Post { room: DM, text: "heard hello".into() }]);
}
