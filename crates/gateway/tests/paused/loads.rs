//! A turn that has left the history still counts at the next load, if it changed what remains.

use turngate_gateway::ports::LoadFrom;
use turngate_gateway::types::{Access, FailureKind, SessionId};

use crate::sharing::{in_group, shared};
use crate::world::{ALICE, BOB, PLATFORM, Script, World, now, pass};

/// Any other answer takes `seconds`.
fn fail_withdrawn_turns(world: &World, seconds: u64) {
    world.model.script(move |asked| {
        if asked.wants_summary() {
            Script::text("the gist")
        } else if asked.mentions("withdrawn") {
            Script::fail(FailureKind::Permanent).taking(10)
        } else {
            asked.answer().taking(seconds)
        }
    });
}

/// A conversation whose history is only a summary.
fn summary_by_a_withdrawn_turn() -> World {
    let mut world = World::new();
    world.settings.model.context_tokens = 1000;
    fail_withdrawn_turns(&world, 0);
    world.run(async |life| {
        life.ask(&"x".repeat(1200)).await;
        life.say("withdrawn").await;
        pass(1).await;
        life.reload(|settings| _ = settings.access.insert(PLATFORM.into(), Access::default()));
    });
    world
}

#[test]
fn a_summary_outlasts_the_withdrawn_turn_that_made_it() {
    let world = summary_by_a_withdrawn_turn();
    world.run(async |life| life.ask("again").await);
    let request = world.seen.last_request();
    assert!(request.mentions("the gist") && !request.mentions("withdrawn"));
}

#[test]
fn what_a_withdrawn_turn_has_summarised_stays_so_even_if_it_came_later() {
    let mut world = shared();
    world.settings.model.context_tokens = 1000;
    fail_withdrawn_turns(&world, 10);
    let long = "x".repeat(1200);
    world.run(async |life| {
        let first = in_group(&world, ALICE, "one");
        let bobs = ["withdrawn", "withdrawn too"].map(|text| in_group(&world, BOB, text));
        // The edit goes ahead of Bob's messages.
        for message in [first.clone()].into_iter().chain(bobs).chain([world.edited(&first, &long)])
        {
            life.hand_over(message).await;
            pass(1).await;
        }
        pass(12).await;
        life.reload(|settings| _ = settings.access.insert(PLATFORM.into(), Access::default()));
    });
    world.settings.model.context_tokens = 100_000;
    world.run(async |life| _ = life.reply_to(in_group(&world, ALICE, "again")).await);
    let request = world.seen.last_request();
    assert!(request.mentions("the gist") && !request.mentions(&long));
}

#[test]
fn a_history_that_is_only_a_summary_gets_a_snapshot() {
    let world = summary_by_a_withdrawn_turn();
    *world.journal.page_padding.lock() = 1 << 20;
    world.run(async |life| life.ask("/help").await);
    let disk = world.journal.store_queued();
    let page = now(disk.load(&SessionId::new("fake:1"), LoadFrom::Snapshot)).unwrap();
    assert!(page.snapshot.unwrap().contains("the gist"));
}

#[test]
fn an_answer_stays_taken_back_by_a_retry_that_came_before_its_question() {
    let world = shared();
    world.model.script(|asked| {
        if asked.wants_summary() { Script::text("the gist") } else { asked.answer().taking(10) }
    });
    let long = "x".repeat(3000);
    world.run(async |life| {
        for (person, text) in [(ALICE, &*long), (BOB, "/retry"), (BOB, "other"), (ALICE, "kept")] {
            life.hand_over(in_group(&world, person, text)).await;
            pass(1).await;
        }
        life.settle().await;
        life.hand_over(in_group(&world, BOB, "/retry")).await;
        life.settle().await;
        life.reload(|settings| settings.model.context_tokens = 1000);
        life.hand_over(in_group(&world, BOB, "shrinks")).await;
    });
    let before = world.seen.last_request();
    assert!(before.mentions("the gist") && before.mentions("kept"));
    world.run(async |life| life.hand_over(in_group(&world, BOB, "again")).await);
    assert!(world.seen.last_request().history.starts_with(&before.history));
}
