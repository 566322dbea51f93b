//! A model that fails or hangs still leads to one ending.

use serde_json::json;
use turngate_gateway::types::FailureKind;

use crate::world::{BOB, Script, Seen, WRITE, World, pass, secs};

#[test]
fn a_retry_repeats_the_request_and_not_the_turn() {
    let world = World::new();
    let failure = Script::fail(FailureKind::Transient);
    world.model.play([
        Script::calls([(WRITE, json!({ "query": "job" }))]),
        failure.clone(),
        failure,
    ]);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.calls(), ["job"]);
    let requests = world.seen.requests();
    assert_eq!(requests[1].history, requests[3].history);
    assert_eq!(world.seen.only_post(), "answer to hi");
}

#[test]
fn only_what_may_pass_is_retried_and_the_provider_is_never_quoted() {
    use FailureKind::{Overflow, Permanent, ProxyGaveUp, Quota, Transient, Unauthorized};
    let once =
        [Permanent, Unauthorized, Quota, Overflow, ProxyGaveUp].map(|k| (Script::fail(k), 1));
    let thrice = [Script::fail(Transient), Script::text(" \n")].map(|script| (script, 3));
    for (script, attempts) in once.into_iter().chain(thrice) {
        let world = World::new();
        world.model.script(move |_| script.clone());
        world.run(async |life| life.say("hi").await);
        assert_eq!(world.seen.requests().len(), attempts);
        let post = world.seen.only_post();
        assert!(!post.trim().is_empty() && !post.contains("own words"), "{post}");
    }
}

#[test]
fn retry_after_is_obeyed_or_ends_the_turn_at_once() {
    for (wait, asked_at) in [(20, vec![0, 20]), (400, vec![0])] {
        let world = World::new();
        let mut busy = Script::fail(FailureKind::Transient);
        busy.result.as_mut().unwrap_err().retry_after = Some(secs(wait));
        world.model.play([busy]);
        world.run(async |life| life.say("hi").await);
        assert_eq!(world.seen.when(|seen| matches!(seen, Seen::Asked(_))), asked_at);
        assert_eq!(world.seen.post_times(), asked_at[asked_at.len() - 1..]);
    }
}

#[test]
fn an_attempt_that_took_longer_than_the_time_left_is_not_repeated() {
    let world = World::new();
    world.model.play([Script::fail(FailureKind::Transient).taking(151)]);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.requests().len(), 1);
    assert!(world.seen.only_post().contains("turn.timeout"));
}

#[test]
fn nothing_but_the_written_timeout_cuts_a_slow_model() {
    for (takes, post) in [(1079, "at last"), (1081, "turn.timeout")] {
        let mut world = World::new();
        world.settings.turn.timeout = secs(1080);
        world.model.play([Script::text("at last").taking(takes)]);
        world.run(async |life| life.say("hi").await);
        assert!(world.seen.only_post().contains(post));
        assert_eq!(world.seen.post_times(), [takes.min(1080)]);
        let dropped = world.seen.when(|seen| matches!(seen, Seen::ModelDropped(_)));
        assert_eq!(dropped.len(), usize::from(takes > 1080));
    }
}

#[test]
fn a_panic_costs_one_turn() {
    let world = World::new();
    world.model.script(|asked| {
        assert_ne!(asked.question(), "boom");
        asked.answer()
    });
    world.run(async |life| {
        life.ask("boom").await;
        life.ask("unrenderable").await;
        life.ask("hi").await;
    });
    let posts = world.seen.posts();
    assert!(posts[0].contains("fault of my own") && posts[1].contains("nothing that I can show"));
    assert_eq!(posts[2..], ["answer to hi"]);
}

#[test]
fn a_turn_waits_for_a_slot_under_its_own_token() {
    let mut world = World::new();
    world.settings.turn.max_concurrent = 1;
    world.model.script(|asked| asked.answer().taking(100));
    world.run(async |life| {
        life.hand_over(world.message(BOB, "first")).await;
        pass(1).await;
        life.say("second").await;
        pass(1).await;
        life.say("/stop").await;
        life.say("third").await;
    });
    assert_eq!(world.seen.posts(), ["Stopped.", "answer to first", "answer to third"]);
    assert_eq!(world.seen.post_times(), [2, 100, 200]);
}
