//! What the model is reminded of.

use serde_json::json;
use turngate_gateway::model::FailureKind;

use crate::world::{READ, Script, World, call_then_answer};

#[test]
fn history_outlives_the_process_until_new() {
    let world = World::new();
    world.run(async |life| life.say("one").await);
    world.run(async |life| life.say("two").await);
    assert!(world.seen.last_request().mentions("answer to one"));
    world.run(async |life| life.say("/new").await);
    world.run(async |life| life.say("three").await);
    assert_eq!(world.seen.last_request().history.len(), 1);
}

#[test]
fn near_the_context_limit_whole_turns_go_oldest_first_and_rarely() {
    let mut world = World::new();
    world.settings.model.context_tokens = 4000;
    world.model.script(call_then_answer(READ, json!({ "size": 200 })));
    world.run(async |life| {
        for n in 0..100 {
            life.ask(&format!("question {n}")).await;
        }
    });
    let requests = world.seen.requests();
    assert!(requests.iter().all(|request| request.said().len() <= 14));
    assert!(requests[20..].iter().all(|request| request.said().len() >= 6));
    let cuts = requests.windows(2).filter(|pair| !pair[1].history.starts_with(&pair[0].history));
    assert!((10..20).contains(&cuts.count()));
    assert_eq!(world.seen.posts().len(), 100);
}

#[test]
fn a_window_smaller_than_configured_never_poisons_a_session() {
    let world = World::new();
    world.model.script(|asked| {
        let too_long = asked.said().concat().len() > 100;
        if too_long { Script::fail(FailureKind::Overflow) } else { asked.answer() }
    });
    world.run(async |life| {
        life.ask(&"x".repeat(101)).await;
        for n in 0..30 {
            life.ask(&format!("question {n}")).await;
        }
    });
    let posts = world.seen.posts();
    assert!(posts[0].contains("too long"));
    assert_eq!(posts[1..], (0..30).map(|n| format!("answer to question {n}")).collect::<Vec<_>>());
}
