//! A job is made, changed, moved on without a run, or removed only for a cause.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use serde_json::Value;
use turngate_gateway::JobAction;
use turngate_gateway::types::{
    CallIntent, EndingKind, Event, Job, OutcomeKind, SCHEDULE, Timing, TurnId,
};

use super::{Expected, Table, due, is_brief};
use crate::promises::MAX_CLOCK_STEP;
use crate::promises::run::{Run, within};
use crate::world::Seen;

impl<'a> Table<'_, 'a> {
    pub(super) fn change(&mut self, number: usize, name: &'a str, new: Option<&'a Job>) {
        let job = match (self.jobs.remove(name), new) {
            (Some(job), Some(new)) => self.edit(number, job, new),
            (None, Some(new)) => self.make(number, new),
            (Some(job), None) => return self.check_removal(number, &job),
            (None, None) => panic!("promise 9: {name} was kept after its last run"),
        };
        let Job { next, is_paused, .. } = job.defined;
        assert_eq!(*next, job.next, "promise 9: the next time of {name}");
        assert_eq!(*is_paused, job.is_paused, "promise 9: whether {name} is paused");
        self.jobs.insert(name, job);
    }

    fn make(&mut self, number: usize, new: &'a Job) -> Expected<'a> {
        let run = self.run;
        if let Some(maker) = &new.maker {
            let recorded = within(&run.sessions[&maker.conversation].recorded, &run.so_far(number));
            let asked = recorded.iter().rev().any(|(sent, event)| {
                let Seen::Recorded(_, entry) = run.seen(*sent) else { unreachable!() };
                let is_theirs = || {
                    let turn = &run.turns[&entry.turn.unwrap()];
                    turn.author() == Some(&maker.person.user)
                        && turn.chat() == Some(&new.spec.to.chat)
                };
                matches!(event, Event::CallSent { intent, .. } if asks_for(intent, new))
                    && is_theirs()
                    && self.spent_calls.insert(*sent)
            });
            assert!(asked, "promise 9: nobody asked for {}", new.name);
        } else {
            assert!(run.was_in_the_file(new, number), "promise 9: nobody wrote {}", new.name);
        }
        self.check_counts_from_now(number, new);
        let is_paused = new.maker.is_none() && run.was_written_paused(new, number);
        Expected {
            defined: new,
            changed: number,
            next: due::first(&new.spec.schedule, new.scheduled_at),
            checked: number,
            has_run: HashSet::new(),
            latest_run: None,
            is_paused,
            failures: 0,
            last: None,
            watched: None,
            newly_watched: None,
            watched_before: None,
        }
    }

    /// A model that is told that a job was added has added one.
    pub(super) fn check_is_made_if_said_so(&self, turn: TurnId, event: &Event) {
        let Event::CallEnded { call, outcome, .. } = event else { return };
        if outcome.kind == OutcomeKind::Done
            && !outcome.repeat
            && outcome.text.starts_with("Added ")
        {
            let mut recorded = self.run.turns[&turn].recorded.iter();
            let sent = recorded
                .rfind(|it| matches!(it.1, Event::CallSent { call: own, .. } if own == call));
            let is_made = self.spent_calls.contains(&sent.unwrap().0);
            assert!(is_made, "promise 9: {:?} is untrue", outcome.text);
        }
    }

    fn edit(&self, number: usize, mut job: Expected<'a>, new: &'a Job) -> Expected<'a> {
        let (run, old, name) = (self.run, job.defined, &new.name);
        let (was, schedule) = (&old.spec.schedule, &new.spec.schedule);
        assert!(
            new.spec == old.spec || run.was_in_the_file(new, number),
            "promise 9: {name} changed"
        );
        if new.spec.watch != old.spec.watch {
            (job.watched, job.newly_watched, job.watched_before) = (None, None, None);
        }
        let is_resumed =
            job.is_paused && !new.is_paused && run.was_ordered(new, JobAction::Resume, number);
        if is_resumed {
            (job.is_paused, job.failures) = (false, 0);
            job.last = job.last.filter(|it| it.1 != EndingKind::Failed).map(|it| (it.0, it.1, 0));
        }
        let is_cron = matches!(schedule.timing, Timing::Cron(_));
        let is_retimed = schedule.timing != was.timing || (is_cron && schedule.zone != was.zone);
        let (_, set_back) = run.clock_jumps(&(0..number));
        let follows_the_clock = new.next < job.next
            && new.next.is_some()
            && set_back > if is_cron { MAX_CLOCK_STEP } else { Duration::ZERO };
        let was_due = job.next.filter(|due| *due <= new.scheduled_at && new.next != job.next);
        // A time that has had its run does not run again because its zone has changed.
        let stays_over = job.next.or(new.next).is_none()
            && schedule.written_at.is_some()
            && schedule.written_at == was.written_at
            && matches!(schedule.timing, Timing::At(at) if at <= run.wall_clock(number) + set_back);
        if (is_retimed && !stays_over) || follows_the_clock || (is_resumed && was_due.is_some()) {
            self.check_counts_from_now(number, new);
            job.next = due::first(schedule, new.scheduled_at);
            job.has_run.clear();
        } else if let Some(due) = was_due.filter(|_| run.was_refused(new, number)) {
            job.next = due::after(schedule, due::latest(schedule, due, new.scheduled_at));
            job.last = None;
            job.count_failure();
        }
        // A job whose zone has gone from the host is paused too, but no fake takes a zone away.
        job.is_paused |= new.is_paused && run.was_ordered(new, JobAction::Pause, number);
        Expected { defined: new, changed: number, ..job }
    }

    fn check_removal(&self, number: usize, job: &Expected<'_>) {
        let (run, old) = (self.run, job.defined);
        let is_last = matches!(old.spec.schedule.timing, Timing::At(_));
        let has_cause = if old.maker.is_some() {
            run.was_ordered(old, JobAction::Remove, number)
                || (is_last && run.was_refused(old, number))
        } else {
            run.settings_during(run.so_far(number)).any(|it| !it.jobs.contains_key(&old.name))
        };
        assert!(has_cause, "promise 9: nobody removed {}", old.name);
    }

    /// Its times are counted from what the clock has just said.
    fn check_counts_from_now(&self, number: usize, job: &Job) {
        let (_, back) = self.run.clock_jumps(&(0..number));
        let (skipped, _) = self.run.clock_jumps(&self.run.so_far(number));
        let now = self.run.wall_clock(number);
        let ago = now.duration_since(job.scheduled_at).try_into().unwrap_or(Duration::ZERO);
        let since = self.run.time(number).saturating_sub(ago.saturating_sub(skipped));
        assert!(
            job.scheduled_at <= now + back
                && is_brief(&(since..self.run.time(number)), &self.excused),
            "promise 9: {} counts from {}",
            job.name,
            job.scheduled_at
        );
    }
}

