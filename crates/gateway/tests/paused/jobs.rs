//! When a job in the file runs, and what its run is given.

use jiff::Timestamp;
use serde_json::json;
use turngate_gateway::JobAction;
use turngate_gateway::types::{Approval, NOTHING_TO_REPORT, Task, Timing, Watch};

use crate::world::{
    ALICE, READ, Script, Seen, SendFault, WRITE, World, call_then_answer, file_job, pass, secs,
};

pub(crate) fn every(seconds: u64) -> Timing {
    Timing::every(secs(seconds)).unwrap()
}

pub(crate) fn at(second: i64) -> Timing {
    Timing::At(Timestamp::from_second(second).unwrap())
}

/// With one job, `job`, that asks the model to "look" and posts to Alice.
pub(crate) fn looking(timing: Timing) -> World {
    let mut world = World::new();
    world.add_job("job", file_job(timing, ALICE, Task::Prompt("look".into())));
    world
}

fn saying(timing: Timing) -> World {
    let mut world = World::new();
    world.add_job("job", file_job(timing, ALICE, Task::Say("tick".into())));
    world
}

fn hourly() -> Timing {
    Timing::cron("0 * * * *").unwrap()
}

#[test]
fn a_restart_does_not_run_again_what_has_run() {
    for timing in [at(3600), every(3600), hourly()] {
        let world = looking(timing);
        world.run_until_killed(async |_| pass(3601).await);
        world.run(async |_| pass(60).await);
        assert_eq!(world.seen.posts(), ["answer to look"]);
        assert_eq!(world.seen.requests().len(), 1);
    }
}

#[test]
fn runs_that_a_restart_missed_become_one() {
    for timing in [every(600), Timing::cron("*/10 * * * *").unwrap()] {
        let world = looking(timing);
        world.run_until_killed(async |_| pass(1).await);
        world.seen.stay_down(secs(6099));
        world.run(async |_| pass(510).await);
        assert_eq!(world.seen.post_times(), [6100, 6600]);
    }
}

#[test]
fn a_run_that_is_too_late_is_one_line_and_the_next_is_on_time() {
    let world = looking(Timing::cron("0 11 * * *").unwrap());
    world.run_until_killed(async |_| pass(1).await);
    world.seen.stay_down(secs(22 * 3600));
    world.run(async |_| pass(14 * 3600).await);
    let [missed, report] = world.seen.posts().try_into().unwrap();
    assert!(missed.contains("`job` was due") && missed.contains("11:00 UTC"), "{missed}");
    assert_eq!(report, "answer to look");
    assert_eq!(world.seen.when(|seen| matches!(seen, Seen::Asked(_))), [35 * 3600]);
}

#[test]
fn a_say_arrives_however_late_and_says_so() {
    let world = saying(at(60));
    world.run_until_killed(async |_| pass(1).await);
    world.seen.stay_down(secs(3 * 86_400 + 59));
    world.run(async |_| pass(1).await);
    let post = world.seen.only_post();
    assert!(post.starts_with("(This is 3d late") && post.ends_with("\n\ntick"), "{post}");
}

#[test]
fn a_say_outlasts_an_outage_that_an_answer_would_not() {
    let world = saying(at(60));
    let down = SendFault::Answer(turngate_gateway::ports::Sent::No("down".into()));
    world.chat.fail(ALICE, vec![down; 400]);
    world.run(async |_| pass(61).await);
    assert_eq!(world.seen.only_post(), "(late)\ntick");
    assert!(world.seen.post_times()[0] > 60 + world.settings.session.catch_up.as_secs());
}

#[test]
fn a_host_that_wakes_runs_what_it_slept_through_once() {
    let world = looking(hourly());
    world.run(async |_| {
        pass(100).await;
        world.seen.jump_clock(5 * 3600);
        pass(3510).await;
    });
    assert_eq!(world.seen.post_times(), [120, 3600]);
}

#[test]
fn a_clock_that_is_set_back_repeats_no_run_and_stalls_no_interval() {
    for (timing, times) in [(hourly(), vec![3600, 10_800]), (every(3600), vec![3600, 7320, 10_920])]
    {
        let world = saying(timing);
        world.run(async |_| {
            pass(3700).await;
            world.seen.jump_clock(-3600);
            pass(7300).await;
        });
        assert_eq!(world.seen.post_times(), times);
    }
}

#[test]
fn a_clock_that_was_years_ahead_does_not_stop_a_job_for_years() {
    let world = saying(hourly());
    world.seen.jump_clock(3650 * 86_400);
    world.run_until_killed(async |_| pass(10).await);
    world.seen.jump_clock(-3650 * 86_400);
    world.run(async |_| pass(3600).await);
    assert_eq!(world.seen.post_times(), [3600]);
}

