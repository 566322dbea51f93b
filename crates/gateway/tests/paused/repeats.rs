//! A call that the model repeats is not sent again, unless something may have changed its result.

use serde_json::json;

use crate::world::{READ, RUN, Script, WRITE, World, pass, rounds};

/// The queries that reach the server when the model makes these rounds of calls.
fn sent(calls: &[&[(&'static str, &str)]]) -> String {
    let world = World::new();
    world.model.play(rounds(calls));
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.only_post(), "answer to hi");
    world.seen.calls().join(" ")
}

#[test]
fn identical_calls_share_one_in_a_round_and_replay_later_however_spelled() {
    let world = World::new();
    let first = (RUN, json!(r#"{"query": "a", "seconds": 5, "x": {"m": 1, "n": [2]}}"#));
    let respelled = (RUN, json!(r#"{"x":{"n":[2],"m":1},"seconds":5,"query":"a"}"#));
    world.model.play([Script::calls([first, respelled.clone()]), Script::calls([respelled])]);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.calls(), ["a"]);
    let request = world.seen.last_request();
    let marked: Vec<_> = request.results().iter().map(|text| text.contains("repeat")).collect();
    assert_eq!(marked, [false, true, true]);
    assert!(request.results().iter().all(|text| text.ends_with("found a")));
}

#[test]
fn a_search_among_other_searches_is_replayed() {
    for tool in [READ, RUN] {
        assert_eq!(sent(&[&[(tool, "a")], &[(tool, "b")], &[(tool, "a"), (tool, "c")]]), "a b c");
    }
    assert_eq!(sent(&[&[(RUN, "a")], &[(READ, "b")], &[(RUN, "a")]]), "a b");
}

#[test]
fn a_result_is_forgotten_when_a_later_round_may_have_changed_it() {
    assert_eq!(sent(&[&[(RUN, "test")], &[(WRITE, "edit")], &[(RUN, "test")]]), "test edit test");
    assert_eq!(sent(&[&[(READ, "look")], &[(RUN, "job")], &[(READ, "look")]]), "look job look");
    assert_eq!(sent(&[&[(WRITE, "on")], &[(WRITE, "off")], &[(WRITE, "on")]]), "on off on");
    assert_eq!(sent(&[&[(READ, "look"), (WRITE, "edit")], &[(READ, "look")]]), "look edit");
    assert_eq!(sent(&[&[(WRITE, "edit")], &[(WRITE, "edit")]]), "edit");
}

#[test]
fn an_undeclared_call_that_is_not_new_makes_nothing_forgotten() {
    let calls: &[&[_]] = &[
        &[(RUN, "test")],
        &[(WRITE, "edit")],
        &[(READ, "look")],
        &[(RUN, "test")],
        &[(READ, "look")],
    ];
    assert_eq!(sent(calls), "test edit look test");
}

#[test]
fn the_next_turn_starts_afresh() {
    let world = World::new();
    let round = rounds(&[&[(WRITE, "job")]]).remove(0);
    world.model.play([round.clone(), Script::text("done"), round]);
    world.run(async |life| {
        life.say("one").await;
        pass(1).await;
        life.say("two").await;
    });
    assert_eq!(world.seen.calls(), ["job", "job"]);
}

#[test]
fn two_rounds_that_send_nothing_conclude_with_an_answer() {
    let useless = [
        ((READ, json!({ "query": "same" })), 4),
        ((RUN, json!({ "fate": "error" })), 4),
        ((RUN, json!({ "size": 0 })), 4),
        ((RUN, json!({ "fate": "unsent" })), 3),
        ((RUN, json!("{malformed")), 3),
        (("kit__nonesuch", json!({})), 3),
    ];
    for (call, requests) in useless {
        let world = World::new();
        world.model.script(move |asked| {
            if asked.may_call { Script::calls([call.clone()]) } else { asked.answer() }
        });
        world.run(async |life| life.say("hi").await);
        assert_eq!(world.seen.requests().len(), requests);
        assert_eq!(world.seen.calls().len(), requests - 3);
        assert_eq!(world.seen.only_post(), "answer to hi");
    }
}

#[test]
fn a_read_whose_outcome_is_unknown_may_go_again_and_nothing_else_may() {
    for (tool, expected) in [(READ, "x edit x"), (RUN, "x edit"), (WRITE, "x edit")] {
        let mut world = World::new();
        world.rules(tool).repeatable = Some(true);
        let lost = Script::calls([(tool, json!({ "query": "x", "fate": "lost" }))]);
        world.model.play([lost.clone(), rounds(&[&[(WRITE, "edit")]]).remove(0), lost]);
        world.run(async |life| life.say("hi").await);
        assert_eq!(world.seen.calls().join(" "), expected);
    }
}

#[test]
fn a_repeatable_tool_can_be_polled() {
    let mut world = World::new();
    world.rules(READ).repeatable = Some(true);
    world.model.play(rounds(&[&[(READ, "poll")][..]; 5]));
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.calls().len(), 5);
}

#[test]
fn our_read_only_setting_beats_the_servers_hint() {
    let mut world = World::new();
    world.rules(WRITE).read_only = Some(true);
    world.model.play(rounds(&[&[(READ, "a")], &[(WRITE, "b")], &[(READ, "a")]]));
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.calls(), ["a", "b"]);
}

#[test]
fn the_turn_that_takes_over_resends_only_a_cancelled_read() {
    let world = World::new();
    let call = |tool, query, seconds| (tool, json!({ "query": query, "seconds": seconds }));
    let round = Script::calls([call(RUN, "done", 1), call(RUN, "job", 9), call(READ, "look", 9)]);
    world.model.play([round.clone(), round]);
    world.run(async |life| {
        life.say("one").await;
        pass(2).await;
        life.say("two").await;
    });
    assert_eq!(world.seen.calls(), ["done", "job", "look", "look"]);
    assert!(world.seen.last_request().results()[1].contains("Outcome unknown"));
}

#[test]
fn a_write_that_could_not_be_sent_makes_nothing_forgotten() {
    let world = World::new();
    let mail = rounds(&[&[(WRITE, "mail")]]).remove(0);
    world.model.play([mail.clone(), Script::calls([(WRITE, json!({ "fate": "unsent" }))]), mail]);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.calls(), ["mail"]);
}
