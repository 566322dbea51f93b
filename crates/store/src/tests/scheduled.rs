//! Jobs and their entries, for the tests of each subject that has any.

pub(super) use turngate_gateway::ports::{JobStore, WhichJobs};
pub(super) use turngate_gateway::types::Job;
use turngate_gateway::types::{
    Cause, EndingKind, HookCall, JobSpec, Maker, Move, Occasion, Report, Requester, Run, Schedule,
    Task, Timing,
};

use super::*;

pub(super) fn place() -> Place {
    Place { platform: "chat".into(), chat: Id::new(1), topic: None }
}

/// A job in the file that is due every minute, first at second 60.
pub(super) fn job(name: &str) -> Job {
    let timing = Timing::every(Duration::from_mins(1)).unwrap();
    let schedule = Schedule { timing, zone: "UTC".into(), written_at: None };
    let task = Task::Say(format!("the words of {name}."));
    Job::new(name.into(), JobSpec { schedule, to: place(), task, watch: None }, None, second(0))
}

pub(super) fn made_by(user: u32, conversation: &SessionId, name: &str) -> Job {
    let (user, membership) = (Id::new(user), Arc::default());
    let person = Requester { user, name: "Ann".into(), place: place(), is_dm: true, membership };
    let mut job = job(name);
    job.maker =
        Some(Maker { person: person.into(), conversation: conversation.clone(), taint: None });
    job
}

pub(super) async fn put(store: &Store, job: &Job) {
    let new = job.clone();
    store.change(&job.name, Box::new(move |_| Some(new.clone()))).await;
}

/// In one commit.
pub(super) async fn put_all(store: &Store, jobs: impl Iterator<Item = Job> + Send + 'static) {
    let put = |db: &Connection| {
        let db = db.unchecked_transaction()?;
        for job in jobs {
            let name = job.name.clone();
            crate::jobs::change(&db, &name, &(Box::new(move |_| Some(job.clone())) as _))?;
        }
        db.commit()
    };
    store.query(put).await.unwrap();
}

pub(super) async fn names(store: &Store, which: WhichJobs, limit: usize) -> Vec<String> {
    store.jobs(which, limit).await.unwrap().into_iter().map(|job| job.name).collect()
}

fn triggered(turn: i64, cause: Cause) -> Entry {
    let occasion = Occasion { cause, place: place(), at: second(0), zone: None };
    entry(turn, Event::Triggered(occasion.into()))
}

/// The run that is due at second `due`, which is its turn's id too. Without one, the operator's.
pub(super) fn run_of(job: &Job, due: impl Into<Option<i64>>) -> Entry {
    let due = due.into();
    let moves = due.map(|due| Move { from: second(due), to: Some(second(due + 60)) });
    let (task, maker) = (job.spec.task.clone(), job.maker.clone());
    let run = Run { job: job.name.clone(), task, watch: None, maker, moves };
    triggered(due.unwrap_or(1), Cause::Run(run))
}

pub(super) async fn start(store: &Store, job: &Job, due: impl Into<Option<i64>>) -> Accepted {
    store.accept(&job.session(), vec![run_of(job, due)]).await
}

pub(super) async fn call_hook(store: &Store, hook: &str, key: Option<&str>, at: i64) -> Accepted {
    let call =
        HookCall { hook: hook.into(), key: key.map(Into::into), prompt: None, body: "b".into() };
    store.accept(&SessionId::of_hook(hook), vec![dated(at, triggered(1, Cause::Hook(call)))]).await
}

pub(super) fn ended(turn: i64, ending: EndingKind) -> Entry {
    entry(turn, Event::Ended { ending, limit: None, parts: Vec::new(), report: None })
}

pub(super) fn reported(turn: i64, audiences: &[&str], text: &str) -> Entry {
    let audiences = audiences.iter().map(|&it| it.into()).collect();
    let report = Some(Box::new(Report {
        audiences,
        source: "a job".into(),
        text: text.into(),
        taint: None,
    }));
    entry(
        turn,
        Event::Ended { ending: EndingKind::Answered, limit: None, parts: Vec::new(), report },
    )
}

pub(super) async fn heard(store: &Store, audience: &str) -> Vec<String> {
    let reports = store.reports(vec![audience.into()], None, 9).await.unwrap();
    reports.into_iter().map(|(_, report)| report.text.to_string()).collect()
}

pub(super) fn chose(person: &str, zone: &str) -> Entry {
    entry(None, Event::ZoneChosen { person: person.into(), zone: zone.into() })
}

pub(super) async fn reopened(folder: &Path, store: Store) -> Store {
    store.close().await;
    Store::open(folder).unwrap()
}