#[test]
fn a_slow_run_is_never_overlapped_and_those_that_wait_become_one() {
    let world = looking(every(10));
    world.model.script(|asked| asked.answer().taking(35));
    world.run(async |_| pass(46).await);
    assert_eq!(world.seen.when(|seen| matches!(seen, Seen::Asked(_))), [10, 45]);
}

#[test]
fn a_run_neither_waits_for_a_person_nor_interrupts_them_and_has_none_of_their_history() {
    let world = looking(at(5));
    world
        .model
        .script(|asked| asked.answer().taking(if asked.question() == "look" { 3 } else { 20 }));
    world.run(async |life| {
        life.say("my secret").await;
        pass(6).await;
    });
    assert_eq!(world.seen.posts(), ["answer to look", "answer to my secret"]);
    assert_eq!(world.seen.post_times(), [8, 20]);
    assert!(!world.seen.last_request().mentions("my secret"));
}

#[test]
fn each_run_is_given_its_prompt_and_the_last_report_alone() {
    let world = looking(every(60));
    let quiet = Script::calls([(NOTHING_TO_REPORT, json!({}))]);
    world.model.play([Script::text("report 1"), Script::text("report 2"), quiet]);
    world.run(async |_| pass(241).await);
    let last = world.seen.last_request();
    assert_eq!(last.history.len(), 1);
    assert!(last.mentions("report 2") && !last.mentions("report 1"));
}

#[test]
fn only_the_tool_keeps_a_run_quiet_and_no_word_does() {
    let world = looking(every(60));
    let mut quiet = Script::calls([(NOTHING_TO_REPORT, json!({}))]);
    quiet.result.as_mut().unwrap().text = "Nothing new today.".into();
    world.model.play([quiet, Script::text("nothing_to_report")]);
    world.run(async |life| {
        pass(121).await;
        life.ask("hi").await;
    });
    assert_eq!(world.seen.posts(), ["nothing_to_report", "answer to hi"]);
    let offered: Vec<_> = world.seen.requests().iter().map(|it| it.built_in.len()).collect();
    assert_eq!(offered, [1, 1, 0]);
}

#[test]
fn a_job_has_only_the_tools_that_it_lists_and_asks_its_chat_for_approval() {
    let mut world = looking(at(1));
    world.settings.jobs.get_mut("job").unwrap().tools = Some(vec!["*write".into()]);
    world.server().rules.approval = Some(Approval::Writes);
    let both = [(READ, json!({ "query": "unlisted" })), (WRITE, json!({ "query": "listed" }))];
    world.model.play([Script::calls(both)]);
    world.run(async |life| {
        pass(60).await;
        assert!(world.seen.calls().is_empty());
        assert!(world.seen.approval_requests()[0].1.contains("for the job job"));
        assert_ne!(life.press(5000, true), "Approved.");
        assert_eq!(life.press(ALICE, true), "Approved.");
    });
    assert_eq!(world.seen.calls(), ["listed"]);
}

#[test]
fn a_run_that_a_restart_makes_due_waits_for_its_servers() {
    let world = looking(at(0));
    world.model.script(call_then_answer(READ, json!({ "query": "mail" })));
    world.tools.undiscover();
    world.run(async |_| {
        pass(20).await;
        world.tools.discover();
    });
    assert_eq!(world.seen.calls(), ["mail"]);
}

pub(crate) fn watching(tool: &str, arguments: serde_json::Value) -> World {
    let mut world = looking(every(60));
    let job = world.settings.jobs.get_mut("job").unwrap();
    let arguments = serde_json::from_value(arguments).unwrap();
    job.spec.watch = Some(Watch { tool: tool.into(), arguments });
    job.tools = Some(Vec::new());
    world
}

#[test]
fn a_watch_asks_the_model_once_for_each_change_and_shows_it_both_results() {
    let world = watching(READ, json!({ "query": "feed", "changes_every": 200 }));
    world.run(async |_| pass(130).await);
    world.run(async |_| pass(180).await);
    assert_eq!(world.seen.calls().len(), 6);
    assert_eq!(world.seen.post_times(), [240]);
    let asked = world.seen.last_request();
    assert!(asked.mentions("found feed 0") && asked.mentions("found feed 1"));
    assert_eq!(asked.tools, 1);
}

#[test]
fn a_reload_keeps_the_schedule_unless_that_is_what_changed() {
    let world = saying(every(100));
    world.run(async |life| {
        pass(50).await;
        life.reload(|it| it.jobs.get_mut("job").unwrap().spec.task = Task::Say("tock".into()));
        pass(70).await;
        life.reload(|it| it.jobs.get_mut("job").unwrap().spec.schedule.timing = every(30));
        pass(40).await;
        life.reload(|it| it.jobs.clear());
        pass(500).await;
    });
    assert_eq!(world.seen.posts(), ["tock"; 2]);
    assert_eq!(world.seen.post_times(), [100, 150]);
    assert!(world.jobs().is_empty());
}

