//! An idle session's state stays in memory, within bounds, and never brings back what was erased.

use std::sync::Arc;

use turngate_gateway::types::SessionId;
use turngate_store::Store;

use crate::world::{ALICE, BOB, Seen, World, pass, secs};

fn loads(world: &World) -> usize {
    world.seen.when(|seen| matches!(seen, Seen::Loaded { is_first_page: true, .. })).len()
}

#[test]
fn a_conversation_that_goes_on_is_loaded_only_now_and_then() {
    let world = World::new();
    world.run(async |life| {
        for turn in 0..50 {
            life.ask(&format!("question {turn}")).await;
            life.settle().await;
        }
        assert!((2..6).contains(&loads(&world)), "{}", loads(&world));
        assert!(world.seen.last_request().mentions("question 0"));
    });
}

#[test]
fn the_longest_idle_state_makes_room() {
    let mut world = World::new();
    // Room for one short conversation, and not for two.
    world.idle_state_bytes = 8 << 10;
    world.run(async |life| {
        for person in [ALICE, BOB, BOB, ALICE] {
            life.reply_to(world.message(person, "hello")).await;
            life.settle().await;
        }
    });
    assert_eq!(loads(&world), 3);
}

#[test]
fn a_forgotten_conversation_does_not_come_back_from_memory() {
    let world = World::new();
    world.run(async |life| {
        life.ask("my secret").await;
        life.settle().await;
        life.gateway.forget(&SessionId::new("fake:1")).await.unwrap();
        life.ask("again").await;
    });
    assert!(!world.seen.last_request().mentions("my secret"));
}

#[test]
fn an_expired_turn_does_not_come_back_whether_its_session_was_idle_or_at_work() {
    for is_at_work in [false, true] {
        let mut world = World::new();
        world.settings.session.retention = Some(secs(200));
        world.journal.write_to(Arc::new(Store::in_memory().unwrap()));
        world.model.script(|asked| asked.answer().taking(20));
        world.run(async |life| {
            let talk = async {
                life.ask("old").await;
                // The first turn is erased at 300 s, or else while the second runs.
                pass(if is_at_work { 270 } else { 230 }).await;
                life.ask("newer").await;
                pass(if is_at_work { 100 } else { 40 }).await;
                life.ask("newest").await;
            };
            tokio::select! { () = talk => {} never = life.gateway.run_retention() => match never {} }
        });
        let request = world.seen.last_request();
        assert!(request.mentions("newer") && !request.mentions("old"), "{is_at_work}");
    }
}
