//! What forgetting and retention do to jobs and their runs.

use turngate_gateway::types::{EndingKind, Report};

use super::scheduled::{Job, *};
use super::*;

async fn forget_with_runs(store: &Store, session: &SessionId) {
    store.forget(session).await.unwrap();
    for runs in store.run_sessions(session).await.unwrap() {
        store.forget(&runs).await.unwrap();
    }
}

/// A job that has reported to its conversation.
async fn with_run(store: &Store, job: Job) -> Job {
    put(store, &job).await;
    assert_eq!(start(store, &job, 60).await, Accepted::New);
    let audience = job.maker.as_ref().map_or("chat:9", |maker| maker.conversation.as_str());
    store.append(&job.session(), reported(60, &[audience], &format!("a report of {}", job.name)));
    store.append(&job.session(), checkpoint(None));
    job
}

#[tokio::test]
async fn from_its_first_commit_a_forget_covers_every_run_even_across_a_crash() {
    let (folder, store) = on_disk();
    let running = with_run(&store, made_by(1, &session(), "private1")).await;
    let gone = with_run(&store, made_by(1, &session(), "private2")).await;
    store.change(&gone.name, Box::new(|_| None)).await;
    with_run(&store, made_by(1, &SessionId::new("chat:11"), "kept")).await;
    start(&store, &running, 120).await;

    store.begin_forget(&session()).await.unwrap();
    assert_eq!(store.run_sessions(&session()).await.unwrap(), [running.session(), gone.session()]);
    assert_eq!(start(&store, &running, 180).await, Accepted::Duplicate);
    store.append(&running.session(), reported(120, &["chat:1"], "private, and just too late"));
    assert!(heard(&store, "chat:1").await.is_empty());
    assert_eq!(loaded(&store, &running.session()).await, []);

    let store = reopened(folder.path(), store).await;
    cleanup_finished(&store).await;
    assert!(!holds(folder.path(), "private"));
    assert_eq!(heard(&store, "chat:11").await, ["a report of kept"]);
    assert_eq!(names(&store, WhichJobs::NamedAfter(String::new()), 9).await, ["kept"]);
    assert_eq!(number(&store, "SELECT count(*) FROM forgets").await, 0);
}

#[tokio::test]
async fn no_copy_stays_of_jobs_that_were_rewritten_among_others() {
    let (folder, store) = on_disk();
    let mut jobs = Vec::new();
    for number in 0..600 {
        let (conversation, word) =
            if number % 3 == 0 { (session(), "private") } else { (other(), "kept") };
        let mut job = made_by(1, &conversation, &format!("j{}", number * 7919 % 601));
        job.spec.task = turngate_gateway::types::Task::Say(filled(word, 20 + number * 37 % 900));
        jobs.push(job);
    }
    put_all(&store, jobs.clone().into_iter()).await;
    for due in [60, 120, 180] {
        let stride = usize::try_from(due / 60).unwrap();
        for job in jobs.iter().step_by(stride) {
            store.append(&job.session(), run_of(job, due));
            store.append(&job.session(), ended(due, EndingKind::Quiet));
        }
    }
    forget_with_runs(&store, &session()).await;
    assert!(!holds(folder.path(), "private"));
    assert_eq!(number(&store, "SELECT count(*) FROM jobs").await, 400);
    assert_eq!(number(&store, "SELECT count(*) FROM forgets").await, 0);
}

#[tokio::test]
async fn forgetting_the_runs_of_a_job_leaves_its_schedule() {
    let (folder, store) = on_disk();
    let job = with_run(&store, job("a")).await;
    forget_with_runs(&store, &job.session()).await;
    assert!(!holds(folder.path(), "a report of"));
    assert_eq!(start(&store, &job, 60).await, Accepted::Duplicate);
    assert_eq!(start(&store, &job, 120).await, Accepted::New);
}

#[tokio::test]
async fn retention_takes_runs_and_reports_and_leaves_jobs_and_zones_as_they_were() {
    let ((folder, store), job) = (on_disk(), made_by(7, &session(), "a"));
    put(&store, &job).await;
    start(&store, &job, 60).await;
    let result = Report {
        audiences: vec!["watch".into()],
        source: "t".into(),
        text: "private".into(),
        taint: None,
    };
    let watched = Event::Watched {
        digest: "d1g3st".into(),
        result: Some(result),
        changed: true,
        previous: None,
    };
    for entry in [entry(60, watched), reported(60, &["chat:1"], "private"), checkpoint(None)] {
        store.append(&job.session(), entry);
    }
    store.append(&session(), chose("chat:7", "Asia/Tokyo"));
    store.append(&session(), checkpoint(None));
    let before = store.job("a").await.unwrap();
    assert!(format!("{before:?}").contains(r#" watched: Some("d1g3st")"#));
    assert_eq!(heard(&store, "watch").await, ["private"]);

    erase_before(&store, 1).await;
    assert!(!holds(folder.path(), "private"));
    assert_eq!(store.recent_sessions(9).await.unwrap(), []);
    assert_eq!(store.last_report().await.unwrap(), None);
    assert_eq!(store.job("a").await.unwrap(), before);
    assert_eq!(store.zones().await.unwrap().len(), 1);
    assert_eq!(start(&store, &job, 60).await, Accepted::Duplicate);
    assert_eq!(start(&store, &job, 120).await, Accepted::New);
}

#[tokio::test]
async fn a_person_is_found_by_a_job_a_run_a_zone_or_an_address_alone() {
    let (folder, store) = on_disk();
    let shared = |number: u32| SessionId::new(format!("chat:-{number}"));
    put(&store, &made_by(7, &shared(1), "a")).await;
    with_run(&store, made_by(7, &shared(2), "gone")).await;
    store.change("gone", Box::new(|_| None)).await;
    store.append(&shared(3), chose("chat:7", "Asia/Tokyo"));
    let theirs = ["job:b@chat:-4:7", "chat:7/5", "send:chat:7", "send:chat:@7"];
    for name in theirs.into_iter().chain(["job:7", "hook:7", "send:chat:77", "job:c@chat:77"]) {
        store.append(&SessionId::new(name), checkpoint(None));
    }
    with_run(&store, made_by(77, &shared(5), "others")).await;
    store.append(&shared(5), chose("chat:77", "Asia/Tokyo"));
    store.close().await;

    let reader = Reader::open(folder.path()).unwrap();
    let found =
        ["chat:-1", "chat:-2", "chat:-3", "chat:-4:7", "chat:7/5", "send:chat:7", "send:chat:@7"];
    for platform in [None, Some("chat")] {
        assert_eq!(reader.sessions_of(platform, "7").unwrap(), found.map(SessionId::new));
    }
    assert_eq!(reader.sessions_of(Some("job"), "7").unwrap(), []);
    let expected = Belongings {
        jobs: vec!["others".into()],
        zones: vec!["chat:77".into()],
        ..Belongings::default()
    };
    assert_eq!(reader.belongings(&shared(5)).unwrap(), expected);
    assert_eq!(reader.sessions_named("job:gone").unwrap(), [SessionId::new("job:gone@chat:-2")]);
}
