//! What one person does in a session that people share takes nothing from the others in it.

use serde_json::json;
use turngate_gateway::types::{Id, Message, OnNewMessage, Scope};

use crate::world::{ALICE, BOB, PLATFORM, Script, WRITE, World, pass, secs};

const CAROL: u64 = 3;

pub(crate) fn shared() -> World {
    let mut world = World::new();
    world.settings.session.scope = Scope::Chat;
    world.model.script(|asked| asked.answer().taking(10));
    world
}

pub(crate) fn in_group(world: &World, person: u64, text: &str) -> Message {
    let mut message = world.message(person, text);
    message.is_dm = false;
    message.place.chat = Id::new(50);
    message
}

#[test]
fn a_follow_up_leaves_another_persons_call_running() {
    let mut world = shared();
    world.rules(WRITE).timeout = Some(secs(10));
    world.model.play([
        Script::calls([(WRITE, json!({ "query": "job", "seconds": 18 }))]),
        Script::text("unknown"),
        Script::text("slow").taking(99),
    ]);
    world.run(async |life| {
        life.hand_over(in_group(&world, ALICE, "one")).await;
        pass(11).await;
        life.hand_over(in_group(&world, BOB, "two")).await;
        pass(1).await;
        life.hand_over(in_group(&world, BOB, "three")).await;
    });
    assert!(world.seen.cancellations().is_empty());
    assert!(world.seen.posts().last().unwrap().contains("has finished after all"));
}

#[test]
fn a_full_queue_is_one_persons_and_each_who_meets_it_is_told() {
    let mut world = shared();
    world.settings.turn.on_new_message = OnNewMessage::Queue;
    world.run(async |life| {
        for person in [ALICE, BOB] {
            for n in 0..40 {
                life.hand_over(in_group(&world, person, &format!("{person}-{n}"))).await;
            }
        }
        life.hand_over(in_group(&world, CAROL, "mine")).await;
    });
    let posts = world.seen.posts();
    assert_eq!(posts.iter().filter(|post| post.starts_with("Too many")).count(), 2);
    assert_eq!(posts.last().unwrap(), "answer to mine");
}

#[test]
fn the_words_of_someone_who_is_denied_while_they_wait_reach_no_model() {
    // Behind another's turn, or for a slot with an earlier message taken over, or until a stop.
    for (waits_for_slot, is_stopped) in [(false, false), (true, false), (true, true)] {
        let mut world = shared();
        world.settings.turn.max_concurrent = 1;
        world.run(async |life| {
            let first = if waits_for_slot {
                world.message(CAROL, "one")
            } else {
                in_group(&world, CAROL, "one")
            };
            life.hand_over(first).await;
            for text in ["banned words", "more banned words"] {
                pass(1).await;
                life.hand_over(in_group(&world, BOB, text)).await;
            }
            life.hand_over(in_group(&world, ALICE, "two")).await;
            pass(1).await;
            life.reload(|settings| {
                settings.access.get_mut(PLATFORM).unwrap().deny.users.insert(Id::new(BOB));
            });
            if is_stopped {
                life.hand_over(in_group(&world, ALICE, "/stop")).await;
            }
        });
        world.run(async |life| life.hand_over(in_group(&world, ALICE, "three")).await);
        assert!(world.seen.requests().iter().all(|asked| !asked.mentions("banned")));
        let expected = if is_stopped {
            ["Stopped.", "answer to one"]
        } else {
            ["answer to one", "answer to two"]
        };
        assert_eq!(world.seen.posts(), [expected[0], expected[1], "answer to three"]);
    }
}
