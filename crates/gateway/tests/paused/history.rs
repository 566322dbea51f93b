//! What the model is reminded of.

use serde_json::json;
use turngate_gateway::model::FailureKind;

use crate::world::{READ, Script, World, call_then_answer, pass};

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

#[test]
fn the_question_that_a_turn_takes_over_is_not_trimmed_away() {
    let mut world = World::new();
    world.settings.model.context_tokens = 1000;
    world.model.script(|asked| asked.answer().taking(10));
    let question = "x".repeat(2500);
    world.run(async |life| {
        life.ask("earlier").await;
        life.say(&question).await;
        pass(1).await;
        life.say("Any luck?").await;
    });
    assert_eq!(world.seen.last_request().said(), [&question, "Any luck?"]);
}

#[test]
fn a_failed_request_is_marked_as_over() {
    let world = World::new();
    world.model.play([Script::fail(FailureKind::Permanent)]);
    world.run(async |life| {
        life.ask("delete everything").await;
        life.ask("thanks").await;
    });
    assert!(world.seen.last_request().mentions("That request failed"));
}

#[test]
fn words_after_new_forget_nothing() {
    let world = World::new();
    world.run(async |life| {
        for text in ["one", "/new york weather?", "two"] {
            life.ask(text).await;
        }
    });
    assert_eq!(world.seen.last_request().said(), ["one", "two"]);
}
