//! One turn's wait holds up nobody else, and is named for what it is.

use serde_json::json;
use turngate_gateway::ports::Sent;
use turngate_gateway::types::{Approval, Cost, Event, FailureKind, OutcomeKind, Price};

use crate::world::{
    ALICE, BOB, READ, Script, Seen, SendFault, WRITE, World, call_then_answer, pass, secs,
};

fn with_approval() -> World {
    let mut world = World::new();
    world.rules(WRITE).approval = Some(Approval::Always);
    world.model.script(call_then_answer(WRITE, json!({ "query": "job" })));
    world
}

fn priced(mut world: World) -> World {
    world.settings.model.price =
        Some(Price { input: 100.0.into(), output: 100.0.into(), ..Price::default() });
    world
}

/// Requests that were charged although they were cut off.
fn cancelled_requests(world: &World) -> usize {
    let is_cancelled =
        |event: &Event| matches!(event, Event::AttemptFailed { kind: FailureKind::Cancelled, .. });
    world.seen.when(|seen| matches!(seen, Seen::Stored(_, it) if is_cancelled(&it.event))).len()
}

#[test]
fn an_approval_gives_its_slot_back_and_the_turn_queues_for_another() {
    let mut world = with_approval();
    world.settings.turn.max_concurrent = 1;
    let write = call_then_answer(WRITE, json!({ "query": "job" }));
    world.model.script(move |asked| match asked.question() {
        "one" => write(asked),
        _ => asked.answer().taking(20),
    });
    world.run(async |life| {
        life.say("one").await;
        pass(1).await;
        life.hand_over(world.message(BOB, "two")).await;
        pass(4).await;
        life.press(ALICE, true);
    });
    assert_eq!(world.seen.when(|seen| matches!(seen, Seen::Called { .. })), [5]);
    assert_eq!(world.seen.when(|seen| matches!(seen, Seen::Asked(_))), [0, 1, 21]);
    let is_expected = |post: &String| post.starts_with("answer to") || post.contains("approved by");
    assert!(world.seen.visible().iter().all(is_expected));
}

#[test]
fn time_in_the_queue_is_named_and_a_turn_that_gets_no_time_is_not_charged() {
    let mut world = priced(World::new());
    world.settings.turn.max_concurrent = 1;
    world.settings.turn.timeout = secs(10);
    world.model.script(|asked| asked.answer().taking(6));
    world.run(async |life| {
        for person in 1..=5 {
            life.hand_over(world.message(person, "hi")).await;
            tokio::time::sleep(secs(1) / 10).await;
        }
    });
    let posts = world.seen.posts();
    assert!(posts.iter().any(|post| post.contains("waiting 5.9s in the queue")), "{posts:?}");
    assert_eq!(posts.iter().filter(|post| post.contains("too busy with others")).count(), 3);
    assert_eq!((world.seen.requests().len(), cancelled_requests(&world)), (2, 1));
}

#[test]
fn the_deadline_runs_while_a_call_with_a_written_timeout_waits_for_the_disk() {
    // Before it is sent, and while its file is stored.
    for (stalls_at, seconds) in [(1, 0), (3, 2)] {
        let mut world = World::new();
        world.settings.turn.timeout = secs(10);
        world.rules(READ).timeout = Some(secs(600));
        let arguments = json!({ "query": "job", "seconds": seconds, "fate": "image" });
        world.model.play([Script::calls([(READ, arguments)]).taking(2)]);
        world.run(async |life| {
            life.say("hi").await;
            pass(stalls_at).await;
            world.journal.stall(secs(3600));
        });
        let typing = world.seen.when(|seen| matches!(seen, Seen::Typing(_)));
        assert!(typing.iter().all(|at| *at <= 10), "{typing:?}");
        assert_eq!(world.seen.calls().len(), usize::from(seconds > 0));
        assert!(world.seen.visible()[0].contains("ran out of time"));
    }
}

#[test]
fn nobody_is_asked_about_more_calls_than_may_be_made() {
    for by_steps in [false, true] {
        for approves in [false, true] {
            let mut world = with_approval();
            if by_steps {
                world.settings.episode.max_steps = Some(5);
            } else {
                world.settings.turn.max_tool_calls = 5;
            }
            let calls = (0..60).map(|n| (WRITE, json!({ "query": format!("q{n}x") })));
            world.model.play([Script::calls(calls)]);
            world.run(async |life| {
                life.say("hi").await;
                pass(1).await;
                for request in world.seen.approval_requests() {
                    life.press_on(request, ALICE, approves);
                }
            });
            assert_eq!(world.seen.approval_requests().len(), 5);
            assert_eq!(world.seen.calls().len(), if approves { 5 } else { 0 });
            assert_eq!(world.seen.post_times(), [1]);
        }
    }
}

#[test]
fn a_question_that_has_closed_waits_for_its_platform_no_longer() {
    let world = with_approval();
    let wait = Sent::Wait { time: secs(86_400), everywhere: false };
    world.chat.fail(ALICE, [SendFault::Answer(wait)]);
    world.run(async |life| {
        life.say("hi").await;
        pass(1).await;
        life.say("/stop").await;
        pass(1).await;
        assert!(life.gateway.is_idle());
    });
    assert!(world.seen.approval_requests().is_empty());
}

