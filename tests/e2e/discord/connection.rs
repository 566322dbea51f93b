//! The bot never stays up deaf.

use std::time::Duration;

use axum::Router;
use futures::future::join_all;
use serde_json::json;
use turngate_tests::discord::{Advice, Fault, Greeting, Kick, Route, TOKEN, Trouble};
use turngate_tests::{ALICE, BOB, FakeChat, FakeDiscord, FakeModel, Log, Room, Scene, Server};

use super::{start, start_against};

const CONFIGURATION_ERROR: i32 = 78;

fn count(scene: &Scene<FakeDiscord>, wanted: fn(&Greeting) -> bool) -> usize {
    scene.chat.greetings().all().into_iter().filter(wanted).count()
}

fn identifies(scene: &Scene<FakeDiscord>) -> usize {
    count(scene, |greeting| matches!(greeting, Greeting::Identify { .. }))
}

#[tokio::test]
async fn it_asks_for_no_privileged_intent_that_the_application_lacks() {
    let scene = start(FakeModel::echo()).await;
    let identify = Greeting::Identify { intents: 1 | 1 << 9 | 1 << 12, shard: [0, 1] };
    assert_eq!(scene.chat.greetings().all(), [Greeting::Connect, identify]);
}

#[tokio::test]
async fn a_resume_brings_what_was_missed() {
    let scene = start(FakeModel::echo()).await;
    let mut expected = Vec::new();
    for kick in [Kick::Reconnect, Kick::Close(4000), Kick::HangUp, Kick::BareClose] {
        scene.chat.kick(kick);
        scene.say(&format!("after {}", expected.len()));
        expected.push(format!("heard after {}", expected.len()));
        assert_eq!(scene.posts(expected.len()).await, expected, "{kick:?}");
    }
    assert_eq!(identifies(&scene), 1);
}

#[tokio::test]
async fn a_gateway_that_is_away_for_a_moment_does_not_cost_the_session() {
    let scene = start(FakeModel::echo()).await;
    scene.chat.trouble(Trouble::BadGateway);
    scene.chat.kick(Kick::Reconnect);
    assert_eq!(scene.ask("hello").await, "heard hello");
    assert_eq!(identifies(&scene), 1);
}