impl Run<'_> {
    /// The events of its process before that one, from the first settings on.
    pub(crate) fn so_far(&self, number: usize) -> Range<usize> {
        self.process(number).events.start + 2..number
    }

    fn was_in_the_file(&self, job: &Job, number: usize) -> bool {
        let mut files = self.settings_during(self.so_far(number));
        files.any(|it| it.jobs.get(&job.name).is_some_and(|it| it.spec == job.spec))
    }

    /// Of several versions that the file had, the job may follow any.
    fn was_written_paused(&self, job: &Job, number: usize) -> bool {
        let files = self.settings_during(self.so_far(number));
        let versions =
            files.filter_map(|it| it.jobs.get(&job.name)).filter(|it| it.spec == job.spec);
        let written: Vec<_> = versions.map(|it| it.start_paused).collect();
        if written.contains(&job.is_paused) { job.is_paused } else { !job.is_paused }
    }

    /// By the operator in this process, or by its maker, whose command or call may follow a restart.
    fn was_ordered(&self, job: &Job, action: JobAction, number: usize) -> bool {
        let verb = format!("{action:?}").to_lowercase();
        let maker = job.maker.as_ref().map(|maker| &maker.person.user);
        let booted = self.so_far(number).start;
        (0..number).rev().any(|at| match self.seen(at) {
            Seen::JobOrdered(name, ordered) => {
                at > booted && *name == job.name && *ordered == Some(action)
            }
            Seen::Recorded(_, entry) => {
                let asks = match &entry.event {
                    Event::Received { message: it, .. } => {
                        it.text.contains(&verb) && it.text.contains(&job.name)
                    }
                    Event::CallSent { intent, .. } => {
                        text(intent, "action") == Some(&verb)
                            && text(intent, "id") == Some(&job.name)
                    }
                    _ => false,
                };
                asks && self.turns[&entry.turn.unwrap()].author() == maker
            }
            _ => false,
        })
    }

    /// Its session had just failed, and its chat was told that the run could not begin.
    fn was_refused(&self, job: &Job, number: usize) -> bool {
        let failures = self.sessions.get(&job.session()).map_or(&[][..], |it| &it.failures);
        failures.iter().any(|failure| {
            self.follows_promptly(*failure, number) && self.had_notice(&job.spec.to.chat, *failure)
        })
    }
}

fn asks_for(intent: &CallIntent, job: &Job) -> bool {
    ["say", "prompt"].iter().any(|key| text(intent, key) == Some(job.spec.task.text()))
}

/// An argument of `schedule`.
fn text<'a>(intent: &'a CallIntent, key: &str) -> Option<&'a str> {
    intent
        .arguments
        .get(key)
        .filter(|_| intent.tool == SCHEDULE)
        .and_then(Value::as_str)
        .map(str::trim)
}