#[test]
fn no_buttons_follow_a_part_of_a_question_that_may_be_missing() {
    let world = with_approval();
    world.model.script(call_then_answer(WRITE, json!({ "query": "first|second" })));
    let lost = SendFault::Answer(Sent::Maybe(String::new()));
    world.chat.fail(ALICE, [lost.clone(), lost]);
    world.run(async |life| life.say("hi").await);
    assert!(world.seen.approval_requests().is_empty());
    assert!(world.seen.last_request().mentions("nobody could be asked"));
}

#[test]
fn a_delete_that_fails_holds_up_no_preview() {
    let world = with_approval();
    let streaming = Script { streams: "word ", ..Script::text("done").taking(10) };
    world.model.play([Script::calls([(WRITE, json!({ "query": "job" }))]), streaming]);
    world.chat.fail(ALICE, [SendFault::None, SendFault::Hang]);
    world.run(async |life| {
        life.say("hi").await;
        tokio::time::sleep(secs(1) / 2).await;
        life.press(ALICE, true);
    });
    assert_eq!(world.seen.when(|seen| matches!(seen, Seen::Previewed { .. })), [1]);
}

#[test]
fn no_preview_is_rendered_that_may_not_be_sent() {
    let world = World::new();
    world.model.script(|asked| Script { streams: "word ", ..asked.answer().taking(10) });
    world.run(async |life| {
        for person in 1..=200 {
            life.hand_over(world.message(person, "hi")).await;
        }
    });
    let shown = |seen: &Seen| {
        matches!(seen, Seen::Previewed { .. } | Seen::Edited { .. } | Seen::Posted { .. })
    };
    assert_eq!(*world.chat.renders.lock(), world.seen.when(shown).len());
}

#[test]
fn a_resumed_turn_waits_for_the_servers_that_it_had() {
    let by_hand = format!("/tool {WRITE} {}", json!({ "query": "job" }));
    for text in ["hi", &by_hand] {
        let world = with_approval();
        world.run_until_killed(async |life| {
            life.say(text).await;
            pass(1).await;
            world.journal.store_queued();
        });
        world.tools.undiscover();
        world.run(async |life| {
            pass(4).await;
            world.tools.discover();
            pass(1).await;
            life.press(ALICE, true);
        });
        assert_eq!(
            (world.seen.approval_requests().len(), world.seen.calls()),
            (2, vec!["job".into()])
        );
    }

    let world = World::new();
    world.model.play([Script::text("slow").taking(99)]);
    world.run_until_killed(async |life| {
        life.say("hi").await;
        pass(1).await;
        world.journal.store_queued();
    });
    world.tools.undiscover();
    world.run(async |_| {
        pass(4).await;
        world.tools.discover();
    });
    assert_eq!(world.seen.last_request().tools, 3);
}

#[test]
fn a_resumed_call_to_no_tool_waits_for_no_server_that_its_turn_went_without() {
    let world = World::new();
    world.tools.add_dead_server();
    world.model.play([Script::calls([("kit__nonesuch", json!({}))])]);
    // The message, its start, the wait for discovery, the briefing, the request and the reply are stored.
    world.seen.kill_after(6);
    world.run_until_killed(async |life| life.ask("hi").await);
    assert_eq!(world.seen.requests().len(), 2);
    world.run(async |_| {});
    assert_eq!(world.seen.last_request().results().len(), 1);
    assert_eq!(world.seen.post_times(), [4], "each start waits for two seconds");
}

#[test]
fn a_crash_is_charged_as_a_request_only_if_one_was_out() {
    let slow_call = Script::calls([(READ, json!({ "query": "job", "seconds": 50 }))]);
    let mut backing_off = Script::fail(FailureKind::Transient);
    backing_off.result.as_mut().unwrap_err().retry_after = Some(secs(50));
    for (script, charged) in
        [(Script::text("slow").taking(50), 1), (slow_call, 0), (backing_off, 0)]
    {
        let world = priced(World::new());
        world.model.play([script]);
        world.run_until_killed(async |life| {
            life.say("hi").await;
            pass(1).await;
            world.journal.store_queued();
        });
        world.run(async |life| {
            life.settle().await;
            assert!(life.gateway.status().spent_today > Cost::ZERO);
        });
        assert_eq!(cancelled_requests(&world), charged);
    }
}

#[test]
fn a_client_hears_that_a_call_was_not_sent_when_the_disk_was_too_slow() {
    let world = World::new();
    world.run(async |life| {
        *world.tools.start_takes.lock() = secs(2);
        let stall = async {
            pass(1).await;
            world.journal.stall(secs(3600));
        };
        let (result, ()) = tokio::join!(life.call(WRITE, json!({ "query": "job" })), stall);
        assert_eq!(result.outcome.kind, OutcomeKind::NotSent);
    });
    assert!(world.seen.calls().is_empty());
}
