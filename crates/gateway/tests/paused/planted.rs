//! The checker notices a broken promise 9 or 10, or guard. Each scenario has a disk with one fault, and passes without.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::json;
use turngate_gateway::types::{
    ChannelHistory, Id, LinesFrom, MemorySettings, READ_CHAT, REMEMBER, SEARCH_HISTORY, SessionId,
    Task, Timing,
};

use crate::guard;
use crate::world::{ALICE, BOB, Memory, Planted, Script, WRITE, World, file_job, pass, secs};

/// A word as the simulation plants them.
const WORD: &str = "m0123456789ab";

#[track_caller]
fn assert_caught(fault: Planted, complaint: &str, scenario: fn(World)) {
    scenario(World::new());
    let world = World::new();
    world.journal.write_to(Arc::new(Memory::with(fault)));
    let panic =
        catch_unwind(AssertUnwindSafe(|| scenario(world))).expect_err("nothing was noticed");
    let said = panic.downcast::<String>().unwrap();
    assert!(said.contains(fault.promise()) && said.contains(complaint), "{said}");
}

fn three_reminders(mut world: World) {
    let timing = Timing::every(secs(60)).unwrap();
    world.add_job("tea", file_job(timing, ALICE, Task::Say("Tea.".into())));
    world.run(async |_| pass(200).await);
}

fn background_call(world: &mut World) {
    world.rules(WRITE).background_after = Some(secs(5));
    world.model.play([Script::calls([(WRITE, json!({ "query": "deploy", "seconds": 30 }))])]);
}

#[test]
fn a_doubled_run() {
    assert_caught(Planted::FirstRunLeavesItsJobDue, "ran twice", three_reminders);
}

#[test]
fn a_lost_run() {
    assert_caught(Planted::FirstRunOnlyMovesItsJob, "had no run", three_reminders);
}

#[test]
fn a_doubled_hook() {
    assert_caught(Planted::KeysAreForgotten, "taken twice", |mut world| {
        world.add_hook("alerts", ALICE, None);
        for _ in 0..2 {
            world.run(async |life| _ = life.hook("alerts", Some("7"), "The disk is full.").await);
        }
    });
}

#[test]
fn a_doubled_report_of_a_background_call() {
    assert_caught(Planted::LoadsOmitReports, "reported twice", |mut world| {
        world.idle_state_bytes = 0;
        background_call(&mut world);
        world.run(async |life| {
            life.ask("deploy it").await;
            life.ask("thanks").await;
        });
    });
}

#[test]
fn a_lost_report_of_a_background_call() {
    assert_caught(Planted::LoadsOmitBackgroundCalls, "never reported", |mut world| {
        background_call(&mut world);
        world.run_until_killed(async |life| {
            life.say("deploy it").await;
            pass(10).await;
        });
        world.run(async |_| {});
    });
}

fn with_memory(mut world: World, recent: usize) -> World {
    world.settings.memory = MemorySettings { notes: true, search: true, max_chars: 100 };
    world.settings.channel_history = Some(ChannelHistory { from: LinesFrom::Allowed, recent });
    world
}

#[test]
fn a_leak_through_notes() {
    assert_caught(Planted::NotesAreShared, "others' or erased notes", |world| {
        let world = with_memory(world, 0);
        world.run(async |life| {
            life.call_in_turn(world.message(ALICE, "note it"), REMEMBER, json!({ "text": WORD }))
                .await;
            life.reply_to(world.message(BOB, "hello")).await;
        });
    });
}

/// Both are shown each other's lines, so only the answer is private.
#[test]
fn a_leak_through_search_between_two_people_in_one_group() {
    assert_caught(Planted::SearchLooksEverywhere, "through a search", |world| {
        let world = with_memory(world, 20);
        world.model.play([Script::text(WORD)]);
        world.run(async |life| {
            life.reply_to(world.group_message(ALICE, "hello")).await;
            let search = json!({ "query": "m0" });
            life.call_in_turn(world.group_message(BOB, "look"), SEARCH_HISTORY, search).await;
        });
    });
}

fn a_line_and_a_question_in_a_topic(world: &World, reads: bool) {
    world.model.play(reads.then(|| Script::calls([(READ_CHAT, json!({}))])));
    world.run(async |life| {
        life.overhear(world.group_message(BOB, WORD)).await;
        let mut question = world.group_message(ALICE, "hello");
        question.place.topic = Some(Id::new(7));
        life.reply_to(question).await;
    });
}

#[test]
fn a_leak_through_lines() {
    assert_caught(Planted::TopicsReadTheirGroup, "through lines", |world| {
        a_line_and_a_question_in_a_topic(&with_memory(world, 20), false);
    });
    assert_caught(Planted::TopicsReadTheirGroup, "through lines", |world| {
        a_line_and_a_question_in_a_topic(&with_memory(world, 0), true);
    });
}

#[test]
fn a_note_or_a_line_that_outlasts_forget() {
    assert_caught(Planted::ForgetKeepsNotesAndLines, "erased notes", |world| {
        let world = with_memory(world, 0);
        world.run(async |life| {
            life.call_in_turn(world.message(ALICE, "note it"), REMEMBER, json!({ "text": WORD }))
                .await;
            life.gateway.forget(&SessionId::new("fake:1")).await.unwrap();
            life.ask("hello").await;
        });
    });
    assert_caught(Planted::ForgetKeepsNotesAndLines, "through lines", |world| {
        let world = with_memory(world, 20);
        world.run(async |life| {
            for text in [WORD, "/forget", "/forget yes"] {
                life.reply_to(world.group_message(ALICE, text)).await;
            }
            life.reply_to(world.group_message(BOB, "hello")).await;
        });
    });
}

#[test]
fn a_taint_that_is_lost_on_any_road() {
    let caught = |fault, scenario| assert_caught(fault, "run unapproved", scenario);
    caught(Planted::CheckpointsLoseTaints, |world| {
        guard::through_summaries_and_restarts(&mut guard::guarded(world));
    });
    caught(Planted::NotesLoseMarks, |world| guard::through_a_note(&mut guard::guarded(world)));
    caught(Planted::JobsLoseMarks, |world| guard::through_a_job(&mut guard::guarded(world)));
    caught(Planted::ReportsLoseMarks, |world| {
        guard::through_a_recalled_post(&mut guard::guarded(world));
    });
    caught(Planted::AnswersLoseMarks, |world| guard::through_a_search(&mut guard::guarded(world)));
    caught(Planted::EveryPostIsClean, |world| guard::through_a_reply(&mut guard::guarded(world)));
}

#[test]
fn a_clean_conversation_that_is_asked() {
    assert_caught(Planted::CheckpointsGainTaints, "which is clean", |world| {
        let world = guard::guarded(world);
        world.run(async |life| life.ask("hello").await);
        world.run(async |life| {
            _ = life.call_in_turn(world.message(ALICE, "go"), WRITE, json!({})).await;
        });
    });
}
