//! A session that panics or cannot be loaded takes nothing from the others.

use serde_json::json;
use turngate_gateway::ports::{Intake, Sent};
use turngate_gateway::types::{Event, Membership, OutcomeKind, SessionId};

use crate::world::{ALICE, BOB, Life, READ, Seen, SendFault, World, pass};

fn failed_sessions(life: &Life<'_>) -> Vec<String> {
    let failed = life.gateway.status().failed_sessions.into_iter();
    failed.map(|it| it.session.to_string()).collect()
}

#[test]
fn the_people_of_a_session_that_cannot_be_loaded_are_told_and_the_rest_go_on() {
    let mut world = World::new();
    world.idle_state_bytes = 0;
    world.run(async |life| {
        life.ask("one").await;
        *world.journal.unloadable.lock() = Some(SessionId::new("fake:1"));
        for text in ["two", "three"] {
            let refused = world.message(ALICE, text);
            life.gateway.receive(refused, Membership::default()).await.expect("an acknowledgement");
        }
        life.hand_over(world.message(BOB, "four")).await;
        life.settle().await;
        assert_eq!(failed_sessions(life), ["fake:1"]);

        *world.journal.unloadable.lock() = None;
        life.ask("five").await;
        assert_eq!(failed_sessions(life), [""; 0]);
    });
    let posts = world.seen.posts();
    assert!(posts[1].contains("could not take your message"), "{posts:?}");
    assert_eq!(posts[2..], ["answer to four", "answer to five"]);
}

#[test]
fn a_journal_that_stops_confirms_no_message_however_late_that_is_known() {
    for failures in 0..=4 {
        let world = World::new();
        let message = world.message(ALICE, "one");
        world.run(async |life| {
            *world.journal.unloadable.lock() = Some(SessionId::new("fake:1"));
            *world.journal.stops_after_failures.lock() = Some(failures);
            assert!(life.gateway.receive(message.clone(), Membership::default()).await.is_err());
        });
        world.journal.clear_faults();
        world.run(async |life| life.hand_over(message).await);
        assert_eq!(world.seen.posts(), ["answer to one"]);
    }
}

#[test]
fn a_session_that_cannot_be_loaded_can_be_started_anew_or_erased() {
    for erases in [false, true] {
        let (world, session) = (World::new(), SessionId::new("fake:1"));
        world.run(async |life| {
            life.ask("one").await;
            *world.journal.unloadable.lock() = Some(session.clone());
            if erases {
                assert!(life.gateway.forget(&session).await.unwrap() > 0);
            } else {
                life.gateway
                    .receive(world.message(ALICE, "/new"), Membership::default())
                    .await
                    .unwrap();
            }
            *world.journal.unloadable.lock() = None;
            life.ask("two").await;
        });
        assert_eq!(world.seen.last_request().said(), ["two"]);
    }
}

#[test]
fn a_panic_anywhere_in_a_session_costs_at_most_its_open_messages() {
    type Trigger = fn(&Event) -> bool;
    let places: [(&str, Trigger); 3] = [
        ("/model 1", |event| matches!(event, Event::ModelChosen(_))),
        (
            "hi",
            |event| matches!(event, Event::Ended { parts, .. } if format!("{parts:?}").contains("to hi")),
        ),
        ("hi", |event| matches!(event, Event::Sending { .. })),
    ];
    for (text, trigger) in places {
        for times in [1, 3] {
            let world = World::new();
            world.run(async |life| {
                *world.journal.panics.lock() = Some((trigger, times));
                life.ask(text).await;
                assert_eq!(failed_sessions(life), ["fake:1"]);
                life.ask("later").await;
                assert_eq!(failed_sessions(life), [""; 0]);
            });
            let posts = world.seen.posts();
            assert_eq!(posts[0].contains("fault of my own"), times == 3, "{posts:?}");
            assert_eq!(posts[1..], ["answer to later"]);
        }
    }
}

#[test]
fn what_is_given_up_is_measured_even_if_giving_up_fails_halfway() {
    let world = World::new();
    world.chat.fail(ALICE, vec![SendFault::Answer(Sent::No(String::new())); 8]);
    world.run(async |life| {
        life.say("one").await;
        pass(1).await;
        *world.journal.panics.lock() = Some((|event| matches!(event, Event::Ended { .. }), 4));
        life.say("two").await;
    });
    let sends = world.seen.when(|seen| {
        matches!(seen, Seen::Recorded(_, entry) if matches!(entry.event, Event::SendEnded { .. }))
    });
    assert_eq!(world.meter.0.lock().sends, sends.len());
    assert!(!world.seen.posts().contains(&"answer to one".into()));
}

#[test]
fn a_direct_call_that_panics_is_not_blamed_on_a_timeout() {
    let world = World::new();
    world.run(async |life| {
        let outcome = life.call(READ, json!({ "fate": "panic" })).await.outcome;
        assert_eq!((outcome.kind, outcome.limit), (OutcomeKind::Unknown, None));
        assert!(outcome.text.contains("fault of its own"), "{}", outcome.text);
        pass(1).await;
    });
}
