//! One timer over the table of jobs. It holds only the next due time, so an idle job costs nothing.
//!
//! It never moves a job on itself. It submits a run that names the move, and the journal stores both
//! in one transaction, or neither if the job has moved since. So no crash doubles or loses a run.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tracing::{error, info};

use super::Gateway;
use crate::delivery::wording;
use crate::ports::{Unreadable, WhichJobs};
use crate::session::{Receipt, Services};
use crate::types::{Cause, Job, JobSettings, JobSpec, Move, Occasion, Run, Settings, Zone};
use crate::util::clock::between;

/// Timers count neither a host's sleep nor a jump of its clock, so the clock is read this often.
const LOOK_EVERY: Duration = Duration::from_secs(30);
/// A clock that loses less than this against the timers is only being adjusted.
const CLOCK_SLACK: Duration = Duration::from_secs(1);
/// The wait after a pass that could start none of the runs that were due.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// How many runs are stored together, and so how many a person's message can find ahead of it.
const BATCH: usize = 32;

struct Scheduler<'a> {
    gateway: &'a Gateway,
    /// The settings whose jobs the table has.
    defined: Option<Arc<Settings>>,
    /// Both clocks, as they were last read.
    last_reading: (Timestamp, Instant),
    /// True at the start too, since the clock may have been set back while we were down.
    is_clock_set_back: bool,
}

impl Gateway {
    /// Starts the runs that fall due, for as long as it is polled.
    pub async fn run_scheduler(&self) -> Infallible {
        let services = &self.services;
        let mut reloads = services.settings.reloads();
        let last_reading = (services.clock.now(), Instant::now());
        let mut scheduler =
            Scheduler { gateway: self, defined: None, last_reading, is_clock_set_back: true };
        loop {
            let next_due = match scheduler.pass().await {
                Ok(next_due) => next_due,
                Err(unreadable) => {
                    error!("no job can run: {unreadable}");
                    sleep(LOOK_EVERY).await;
                    continue;
                }
            };
            tokio::select! {
                biased;
                _ = reloads.changed() => {}
                () = services.jobs.on_change.notified() => {}
                () = scheduler.wait_until(next_due), if next_due.is_some() => {}
            }
        }
    }
}