#[test]
fn a_pause_lets_its_runs_go_and_the_operator_can_still_ask_for_one() {
    let world = saying(every(100));
    world.run(async |life| {
        pass(1).await;
        life.gateway.change_job("job", JobAction::Pause).await.unwrap();
        pass(249).await;
        life.gateway.run_job("job").await.unwrap();
        pass(100).await;
        life.gateway.change_job("job", JobAction::Resume).await.unwrap();
        pass(101).await;
    });
    assert_eq!(world.seen.post_times(), [250, 450]);
}

#[test]
fn a_job_that_starts_paused_waits_for_the_operator_once() {
    let mut world = World::new();
    world.add_job("job", file_job(every(100), ALICE, Task::Say("tick".into()))).start_paused = true;
    world.run(async |_| pass(150).await);
    world.run(async |life| {
        pass(100).await;
        life.gateway.change_job("job", JobAction::Resume).await.unwrap();
    });
    world.run(async |_| pass(110).await);
    assert_eq!(world.seen.post_times().len(), 1);
}

#[test]
fn many_posts_at_once_are_paced_and_hold_up_no_answer() {
    let mut world = World::new();
    for chat in 100..300 {
        world.add_job(&format!("job{chat}"), file_job(at(10), chat, Task::Say("tick".into())));
    }
    world.run(async |life| {
        pass(11).await;
        life.say("hi").await;
    });
    let times = world.seen.post_times();
    assert_eq!(times.len(), 201);
    assert!(times.chunk_by(u64::eq).all(|second| second.len() <= 21), "{times:?}");
    let answer = world.seen.posts().iter().position(|post| post == "answer to hi").unwrap();
    assert_eq!(times[answer], 11);
}

#[test]
fn runs_leave_half_of_the_slots_to_people() {
    let mut world = World::new();
    world.settings.turn.max_concurrent = 2;
    for name in ["a", "b", "c"] {
        world.add_job(name, file_job(at(1), 100, Task::Prompt("look".into())));
    }
    world
        .model
        .script(|asked| asked.answer().taking(if asked.question() == "look" { 30 } else { 0 }));
    world.run(async |life| {
        pass(2).await;
        life.say("hi").await;
    });
    assert_eq!(world.seen.post_times(), [2, 31, 61, 91]);
}

#[test]
fn a_time_that_has_had_its_run_runs_again_if_it_is_edited_and_not_for_another_zone() {
    // A host's zone that has no name can change under the same one.
    let changes = [("02:00", "Europe/Berlin", 1), ("02:00", "UTC", 1), ("01:00", "UTC", 2)];
    for (written, zone, posts) in changes.into_iter().chain([("03:00", "Europe/Athens", 2)]) {
        let mut world = saying(at(7200));
        world.settings.jobs.get_mut("job").unwrap().spec.schedule.written_at = Some("02:00".into());
        world.run(async |life| {
            pass(9000).await;
            life.reload(|it| {
                let schedule = &mut it.jobs.get_mut("job").unwrap().spec.schedule;
                (schedule.timing, schedule.zone) = (at(3600), zone.into());
                schedule.written_at = Some(written.into());
            });
            pass(600).await;
        });
        assert_eq!(world.seen.posts().len(), posts);
    }
}

#[test]
fn a_watch_stores_only_the_results_that_are_new_and_the_model_can_still_make_its_call() {
    let arguments = json!({ "query": "feed", "changes_every": 500 });
    let mut world = watching(READ, arguments.clone());
    world.settings.jobs.get_mut("job").unwrap().tools = None;
    world.model.script(call_then_answer(READ, arguments));
    world.run(async |_| pass(550).await);
    assert_eq!(world.seen.last_request().results(), ["found feed 1"]);
    let holds_first = |seen: &Seen| {
        matches!(seen, Seen::Stored(..)) && format!("{seen:?}").contains("found feed 0")
    };
    // Once when it is first read, and once as what the model is shown from before.
    assert_eq!(world.seen.when(holds_first).len(), 2);
}

#[test]
fn a_run_that_waits_for_approval_holds_up_no_other() {
    let mut world = looking(at(1));
    world.settings.turn.max_concurrent = 2;
    world.server().rules.approval = Some(Approval::Writes);
    world.add_job("other", file_job(at(10), 100, Task::Prompt("other".into())));
    world.model.play([Script::calls([(WRITE, json!({ "query": "waits" }))])]);
    world.run(async |_| pass(11).await);
    assert_eq!(world.seen.post_times(), [10, 301]);
}
