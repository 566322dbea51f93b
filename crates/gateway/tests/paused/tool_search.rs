//! Tools that are left out of requests, and found by search.

use serde_json::{Value, json};
use turngate_gateway::types::{Approval, CALL_TOOL, FIND_TOOLS, Id, ToolSearch};

use crate::world::{ALICE, BOB, PLATFORM, READ, RUN, Script, WRITE, World, call_then_answer, pass};

fn searching() -> World {
    let mut world = World::new();
    world.settings.tool_search = ToolSearch::On;
    world
}

fn wrapped(name: &str, arguments: impl Into<Value>) -> (&'static str, Value) {
    (CALL_TOOL, json!({ "name": name, "arguments": arguments.into() }))
}

fn results(world: &World) -> Vec<String> {
    world.seen.last_request().results().into_iter().map(String::from).collect()
}

#[test]
fn the_switch_the_window_and_each_tools_own_word_decide_what_is_deferred() {
    let search = [FIND_TOOLS, CALL_TOOL];
    for (switch, window, defer_read, offered) in [
        (ToolSearch::Auto, 128_000, None, vec![READ, WRITE, RUN]),
        (ToolSearch::Auto, 100, None, search.into()),
        (ToolSearch::Auto, 128_000, Some(true), [&search[..], &[WRITE, RUN]].concat()),
        (ToolSearch::On, 128_000, None, search.into()),
        (ToolSearch::On, 128_000, Some(false), [&search[..], &[READ]].concat()),
        (ToolSearch::Off, 100, Some(true), vec![READ, WRITE, RUN]),
    ] {
        let mut world = World::new();
        (world.settings.tool_search, world.settings.model.context_tokens) = (switch, window);
        world.rules(READ).defer = defer_read;
        world.run(async |life| life.say("hi").await);
        assert_eq!(world.seen.last_request().offered, offered, "{switch:?} {defer_read:?}");
    }
}

#[test]
fn a_person_can_neither_find_nor_call_what_is_for_admins() {
    for (person, may) in [(ALICE, false), (BOB, true)] {
        let mut world = searching();
        world.settings.access.get_mut(PLATFORM).unwrap().admins.users.insert(Id::new(BOB));
        world.rules(WRITE).admins_only = Some(true);
        let search = (FIND_TOOLS, json!({ "query": "write" }));
        world.model.play([Script::calls([search, wrapped(WRITE, json!({ "query": "job" }))])]);
        world.run(async |life| life.hand_over(world.message(person, "hi")).await);
        assert_eq!(results(&world)[0].contains(WRITE), may);
        assert_eq!(world.seen.last_request().system.contains("write"), may);
        assert_eq!(world.seen.calls().len(), usize::from(may));
    }
}

#[test]
fn a_call_is_the_same_call_however_it_is_written() {
    let mut world = searching();
    world.rules(WRITE).approval = Some(Approval::Always);
    let arguments = json!({ "query": "job", "seconds": 1 });
    let ways = [
        wrapped(WRITE, arguments.clone()),
        wrapped(WRITE, arguments.to_string()),
        (CALL_TOOL, json!({ "name": WRITE, "query": "job", "seconds": "1" })),
        (WRITE, arguments),
    ];
    world.model.play([Script::calls(ways)]);
    world.run(async |life| {
        life.say("hi").await;
        pass(1).await;
        life.press(ALICE, true);
    });
    let [(_, request, _)] = &world.seen.approval_requests()[..] else { panic!("one request") };
    assert!(request.contains(WRITE) && !request.contains(CALL_TOOL), "{request}");
    assert_eq!(world.seen.calls(), ["job"]);
    assert!(results(&world).iter().all(|it| it.contains("found job")), "{:?}", results(&world));
}

#[test]
fn a_search_costs_no_step_and_leaves_the_beginning_of_requests_alone() {
    let mut world = searching();
    (world.settings.episode.max_steps, world.settings.turn.max_tool_calls) = (Some(1), 1);
    let search = |query| Script::calls([(FIND_TOOLS, json!({ "query": query }))]);
    let call = Script::calls([wrapped(READ, json!({ "query": "it" }))]);
    world.model.play([search("read"), search("write"), call]);
    world.run(async |life| life.say("hi").await);
    assert_eq!(world.seen.calls(), ["it"]);
    let requests = world.seen.requests();
    assert_eq!(
        (&requests[0].system, &requests[0].offered),
        (&requests[2].system, &requests[2].offered)
    );
}

#[test]
fn searching_without_end_ends() {
    for (at_once, answered) in [(1, 12), (100, 32)] {
        let world = searching();
        let search = |number| (FIND_TOOLS, json!({ "query": format!("read {number}") }));
        world.model.script(move |asked| match asked.results().len() {
            count if asked.may_call => Script::calls((count..count + at_once).map(search)),
            _ => asked.answer(),
        });
        world.run(async |life| life.say("hi").await);
        assert_eq!(results(&world).iter().filter(|it| it.contains(READ)).count(), answered);
        assert!(world.seen.only_post().contains("answer to hi"));
    }
}

#[test]
fn a_failed_call_says_how_to_do_better() {
    for (call, cure) in [
        (wrapped(READ, json!({ "fate": "error" })), r#""seconds":{"type":"integer"}"#),
        (wrapped(READ, "{"), "seconds"),
        (wrapped("kit__raed", json!({})), FIND_TOOLS),
        (wrapped(CALL_TOOL, json!({ "name": READ })), "another tool's name"),
        (
            (CALL_TOOL, json!({ "name": READ, "arguments": {}, "query": "lost" })),
            "all its arguments",
        ),
        (
            (CALL_TOOL, json!({ "name": READ, "parameters": { "query": "lost" } })),
            "all its arguments",
        ),
        ((CALL_TOOL, json!({})), "another tool's name"),
    ] {
        let world = searching();
        world.model.script(call_then_answer(call.0, call.1));
        world.run(async |life| life.say("hi").await);
        assert!(results(&world)[0].contains(cure), "{:?}", results(&world));
    }
}
