//! New settings while turns run.

use serde_json::json;
use turngate_gateway::ports::LoadFrom;
use turngate_gateway::types::{Access, SessionId};

use crate::world::{
    ALICE, PLATFORM, READ, SERVER, SendFault, World, call_then_answer, now, pass, secs,
};

#[test]
fn a_running_turn_keeps_its_limits_and_the_next_gets_the_new() {
    let world = World::new();
    world.model.script(|asked| asked.answer().taking(100));
    world.run(async |life| {
        life.say("first").await;
        pass(1).await;
        life.reload(|settings| settings.turn.timeout = secs(10));
        life.settle().await;
        life.ask("second").await;
    });
    assert_eq!(world.seen.post_times(), [100, 110]);
    assert_eq!(world.seen.posts()[0], "answer to first");
}

/// When each of six ten-second turns ends, if `max_concurrent` changes a second after they came.
fn endings_with_slots(before: usize, after: usize) -> Vec<u64> {
    let mut world = World::new();
    world.settings.turn.max_concurrent = before;
    world.model.script(|asked| asked.answer().taking(10));
    world.run(async |life| {
        for person in 1..=6 {
            life.hand_over(world.message(person, "hi")).await;
        }
        pass(1).await;
        life.reload(|settings| settings.turn.max_concurrent = after);
    });
    world.seen.post_times()
}

#[test]
fn slots_come_at_once_and_go_as_their_turns_end() {
    assert_eq!(endings_with_slots(1, 5), [10, 11, 11, 11, 11, 20]);
    assert_eq!(endings_with_slots(4, 1), [10, 10, 10, 10, 20, 30]);
    assert_eq!(endings_with_slots(9, 1), [10; 6]);
}

#[test]
fn no_call_goes_out_for_someone_banned_or_to_a_server_removed_meanwhile() {
    for removes_server in [false, true] {
        let world = World::new();
        let script = call_then_answer(READ, json!({}));
        world.model.script(move |asked| script(asked).taking(10));
        world.run(async |life| {
            life.say("hi").await;
            pass(1).await;
            life.reload(|settings| {
                if removes_server {
                    settings.servers.remove(SERVER);
                } else {
                    settings.access.insert(PLATFORM.into(), Access::default());
                }
            });
        });
        assert_eq!((world.seen.calls().len(), world.seen.posts().len()), (0, 1));
    }
}

#[test]
fn forgetting_ends_the_running_turn_visibly_and_leaves_no_history() {
    let world = World::new();
    world.model.script(|asked| asked.answer().taking(10));
    world.run(async |life| {
        life.ask("an old secret").await;
        life.say("a new secret").await;
        pass(1).await;
        let session = SessionId::new(format!("{PLATFORM}:{ALICE}"));
        assert!(life.gateway.forget(&session).await.unwrap() > 0);
        assert_eq!(life.gateway.forget(&session).await.unwrap(), 0);
        life.ask("hello again").await;
    });
    assert_eq!(world.seen.post_times(), [10, 11, 21]);
    assert_eq!(world.seen.last_request().said(), ["hello again"]);
}

#[test]
fn an_ending_that_is_still_on_its_way_when_its_session_is_forgotten_leaves_nothing() {
    let world = World::new();
    world.chat.fail(ALICE, [SendFault::Hang]);
    let session = SessionId::new(format!("{PLATFORM}:{ALICE}"));
    world.run(async |life| {
        life.say("a secret").await;
        pass(1).await;
        life.gateway.forget(&session).await.unwrap();
    });
    assert_eq!(
        now(world.journal.store_queued().load(&session, LoadFrom::Snapshot)).unwrap().entries,
        []
    );
}
