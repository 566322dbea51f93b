//! Speaking first: what idle jobs cost, many reminders at once, and a hook's acknowledgement.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::sleep;
use turngate_gateway::ports::JobStore;
use turngate_gateway::types::{
    Id, Job, JobSpec, Maker, Place, Requester, Schedule, SessionId, Task, Timing,
};
use turngate_store::Store;
use turngate_tests::log::PATIENCE;
use turngate_tests::{
    Answer, FakeChat, FakeModel, FakeTelegram, Person, Probe, Room, Shown, client,
};

use crate::cost::{millis, percentile};
use crate::stage::{Stage, answer};

const STORED: u64 = 10_000;
const IDLE_FOR: Duration = Duration::from_mins(1);
/// For spare threads to end, which would take their CPU time out of the count.
const SETTLING: Duration = Duration::from_secs(20);

const REMINDERS: u64 = 1000;
/// These are in one group. The rest are in DMs, two in each.
const IN_GROUP: u64 = 20;
/// Long enough to store the reminders, and to start again.
const DUE_IN: Duration = Duration::from_secs(10);
const REMINDER: &str = "reminder";
/// The first of those who only say hello, each once.
const BYSTANDERS: u64 = 100_000;
const BYSTANDER_GAP: Duration = Duration::from_millis(500);

const HOOK_CALLS: usize = 1000;
const HOOK_TOKEN: &str = "hook-token-5be0c7d1";
/// Between calls, so that each meets an idle gateway.
const LULL: Duration = Duration::from_millis(20);

pub(crate) async fn idle() {
    let ([rss, heap, cpu], [rss_with, heap_with, cpu_with]) =
        tokio::join!(idle_with(0), idle_with(STORED));
    println!("\njobs, idle for {IDLE_FOR:?}      RSS, MB  heap, MB  CPU, ms");
    println!("  {:<22}{rss:>8.2}  {heap:>8.2}  {cpu:>7.2}", "none");
    let label = format!("{STORED} made in chat");
    println!("  {label:<22}{rss_with:>8.2}  {heap_with:>8.2}  {cpu_with:>7.2}");
}

/// Its RSS and heap at the end, and the CPU time that it used.
async fn idle_with(count: u64) -> [f64; 3] {
    let tomorrow = Timestamp::now() + Duration::from_hours(24);
    let job = |number: u64| {
        let person = Person(1 + number / 10);
        let timing = Timing::every(Duration::from_hours(24)).expect("an interval");
        let mut job = reminder::<FakeTelegram>(number, person, Room::Direct(person), timing);
        job.next = Some(tomorrow + Duration::from_secs(number));
        job
    };
    let stage = stage_with::<FakeTelegram>(|| (0..count).map(job).collect()).await;
    // A turn beforehand, so that both have mapped the same code.
    stage.ask(BYSTANDERS, "hello").await;
    sleep(SETTLING).await;
    let (process, before) = (stage.process(), stage.process().cpu());
    sleep(IDLE_FOR).await;
    let cpu = process.cpu().checked_sub(before).expect("no thread to have ended");
    let used = [process.rss_mb(), process.heap_mb(), millis(cpu)];
    let listed = stage.scene.gateway.data("jobs").await;
    assert_eq!(listed.as_array().map(|jobs| jobs.len() as u64), Some(count));
    stage.end().await;
    used
}

pub(crate) async fn burst<C: FakeChat>() {
    let mut due = Instant::now();
    let stage = stage_with::<C>(|| {
        due = Instant::now() + DUE_IN;
        let at = Timestamp::from_millisecond((Timestamp::now() + DUE_IN).as_millisecond());
        let timing = Timing::At(at.expect("a time"));
        let job = |number| reminder::<C>(number, maker_of(number), room_of(number), timing.clone());
        (0..REMINDERS).map(job).collect()
    })
    .await;
    let (record, mut replies) = (stage.record(), Vec::new());
    assert!(Instant::now() < due, "the reminders were due before the gateway was ready");
    tokio::time::sleep_until(due.into()).await;
    let mut arrived = 0;
    while arrived < REMINDERS {
        replies.push(stage.ask(BYSTANDERS + replies.len() as u64, "hello").await);
        // The first few come while the runs are being stored, and that is soon over.
        sleep(if replies.len() < 10 { BYSTANDER_GAP / 10 } else { BYSTANDER_GAP }).await;
        let arrivals = reminders_in(&record.all());
        arrived = arrivals.len() as u64;
        let last_arrival = arrivals.last().map_or(due, |(at, ..)| *at);
        assert!(last_arrival.elapsed() < PATIENCE, "only {arrived} reminders came");
    }
    let peak_rss = stage.process().peak_rss_mb();
    stage.end().await;

    let (shown, second) = (record.all(), Duration::from_secs(1));
    let (arrivals, mut numbers, mut by_room) =
        (reminders_in(&shown), BTreeSet::new(), HashMap::<_, Vec<_>>::new());
    for (at, room, number) in &arrivals {
        assert!(numbers.insert(number), "reminder {number} came twice");
        assert_eq!(*room, room_of(*number), "reminder {number} went astray");
        by_room.entry(*room).or_default().push(*at);
    }
    let all_reminders: Vec<_> = arrivals.iter().map(|(at, ..)| *at).collect();
    let all_requests: Vec<_> = shown.iter().map(|(at, _)| *at).collect();
    let in_one_chat = by_room.values().map(|times| peak(times, second)).max().unwrap_or(0);
    let in_group = peak(&by_room[&Room::Group], Duration::from_mins(1));
    let last = |in_group: bool| {
        let last = arrivals.iter().rfind(|(_, room, _)| (*room == Room::Group) == in_group);
        last.map_or(0.0, |(at, ..)| (*at - due).as_secs_f64())
    };
    let (p50, worst) = (percentile(&mut replies, 50), percentile(&mut replies, 100));
    println!("\njobs, {}: {REMINDERS} reminders due at once, each delivered once", C::PLATFORM);
    println!("  due to the last in DMs / in the group  {:.1} / {:.1} s", last(false), last(true));
    println!("  most reminders in a second             {}", peak(&all_reminders, second));
    println!("  the same, with answers and typing      {}", peak(&all_requests, second));
    println!("  most in one chat, in a second          {in_one_chat}");
    println!("  most in the group, in a minute         {in_group}");
    println!("  a reply meanwhile, p50 / worst of {:<4} {p50:.1} / {worst:.1} ms", replies.len());
    println!("  peak RSS                               {peak_rss:.1} MB");
}

