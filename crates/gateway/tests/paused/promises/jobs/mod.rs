//! Promise 9: what was scheduled happens once, or the chat is told that it did not.
//!
//! The checker keeps a table of its own. From the real one it learns only that a job was made, changed
//! or removed, and it wants a cause for each of those (`changes`). It works out every due time itself
//! (`due`), and wants a run for it in time, with an ending that fits (`runs`).

mod changes;
mod due;
mod runs;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use turngate_gateway::types::{EndingKind, Job, Settings, TurnId};

use super::SLACK;
use super::periods::{Period, gaps, length};
use super::run::Run;
use super::waits::FAREWELL;
use crate::world::{Seen, secs};

/// A clock that has jumped is noticed within this time.
const LOOK_EVERY: Duration = Duration::from_secs(30);
const MAX_FAILURES: u32 = 5;

struct Table<'r, 'a> {
    run: &'r Run<'a>,
    jobs: BTreeMap<&'a str, Expected<'a>>,
    /// The calls of `schedule` that have made their job.
    spent_calls: HashSet<usize>,
    /// When the scheduler could not have acted.
    excused: Vec<Period>,
    /// Since which event the table has differed from the file.
    differs_since: Option<usize>,
}

/// A result, by its query and the number of times that it has changed.
type Watched<'a> = (&'a str, u64);

struct Expected<'a> {
    /// As it was last changed. Its schedule's state is not read from there.
    defined: &'a Job,
    /// The number of that change.
    changed: usize,
    next: Option<Timestamp>,
    /// Up to this event it has been started in time.
    checked: usize,
    has_run: HashSet<Timestamp>,
    latest_run: Option<TurnId>,
    is_paused: bool,
    failures: u32,
    /// The last run that counts, and the failures in a row before it.
    last: Option<(TurnId, EndingKind, u32)>,
    /// The watch's result as of the last run that did not fail, and as it was read since.
    watched: Option<Watched<'a>>,
    newly_watched: Option<Watched<'a>>,
    /// What it goes back to if the chat refuses the last report.
    watched_before: Option<Watched<'a>>,
}

impl Run<'_> {
    pub(super) fn what_is_due_runs_once(&self) {
        let mut table = Table {
            run: self,
            jobs: BTreeMap::new(),
            spent_calls: HashSet::new(),
            excused: self.when_the_scheduler_could_not_act(),
            differs_since: None,
        };
        for (number, seen) in self.numbered() {
            table.add(number, seen);
        }
        table.check_on_time(self.events.len() - 1);
        table.check_follows_the_file(self.events.len() - 1, None);
    }

    fn when_the_scheduler_could_not_act(&self) -> Vec<Period> {
        let mut periods: Vec<_> = self.disk_waits().collect();
        let mut stopped = None;
        for (number, (at, seen)) in self.events.iter().enumerate() {
            match seen {
                Seen::Shutdown | Seen::SchedulerStopped | Seen::Killed => {
                    stopped.get_or_insert(*at);
                }
                Seen::Boot => periods.extend(stopped.take().map(|since| since..*at)),
                Seen::ClockSet(_) if self.clock_jump(number).is_positive() => {
                    periods.push(*at..*at + LOOK_EVERY);
                }
                _ => {}
            }
            // It waits for each run to be stored, and so for a job's session that is being erased.
            if matches!(seen, Seen::Forgotten(session) if session.job().is_some()) {
                periods.push(at.saturating_sub(FAREWELL + secs(1))..*at);
            }
        }
        periods.extend(stopped.map(|since| since..Duration::MAX));
        periods
    }
}

impl<'a> Table<'_, 'a> {
    fn add(&mut self, number: usize, seen: &'a Seen) {
        match seen {
            Seen::ClockSet(_) => self.check_on_time(number),
            Seen::Configured(settings) => self.check_follows_the_file(number, Some(settings)),
            Seen::JobChanged(name, job) => {
                self.check_on_time(number);
                self.change(number, name, job.as_deref());
                self.check_follows_the_file(number, Some(self.run.settings(number)));
            }
            Seen::Forgotten(session) => {
                self.check_on_time(number);
                self.jobs.retain(|_, job| {
                    job.defined.maker.as_ref().is_none_or(|it| it.conversation != *session)
                });
            }
            Seen::Stored(session, entry) => match (session.job(), entry.turn) {
                (Some(name), Some(turn)) if Job::is_changed_by(&entry.event) => {
                    self.check_on_time(number);
                    self.add_entry(number, name, turn, &entry.event);
                }
                (None, Some(turn)) => self.check_is_made_if_said_so(turn, &entry.event),
                _ => {}
            },
            _ => {}
        }
    }

    /// Up to just before that event, no job has been due for long without a run.
    fn check_on_time(&mut self, number: usize) {
        for (name, job) in &mut self.jobs {
            let since = std::mem::replace(&mut job.checked, number);
            let Some(due) = job.next.filter(|_| !job.is_paused) else { continue };
            let until_due = due.duration_since(self.run.wall_clock(since));
            let from = self.run.time(since) + Duration::try_from(until_due).unwrap_or_default();
            let overdue = from..self.run.time(number);
            assert!(
                is_brief(&overdue, &self.excused),
                "promise 9: {name} was due at {due}, and had no run during {overdue:?}"
            );
        }
    }

    /// `file` is none at the end of the transcript.
    fn check_follows_the_file(&mut self, number: usize, file: Option<&Settings>) {
        if let Some(since) = self.differs_since.take() {
            let differed = self.run.period(&(since..number));
            let in_time = is_brief(&differed, &self.excused);
            assert!(in_time, "promise 9: the jobs were not the file's during {differed:?}");
        }
        let Some(file) = file else { return };
        let stored = self.jobs.values().map(|job| job.defined).filter(|job| job.maker.is_none());
        let stored = stored.map(|job| (&job.name, &job.spec));
        if !stored.eq(file.jobs.iter().map(|(name, job)| (name, &job.spec))) {
            self.differs_since = Some(number);
        }
    }
}

impl Expected<'_> {
    fn count_failure(&mut self) {
        self.failures += 1;
        self.is_paused |= self.failures >= MAX_FAILURES;
    }
}

fn is_brief(period: &Period, excused: &[Period]) -> bool {
    length(period) <= SLACK
        || gaps(period, excused.iter().cloned()).iter().all(|it| length(it) <= SLACK)
}
