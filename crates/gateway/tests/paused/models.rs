//! Fallbacks, `/model` and `/retry`.

use serde_json::json;
use turngate_gateway::types::{Failure, FailureKind, ModelSettings};

use crate::world::{Script, WRITE, World, secs};

fn with_fallback() -> World {
    let mut world = World::new();
    world.settings.model.name = "main".into();
    world
        .settings
        .fallbacks
        .push(ModelSettings { name: "spare".into(), ..ModelSettings::default() });
    world
}

fn asked(world: &World) -> Vec<usize> {
    world.seen.requests().iter().map(|request| request.model).collect()
}

#[test]
fn each_failure_reaches_the_fallback_when_it_should() {
    use FailureKind::{Permanent, ProxyGaveUp, Quota, Transient, Unauthorized};
    let cases: [(_, &[_]); 5] = [
        (Transient, &[0, 0, 0, 1]),
        (Quota, &[0, 1]),
        (Permanent, &[0, 1]),
        (Unauthorized, &[0, 1]),
        (ProxyGaveUp, &[0]),
    ];
    for (kind, expected) in cases {
        let world = with_fallback();
        world.model.script(
            move |asked| if asked.model == 0 { Script::fail(kind) } else { asked.answer() },
        );
        world.run(async |life| life.say("hi").await);
        assert_eq!(asked(&world), expected);
        assert_eq!(world.seen.only_post() == "answer to hi", kind != ProxyGaveUp);
    }
}

#[test]
fn a_fallback_continues_from_the_results_so_far_and_the_next_turn_starts_at_the_top() {
    let world = with_fallback();
    let call = |query| Script::calls([(WRITE, json!({ "query": query }))]);
    world.model.play([call("a"), Script::fail(FailureKind::Quota), call("b")]);
    world.run(async |life| {
        life.ask("one").await;
        life.ask("two").await;
    });
    assert_eq!(asked(&world), [0, 0, 1, 1, 0]);
    let request = &world.seen.requests()[3];
    assert_eq!((request.said(), request.results()), (vec!["one"], vec!["found a", "found b"]));
}

#[test]
fn a_silent_model_leaves_the_fallback_its_time() {
    let mut world = with_fallback();
    world.settings.model.idle_timeout = Some(secs(120));
    world.model.script(|asked| asked.answer().taking(if asked.model == 0 { 9999 } else { 150 }));
    world.run(async |life| life.say("hi").await);
    assert_eq!(
        (world.seen.only_post(), world.seen.post_times()),
        ("answer to hi".into(), vec![270])
    );
}

#[test]
fn a_slow_stream_is_not_a_silent_one() {
    let mut world = World::new();
    world.settings.model.idle_timeout = Some(secs(2));
    world.model.play([Script { streams: "word ", ..Script::text("done").taking(100) }]);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.only_post(), "done");
}

#[test]
fn model_lists_and_switches_and_the_choice_lasts() {
    let world = with_fallback();
    for text in
        ["/model", "/model nonesuch", "one", "/model SPARE", "/new", "two", "/model 1", "three"]
    {
        world.run(async |life| life.say(text).await);
    }
    assert_eq!(asked(&world), [0, 1, 0]);
    let posts = world.seen.posts();
    assert!(
        posts[..2].iter().all(|post| post.contains("`main` (in use)") && post.contains("`spare`"))
    );
}

#[test]
fn retry_asks_the_last_question_again_without_its_ending_and_runs_no_tool_twice() {
    for first in [Script::fail(FailureKind::Quota), Script::text("a poor answer")] {
        let world = World::new();
        let call = Script::calls([(WRITE, json!({ "query": "job" }))]);
        world.model.play([call.clone(), first, call, Script::text("better")]);
        for text in ["/retry", "one", "/retry", "/retry"] {
            world.run(async |life| life.say(text).await);
        }
        let (posts, requests) = (world.seen.posts(), world.seen.requests());
        assert!(posts[0].contains("nothing to retry"));
        assert_eq!(posts[2..], ["better", "answer to one"]);
        assert_eq!(requests[2].history, requests[1].history);
        assert_eq!(requests[4].history, requests[3].history);
        assert_eq!(world.seen.calls(), ["job"]);
    }
}

#[test]
fn a_request_that_is_too_large_for_the_account_reaches_the_fallback_whole() {
    let world = with_fallback();
    world.run(async |life| life.say("one").await);
    let failure = Failure { status: Some(429), ..Failure::new(FailureKind::Overflow, "too large") };
    world.model.play([Script { result: Err(failure), ..Script::text("") }]);
    world.run(async |life| life.say("two").await);
    assert_eq!(asked(&world), [0, 0, 1]);
    assert_eq!(world.seen.last_request().said(), ["one", "two"]);
}
