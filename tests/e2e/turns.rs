//! How turns end, on every platform.
//!
//! A chat's endings arrive in order, so an answer to a later message proves that nothing more is
//! coming for an earlier one.

use axum::Router;
use axum::http::StatusCode;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Log, Room, STRANGER, Scene,
    Server, Shown, Signal, Turngate,
};

macro_rules! on_each_platform {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn discord() {
                super::$test::<super::FakeDiscord>().await;
            }

            #[tokio::test]
            async fn telegram() {
                super::$test::<super::FakeTelegram>().await;
            }
        }
    )*};
}

on_each_platform![
    an_answer_builds_on_the_history,
    history_survives_a_restart,
    a_new_message_interrupts,
    a_new_message_can_queue,
    stop_ends_the_running_and_the_queued,
    new_forgets_the_conversation,
    status_and_help_leave_the_turn_alone,
    passing_failures_are_retried_silently,
    spent_attempts_give_one_short_message,
    a_lasting_failure_is_not_retried,
    the_deadline_ends_a_silent_model,
    a_long_answer_comes_whole_in_parts,
    a_stranger_is_only_logged,
    people_never_share_a_session,
    secrets_in_an_error_go_nowhere,
];

const SHORT_MESSAGE: usize = 300;

/// Gives these answers, and echoes from then on.
fn model_that_first(answers: Vec<Answer>) -> FakeModel {
    FakeModel::start(move |asked| {
        let echo = || Answer::text(format!("heard {}", asked.last_said()));
        answers.get(asked.number).cloned().unwrap_or_else(echo)
    })
}

async fn an_answer_builds_on_the_history<C: FakeChat>() {
    let settings = json!({ "system_prompt": "Be brief.", "model": { "params": { "seed": 7 } } });
    let scene = Scene::<C>::start(FakeModel::echo(), settings).await;
    scene.ask("one").await;
    scene.ask("two").await;

    assert_eq!(scene.posts(2).await, ["heard one", "heard two"]);
    let second = scene.model.requests.nth(1).await;
    let texts = ["system", "user", "assistant"].map(|role| second.texts(role));
    assert_eq!(texts, [vec!["Be brief."], vec!["one", "two"], vec!["heard one"]]);
    assert_eq!((&second.body["model"], &second.body["seed"]), (&json!(FakeModel::NAME), &json!(7)));
    scene.gateway.logged(&["turn ended", "answered", "tokens_in=10", "tokens_out=5"]).await;
}

async fn history_survives_a_restart<C: FakeChat>() {
    let mut scene = Scene::<C>::start(FakeModel::echo(), json!({})).await;
    scene.ask("one").await;
    assert!(scene.gateway.stop().await.success());
    scene.gateway.start_again();
    scene.chat.connected(2).await;
    scene.ask("two").await;
    assert_eq!(scene.posts(2).await, ["heard one", "heard two"]);

    // A kill may fall between a post and the record of it, so the chat may see that one again.
    scene.gateway.restart(Signal::KILL).await;
    scene.chat.connected(3).await;
    scene.say("three");
    let third = scene.model.requests.nth(2).await;
    assert_eq!(third.texts("user"), ["one", "two", "three"]);
    assert_eq!(third.texts("assistant"), ["heard one", "heard two"]);
}

async fn a_new_message_interrupts<C: FakeChat>() {
    let scene = Scene::<C>::start(model_that_first(vec![Answer::hang()]), json!({})).await;
    scene.say("one");
    scene.model.requests.nth(0).await;
    scene.ask("two").await;

    assert_eq!(scene.model.disconnects.nth(0).await, 0);
    assert_eq!(scene.model.requests.nth(1).await.texts("user"), ["one", "two"]);
    scene.ask("three").await;
    assert_eq!(scene.posts(2).await, ["heard two", "heard three"]);
}

async fn a_new_message_can_queue<C: FakeChat>() {
    let release = CancellationToken::new();
    let settings = json!({ "turn": { "on_new_message": "queue" } });
    let scene = Scene::<C>::start(FakeModel::slow_until(&release), settings).await;
    scene.say("slow");
    scene.model.requests.nth(0).await;
    scene.say("two");
    scene.say("three");
    assert!(scene.ask("/status").await.contains("2 waiting"));
    assert_eq!(scene.model.requests.count(), 1);

    release.cancel();
    assert_eq!(scene.posts(4).await[1..], ["heard slow", "heard two", "heard three"]);
    assert_eq!(scene.model.requests.nth(1).await.texts("assistant"), ["heard slow"]);
    assert_eq!(scene.model.disconnects.count(), 0);
}

async fn stop_ends_the_running_and_the_queued<C: FakeChat>() {
    let settings = json!({ "turn": { "on_new_message": "queue" } });
    let scene = Scene::<C>::start(model_that_first(vec![Answer::hang()]), settings).await;
    scene.say("one");
    scene.model.requests.nth(0).await;
    scene.say("queued");
    scene.ask("/stop").await;
    assert_eq!(scene.model.disconnects.nth(0).await, 0);

    scene.ask("two").await;
    assert_eq!(scene.posts(2).await, ["Stopped.", "heard two"]);
    assert_eq!(scene.model.requests.count(), 2);
    assert!(!scene.model.requests.nth(1).await.mentions("/stop"));
}

