//! A job as it is stored: what it does and when, and how its runs have gone.
//!
//! The second half follows from the entries of the job's session, through [`Job::apply`]. The store
//! applies each in the transaction that writes it, so a run and its effect on the job are never apart.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Arguments, Cause, EndingKind, Entry, Event, Move, Place, Requester, Run, Schedule, SendOutcome,
    SessionId, Taint, Timing, TurnId,
};
use crate::util::clock::{MAX_CLOCK_STEP, between};

/// This many failures in a row pause a job.
pub const MAX_FAILURES: u32 = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// Its key in the file, or a random id if it was made in chat.
    pub name: String,
    pub spec: JobSpec,
    /// None for a job in the file.
    pub maker: Option<Maker>,
    /// None once no run is left to start.
    pub next: Option<Timestamp>,
    /// What the clock said when `next` was set. A clock that says less has been set back.
    pub scheduled_at: Timestamp,
    pub is_paused: bool,
    pub last: Option<LastRun>,
    /// The run that was stored last. Until it has ended, the job is needed.
    #[serde(default)]
    latest_run: Option<TurnId>,
    /// The digest of the watched result, as of the last run that did not fail.
    pub(crate) watched: Option<String>,
    /// The digest that the latest run has read. If that run fails, the next finds the change again.
    newly_watched: Option<String>,
    /// What `watched` goes back to if the chat refuses the last report.
    watched_before: Option<String>,
    /// Read it through [`Job::failures_in_a_row`].
    failures: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    pub schedule: Schedule,
    pub to: Place,
    pub task: Task,
    pub watch: Option<Watch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Post this Markdown, and ask no model.
    Say(String),
    Prompt(String),
}

/// A read whose result has to change before a run does its task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub tool: String,
    pub arguments: Arguments,
}

/// Who made a job in chat, and in which conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Maker {
    pub person: Arc<Requester>,
    pub conversation: SessionId,
    /// The untrusted text that the model had read when it made the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taint: Option<Taint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastRun {
    pub turn: TurnId,
    pub ended_at: Timestamp,
    pub outcome: RunOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    /// Its report is posted, or on its way.
    Reported,
    Quiet,
    /// It was too late to run, and the chat is told.
    Missed,
    Failed,
    /// The chat would not take its report.
    Undelivered,
}

impl RunOutcome {
    pub fn label(self) -> &'static str {
        match self {
            Self::Reported => "reported",
            Self::Quiet => "quiet",
            Self::Missed => "missed",
            Self::Failed => "failed",
            Self::Undelivered => "undelivered",
        }
    }
}

impl Task {
    pub fn text(&self) -> &str {
        let (Self::Say(text) | Self::Prompt(text)) = self;
        text
    }
}

impl Job {
    pub fn new(name: String, spec: JobSpec, maker: Option<Maker>, now: Timestamp) -> Self {
        Self {
            name,
            // A zone that cannot be read makes the job due at once, and so gets it reported.
            next: spec.schedule.first(now).unwrap_or(Some(now)),
            spec,
            maker,
            scheduled_at: now,
            is_paused: false,
            last: None,
            latest_run: None,
            watched: None,
            newly_watched: None,
            watched_before: None,
            failures: 0,
        }
    }

    /// The session of its runs.
    pub fn session(&self) -> SessionId {
        SessionId::of_job(&self.name, self.maker.as_ref().map(|maker| &maker.conversation))
    }

    /// `person` is a [`Requester::key`].
    pub fn is_made_by(&self, person: &str) -> bool {
        self.maker.as_ref().is_some_and(|maker| maker.person.key() == person)
    }

    /// When the scheduler has to act on it. None while it is paused.
    pub fn due(&self) -> Option<Timestamp> {
        self.next.filter(|_| !self.is_paused)
    }

    /// A report ends the row of failures only if the chat takes it, so the count is kept until the
    /// next run.
    pub fn failures_in_a_row(&self) -> u32 {
        if self.last_outcome() == Some(RunOutcome::Reported) { 0 } else { self.failures }
    }

    /// Whether it has paused itself. Any other pause is the operator's.
    pub(crate) fn is_paused_for_failing(&self) -> bool {
        self.is_paused && self.failures_in_a_row() >= MAX_FAILURES
    }

    pub(crate) fn last_outcome(&self) -> Option<RunOutcome> {
        self.last.map(|last| last.outcome)
    }

    /// Whether `run` may be stored. A second copy may not, since the first has moved the job on.
    pub fn admits(&self, run: &Run) -> bool {
        run.moves.is_none_or(|moves| self.due() == Some(moves.from))
    }

    /// Whether [`Self::apply`] has any use for this event of a job's session.
    pub fn is_changed_by(event: &Event) -> bool {
        matches!(
            event,
            Event::Triggered(_)
                | Event::Watched { .. }
                | Event::Ended { .. }
                | Event::SendEnded { outcome: SendOutcome::Abandoned, .. }
        )
    }

