//! The one message that shows a turn's progress, and then becomes its ending.

use serde_json::json;
use turngate_gateway::ports::Sent;
use turngate_gateway::types::FailureKind;
use turngate_gateway::util::secrets::Secrets;

use crate::world::{ALICE, READ, Script, Seen, SendFault, World, pass, secs};

fn streaming(answer: &str, seconds: u64) -> World {
    let world = World::new();
    world.model.play([Script { streams: "word ", ..Script::text(answer).taking(seconds) }]);
    world
}

fn shown(world: &World) -> Vec<(u64, String)> {
    world.seen.pick(|at, seen| match seen {
        Seen::Previewed { text, .. } | Seen::Edited { text, .. } => {
            Some((at.as_secs(), text.trim().into()))
        }
        _ => None,
    })
}

#[test]
fn the_preview_grows_once_a_second_and_becomes_the_ending() {
    let world = streaming("one|two", 4);
    world.run(async |life| life.say("hi").await);
    let shown = shown(&world);
    assert_eq!(shown.iter().map(|(at, _)| *at).take(3).collect::<Vec<_>>(), [1, 2, 3]);
    assert!(shown[2].1.starts_with("word word word"));
    assert_eq!(
        (world.seen.visible(), world.seen.new_messages()),
        (vec!["one".into(), "two".into()], vec!["two".into()])
    );
}

#[test]
fn a_quick_or_silent_turn_has_none() {
    for script in
        [Script { streams: "word ", ..Script::text("done") }, Script::text("done").taking(30)]
    {
        let world = streaming("", 0);
        world.model.play([script]);
        world.run(async |life| life.say("hi").await);
        assert_eq!((shown(&world), world.seen.only_post()), (vec![], "done".into()));
    }
}

#[test]
fn it_says_which_tool_runs_for_how_long_and_that_we_retry_in_the_same_message() {
    let world = streaming("", 0);
    let broken = Script { streams: "half ", ..Script::fail(FailureKind::Transient).taking(3) };
    world.model.play([
        Script::calls([(READ, json!({ "seconds": 50 }))]),
        broken,
        Script::text("done").taking(5),
    ]);
    world.run(async |life| life.say("hi").await);
    let texts: Vec<_> = shown(&world).into_iter().map(|(_, text)| text).collect();
    assert!(
        texts.contains(&"*calling `kit__read`… 45s*".into())
            && texts.contains(&"*retrying…*".into())
    );
    assert!(texts.len() < 30, "an edit that changes nothing is skipped");
    assert_eq!(world.seen.visible(), ["done"]);
}

#[test]
fn it_is_deleted_if_the_person_has_written_since() {
    let cases: [(_, &[_]); 3] =
        [("/stop", &["Stopped."]), ("two", &["answer to two"]), ("/tool", &["Write", "done"])];
    for (text, visible) in cases {
        let world = streaming("done", 10);
        world.run(async |life| {
            life.say("one").await;
            pass(3).await;
            life.say(text).await;
        });
        let left = world.seen.visible();
        assert!(
            left.len() == visible.len()
                && left.iter().zip(visible).all(|(it, is)| it.starts_with(is)),
            "{left:?}"
        );
    }
}

#[test]
fn any_fault_on_any_request_leaves_the_answer_whole_and_once() {
    let wait = Sent::Wait { time: secs(2), everywhere: false };
    let faults =
        [wait, Sent::No(String::new()), Sent::ServerError(String::new())].map(SendFault::Answer);
    for fault in faults.into_iter().chain([SendFault::LoseResponse, SendFault::Hang]) {
        for healthy in 1..9 {
            let world = streaming("one|two|three", 5);
            *world.chat.nonce_memory.lock() = secs(120);
            world
                .chat
                .fail(ALICE, vec![SendFault::None; healthy].into_iter().chain([fault.clone()]));
            world.run(async |life| life.say("hi").await);
            assert_eq!(world.seen.visible(), ["one", "two", "three"], "{fault:?} after {healthy}");
        }
    }
}

#[test]
fn an_edit_that_hangs_delays_no_ending() {
    let world = streaming("done", 5);
    world.chat.fail(ALICE, [SendFault::None, SendFault::Hang]);
    world.run(async |life| life.say("hi").await);
    assert_eq!((world.seen.post_times(), world.seen.visible()), (vec![5], vec!["done".into()]));
    assert_eq!(world.seen.new_messages(), ["done"]);
}

#[test]
fn after_a_crash_it_still_becomes_the_ending() {
    for away in [1, 9999] {
        let world = streaming("lost", 10);
        world.run_until_killed(async |life| {
            life.say("hi").await;
            pass(3).await;
            world.journal.store_queued();
        });
        world.seen.stay_down(secs(away));
        world.run(async |_| {});
        assert!(world.seen.new_messages().is_empty());
        assert!(matches!(&world.seen.visible()[..], [only] if !only.contains("word")));
    }
}

#[test]
fn it_never_shows_the_beginning_of_a_secret() {
    let mut world = streaming("", 0);
    world.settings.secrets = Secrets::new(["sk-0123456789".into()]);
    world.model.play([Script { streams: "key sk-01234", ..Script::text("done").taking(2) }]);
    world.run(async |life| life.say("hi").await);
    assert!(shown(&world)[0].1.ends_with("key"));
}
