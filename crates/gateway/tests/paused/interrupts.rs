//! New messages and commands, while a turn runs.

use serde_json::json;
use turngate_gateway::types::{FailureKind, OnNewMessage};

use crate::world::{BOB, READ, RUN, Script, Seen, World, pass};

fn queueing() -> World {
    let mut world = World::new();
    world.settings.turn.on_new_message = OnNewMessage::Queue;
    world.model.script(|asked| asked.answer().taking(10));
    world
}

#[test]
fn a_follow_up_cancels_the_calls_and_takes_over_text_and_finished_results() {
    let world = World::new();
    let call = |query, seconds| (READ, json!({ "query": query, "seconds": seconds }));
    world.model.play([Script::calls([call("quick", 1), call("slow", 50)])]);
    world.run(async |life| {
        life.say("one").await;
        pass(5).await;
        life.say("two").await;
    });
    assert_eq!(world.seen.cancellations(), [(5, "slow".into())]);
    let request = world.seen.last_request();
    assert_eq!(request.said(), ["one", "two"]);
    assert!(request.mentions("found quick"));
    assert_eq!(world.seen.only_post(), "answer to two");
}

#[test]
fn a_burst_gets_one_answer_that_saw_every_message() {
    let world = World::new();
    world.model.script(|asked| asked.answer().taking(1));
    world.run(async |life| {
        for n in 0..100 {
            life.say(&format!("line {n}")).await;
        }
    });
    assert_eq!(world.seen.last_request().said().len(), 100);
    assert_eq!(world.seen.only_post(), "answer to line 99");
}

#[test]
fn a_flood_stops_costing_requests_and_the_next_message_is_not_delayed() {
    let world = World::new();
    world.model.script(|asked| asked.answer().taking(2));
    world.run(async |life| {
        for n in 0..30 {
            life.say(&format!("line {n}")).await;
            pass(1).await;
        }
        pass(10).await;
        life.say("later").await;
    });
    assert_eq!(world.seen.requests().len(), 10 + 2);
    assert_eq!(world.seen.posts(), ["answer to line 29", "answer to later"]);
    assert_eq!(world.seen.post_times(), [32, 42]);
}

#[test]
fn one_persons_message_leaves_anothers_turn_alone() {
    let world = World::new();
    world.model.script(|asked| asked.answer().taking(10));
    world.run(async |life| {
        life.say("alice").await;
        pass(1).await;
        life.hand_over(world.message(BOB, "bob")).await;
    });
    assert_eq!(world.seen.posts(), ["answer to alice", "answer to bob"]);
    assert!(!world.seen.last_request().mentions("alice"));
}

#[test]
fn queued_messages_are_answered_in_order_and_overflow_shares_one_refusal() {
    let world = queueing();
    world.run(async |life| {
        for n in 0..50 {
            life.say(&n.to_string()).await;
        }
    });
    let posts = world.seen.posts();
    assert!(posts[0].contains("Too many messages"));
    assert_eq!(posts[1..], (0..33).map(|n| format!("answer to {n}")).collect::<Vec<_>>());
}

#[test]
fn stop_ends_the_running_and_the_queued_with_one_notice() {
    let world = queueing();
    world.run(async |life| {
        for text in ["one", "two", "three"] {
            life.say(text).await;
        }
        pass(3).await;
        life.say("/stop").await;
        pass(16).await;
        life.say("four").await;
    });
    assert_eq!(world.seen.when(|seen| matches!(seen, Seen::ModelDropped(_))), [3]);
    assert_eq!(world.seen.posts(), ["Stopped.", "answer to four"]);
    assert_eq!(world.seen.last_request().said(), ["one", "four"], "a command is no prompt");
}

#[test]
fn stop_reaches_a_retry_sleep() {
    let world = World::new();
    world.model.script(|_| Script::fail(FailureKind::Transient).taking(1));
    world.run(async |life| {
        life.say("hi").await;
        tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
        life.say("/stop").await;
    });
    assert_eq!((world.seen.requests().len(), world.seen.only_post()), (1, "Stopped.".into()));
}

#[test]
fn the_notice_names_only_calls_that_may_have_taken_effect() {
    for command in ["/stop", "/new"] {
        let world = World::new();
        world.model.play([Script::calls([READ, RUN].map(|tool| (tool, json!({ "seconds": 50 }))))]);
        world.run(async |life| {
            life.say("hi").await;
            pass(2).await;
            life.say(command).await;
        });
        assert_eq!(world.seen.cancellations().len(), 2);
        let notice = world.seen.only_post();
        let notice = notice.lines().next().unwrap();
        assert!(notice.contains(RUN) && !notice.contains(READ), "{notice}");
    }
}

#[test]
fn other_commands_answer_at_once_and_interrupt_nothing() {
    let world = World::new();
    world.model.play([Script::calls([(READ, json!({ "seconds": 50 }))])]);
    world.run(async |life| {
        life.say("hi").await;
        pass(2).await;
        for text in ["/status", "/HELP me", " "] {
            life.say(text).await;
        }
    });
    let posts = world.seen.posts();
    assert!(posts[0].contains("calling `kit__read`, 2s into"), "{}", posts[0]);
    assert!(posts[1].contains("/stop") && posts[2].contains("no text"));
    assert_eq!(posts[3], "answer to hi");
    assert_eq!(world.seen.post_times(), [2, 2, 2, 50]);
}

#[test]
fn a_path_is_not_a_command() {
    let world = World::new();
    world.run(async |life| life.say("/etc/hosts?").await);
    assert_eq!(world.seen.only_post(), "answer to /etc/hosts?");
}