    /// The job after one entry of its session. None if it was made in chat and has had its last run.
    #[must_use]
    pub fn apply(mut self, entry: &Entry) -> Option<Self> {
        match (&entry.event, entry.turn) {
            (Event::Triggered(occasion), turn) => {
                self.latest_run = turn;
                if let Cause::Run(Run { moves: Some(moves), .. }) = occasion.cause {
                    self.move_on(moves.to, entry.at);
                }
            }
            (Event::Watched { digest, .. }, _) => self.newly_watched = Some(digest.clone()),
            (Event::Ended { ending, .. }, Some(turn)) => {
                let outcome = match ending {
                    EndingKind::Answered => RunOutcome::Reported,
                    EndingKind::Quiet => RunOutcome::Quiet,
                    EndingKind::Missed => RunOutcome::Missed,
                    EndingKind::Failed => RunOutcome::Failed,
                    _ => return Some(self),
                };
                self.end_run(LastRun { turn, ended_at: entry.at, outcome });
                if self.is_spent() && self.latest_run == Some(turn) {
                    return None;
                }
            }
            (Event::SendEnded { outcome: SendOutcome::Abandoned, .. }, turn) => {
                if let Some(last) = &mut self.last
                    && Some(last.turn) == turn
                    && last.outcome == RunOutcome::Reported
                {
                    last.outcome = RunOutcome::Undelivered;
                    self.watched = self.watched_before.take();
                    // This pauses nothing, since nobody would be told. The next run does that.
                    self.failures = self.failures.saturating_add(1);
                }
            }
            _ => {}
        }
        Some(self)
    }

    fn move_on(&mut self, next: Option<Timestamp>, now: Timestamp) {
        self.next = next;
        self.scheduled_at = now;
    }

    /// The job after a run that its session could not even store, which counts as a failure.
    pub(crate) fn without_run(mut self, moves: Move, now: Timestamp) -> Option<Self> {
        if self.due() == Some(moves.from) {
            self.move_on(moves.to, now);
            self.failures = self.failures_in_a_row();
            self.last = None;
            self.count_failure();
            if self.is_spent() {
                return None;
            }
        }
        Some(self)
    }

    /// A job in the file stays after its last run, so that a reload does not make it anew.
    fn is_spent(&self) -> bool {
        self.next.is_none() && self.maker.is_some()
    }

    fn end_run(&mut self, run: LastRun) {
        self.failures = self.failures_in_a_row();
        self.last = Some(run);
        let newly_watched = self.newly_watched.take();
        match run.outcome {
            RunOutcome::Failed => return self.count_failure(),
            RunOutcome::Missed => return,
            RunOutcome::Quiet => self.failures = 0,
            RunOutcome::Reported | RunOutcome::Undelivered => {}
        }
        self.watched_before = self.watched.take();
        self.watched = newly_watched.or_else(|| self.watched_before.clone());
    }

    fn count_failure(&mut self) {
        self.failures = self.failures.saturating_add(1);
        self.is_paused |= self.failures >= MAX_FAILURES;
    }

    /// What fell due during the pause is let go, unless it is the job's only run.
    pub(crate) fn resume(&mut self, now: Timestamp) {
        if std::mem::take(&mut self.is_paused) {
            self.failures = 0;
            self.last.take_if(|last| last.outcome == RunOutcome::Failed);
            if self.next.is_some_and(|next| next <= now) {
                self.move_on(self.spec.schedule.first(now).unwrap_or(self.next), now);
            }
            self.follow_clock_back(now);
        }
    }

    /// Takes a changed definition from the file. What has not changed keeps its state.
    pub(crate) fn redefine(&mut self, spec: JobSpec, now: Timestamp) {
        let old = std::mem::replace(&mut self.spec, spec);
        let Schedule { timing, zone, written_at } = &self.spec.schedule;
        let zone_matters = matches!(timing, Timing::Cron(_));
        // A local time that has had its run is another past moment in another zone.
        let stays_over = self.next.is_none()
            && written_at.is_some()
            && *written_at == old.schedule.written_at
            && matches!(timing, Timing::At(at) if *at <= now);
        let has_changed =
            *timing != old.schedule.timing || (zone_matters && *zone != old.schedule.zone);
        if has_changed && !stays_over {
            let now = self.scheduled_at.max(now).min(now + MAX_CLOCK_STEP);
            self.move_on(self.spec.schedule.first(now).unwrap_or(Some(now)), now);
        }
        if self.spec.watch != old.watch {
            self.watched = None;
            self.newly_watched = None;
            self.watched_before = None;
        }
    }

    /// The clock has been set back to `now`. An interval goes on from there, unless it is due sooner.
    /// A cron line waits for its time, unless the clock was so wrong that the wait would look like a
    /// job that has died.
    pub(crate) fn follow_clock_back(&mut self, now: Timestamp) {
        let is_reset = match self.spec.schedule.timing {
            Timing::At(_) => false,
            Timing::Every(_) => self.scheduled_at > now,
            Timing::Cron(_) => between(now, self.scheduled_at) > MAX_CLOCK_STEP,
        };
        if is_reset && let Ok(next) = self.spec.schedule.first(now) {
            self.move_on(next.min(self.next), now);
        }
    }
}