async fn new_forgets_the_conversation<C: FakeChat>() {
    let scene =
        Scene::<C>::start(FakeModel::slow_until(&CancellationToken::new()), json!({})).await;
    scene.ask("one").await;
    scene.say("slow");
    scene.model.requests.nth(1).await;
    assert!(scene.ask("/new").await.contains("new conversation"));
    assert_eq!(scene.model.disconnects.nth(0).await, 1);

    assert_eq!(scene.ask("two").await, "heard two");
    let afresh = scene.model.requests.nth(2).await;
    assert_eq!((afresh.texts("user"), afresh.texts("assistant")), (vec!["two"], vec![]));
}

async fn status_and_help_leave_the_turn_alone<C: FakeChat>() {
    let release = CancellationToken::new();
    let scene = Scene::<C>::start(FakeModel::slow_until(&release), json!({})).await;
    let idle = scene.ask("/status").await;
    assert!(idle.contains("idle") && idle.contains(FakeModel::NAME), "{idle}");

    scene.say("slow");
    scene.model.requests.nth(0).await;
    let typing = Shown::Typing { room: Room::Direct(ALICE) };
    scene.chat.shown().find("typing", |shown| *shown == typing).await;
    assert!(scene.ask("/status").await.contains("thinking"));
    let help = scene.ask("/help").await;
    assert!(["/stop", "/new", "/status", "/help"].iter().all(|it| help.contains(it)), "{help}");

    release.cancel();
    assert_eq!(scene.posts(4).await[3], "heard slow");
    assert_eq!(scene.model.requests.count(), 1);
}

async fn passing_failures_are_retried_silently<C: FakeChat>() {
    let failures = vec![
        Answer::Error(502, "bad gateway".into()),
        Answer::Broken("half".into()),
        Answer::text(""),
    ];
    let settings = json!({ "turn": { "max_attempts": 4 } });
    let scene = Scene::<C>::start(model_that_first(failures), settings).await;
    assert_eq!(scene.ask("one").await, "heard one");

    let requests = scene.model.requests.all();
    assert_eq!(requests.len(), 4);
    assert!(requests.iter().all(|asked| asked.body == requests[0].body), "{requests:?}");
}

async fn spent_attempts_give_one_short_message<C: FakeChat>() {
    let failures = [
        (Answer::Error(502, "upstream on fire".into()), "could not get a reply"),
        (Answer::Broken("half".into()), "could not get a reply"),
        (Answer::text(""), "replied with nothing"),
    ];
    let answers = failures.iter().flat_map(|(answer, _)| [answer.clone(), answer.clone()]);
    let settings = json!({ "turn": { "max_attempts": 2 } });
    let scene = Scene::<C>::start(model_that_first(answers.collect()), settings).await;
    for (turn, (_, cause)) in failures.iter().enumerate() {
        let told = scene.ask("doomed").await;
        assert!(told.contains(cause) && told.len() < SHORT_MESSAGE, "{told}");
        assert_eq!(scene.model.requests.count(), 2 * (turn + 1));
    }

    assert_eq!(scene.ask("again").await, "heard again");
    assert_eq!(scene.posts(4).await.len(), 4);
    assert!(scene.model.requests.nth(6).await.texts("assistant").is_empty());
    scene.gateway.logged(&["502", "upstream on fire"]).await;
    scene.gateway.logged(&["turn ended", "failed", "turn.max_attempts"]).await;
}

async fn a_lasting_failure_is_not_retried<C: FakeChat>() {
    let failures = [
        (400, "unknown field", "refused the request"),
        (401, "bad key", "model.api_key"),
        (429, "insufficient_quota", "quota"),
        (502, "managed tool budget exhausted", "proxy"),
    ];
    let answers = failures.map(|(status, words, _)| Answer::Error(status, words.into()));
    let scene = Scene::<C>::start(model_that_first(answers.into()), json!({})).await;
    for (_, words, cause) in failures {
        let told = scene.ask("doomed").await;
        assert!(told.contains(cause) && !told.contains(words), "{told}");
    }
    assert_eq!(scene.model.requests.count(), failures.len());
}

async fn the_deadline_ends_a_silent_model<C: FakeChat>() {
    let settings = json!({ "turn": { "timeout": "3s" } });
    let scene = Scene::<C>::start(FakeModel::start(|_| Answer::hang()), settings).await;
    let told = scene.ask("one").await;
    assert!(told.contains("turn.timeout") && told.len() < SHORT_MESSAGE, "{told}");

    assert_eq!(scene.model.disconnects.nth(0).await, 0);
    assert!(scene.ask("/status").await.contains("idle"));
    assert_eq!(scene.model.requests.count(), 1);
    scene.gateway.logged(&["turn ended", "failed", "turn.timeout"]).await;
}