#[tokio::test]
async fn a_heartbeat_without_an_answer_leads_to_a_resume() {
    let chat = FakeDiscord::start();
    chat.ask_for_heartbeats_every(Duration::from_secs(4));
    chat.miss_a_heartbeat();
    let scene = start_against(chat, &[]);
    // Other frames are no answer.
    while count(&scene, |it| *it == Greeting::Resume) == 0 && identifies(&scene) < 2 {
        scene.chat.deliver(&scene.chat.message(BOB, Room::Group, "chatter"));
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    assert_eq!(scene.ask("hello").await, "heard hello");
    assert_eq!(identifies(&scene), 1);
    scene.gateway.logged(&["resuming", "heartbeat"]).await;
}

#[tokio::test]
async fn a_session_that_cannot_be_resumed_is_replaced() {
    let kicks = [Kick::InvalidSession, Kick::Close(4007), Kick::Close(4009), Kick::Close(4011)];
    join_all(kicks.map(async |kick| {
        let scene = start(FakeModel::echo()).await;
        scene.say("just before");
        scene.chat.kick(kick);
        assert_eq!(scene.posts(1).await, ["heard just before"], "{kick:?}");
        scene.chat.connected(2).await;
        assert_eq!(scene.ask("after").await, "heard after", "{kick:?}");
    }))
    .await;
}

#[tokio::test]
async fn resumes_that_are_closed_again_and_again_are_replaced_by_a_new_session() {
    join_all([(Kick::Close(4000), 3), (Kick::BareClose, 3)].map(async |(kick, resumes)| {
        let scene = start(FakeModel::echo()).await;
        for _ in 0..resumes {
            scene.chat.trouble(Trouble::Kick(kick));
        }
        scene.chat.kick(Kick::Reconnect);
        scene.chat.connected(2).await;
        assert_eq!(scene.ask("hello").await, "heard hello", "{kick:?}");
        assert_eq!(count(&scene, |greeting| *greeting == Greeting::Resume), resumes);
    }))
    .await;
}

/// All at once, since each has to sit out the limit on a handshake.
#[tokio::test]
async fn silence_at_any_step_is_outlasted() {
    let of_the_api = async {
        let chat = FakeDiscord::start();
        chat.fail(Route::Gateway, Fault::Stall);
        (start_against(chat, &[]), 1)
    };
    let at_first = async {
        let chat = FakeDiscord::start();
        chat.trouble(Trouble::Silence);
        (start_against(chat, &[]), 1)
    };
    let on_resuming = async {
        let scene = start(FakeModel::echo()).await;
        scene.chat.trouble(Trouble::Silence);
        scene.chat.kick(Kick::Reconnect);
        (scene, 2)
    };
    let scenes = [of_the_api.await, at_first.await, on_resuming.await];
    for (scene, _) in &scenes {
        scene.gateway.shows_link("connecting").await;
    }
    for (scene, logins) in scenes {
        scene.gateway.logged(&["discord", "not connected"]).await;
        scene.chat.connected(logins).await;
        assert_eq!(scene.ask("hello").await, "heard hello");
        scene.gateway.shows_link("up").await;
    }
}

#[tokio::test]
async fn an_api_that_is_away_at_boot_is_waited_for_and_no_other_host_is_tried() {
    let strays = Log::default();
    let seen = strays.clone();
    let elsewhere = Server::start(Router::new().fallback(async move || seen.push(())));
    let chat = FakeDiscord::start();
    chat.fail(Route::Gateway, Fault::CutResponse);
    chat.fail(Route::Gateway, Fault::Redirect(elsewhere.url()));
    let scene = start_against(chat, &[]);
    scene.chat.connected(1).await;
    assert_eq!(scene.ask("hello").await, "heard hello");
    assert_eq!(strays.count(), 0);
    scene.gateway.logged(&["307", "discord.api_url"]).await;
}

#[tokio::test]
async fn an_outage_at_boot_shows_in_status_until_it_is_over() {
    let chat = FakeDiscord::start();
    (0..100).for_each(|_| chat.fail(Route::Gateway, Fault::Refuse(503, 0)));
    let scene = start_against(chat, &[]);
    assert!(scene.gateway.shows_link("down").await.contains("503"));
    scene.chat.heal();
    scene.gateway.shows_link("up").await;
    assert_eq!(scene.ask("hello").await, "heard hello");
}

#[tokio::test]
async fn the_last_session_start_of_the_day_is_not_spent() {
    let chat = FakeDiscord::start();
    chat.advise(Advice { starts_left: 1, ..Advice::default() });
    let scene = start_against(chat, &[]);
    scene.gateway.logged(&["session starts", "another program"]).await;
    scene.chat.called(Route::Gateway, 2).await;
    assert_eq!(scene.chat.greetings().all(), []);

    scene.chat.advise(Advice::default());
    scene.chat.connected(1).await;
}

#[tokio::test]
async fn it_shards_as_advised() {
    let chat = FakeDiscord::start();
    chat.advise(Advice { shards: 2, ..Advice::default() });
    let scene = start_against(chat, &[]);
    scene.chat.connected(2).await;
    let shards = scene.chat.greetings().all().into_iter().filter_map(|greeting| match greeting {
        Greeting::Identify { shard, .. } => Some(shard),
        _ => None,
    });
    assert_eq!(shards.collect::<Vec<_>>(), [[0, 2], [1, 2]]);
    assert_eq!(scene.chat.ask(ALICE, Room::Group, "one").await, "heard one");
    assert_eq!(scene.chat.ask(BOB, Room::Direct(BOB), "two").await, "heard two");
}

#[tokio::test]
async fn a_token_that_the_api_refuses_is_explained_and_not_tried_again() {
    let wrong = TOKEN.replace("secret", "expired");
    let mut scene = start_against(FakeDiscord::start(), &[("token", json!(wrong))]);
    assert_eq!(scene.gateway.exited().await.code(), Some(CONFIGURATION_ERROR));
    scene.gateway.logged(&["refused discord.token", "developer portal"]).await;
    assert_eq!(scene.chat.greetings().all(), []);
    assert!(scene.gateway.log.all().iter().all(|line| !line.contains(&wrong)));
}

#[tokio::test]
async fn a_refusal_at_the_gateway_is_explained_and_not_tried_again() {
    for (code, cause) in [
        (4004, "discord.token"),
        (4010, "shard"),
        (4012, "version"),
        (4013, "intents"),
        (4014, "intents"),
    ] {
        let chat = FakeDiscord::start();
        chat.trouble(Trouble::Kick(Kick::Close(code)));
        let mut scene = start_against(chat, &[]);
        assert_eq!(scene.gateway.exited().await.code(), Some(CONFIGURATION_ERROR), "{code}");
        scene.gateway.logged(&[cause, "developer portal"]).await;
        assert_eq!(identifies(&scene), 1, "{code}");
    }
}