impl Scheduler<'_> {
    /// Starts one batch of the runs that are due, and returns when to look again.
    async fn pass(&mut self) -> Result<Option<Timestamp>, Unreadable> {
        let jobs = &self.gateway.services.jobs;
        let now = self.read_clock();
        if self.is_clock_set_back {
            self.follow_clock_back(now).await?;
        }
        self.define_file_jobs(now).await?;
        let due = jobs.store.jobs(WhichJobs::DueBy(now), BATCH).await?;
        let has_moved = join_all(due.iter().map(|job| self.start(job, now))).await.contains(&true);
        let summary = jobs.store.summary().await?;
        *jobs.summary.lock() = summary;
        let is_stuck = |next| next <= now && !has_moved;
        Ok(summary.next_due.map(|next| if is_stuck(next) { now + RETRY_AFTER } else { next }))
    }

    fn read_clock(&mut self) -> Timestamp {
        let now = self.gateway.services.clock.now();
        let (then, instant) = std::mem::replace(&mut self.last_reading, (now, Instant::now()));
        self.is_clock_set_back |= between(now, then + instant.elapsed()) > CLOCK_SLACK;
        now
    }

    async fn wait_until(&mut self, due: Option<Timestamp>) {
        let due = due.unwrap_or(Timestamp::MAX);
        loop {
            let now = self.read_clock();
            if now >= due || self.is_clock_set_back {
                return;
            }
            sleep(between(now, due).min(LOOK_EVERY)).await;
        }
    }

    async fn follow_clock_back(&mut self, now: Timestamp) -> Result<(), Unreadable> {
        let jobs = &self.gateway.services.jobs;
        let ahead = jobs.store.jobs(WhichJobs::ScheduledAfter(now), usize::MAX).await?;
        // A job that was made while the disk kept us waiting is not ahead of the clock.
        let now = self.gateway.services.clock.now();
        join_all(ahead.iter().map(|it| jobs.edit(&it.name, move |job| job.follow_clock_back(now))))
            .await;
        self.is_clock_set_back = false;
        Ok(())
    }

    /// Brings the table in line with the file.
    async fn define_file_jobs(&mut self, now: Timestamp) -> Result<(), Unreadable> {
        let jobs = &self.gateway.services.jobs;
        let settings = self.gateway.settings();
        if self.defined.as_ref().is_some_and(|defined| Arc::ptr_eq(defined, &settings)) {
            return Ok(());
        }
        let stored = jobs.store.jobs(WhichJobs::InFile, usize::MAX).await?;
        let removed = stored.iter().filter(|job| !settings.jobs.contains_key(&job.name));
        join_all(removed.map(|job| jobs.remove(&job.name))).await;
        let is_stored = |name: &String, spec: &JobSpec| {
            let found = stored.binary_search_by(|job| job.name.cmp(name));
            found.is_ok_and(|at| stored[at].spec == *spec)
        };
        let changed = settings.jobs.iter().filter(|(name, it)| !is_stored(name, &it.spec));
        join_all(
            changed.map(|(name, it)| jobs.change(name, define(name.clone(), it.clone(), now))),
        )
        .await;
        self.defined = Some(settings);
        Ok(())
    }

    /// Starts one run for all the times that have come. Returns whether the job has moved on.
    async fn start(&self, job: &Job, now: Timestamp) -> bool {
        let Some(from) = job.due() else { return false };
        let schedule = &job.spec.schedule;
        let times = schedule.latest(from, now).and_then(|due| {
            // Whatever summer time does to the times between, the next is still to come.
            let mut next = schedule.after(due)?;
            while let Some(passed) = next.filter(|next| *next <= now) {
                next = schedule.after(passed)?;
            }
            Ok((due, next))
        });
        let (due, to) = match times {
            Ok(times) => times,
            Err(cause) => return self.pause(job, &cause).await,
        };
        if due != from {
            info!(job = job.name, since = %from, "the runs that were missed become one");
        }
        let moves = Move { from, to };
        let receipt =
            self.gateway.submit_occasion(&job.session(), run_of(job, due, Some(moves))).await;
        if matches!(receipt, Ok(Receipt::Refused)) {
            error!(job = job.name, "a run could not be stored, which counts as a failure");
            self.skip(job, moves, now).await;
        }
        matches!(receipt, Ok(Receipt::Stored(_) | Receipt::Refused))
    }

    /// Moves the job past a run that its session has refused, of which the chat has been told.
    async fn skip(&self, job: &Job, moves: Move, now: Timestamp) {
        let Services { jobs, notices, .. } = &*self.gateway.services;
        let skip = move |job: Option<Job>| job?.without_run(moves, now);
        let was = jobs.change(&job.name, skip).await.filter(|was| !was.is_paused);
        if skip(was).is_some_and(|job| job.is_paused) {
            let text = wording::paused_for_failing(&job.name, job.maker.is_some());
            notices.post(job.spec.to.clone(), None, &text);
        }
    }

    async fn pause(&self, job: &Job, cause: &str) -> bool {
        error!(job = job.name, "paused, since its next time cannot be worked out: {cause}");
        _ = self.gateway.send(job.spec.to.clone(), wording::paused_for(&job.name, cause)).await;
        self.gateway.services.jobs.edit(&job.name, |job| job.is_paused = true).await;
        true
    }
}

fn define(
    name: String,
    written: JobSettings,
    now: Timestamp,
) -> impl Fn(Option<Job>) -> Option<Job> {
    let JobSettings { spec, start_paused, .. } = written;
    move |stored| {
        let Some(mut job) = stored.filter(|job| job.maker.is_none()) else {
            let mut job = Job::new(name.clone(), spec.clone(), None, now);
            job.is_paused = start_paused;
            return Some(job);
        };
        job.redefine(spec.clone(), now);
        Some(job)
    }
}

pub(super) fn run_of(job: &Job, due: Timestamp, moves: Option<Move>) -> Occasion {
    let JobSpec { schedule, to, task, watch } = job.spec.clone();
    let run = Run { job: job.name.clone(), task, watch, maker: job.maker.clone(), moves };
    let zone = Zone::named(&schedule.zone).unwrap_or_default().offset_at(due);
    Occasion { cause: Cause::Run(run), place: to, at: due, zone }
}
