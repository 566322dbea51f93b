//! Calls that go on after their turn, and the turns that report them.

use serde_json::{Value, json};
use turngate_gateway::ports::Sent;
use turngate_gateway::types::{Approval, FailureKind};

use crate::world::{ALICE, Asked, READ, Script, SendFault, WRITE, World, pass, secs};

const REPORT: &str = "it is over";

fn is_report(asked: &Asked) -> bool {
    asked.question().starts_with("[The background call")
}

/// The model makes the call for "go", reports whatever ends, and answers anything else.
fn calling(tool: &'static str, arguments: Value) -> World {
    let mut world = World::new();
    world.server().rules.timeout = Some(secs(600));
    world.server().rules.background_after = Some(secs(20));
    world.model.script(move |asked| match asked.question() {
        "go" if asked.results().is_empty() => Script::calls([(tool, arguments.clone())]),
        _ if is_report(asked) => Script::text(REPORT),
        _ => asked.answer(),
    });
    world
}

fn deploying() -> World {
    calling(WRITE, json!({ "query": "deploy", "seconds": 300, "progress": 10, "says": "*step*" }))
}

#[test]
fn the_chat_goes_on_and_the_result_is_reported_once() {
    let world = deploying();
    world.run(async |life| {
        life.say("go").await;
        pass(100).await;
        life.say("thanks").await;
    });
    world.run(async |_| {});
    assert_eq!(world.seen.posts(), ["answer to go", "answer to thanks", REPORT]);
    assert_eq!(world.seen.post_times(), [20, 100, 300]);
    assert!(world.seen.requests()[1].results()[0].contains("still running"));
    assert!(world.seen.last_request().question().contains("found deploy"));
}

#[test]
fn the_operator_sees_a_call_for_as_long_as_it_has_no_turn() {
    let world = deploying();
    world.run(async |life| {
        let calls = || life.gateway.status().calls.into_iter().map(|it| (it.tool, it.age));
        life.say("go").await;
        pass(10).await;
        assert_eq!(calls().count(), 0);
        pass(90).await;
        assert_eq!(calls().collect::<Vec<_>>(), [(WRITE.into(), secs(100))]);
        pass(201).await;
        assert_eq!(calls().count(), 0);
    });
}

#[test]
fn the_servers_words_show_as_text_in_the_preview_in_status_and_in_jobs() {
    let world = deploying();
    world.run(async |life| {
        life.say("go").await;
        pass(15).await;
        assert!(world.seen.visible()[0].ends_with(r"`*step* 1`"), "{:?}", world.seen.visible());
        life.say("/status").await;
        pass(20).await;
        life.say("/status").await;
        life.say("/jobs").await;
    });
    assert!(world.seen.posts()[0].contains(r"**Progress:** `*step* 1`"));
    for reply in &world.seen.posts()[2..4] {
        assert!(reply.contains(r"`kit__write`, for 35s: `*step* 3`"), "{reply}");
    }
}

#[test]
fn a_call_that_is_given_up_is_reported_like_any_other() {
    for (tool, given_up) in [(READ, 600), (WRITE, 1200)] {
        let world = calling(tool, json!({ "query": "stuck", "seconds": 9000 }));
        world.run(async |life| life.say("go").await);
        assert_eq!(world.seen.cancellations(), [(given_up, "stuck".into())]);
        assert_eq!(world.seen.post_times(), [20, given_up]);
        assert!(world.seen.last_request().question().contains("Outcome unknown"));
    }
}

#[test]
fn without_a_timeout_progress_keeps_it_alive_beyond_its_turn() {
    let mut world = calling(READ, json!({ "query": "slow", "seconds": 900, "progress": 30 }));
    world.server().rules.timeout = None;
    world.run(async |life| life.say("go").await);
    assert!(world.seen.last_request().question().contains("found slow"));
}

#[test]
fn one_that_a_restart_cuts_off_is_reported_as_unknown_however_long_that_takes() {
    for is_graceful in [false, true] {
        let world = deploying();
        world.run_until_killed(async |life| {
            life.say("go").await;
            pass(30).await;
            if is_graceful {
                life.shut_down().await;
            }
        });
        world.seen.stay_down(secs(86_400));
        world.run(async |_| {});
        assert_eq!(world.seen.posts(), ["answer to go", REPORT]);
        assert!(world.seen.last_request().question().contains("the gateway restarted"));
    }
}

