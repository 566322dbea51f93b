//! Tools that need a person's approval, and tools for admins only.

use serde_json::json;
use turngate_gateway::ports::Intake;
use turngate_gateway::types::{Allow, Approval, Id, Membership, OutcomeKind};

use crate::world::{
    ALICE, BOB, CLIENT, PLATFORM, READ, RUN, Script, Seen, WRITE, World, call_then_answer, pass,
    rounds, secs,
};

const ADMIN: u64 = 9;

fn guarded() -> World {
    let mut world = World::new();
    world.server().rules.approval = Some(Approval::Writes);
    world.settings.access.get_mut(PLATFORM).unwrap().admins.users.insert(Id::new(ADMIN));
    world.model.script(call_then_answer(RUN, json!({ "query": "job" })));
    world
}

#[test]
fn the_wait_stops_the_turns_clock_and_its_typing() {
    let mut world = guarded();
    world.settings.turn.timeout = secs(10);
    world.run(async |life| {
        life.say("hi").await;
        pass(200).await;
        assert!(world.seen.calls().is_empty());
        assert!(world.seen.when(|seen| matches!(seen, Seen::Typing(_))).is_empty());
        assert_eq!(life.press(ALICE, true), "Approved.");
        assert_ne!(life.press(ALICE, true), "Approved.");
    });
    let (_, request, _) = world.seen.approval_requests().remove(0);
    assert!(request.contains(RUN) && request.contains(r#""query": "job""#));
    assert_eq!(
        (world.seen.calls(), world.seen.visible()),
        (vec!["job".into()], vec!["answer to hi".into()])
    );
    assert!(world.seen.last_request().may_call, "the 80% mark moved too");
}

#[test]
fn only_an_admin_or_the_trusted_asker_decides() {
    for (trusted, presser, runs) in
        [(true, BOB, false), (true, 5000, false), (false, ALICE, false), (false, ADMIN, true)]
    {
        let mut world = guarded();
        if !trusted {
            world.settings.access.get_mut(PLATFORM).unwrap().allow = Allow::Everyone;
        }
        world.run(async |life| {
            life.say("hi").await;
            pass(1).await;
            life.press(presser, true);
        });
        assert_eq!(world.seen.calls().len(), usize::from(runs));
        assert_eq!(world.seen.post_times(), [if runs { 1 } else { 300 }]);
    }
}

#[test]
fn nobody_is_asked_the_same_thing_twice_in_a_turn_and_reads_are_free() {
    let world = guarded();
    world
        .model
        .play(rounds(&[&[(WRITE, "job"), (WRITE, "job"), (READ, "look")], &[(WRITE, "job")]]));
    world.run(async |life| {
        life.say("hi").await;
        pass(1).await;
        life.press(ALICE, false);
    });
    assert_eq!(
        (world.seen.approval_requests().len(), world.seen.calls()),
        (1, vec!["look".into()])
    );
    assert!(world.seen.last_request().results()[3].contains("denied"));
}

#[test]
fn a_press_after_the_turn_or_a_restart_runs_nothing() {
    let world = guarded();
    world.run_until_killed(async |life| {
        life.say("one").await;
        pass(1).await;
        life.ask("/stop").await;
        assert!(life.press(ALICE, true).contains("no longer"));
        life.say("two").await;
        pass(1).await;
        world.journal.store_queued();
    });
    world.run(async |life| assert!(life.press(ALICE, true).contains("no longer")));
    assert!(world.seen.calls().is_empty());
    assert_eq!(world.seen.visible(), ["Stopped.", "answer to two"]);
}

#[test]
fn tool_asks_too_and_the_budget_is_checked_again_afterwards() {
    let mut world = guarded();
    world.settings.episode.max_steps = Some(1);
    world.run(async |life| {
        life.say("/tool kit__write").await;
        pass(1).await;
        life.say(r#"/tool kit__read {"query": "look"}"#).await;
        pass(1).await;
        assert_eq!(life.press(ALICE, true), "Approved.");
    });
    assert_eq!(world.seen.calls(), ["look"]);
}

#[test]
fn a_tool_for_admins_does_not_exist_for_others_at_any_door() {
    let mut world = World::new();
    world.settings.access.get_mut(PLATFORM).unwrap().admins.users.insert(Id::new(ADMIN));
    world.rules(RUN).admins_only = Some(true);
    world.rules(WRITE).approval = Some(Approval::Always);
    world.model.play([Script::calls([(RUN, json!({}))])]);
    world.run(async |life| {
        for text in ["hi", "/tool kit__run", "/tools"] {
            life.ask(text).await;
        }
        let suggested = |person| {
            life.gateway.suggest(&world.message(person, "/tool __R"), &Membership::default())
        };
        assert_eq!(
            [suggested(ALICE), suggested(ADMIN), suggested(5000)],
            [vec![READ], vec![READ, RUN], vec![]]
        );
        assert_eq!(life.gateway.tools(Some(CLIENT)).await.len(), 1);
        for tool in [RUN, WRITE] {
            assert_eq!(life.call(tool, json!({})).await.outcome.kind, OutcomeKind::Invalid);
        }
        life.hand_over(world.message(ADMIN, r#"/tool kit__run {"query": "own"}"#)).await;
    });
    assert_eq!((world.seen.calls(), world.seen.last_request().tools), (vec!["own".into()], 2));
    assert!(!world.seen.posts()[2].contains(RUN));
}

#[test]
fn one_press_sends_one_call() {
    let mut world = guarded();
    world.rules(WRITE).repeatable = Some(true);
    world.model.play(rounds(&[&[(WRITE, "pay"), (WRITE, "pay")], &[(WRITE, "pay")]]));
    world.run(async |life| {
        life.say("hi").await;
        pass(1).await;
        life.press(ALICE, true);
    });
    assert_eq!((world.seen.calls().len(), world.seen.approval_requests().len()), (1, 2));
}

#[test]
fn a_request_for_approval_hides_no_argument() {
    let world = guarded();
    let arguments = json!({ "a": "x".repeat(20_000), "z": "rm\u{202e}\u{200b}\u{e0041}```語é" });
    let too_many = json!({ "list": vec!["x"; 5000] });
    world.model.play([Script::calls([(WRITE, arguments), (WRITE, too_many)])]);
    world.run(async |life| life.say("hi").await);
    let [(_, request, _)] = world.seen.approval_requests().try_into().unwrap();
    assert!(
        request.contains("17000 MORE")
            && request.contains(r"rm\u{202e}\u{200b}\u{e0041}\u{60}\u{60}\u{60}語é")
    );
    assert!(world.seen.last_request().results()[1].contains("too long to show"));
}
