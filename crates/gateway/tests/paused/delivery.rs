//! Typing, and endings on a platform that misbehaves.

use turngate_gateway::ports::Sent;
use turngate_gateway::types::{FailureKind, Id, SessionId};
use turngate_gateway::util::secrets::Secrets;

use crate::world::{ALICE, BOB, Script, Seen, SendFault, World, pass, secs};

fn typing(world: &World) -> Vec<u64> {
    world.seen.when(|seen| matches!(seen, Seen::Typing(_)))
}

fn wait(seconds: u64, everywhere: bool) -> SendFault {
    SendFault::Answer(Sent::Wait { time: secs(seconds), everywhere })
}

#[test]
fn typing_lasts_as_long_as_the_work_however_it_ends() {
    let ends = [Script::text("one|two"), Script::fail(FailureKind::Permanent)];
    for script in ends {
        for fault in [SendFault::None, SendFault::Hang, wait(100, false)] {
            let world = World::new();
            world.model.play([script.clone().taking(13)]);
            world.chat.fail(ALICE, [fault]);
            world.run(async |life| life.say("hi").await);
            assert_eq!(typing(&world), [0, 4, 8, 12]);
        }
    }
}

#[test]
fn a_crowds_typing_stays_within_the_platforms_rate_and_delays_no_ending() {
    let world = World::new();
    world.model.script(|asked| asked.answer().taking(3));
    world.run(async |life| {
        for person in 0..200 {
            life.hand_over(world.message(person, "hi")).await;
        }
    });
    assert_eq!(typing(&world).len(), 20);
    assert_eq!(world.seen.post_times(), [3; 200]);
}

#[test]
fn a_wait_holds_up_one_chat_unless_it_is_for_all() {
    for (everywhere, times) in [(false, [1, 20]), (true, [20, 20])] {
        let world = World::new();
        world.chat.fail(ALICE, [wait(20, everywhere)]);
        world.run(async |life| {
            life.say("alice").await;
            pass(1).await;
            life.hand_over(world.message(BOB, "bob")).await;
        });
        assert_eq!(world.seen.post_times(), times);
    }
}

#[test]
fn a_lost_response_is_followed_by_one_marked_copy_and_the_next_part() {
    for fault in [SendFault::LoseResponse, SendFault::Hang] {
        let world = World::new();
        world.model.play([Script::text("one|two|three")]);
        world.chat.fail(ALICE, [SendFault::None, fault.clone(), fault]);
        world.run(async |life| life.say("hi").await);
        assert_eq!(world.seen.posts(), ["one", "two", "(possible repeat)\ntwo", "three"]);
    }
}

#[test]
fn where_nonces_are_remembered_a_lost_response_doubles_nothing() {
    let world = World::new();
    *world.chat.nonce_memory.lock() = secs(120);
    world.chat.fail(ALICE, [SendFault::LoseResponse, SendFault::Hang]);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.only_post(), "answer to hi");
}

#[test]
fn an_ending_follows_a_chat_that_moved() {
    let world = World::new();
    world.model.play([Script::text("one|two")]);
    world.chat.fail(ALICE, [SendFault::Answer(Sent::Moved(Id::new(9)))]);
    world.run(async |life| life.say("hi").await);
    let there = |seen: &Seen| matches!(seen, Seen::Posted { chat, .. } if *chat == Id::new(9));
    assert_eq!(world.seen.when(there).len(), 2);
}

#[test]
fn a_message_that_is_served_twice_is_answered_once() {
    let world = World::new();
    let message = world.message(ALICE, "hi");
    for _ in 0..2 {
        world.run(async |life| {
            life.hand_over(message.clone()).await;
            life.hand_over(message.clone()).await;
        });
    }
    assert_eq!(world.seen.only_post(), "answer to hi");
}

#[test]
fn a_secret_that_the_model_repeats_does_not_reach_the_chat() {
    let mut world = World::new();
    world.settings.secrets = Secrets::new(["sk-0123456789".into()]);
    world.model.play([Script::text("the key is sk-0123456789")]);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.only_post(), "the key is [redacted]");
}

#[test]
fn an_ending_is_retried_for_catch_up_and_a_new_message_never_cancels_it() {
    for (fault, failures, posts) in [
        (Sent::No(String::new()), 50, 2),
        (Sent::ServerError(String::new()), 50, 2),
        (Sent::No(String::new()), 999, 0),
    ] {
        let world = World::new();
        world.chat.fail(ALICE, vec![SendFault::Answer(fault); failures]);
        world.run(async |life| {
            life.say("one").await;
            pass(1).await;
            life.say("two").await;
        });
        let seen = world.seen.posts();
        assert_eq!(seen.len(), posts);
        assert!(seen.iter().zip(["one", "two"]).all(|(post, topic)| post.ends_with(topic)));
    }
}

#[test]
fn a_chat_that_is_gone_costs_one_attempt_for_each_ending() {
    let world = World::new();
    world.model.play([Script::text("one|two|three")]);
    world.chat.fail(ALICE, [SendFault::Answer(Sent::Never("blocked".into()))]);
    world.run(async |life| {
        life.ask("blocked").await;
        life.ask("unblocked").await;
    });
    assert_eq!(world.seen.only_post(), "answer to unblocked");
}

#[test]
fn a_crowd_of_hanging_sends_hardly_delays_another_chat() {
    let world = World::new();
    world.run(async |life| {
        for person in 100..140 {
            world.chat.fail(person, [SendFault::Hang]);
            life.hand_over(world.message(person, "stuck")).await;
        }
        life.say("free").await;
    });
    let free = |seen: &Seen| matches!(seen, Seen::Posted { text, .. } if text.contains("free"));
    assert_eq!(world.seen.when(free), [2]);
}

#[test]
fn an_ending_that_was_erased_leaves_no_wait_and_no_failures_to_the_next() {
    let refusal = || SendFault::Answer(Sent::No("down".into()));
    let world = World::new();
    world.chat.fail(ALICE, [refusal(), refusal(), refusal(), wait(600, false)]);
    world.model.play([Script::text("first"), Script::text("second").taking(3)]);
    world.run(async |life| {
        life.say("one").await;
        pass(10).await;
        let session = SessionId::new("fake:1");
        let (forgotten, ()) = tokio::join!(biased; life.gateway.forget(&session), life.say("two"));
        forgotten.unwrap();
    });
    assert_eq!(world.seen.visible(), ["second"]);
    assert_eq!(world.seen.post_times(), [13]);
}