#[test]
fn the_model_cannot_make_the_write_again_while_it_runs_or_when_it_is_reported() {
    let world = deploying();
    let again = || Script::calls([(WRITE, json!({ "query": "deploy", "seconds": 300 }))]);
    world
        .model
        .script(move |asked| if asked.results().is_empty() { again() } else { asked.answer() });
    world.run_until_killed(async |life| {
        life.say("go").await;
        pass(30).await;
        life.say("is it done?").await;
        pass(1).await;
        assert_eq!(world.seen.post_times(), [20, 30]);
        world.journal.store_queued();
    });
    world.run(async |_| {});
    assert_eq!(world.seen.calls(), ["deploy"]);
    assert_eq!(world.seen.posts().len(), 3);
}

#[test]
fn stop_cancels_it_and_no_turn_follows() {
    for (tool, reply) in [(READ, "Stopped."), (WRITE, "Stopped. A call to `kit__write`")] {
        let world = calling(tool, json!({ "query": "long", "seconds": 300 }));
        world.run(async |life| {
            life.say("go").await;
            pass(30).await;
            life.say("/stop").await;
        });
        assert_eq!(world.seen.cancellations(), [(30, "long".into())]);
        let [_, stopped] = world.seen.posts().try_into().unwrap();
        assert!(stopped.starts_with(reply), "{stopped}");
    }
}

#[test]
fn a_report_waits_for_the_persons_turn_and_outlasts_a_chat_that_is_down() {
    let world = deploying();
    world.run(async |life| {
        life.say("go").await;
        pass(290).await;
        world.model.play([Script::text("slow").taking(30), Script::text(REPORT)]);
        life.say("meanwhile").await;
        pass(20).await;
        world.chat.fail(ALICE, vec![SendFault::Answer(Sent::No("down".into())); 50]);
    });
    assert_eq!(world.seen.posts(), ["answer to go", "slow", REPORT]);
}

#[test]
fn the_outcome_is_told_even_if_the_model_fails() {
    let world = deploying();
    world.run(async |life| {
        life.say("go").await;
        pass(30).await;
        world.model.script(|_| Script::fail(FailureKind::Quota));
    });
    assert!(world.seen.posts()[1].starts_with("The background call to `kit__write` has finished."));
}

#[test]
fn at_most_five_such_turns_follow_one_another() {
    let world = deploying();
    world.model.script(|asked| {
        if asked.results().is_empty() && asked.tools > 0 {
            Script::calls([(
                WRITE,
                json!({ "query": asked.history.len().to_string(), "seconds": 30 }),
            )])
        } else {
            Script::text("next")
        }
    });
    world.run(async |life| life.say("go").await);
    assert_eq!((world.seen.calls().len(), world.seen.posts().len()), (5, 6));
    assert_eq!(world.seen.last_request().tools, 0);
}

#[test]
fn thanks_sends_an_approved_call_to_the_background_and_a_cancelled_write_is_named() {
    for is_approved in [true, false] {
        let mut world = deploying();
        world.server().rules.background_after = None;
        world.server().rules.approval = is_approved.then_some(Approval::Writes);
        world.run(async |life| {
            life.say("go").await;
            pass(1).await;
            if is_approved {
                life.press(ALICE, true);
            }
            pass(9).await;
            life.say("thanks").await;
        });
        let named =
            "answer to thanks\n\n(A call to `kit__write` was cut off and may have taken effect.)";
        let expected = if is_approved { vec!["answer to thanks", REPORT] } else { vec![named] };
        assert_eq!(world.seen.posts(), expected);
        assert_eq!(world.seen.post_times()[0], 10);
    }
}

#[test]
fn calls_that_multiply_get_no_more_tools_than_one_chain() {
    let world = deploying();
    world.model.script(|asked| {
        let call = |side: &str| {
            (WRITE, json!({ "query": format!("{side}{}", asked.history.len()), "seconds": 30 }))
        };
        if asked.results().is_empty() && asked.tools > 0 {
            Script::calls([call("a"), call("b")])
        } else {
            Script::text("next")
        }
    });
    world.run(async |life| life.say("go").await);
    assert_eq!(world.seen.calls().len(), 10);
}

#[test]
fn a_stop_that_takes_a_waiting_report_tells_the_chat_and_the_model_how_the_call_ended() {
    let world = calling(WRITE, json!({ "query": "deploy", "seconds": 100, "fate": "error" }));
    world.run(async |life| {
        life.say("go").await;
        pass(90).await;
        world.model.play([Script::text("slow").taking(60)]);
        life.say("meanwhile").await;
        pass(20).await;
        life.ask("/stop").await;
        life.ask("and?").await;
    });
    let stopped = "Stopped. The background call to `kit__write` has finished with an error.";
    assert_eq!(world.seen.posts()[1], stopped);
    assert!(world.seen.last_request().mentions("found deploy"));
}
