//! A job that fails says so, and stops costing money.

use serde_json::json;
use turngate_gateway::JobAction;
use turngate_gateway::ports::Sent;
use turngate_gateway::types::{Cost, FailureKind, Price, RunOutcome};

use crate::jobs::{every, looking, watching};
use crate::world::{ALICE, READ, Script, SendFault, WRITE, pass};

#[test]
fn the_first_failure_is_posted_and_the_fifth_pauses_the_job_until_it_is_resumed() {
    let world = looking(every(60));
    world.model.script(|_| Script::fail(FailureKind::Quota));
    world.run_until_killed(async |_| pass(130).await);
    world.run(async |life| {
        pass(1000).await;
        assert_eq!(world.seen.requests().len(), 5);
        assert_eq!(life.gateway.status().jobs.paused, 1);
        world.model.play([]);
        life.gateway.change_job("job", JobAction::Resume).await.unwrap();
        pass(61).await;
    });
    let [first, fifth, report] = world.seen.posts().try_into().unwrap();
    assert!(first.starts_with("The job `job` failed.") && !first.contains("paused"), "{first}");
    assert!(fifth.contains("turngate jobs resume job"), "{fifth}");
    assert_eq!(report, "answer to look");
}

#[test]
fn a_success_ends_the_row_so_that_the_next_failure_is_posted_again() {
    let world = looking(every(60));
    let failures = || vec![Script::fail(FailureKind::Quota); 4];
    world.model.play([failures(), vec![Script::text("fine")], failures()].concat());
    world.run(async |_| pass(601).await);
    assert_eq!(world.seen.post_times(), [60, 300, 360, 600]);
}

#[test]
fn a_job_has_a_persons_daily_cap() {
    let mut world = looking(every(60));
    world.settings.model.price =
        Some(Price { input: Cost::from(10_000.0), output: Cost::ZERO, ..Price::default() });
    world.settings.spend.per_user_per_day = Some(Cost::from(2.0));
    world.run(async |life| {
        pass(3600).await;
        life.ask("hi").await;
    });
    let posts = world.seen.posts();
    assert_eq!(world.seen.requests().len(), 3, "{posts:?}");
    assert!(
        posts[2].contains("spend.per_user_per_day") && posts[3].contains("paused"),
        "{posts:?}"
    );
    assert_eq!(posts[4], "answer to hi");
}

#[test]
fn a_report_that_the_chat_refuses_is_no_success() {
    let world = looking(every(60));
    world.chat.fail(ALICE, vec![SendFault::Answer(Sent::Never("blocked".into())); 100]);
    world.run(async |_| pass(3600).await);
    assert_eq!(world.seen.requests().len(), 5);
    let [job] = world.jobs().try_into().unwrap();
    assert!(job.is_paused);
    assert_eq!(job.failures_in_a_row(), 6);
}

#[test]
fn a_chat_that_takes_posts_again_is_told_of_the_pause() {
    let world = looking(every(60));
    world.chat.fail(ALICE, vec![SendFault::Answer(Sent::Never("blocked".into())); 5]);
    world.run(async |_| {
        pass(61).await;
        assert_eq!(world.jobs()[0].last.unwrap().outcome, RunOutcome::Undelivered);
        pass(3600).await;
    });
    let post = world.seen.only_post();
    assert!(post.contains("refused its last reports") && post.contains("paused"), "{post}");
}

#[test]
fn a_change_whose_report_is_refused_is_found_again() {
    let world = watching(READ, json!({ "query": "feed", "changes_every": 1000 }));
    world.chat.fail(ALICE, [SendFault::Answer(Sent::Never("no permission".into()))]);
    world.run(async |_| pass(1500).await);
    assert_eq!(world.seen.post_times(), [1080]);
}

#[test]
fn a_run_that_cannot_be_finished_names_what_it_has_done() {
    let world = looking(crate::jobs::at(1));
    let write = Script::calls([(WRITE, json!({ "query": "mail" }))]);
    world.model.play([write, Script::text("sent").taking(60)]);
    world.run_until_killed(async |_| {
        pass(10).await;
        world.journal.store_queued();
    });
    world.seen.stay_down(crate::world::secs(7200));
    world.run(async |_| {});
    assert!(world.seen.only_post().contains("after it had called `kit__write`"));
}

#[test]
fn no_failure_advises_a_command_that_would_act_on_the_readers_conversation() {
    for kind in [FailureKind::Permanent, FailureKind::Transient, FailureKind::Quota] {
        let world = looking(crate::jobs::at(1));
        world.model.script(move |_| Script::fail(kind));
        world.run(async |_| pass(2).await);
        let post = world.seen.only_post();
        assert!(!["/new", "/retry", "again"].iter().any(|advice| post.contains(advice)), "{post}");
    }
}

#[test]
fn an_outage_of_the_chat_costs_one_run_and_pauses_nothing() {
    let world = looking(every(60));
    let wait = Sent::Wait { time: crate::world::secs(3000), everywhere: false };
    world.chat.fail(ALICE, [SendFault::Answer(wait)]);
    world.run(async |_| {
        pass(3000).await;
        assert_eq!(world.seen.requests().len(), 1);
        pass(70).await;
    });
    assert!(world.seen.requests().len() <= 3);
    assert!(!world.jobs()[0].is_paused);
}

#[test]
fn a_watch_that_gives_no_result_fails_and_asks_no_model() {
    for (tool, fate, cause) in [
        (READ, "error", "found feed"),
        (READ, "unsent", "the server is down"),
        (WRITE, "", "may only read"),
        ("kit__missing", "", "no tool of that name"),
    ] {
        let world = watching(tool, json!({ "query": "feed", "fate": fate }));
        world.run(async |_| pass(61).await);
        let post = world.seen.only_post();
        assert!(post.contains("`watch` gave no result") && post.contains(cause), "{post}");
        assert!(world.seen.requests().is_empty());
    }
}

#[test]
fn a_change_whose_run_fails_is_found_again() {
    let world = watching(READ, json!({ "query": "feed", "changes_every": 1000 }));
    world.model.play([Script::fail(FailureKind::Quota)]);
    world.run(async |_| pass(1500).await);
    assert_eq!(world.seen.post_times(), [1020, 1080]);
    assert!(world.seen.last_request().mentions("found feed 0"));
}
