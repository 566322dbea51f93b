//! Tools that need a person's approval, and tools for admins only.

use serde_json::{Value, json};
use turngate_gateway::ports::{Intake, Sent};
use turngate_gateway::types::{Allow, Approval, Approvers, Id, Membership, OutcomeKind};

use crate::world::{
    ALICE, BOB, CLIENT, PLATFORM, READ, RUN, Script, Seen, SendFault, WRITE, World,
    call_then_answer, pass, rounds, secs,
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
    assert!(request.contains(RUN) && request.contains("`query`: `job`"));
    assert_eq!(world.seen.calls(), ["job"]);
    let settled = "`kit__run` (`query: job`) for person1: approved by person1.";
    assert_eq!(world.seen.visible(), [settled, "answer to hi"]);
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
    assert_eq!(
        world.seen.visible(),
        [
            "Stopped.",
            "`kit__run` (`query: job`) for person1: not approved by anyone.",
            "answer to two"
        ]
    );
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

fn request_for(arguments: Value, faults: Vec<SendFault>) -> World {
    let world = guarded();
    world.chat.fail(ALICE, faults);
    world.model.play([Script::calls([(WRITE, arguments)])]);
    world.run(async |life| life.say("hi").await);
    world
}

#[test]
fn arguments_stand_as_fields_with_nothing_hidden() {
    let arguments = json!({
        "command": "rm\u{202e}\u{200b}\u{e0041}```語é",
        "edits": [{ "new": "one\n```\ntwo" }],
        "flags": ["-r", 2],
        "mode": { "force": true, "user": " root" },
        "**x**\n": "",
        "mode.force": "true",
    });
    let [(_, request, _)] =
        request_for(arguments, vec![]).seen.approval_requests().try_into().unwrap();
    for field in [
        r"`command`: ```` rm\u{202e}\u{200b}\u{e0041}```語é ````",
        "`edits[0].new`:\n````\none\n```\ntwo\n````",
        r#"`flags`: `["-r",2]`"#,
        "`mode.force`: `true`\n`mode.user`: `\" root\"`",
        r#"`**x**\n`: `""`"#,
        r#"`"mode.force"`: `"true"`"#,
    ] {
        assert!(request.contains(field), "{field} is not in {request}");
    }
}

#[test]
fn what_is_too_long_for_a_message_is_shown_whole_as_a_file() {
    let long = format!("{}\u{202e}end", "x".repeat(20_000));
    let world = request_for(json!({ "body": long, "to": "Ann" }), vec![]);
    let [(_, request, _)] = world.seen.approval_requests().try_into().unwrap();
    assert!(
        request.contains("20004 characters, in `argument-1.txt`")
            && request.contains("`to`: `Ann`")
    );
    assert_eq!(*world.chat.uploads.lock(), [long.replace('\u{202e}', r"\u{202e}").into_bytes()]);
    assert_eq!(world.seen.visible().len(), 2, "the file is taken down");

    // The second's fields would repeat its key 4000 times.
    for (key, rows) in [
        ("rows".into(), vec![json!({ "name": "x" }); 500]),
        ("k".repeat(10_000), vec![json!({}); 4000]),
    ] {
        let many = json!({ key: rows });
        let world = request_for(many.clone(), vec![]);
        assert_eq!(serde_json::from_slice::<Value>(&world.chat.uploads.lock()[0]).unwrap(), many);
    }
}

#[test]
fn a_chat_that_takes_no_file_gets_the_value_in_messages_or_no_buttons() {
    for (chars, is_asked) in [(2000, true), (20_000, false)] {
        let value = "x".repeat(chars);
        let refusal = SendFault::Answer(Sent::Never("no files here".into()));
        let world = request_for(json!({ "body": value }), vec![refusal]);
        let shown = world
            .seen
            .when(|it| matches!(it, Seen::ApprovalAsked { text, .. } if text.contains(&value)));
        assert_eq!(
            (shown.len(), world.seen.approval_requests().len()),
            (is_asked.into(), is_asked.into())
        );
    }
}

#[test]
fn a_rounds_last_request_decides_on_all_that_were_shown_and_still_wait() {
    let world = guarded();
    world.model.play(rounds(&[&[(WRITE, "a"), (WRITE, "b"), (WRITE, "c")], &[(WRITE, "d")]]));
    world.run(async |life| {
        life.say("hi").await;
        pass(1).await;
        let [a, b, c] = world.seen.approval_requests().try_into().unwrap();
        assert_eq!([a.2.len(), b.2.len(), c.2.len()], [2, 2, 4]);
        life.press_on(b, ALICE, false);
        assert!(life.approve_round(&c, BOB).unwrap().starts_with("Only an admin"));
        assert_eq!(life.approve_round(&c, ALICE), Some("Approved."));
        pass(1).await;
        assert!(life.approve_round(&c, ALICE).unwrap().contains("no longer"));
    });
    assert_eq!(world.seen.calls(), ["a", "c"]);
    assert!(world.seen.visible()[1].ends_with("(`query: b`) for person1: denied by person1."));
}

#[test]
fn a_request_that_may_not_have_arrived_is_not_approved_with_its_round() {
    let mut world = guarded();
    world.settings.turn.stream = false;
    let lost = SendFault::Answer(Sent::Maybe(String::new()));
    world.chat.fail(ALICE, [lost.clone(), lost]);
    world.model.play(rounds(&[&[(WRITE, "unseen"), (WRITE, "b"), (WRITE, "c")]]));
    world.run(async |life| {
        life.say("hi").await;
        pass(10).await;
        life.approve_round(&world.seen.approval_requests().pop().unwrap(), ALICE).unwrap();
    });
    assert_eq!(world.seen.calls(), ["b", "c"]);
}

#[test]
fn approvers_admins_demands_an_admin_who_did_not_ask() {
    for (asker, presser, runs) in
        [(ALICE, ALICE, false), (ADMIN, ADMIN, false), (ADMIN, BOB, true), (ALICE, ADMIN, true)]
    {
        let mut world = guarded();
        world.access().admins.users.insert(Id::new(BOB));
        world.rules(RUN).approvers = Some(Approvers::Admins);
        world.run(async |life| {
            life.hand_over(world.group_message(asker, "hi")).await;
            pass(1).await;
            assert_eq!(life.press(presser, true).contains("other than the asker"), !runs);
        });
        assert_eq!(world.seen.calls().len(), usize::from(runs));
        let settled = format!("for person{asker}: approved by person{presser}.");
        assert_eq!(world.seen.visible()[0].ends_with(&settled), runs);
    }
}

#[test]
fn approvers_admins_takes_no_call_from_an_asker_who_could_be_any_admin() {
    let mut world = guarded();
    world.rules(RUN).approvers = Some(Approvers::Admins);
    world.run(async |life| {
        let anonymous = Membership { is_anonymous: true, ..Membership::default() };
        life.gateway.receive(world.group_message(ALICE, "hi"), anonymous).await.unwrap();
    });
    assert!(world.seen.last_request().results()[0].contains("ask under your own name"));
    assert!(world.seen.calls().is_empty() && world.seen.approval_requests().is_empty());
}

#[test]
fn approvers_admins_denies_at_once_where_no_other_admin_can_be() {
    let mut world = guarded();
    world.rules(RUN).approvers = Some(Approvers::Admins);
    world.run(async |life| {
        for message in
            [world.message(ALICE, "/tool kit__run"), world.group_message(ADMIN, "/tool kit__run")]
        {
            assert_eq!(
                life.reply_to(message).await,
                "The tool did not run: it needs the approval of an admin other than the asker, and \
                 nobody in this chat may give that."
            );
        }
    });
    assert!(world.seen.calls().is_empty() && world.seen.approval_requests().is_empty());
}

#[test]
fn a_settled_request_becomes_its_line_after_a_crash_or_else_is_deleted() {
    for (fault, stays) in [
        (SendFault::Hang, true),
        (SendFault::Answer(Sent::No(String::new())), true),
        (SendFault::Answer(Sent::Filtered(String::new())), false),
    ] {
        let mut world = guarded();
        world.settings.turn.stream = false;
        world.model.script(call_then_answer(RUN, json!({ "query": "job", "seconds": 30 })));
        world.run_until_killed(async |life| {
            life.say("hi").await;
            pass(1).await;
            world.chat.fail(ALICE, vec![fault; if stays { 2 } else { 1 }]);
            life.press(ALICE, true);
            pass(1).await;
        });
        world.run(async |_| {});
        let visible = world.seen.visible();
        assert_eq!(
            (visible.len(), visible[0].contains("approved by")),
            (1 + usize::from(stays), stays)
        );
    }
}