fn maker_of(number: u64) -> Person {
    Person(1 + number / 2)
}

fn room_of(number: u64) -> Room {
    if number.is_multiple_of(REMINDERS / IN_GROUP) {
        Room::Group
    } else {
        Room::Direct(maker_of(number))
    }
}

fn reminders_in(shown: &[(Instant, Shown)]) -> Vec<(Instant, Room, u64)> {
    let read = |(at, shown): &(Instant, Shown)| {
        let Shown::Post { room, text } = shown else { return None };
        Some((*at, *room, text.rsplit_once(REMINDER)?.1.trim().parse().ok()?))
    };
    shown.iter().filter_map(read).collect()
}

/// The most of `times`, which are in order, in any `window`.
fn peak(times: &[Instant], window: Duration) -> usize {
    let from = |first: usize| times[first..].partition_point(|at| *at < times[first] + window);
    (0..times.len()).map(from).max().unwrap_or(0)
}

/// Each call comes on a new connection, with a key, and starts a turn that has nothing to report.
pub(crate) async fn hooks() {
    let hook = json!({ "token": HOOK_TOKEN, "to": "telegram:1", "prompt": "Find the cause." });
    let settings = json!({ "http": { "listen": "127.0.0.1:0", "hooks": { "alerts": hook } } });
    let model = FakeModel::start(|_| Answer::call("nothing_to_report", json!({})));
    let stage = Stage::<FakeTelegram>::start(model, settings).await;
    let url = format!("http://{}/hooks/alerts", Probe::of(&stage.scene.gateway).await.address);
    let sender = client().pool_max_idle_per_host(0).build().expect("a client");
    let body = json!({ "status": "firing", "description": "x".repeat(2000) });
    let mut times = Vec::new();
    for call in 0..HOOK_CALLS {
        let request = sender.post(&url).bearer_auth(HOOK_TOKEN).header("Idempotency-Key", call);
        let began = Instant::now();
        let response = request.json(&body).send().await.expect("a response");
        times.push(began.elapsed());
        assert_eq!(response.status(), 202, "call {call}");
        stage.scene.model.requests.nth(call).await;
        sleep(LULL).await;
    }
    let (p50, p99) = (percentile(&mut times, 50), percentile(&mut times, 99));
    println!("\njobs, hooks: {HOOK_CALLS} calls of 2 kB, each asking the model once");
    println!("  request to 202, p50 / p99  {p50:.2} / {p99:.2} ms");
    assert_eq!(stage.scene.model.requests.count(), HOOK_CALLS);
    stage.end().await;
}

/// A gateway that has started on a data folder with these jobs.
async fn stage_with<C: FakeChat>(jobs: impl FnOnce() -> Vec<Job>) -> Stage<C> {
    let settings = json!({ "schedules": { "who": "everyone" } });
    let mut stage = Stage::<C>::start(FakeModel::start(answer), settings).await;
    assert!(stage.scene.gateway.stop().await.success());
    let store = Store::open(&stage.scene.gateway.folder().join("data")).expect("a journal");
    let add = async |job: Job| {
        let name = job.name.clone();
        store.change(&name, Box::new(move |_| Some(job.clone()))).await;
    };
    // Many at once, so that they share their writes to the disk.
    stream::iter(jobs()).for_each_concurrent(500, add).await;
    store.close().await;
    stage.scene.gateway.start_again();
    stage.scene.chat.connected(2).await;
    stage
}

/// As `schedule` would store it.
fn reminder<C: FakeChat>(number: u64, person: Person, room: Room, timing: Timing) -> Job {
    let to = Place { platform: C::PLATFORM.into(), chat: Id::new(C::chat_id(room)), topic: None };
    let is_dm = room != Room::Group;
    let conversation =
        SessionId::new(if is_dm { to.to_string() } else { format!("{to}:{}", person.0) });
    let (user, name, place) = (Id::new(person.0), person.name(), to.clone());
    let person = Arc::new(Requester { user, name, place, is_dm, membership: Arc::default() });
    let spec = JobSpec {
        schedule: Schedule { timing, zone: "Europe/Berlin".into(), written_at: None },
        to,
        task: Task::Say(format!("Take the bread out of the oven: {REMINDER} {number}")),
        watch: None,
    };
    Job::new(
        format!("job{number:05}"),
        spec,
        Some(Maker { person, conversation, taint: None }),
        Timestamp::now(),
    )
}
