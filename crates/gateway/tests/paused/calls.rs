//! Tool calls within a turn, and the limits that conclude it.

use serde_json::{Value, json};

use crate::world::{READ, RUN, Script, WRITE, World, call_then_answer, pass, secs};

fn last_result(world: &World) -> String {
    world.seen.last_request().results().pop().unwrap().into()
}

fn last_error(world: &World) -> Value {
    serde_json::from_str(&last_result(world)).unwrap()
}

/// A model that wants `per_round` new calls for as long as it may.
fn call_for_ever(world: &World, per_round: usize, seconds: u64) {
    world.model.script(move |asked| {
        let made = asked.results().len();
        let call = |n| (READ, json!({ "query": format!("q{n}"), "seconds": seconds }));
        if asked.may_call {
            Script::calls((made..made + per_round).map(call))
        } else {
            asked.answer()
        }
    });
}

#[test]
fn the_calls_of_a_round_run_at_once_and_keep_their_order() {
    let world = World::new();
    let call = |query, seconds| (READ, json!({ "query": query, "seconds": seconds }));
    world.model.play([Script::calls([call("slow", 9), call("quick", 2)])]);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.last_request().results(), ["found slow", "found quick"]);
    assert_eq!(world.seen.post_times(), [9]);
}

#[test]
fn max_rounds_ends_in_an_answer_with_tools_forbidden() {
    let mut world = World::new();
    world.settings.turn.max_rounds = 3;
    call_for_ever(&world, 1, 0);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.calls().len(), 3);
    let last = world.seen.last_request();
    assert!(last.tools > 0 && !last.may_call);
    assert_eq!(world.seen.only_post(), "answer to hi");
}

#[test]
fn max_tool_calls_holds_within_a_round() {
    let mut world = World::new();
    world.settings.turn.max_tool_calls = 7;
    call_for_ever(&world, 5, 0);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.calls().len(), 7);
    assert_eq!(last_error(&world)["kind"], "refused");
    assert_eq!(world.seen.only_post(), "answer to hi");
}

#[test]
fn a_model_that_ignores_the_ban_is_asked_once_more_without_tools() {
    let mut world = World::new();
    world.settings.turn.max_rounds = 1;
    world.model.script(|_| Script::calls([(READ, json!({ "seconds": 7 }))]));
    world.run(async |life| life.say("hi").await);
    let offers: Vec<_> = world.seen.requests().iter().map(|r| (r.tools, r.may_call)).collect();
    assert_eq!(offers, [(3, true), (3, false), (0, false)]);
    assert_eq!(world.seen.calls().len(), 1);
    let failure = world.seen.only_post();
    assert!(failure.contains("`kit__read` took 7s") && failure.contains("turn.max_rounds"));
}

#[test]
fn at_four_fifths_of_the_timeout_calls_end_and_the_turn_concludes() {
    let world = World::new();
    call_for_ever(&world, 1, 50);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.cancellations(), [(240, "q4".into())]);
    assert_eq!(
        (world.seen.only_post(), world.seen.post_times()),
        ("answer to hi".into(), vec![240])
    );
}

#[test]
fn the_mark_cuts_no_model_request_but_refuses_its_calls() {
    let world = World::new();
    world.model.play([Script::calls([(READ, json!({}))]).taking(250)]);
    world.run(async |life| life.say("hi").await);
    assert!(world.seen.calls().is_empty());
    assert_eq!(world.seen.only_post(), "answer to hi");
}

#[test]
fn a_read_without_a_written_timeout_gets_a_minute_renewed_by_progress() {
    for (progress, ends) in [(1000, 60), (50, 240)] {
        let world = World::new();
        world.model.script(call_then_answer(READ, json!({ "seconds": 999, "progress": progress })));
        world.run(async |life| life.say("hi").await);
        assert_eq!(world.seen.cancellations(), [(ends, String::new())]);
        let error = last_error(&world);
        assert_eq!((&error["kind"], &error["tool"]), (&json!("unknown"), &json!(READ)));
        assert_eq!(world.seen.only_post(), "answer to hi");
    }
}

#[test]
fn a_tools_own_timeout_beats_its_servers_and_moves_the_deadline() {
    let mut world = World::new();
    world.settings.turn.timeout = secs(10);
    world.server().rules.timeout = Some(secs(2));
    world.server().tools.entry("write".into()).or_default().timeout = Some(secs(100));
    let call = Script::calls([(WRITE, json!({ "query": "job", "seconds": 90 }))]);
    world.model.play([call, Script::text("late").taking(999)]);
    world.run(async |life| life.say("hi").await);
    assert_eq!(last_result(&world), "found job");
    assert_eq!(world.seen.post_times(), [92], "a fifth of the timeout is left after the call");
}

#[test]
fn a_server_that_does_not_start_costs_its_connect_timeout() {
    let world = World::new();
    *world.tools.start_takes.lock() = secs(999);
    world.model.script(call_then_answer(WRITE, json!({})));
    world.run(async |life| life.say("hi").await);
    assert!(world.seen.calls().is_empty());
    assert_eq!(last_error(&world)["kind"], "not_sent");
    assert_eq!(world.seen.post_times(), [30]);
}

#[test]
fn every_bad_call_gets_a_result_that_says_why() {
    let cases = [
        ("kit__nonesuch", json!({}), "invalid"),
        (READ, json!("{\"query\": "), "invalid"),
        (READ, json!([1]), "invalid"),
        (RUN, json!({ "fate": "unsent" }), "not_sent"),
        (RUN, json!({ "fate": "lost" }), "unknown"),
    ];
    for (tool, arguments, kind) in cases {
        let world = World::new();
        world.model.script(call_then_answer(tool, arguments));
        world.run(async |life| life.say("hi").await);
        assert_eq!(last_error(&world)["kind"], kind);
        assert_eq!(world.seen.only_post(), "answer to hi");
    }
}

#[test]
fn a_call_may_have_no_arguments_at_all() {
    for arguments in ["", " ", "null", "{}"] {
        let world = World::new();
        world.model.script(call_then_answer(READ, json!(arguments)));
        world.run(async |life| life.say("hi").await);
        assert_eq!(last_result(&world), "found ");
    }
}

#[test]
fn results_are_cut_by_characters_and_empty_ones_say_so() {
    let mut world = World::new();
    world.settings.turn.max_result_chars = 100;
    let sized = |size| (READ, json!({ "size": size }));
    world.model.play([Script::calls([sized(101), sized(100), sized(0)])]);
    world.run(async |life| life.say("hi").await);
    let request = world.seen.last_request();
    let [cut, whole, empty] = request.results()[..] else { panic!() };
    assert!(cut.starts_with(whole) && cut.contains("first 100 of 101"));
    assert_eq!(whole.chars().count(), 100);
    assert!(empty.contains("empty"));
}

#[test]
fn only_the_first_two_seconds_wait_for_discovery() {
    let world = World::new();
    world.tools.undiscover();
    world.run(async |life| {
        life.ask("first").await;
        life.ask("second").await;
        world.tools.discover();
        life.ask("third").await;
    });
    assert_eq!(world.seen.post_times(), [2, 2, 2]);
    assert_eq!(world.seen.requests().iter().map(|r| r.tools).collect::<Vec<_>>(), [0, 0, 3]);

    let world = World::new();
    world.tools.undiscover();
    world.run(async |life| {
        life.say("early").await;
        pass(1).await;
        world.tools.discover();
    });
    assert_eq!((world.seen.post_times(), world.seen.last_request().tools), (vec![1], 3));
}