async fn a_long_answer_comes_whole_in_parts<C: FakeChat>() {
    let words: Vec<_> = (0..700).map(|n| format!("wörd{n}🌍")).collect();
    let long = Answer::text(words.join(" "));
    let scene = Scene::<C>::start(model_that_first(vec![long]), json!({})).await;
    scene.ask("one").await;
    scene.say("two");
    let is_last = |shown: &Shown| matches!(shown, Shown::Post { text, .. } if text == "heard two");
    scene.chat.shown().find("the next answer", is_last).await;

    let mut parts = scene.posts(3).await;
    parts.pop();
    assert_eq!(parts.iter().flat_map(|part| part.split_whitespace()).collect::<Vec<_>>(), words);
}

async fn a_stranger_is_only_logged<C: FakeChat>() {
    let scene = Scene::<C>::start(FakeModel::echo(), json!({})).await;
    scene.chat.say(STRANGER, Room::Direct(STRANGER), "let me in");
    scene.chat.say(STRANGER, Room::Direct(STRANGER), "/status");
    scene.chat.say(STRANGER, Room::Group, "let me in");
    assert_eq!(scene.ask("one").await, "heard one");

    let line = format!("users: [{}]", STRANGER.0);
    scene.gateway.logged(&[&line, &format!("{}.allow", C::PLATFORM)]).await;
    assert_eq!(scene.model.requests.count(), 1);
    for shown in scene.chat.shown().all() {
        let room = shown.room();
        assert_eq!(room, Room::Direct(ALICE));
    }
}

async fn people_never_share_a_session<C: FakeChat>() {
    let release = CancellationToken::new();
    let scene = Scene::<C>::start(FakeModel::slow_until(&release), json!({})).await;
    scene.say("slow and private");
    scene.model.requests.nth(0).await;
    let others = [(BOB, Room::Direct(BOB)), (ALICE, Room::Group), (BOB, Room::Group)];
    for (n, (person, room)) in others.into_iter().enumerate() {
        let text = format!("message{n}");
        assert!(scene.chat.ask(person, room, &text).await.ends_with(&text));
        let asked = scene.model.requests.nth(n + 1).await;
        assert_eq!((asked.texts("user").len(), asked.texts("assistant").len()), (1, 0));
    }

    release.cancel();
    assert_eq!(scene.posts(1).await, ["heard slow and private"]);
}

async fn secrets_in_an_error_go_nowhere<C: FakeChat>() {
    let chat = C::start();
    let token = chat.config()["token"].as_str().expect("a token").to_owned();
    let leak = format!("rejected {} at /bot{token}/send", FakeModel::KEY);
    let model = model_that_first(vec![Answer::Error(400, leak.clone()), Answer::Text(leak)]);
    let log = json!({ "level": "trace" });
    let config = json!({ "model": model.config(), C::PLATFORM: chat.config(), "log": log });
    let mut gateway = Turngate::start(config);
    chat.connected(1).await;
    let failure = chat.ask(ALICE, Room::Direct(ALICE), "one").await;
    let answer = chat.ask(ALICE, Room::Direct(ALICE), "two").await;
    gateway.stop().await;

    assert!(!failure.contains("rejected") && answer.contains("rejected"));
    gateway.logged(&["400", "rejected [redacted]"]).await;
    for text in gateway.log.all().into_iter().chain([failure, answer]) {
        // Markup may put escapes inside a secret without hiding it from a reader.
        let text = text.replace('\\', "");
        assert!(!text.contains(FakeModel::KEY) && !text.contains(&token), "{text}");
    }
}

#[tokio::test]
async fn discord_answers_while_telegram_is_down() {
    one_answers_while_the_other_is_down::<FakeDiscord, FakeTelegram>().await;
}

#[tokio::test]
async fn telegram_answers_while_discord_is_down() {
    one_answers_while_the_other_is_down::<FakeTelegram, FakeDiscord>().await;
}

async fn one_answers_while_the_other_is_down<Up: FakeChat, Down: FakeChat>() {
    // A passing failure, a lasting one, and no response at all.
    for status in [Some(StatusCode::BAD_GATEWAY), Some(StatusCode::UNAUTHORIZED), None] {
        let tries = Log::default();
        let seen = tries.clone();
        let outage = Server::start(Router::new().fallback(async move || {
            seen.push(());
            match status {
                Some(status) => status,
                None => std::future::pending().await,
            }
        }));
        let mut section = Down::start().config();
        section["api_url"] = outage.url().into();
        let settings = json!({ Down::PLATFORM: section });
        let mut scene = Scene::<Up>::start(FakeModel::echo(), settings).await;
        tries.nth(0).await;

        assert_eq!(scene.ask("one").await, "heard one", "{status:?}");
        assert!(scene.gateway.stop().await.success(), "{status:?}");
    }
}
