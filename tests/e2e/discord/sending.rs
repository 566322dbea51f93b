//! Posts and typing, when Discord pushes back.

use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use turngate_tests::discord::{Fault, Route};
use turngate_tests::{Answer, Asked, BOB, FakeChat, FakeModel, Room, Shown, Signal};

use super::{DM, start};

const WAIT: Duration = Duration::from_millis(700);
const FOR_EVER: Duration = Duration::from_hours(1);

#[tokio::test]
async fn no_part_of_an_answer_pings_anybody() {
    let text = "@everyone <@&61> <@62> ".repeat(150);
    let scene = start(FakeModel::start(move |_| Answer::text(&text))).await;
    scene.say("shout");
    for call in scene.chat.called(Route::Post, 2).await {
        assert_eq!(call.body["allowed_mentions"], json!({ "parse": [] }));
    }
}

#[tokio::test]
async fn a_post_in_doubt_is_repeated_under_its_nonce_and_appears_once() {
    for fault in [Fault::CutResponse, Fault::SpoilResponse(502), Fault::Refuse(503, 0)] {
        let scene = start(FakeModel::echo()).await;
        scene.chat.fail(Route::Post, fault.clone());
        scene.say("one");
        let calls = scene.chat.called(Route::Post, 2).await;
        assert_eq!(calls[0].body, calls[1].body, "{fault:?}");
        assert_eq!(scene.posts(1).await, ["heard one"], "{fault:?}");
    }
}

#[tokio::test]
async fn a_429_or_an_empty_bucket_is_waited_out() {
    let limit = |global| Fault::Limit { wait: WAIT, global };
    for fault in [limit(false), limit(true), Fault::Exhaust(WAIT)] {
        let text = "word ".repeat(500);
        let scene = start(FakeModel::start(move |_| Answer::text(&text))).await;
        scene.chat.fail(Route::Post, fault.clone());
        scene.say("two parts");
        assert_eq!(scene.posts(2).await.join(" ").split_whitespace().count(), 500, "{fault:?}");
        let calls = scene.chat.called(Route::Post, 2).await;
        assert!(calls[1].at - calls[0].at >= WAIT, "{fault:?}");
    }
}

#[tokio::test]
async fn a_run_of_server_errors_neither_loses_nor_doubles_a_post() {
    let scene = start(FakeModel::echo()).await;
    for fault in [Fault::Refuse(500, 0), Fault::SpoilResponse(502), Fault::Refuse(503, 0)] {
        scene.chat.fail(Route::Post, fault);
    }
    scene.say("one");
    let calls = scene.chat.called(Route::Post, 4).await;
    assert!(calls.iter().all(|call| call.body == calls[0].body));
    assert_eq!(scene.posts(1).await, ["heard one"]);
}

#[tokio::test]
async fn a_post_that_a_crash_left_in_doubt_keeps_its_nonce() {
    let mut scene = start(FakeModel::echo()).await;
    scene.chat.fail(Route::Post, Fault::HoldResponse);
    scene.ask("one").await;
    scene.gateway.restart(Signal::KILL).await;
    let calls = scene.chat.called(Route::Post, 2).await;
    assert_eq!(calls[0].body, calls[1].body);
    assert_eq!(scene.posts(1).await, ["heard one"]);
}

#[tokio::test]
async fn a_stuck_channel_holds_up_no_other() {
    for fault in [Fault::Limit { wait: FOR_EVER / 2, global: false }, Fault::Stall] {
        let scene = start(FakeModel::echo()).await;
        scene.chat.fail(Route::Post, fault.clone());
        scene.say("held");
        scene.chat.called(Route::Post, 1).await;
        assert_eq!(scene.chat.ask(BOB, Room::Direct(BOB), "free").await, "heard free");
        assert_eq!(scene.posts(0).await, [""; 0], "{fault:?}");
    }
}

#[tokio::test]
async fn a_lasting_refusal_is_explained_and_the_post_is_not_repeated() {
    let scene = start(FakeModel::echo()).await;
    let refusals = [(403, 50013, "Send Messages"), (403, 50007, "blocked"), (404, 10003, "gone")];
    for (status, code, cause) in refusals {
        scene.chat.fail(Route::Post, Fault::Refuse(status, code));
        scene.say("refused");
        scene.gateway.logged(&[&format!("error {code}"), cause]).await;
    }
    assert_eq!(scene.ask("two").await, "heard two");
    assert_eq!(scene.chat.called(Route::Post, 4).await.len(), 4);
}

#[tokio::test]
async fn typing_outlasts_a_failure_but_not_a_final_post_that_hangs() {
    let release = CancellationToken::new();
    let held = Answer::text("done").after(&release);
    let script = move |asked: &Asked| if asked.number == 0 { held.clone() } else { Answer::hang() };
    let scene = start(FakeModel::start(script)).await;
    scene.say("first");
    scene.model.requests.nth(0).await;
    let typed = scene.chat.called(Route::Typing, 1).await.len();
    scene.chat.fail(Route::Post, Fault::HoldResponse);
    release.cancel();
    scene.posts(1).await;

    // Bob's typing is renewed after Alice's would have been.
    scene.chat.fail(Route::Typing, Fault::SpoilResponse(500));
    scene.chat.say(BOB, Room::Direct(BOB), "second");
    scene.chat.called(Route::Typing, typed + 2).await;
    let shown = scene.chat.shown().all();
    let since_the_post = shown.rsplit(|shown| matches!(shown, Shown::Post { .. })).next().unwrap();
    assert!(since_the_post.contains(&Shown::Typing { room: Room::Direct(BOB) }));
    assert!(!since_the_post.contains(&Shown::Typing { room: DM }));
}

#[tokio::test]
async fn typing_is_skipped_where_discord_has_said_to_wait_or_refused_it() {
    let limit = Fault::Limit { wait: FOR_EVER, global: false };
    for fault in [limit, Fault::Exhaust(FOR_EVER), Fault::Refuse(403, 50001)] {
        let release = CancellationToken::new();
        let scene = start(FakeModel::slow_until(&release)).await;
        scene.chat.fail(Route::Typing, fault.clone());
        scene.chat.say(BOB, Room::Group, "slow");
        scene.chat.called(Route::Typing, 1).await;
        // A whole turn passes, in which the response has time to arrive.
        assert_eq!(scene.ask("quick").await, "heard quick");

        // Typing in the DM falls due after that in the group would have.
        let before = scene.chat.shown().count();
        scene.chat.say(BOB, Room::Group, "slow again");
        scene.chat.say(BOB, Room::Direct(BOB), "slow");
        let witness = Shown::Typing { room: Room::Direct(BOB) };
        scene.chat.shown().find("typing in the DM", |shown| *shown == witness).await;
        release.cancel();
        scene.chat.posts(Room::Group, 1).await;
        let since = scene.chat.shown().all().split_off(before);
        assert!(!since.contains(&Shown::Typing { room: Room::Group }), "{fault:?}");
    }
}
