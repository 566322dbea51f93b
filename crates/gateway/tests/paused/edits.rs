//! A message that its author changes.

use turngate_gateway::types::OnNewMessage;

use crate::promises::Check;
use crate::world::{ALICE, World, pass, secs};

fn slow_world(mode: OnNewMessage) -> World {
    let mut world = World::new();
    world.settings.turn.on_new_message = mode;
    world.model.script(|asked| asked.answer().taking(10));
    world
}

#[test]
fn an_edit_replaces_a_turn_that_is_open_in_every_mode_and_only_once() {
    for mode in [OnNewMessage::Interrupt, OnNewMessage::Queue, OnNewMessage::Steer] {
        let world = slow_world(mode);
        let message = world.message(ALICE, "Pairs");
        world.run(async |life| {
            life.hand_over(message.clone()).await;
            pass(2).await;
            let edit = world.edited(&message, "Paris");
            for copy in [&edit, &message, &edit] {
                life.hand_over(copy.clone()).await;
                pass(1).await;
            }
        });
        world.run(async |life| life.say("more").await);
        assert_eq!(world.seen.posts(), ["answer to Paris", "answer to more"]);
        let requests = world.seen.requests();
        assert!(requests.len() == 3 && requests[1..].iter().all(|it| !it.mentions("Pairs")));
    }
}

#[test]
fn an_edit_of_a_waiting_message_keeps_its_place_and_disturbs_no_other() {
    let world = slow_world(OnNewMessage::Queue);
    world.run(async |life| {
        let second = world.message(ALICE, "tow");
        life.say("one").await;
        life.hand_over(second.clone()).await;
        life.say("three").await;
        life.hand_over(world.edited(&second, "two")).await;
    });
    assert_eq!(world.seen.posts(), ["answer to one", "answer to two", "answer to three"]);
    assert_eq!(world.seen.requests().len(), 3);
}

#[test]
fn an_edit_changes_nothing_once_the_message_is_answered_or_if_its_text_is_the_same() {
    for (after, text) in [(20, "other"), (2, "same"), (2, "/new")] {
        let world = slow_world(OnNewMessage::Interrupt);
        let message = world.message(ALICE, "same");
        world.run(async |life| {
            life.hand_over(message.clone()).await;
            pass(after).await;
            life.hand_over(world.edited(&message, text)).await;
        });
        assert_eq!(
            (world.seen.only_post(), world.seen.post_times()),
            ("answer to same".into(), vec![10])
        );
    }
}

#[test]
fn a_message_that_only_its_edit_addresses_is_as_fresh_as_that_edit() {
    let world = World::new();
    let unheard = world.message(ALICE, "hello");
    world.seen.stay_down(secs(5 * 3600));
    world.run(async |life| life.hand_over(world.edited(&unheard, "hello bot")).await);
    assert_eq!(world.seen.only_post(), "answer to hello bot");
}

#[test]
fn an_edit_reaches_a_message_that_a_later_one_has_taken_over() {
    for is_album in [false, true] {
        let world =
            slow_world(if is_album { OnNewMessage::Queue } else { OnNewMessage::Interrupt });
        let mut first = world.message(ALICE, "book Monday");
        first.extras.more_follows = is_album;
        world.run(async |life| {
            life.hand_over(first.clone()).await;
            life.say("at noon").await;
            pass(3).await;
            let edit = world.edited(&first, "book Tuesday");
            life.hand_over(edit.clone()).await;
            life.hand_over(edit).await;
        });
        let request = world.seen.last_request();
        assert!(request.mentions("at noon") && !request.mentions("Monday"));
        assert_eq!(world.seen.only_post(), "answer to book Tuesday");
    }
}

#[test]
fn an_old_message_that_comes_again_is_not_answered_whenever_it_was_edited() {
    let mut world = World::new();
    world.waive(Check::OneEnding, "so old a message is acknowledged, and not stored");
    let message = world.message(ALICE, "hello");
    let edited_then = world.edited(&message, "hello bot");
    world.seen.stay_down(secs(90 * 24 * 3600));
    world.run(async |life| {
        life.hand_over(edited_then.clone()).await;
        life.hand_over(world.edited(&message, "hello again")).await;
    });
    assert_eq!(world.seen.posts(), [""; 0]);
}

#[test]
fn an_edit_that_is_turned_away_is_told_so_once_however_often_it_comes() {
    let mut world = World::new();
    world.settings.spend.turns_per_user_per_day = Some(1);
    world.model.script(|asked| asked.answer().taking(20));
    world.run(async |life| {
        let message = world.message(ALICE, "one");
        life.hand_over(message.clone()).await;
        pass(1).await;
        for _ in 0..2 {
            life.hand_over(world.edited(&message, "two")).await;
        }
    });
    let posts = world.seen.visible();
    assert_eq!(posts.iter().filter(|it| it.contains("is used up")).count(), 1, "{posts:?}");
    assert!(posts.contains(&"answer to one".into()), "{posts:?}");
}
