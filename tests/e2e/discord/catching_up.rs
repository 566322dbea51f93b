//! What is said while no session listens is answered once.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use turngate_tests::discord::{BOT, BOT_ROLE, CATEGORY, Fault, Kick, Route};
use turngate_tests::{
    ALICE, BOB, FakeChat, FakeDiscord, FakeModel, Person, Room, STRANGER, Scene, Signal,
};

use super::{DM, start, start_against};

/// A gateway that has answered Alice in her DM and is now down. Each message gets its own answer.
async fn stopped() -> Scene<FakeDiscord> {
    let settings = json!({ "turn": { "on_new_message": "queue" } });
    let mut scene = Scene::start(FakeModel::echo(), settings).await;
    scene.ask("before").await;
    scene.gateway.stop().await;
    scene
}

#[tokio::test]
async fn what_was_said_meanwhile_is_answered_in_order_and_once_over_many_restarts() {
    let mut scene = stopped().await;
    scene.say("one");
    // More than a page.
    (0..120).for_each(|_| scene.chat.say(Person(BOT), DM, "noise"));
    scene.say("two");
    scene.gateway.start_again();
    let mut expected = ["before", "one", "two"].map(|text| format!("heard {text}")).to_vec();
    assert_eq!(scene.posts(3).await, expected);

    for (logins, signal) in [(3, Signal::TERM), (4, Signal::KILL)] {
        scene.gateway.restart(signal).await;
        scene.chat.connected(logins).await;
        scene.ask(&logins.to_string()).await;
        expected.push(format!("heard {logins}"));
        assert_eq!(scene.posts(0).await, expected);
    }
}

#[tokio::test]
async fn a_dm_between_an_invalid_session_and_the_next_is_answered() {
    let scene = start(FakeModel::echo()).await;
    scene.ask("before").await;
    scene.chat.kick(Kick::InvalidSession);
    scene.say("between");
    assert_eq!(scene.posts(2).await, ["heard before", "heard between"]);
}

#[tokio::test]
async fn a_live_message_waits_for_the_older_ones_through_passing_faults() {
    let limit = |global| Fault::Limit { wait: Duration::from_millis(500), global };
    let faults = [Fault::Refuse(503, 0), Fault::CutResponse, limit(false), limit(true)];
    join_all(faults.map(async |fault| {
        let mut scene = stopped().await;
        scene.say("missed");
        scene.chat.fail(Route::History, fault.clone());
        scene.gateway.start_again();
        scene.chat.called(Route::History, 1).await;
        scene.say("live");
        assert_eq!(scene.posts(3).await[1..], ["heard missed", "heard live"], "{fault:?}");
        if let Fault::Limit { wait, .. } = fault {
            let calls = scene.chat.first_chats_history().await;
            assert!(calls[1].at - calls[0].at >= wait, "{fault:?}");
        }
    }))
    .await;
}

#[tokio::test]
async fn a_crash_before_the_gap_is_closed_loses_nothing_and_other_chats_go_on() {
    let mut scene = stopped().await;
    scene.say("missed");
    scene.chat.fail(Route::History, Fault::Limit { wait: Duration::from_hours(1), global: false });
    scene.gateway.start_again();
    scene.chat.called(Route::History, 1).await;
    scene.say("live");
    assert_eq!(scene.chat.ask(BOB, Room::Direct(BOB), "free").await, "heard free");
    scene.gateway.restart(Signal::KILL).await;
    assert_eq!(scene.posts(3).await[1..], ["heard missed", "heard live"]);
}

#[tokio::test]
async fn a_channel_that_is_gone_or_forbidden_is_asked_once() {
    for (status, code, words) in [(404, 10003, "10003"), (403, 50001, "Read Message History")] {
        let mut scene = stopped().await;
        scene.chat.fail(Route::History, Fault::Refuse(status, code));
        scene.gateway.start_again();
        scene.gateway.logged(&["missed messages", words]).await;
        assert_eq!(scene.ask("live").await, "heard live");
        assert_eq!(scene.chat.first_chats_history().await.len(), 1);
    }
}

#[tokio::test]
async fn missed_mentions_meet_the_same_rules_in_a_channel_that_is_new_or_known() {
    let allow = json!([{ "users": [ALICE.0] }, { "roles": [61], "channels": [CATEGORY] }]);
    let keys = [("allow", allow), ("deny", json!({ "roles": [62] }))];
    let mut scene = start_against(FakeDiscord::start(), &keys);
    scene.chat.connected(1).await;
    scene.ask("before").await;
    for round in 1..=2 {
        scene.gateway.stop().await;
        for (person, roles, text) in [
            (STRANGER, json!(["61", "62"]), format!("<@{BOT}> denied")),
            // Discord will not say what her roles are.
            (ALICE, json!(null), format!("<@{BOT}> unknown")),
            (BOB, json!(["61"]), format!("<@{}> aside", ALICE.0)),
            (BOB, json!(["61"]), format!("<@&{BOT_ROLE}> round {round}")),
        ] {
            let mut message = scene.chat.message(person, Room::Group, &text);
            message["member"]["roles"] = roles;
            scene.chat.deliver(&message);
        }
        scene.gateway.start_again();
        scene.chat.posts(Room::Group, round).await;
    }
    scene.gateway.stop().await;
    assert_eq!(scene.chat.posts(Room::Group, 2).await, ["heard round 1", "heard round 2"]);
    assert_eq!(scene.model.requests.count(), 3);
}

#[tokio::test]
async fn a_new_installation_answers_no_history_even_after_a_restart() {
    let chat = FakeDiscord::start();
    chat.say(ALICE, DM, "long ago");
    chat.say(ALICE, Room::Group, "long ago");
    let mut scene = start_against(chat, &[]);
    scene.chat.connected(1).await;
    scene.ask("first").await;
    scene.gateway.restart(Signal::TERM).await;
    scene.chat.connected(2).await;
    assert_eq!(scene.chat.ask(ALICE, Room::Group, "now").await, "heard now");
    assert_eq!(scene.ask("second").await, "heard second");
    assert!(scene.model.requests.all().iter().all(|asked| !asked.mentions("long ago")));
}

#[tokio::test]
async fn a_named_persons_first_dm_is_found_after_a_restart() {
    let mut scene = stopped().await;
    scene.chat.say(BOB, Room::Direct(BOB), "first");
    scene.chat.fail(Route::OpenDm, Fault::Refuse(503, 0));
    scene.gateway.start_again();
    assert_eq!(scene.chat.posts(Room::Direct(BOB), 1).await, ["heard first"]);
}

#[tokio::test]
async fn a_new_installation_catches_up_between_its_own_sessions() {
    let chat = FakeDiscord::start();
    let rooms = [DM, Room::Group];
    for room in rooms {
        chat.say(ALICE, room, "long ago");
    }
    let scene = start_against(chat, &[]);
    // Commands are looked at once READY has been taken in.
    scene.chat.called(Route::Commands, 1).await;
    scene.chat.kick(Kick::InvalidSession);
    for room in rooms {
        scene.chat.say(ALICE, room, "between");
    }
    for room in rooms {
        assert_eq!(scene.chat.posts(room, 1).await, ["heard between"]);
    }
    assert!(scene.model.requests.all().iter().all(|asked| !asked.mentions("long ago")));
}
