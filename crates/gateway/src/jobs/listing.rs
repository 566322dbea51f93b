//! A person's jobs, line by line, for the model or for the person.

use crate::delivery::wording::one_line;
use crate::types::{Job, SessionId, Task, Zone};
use crate::util::text::{literal, quoted, shorten};

const TEXT_CHARS: usize = 300;

pub(crate) struct Listing<'a> {
    pub(crate) zone: &'a Zone,
    /// What was said in one conversation is not repeated in another, so the jobs that were made
    /// elsewhere are only counted. None lists them all.
    pub(crate) only_from: Option<&'a SessionId>,
}

impl Listing<'_> {
    pub(crate) fn for_model(&self, jobs: &[Job]) -> Vec<String> {
        self.lines(jobs, |job| {
            let kind = if matches!(job.spec.task, Task::Say(_)) { "say" } else { "prompt" };
            let text = quoted(&shorten(job.spec.task.text(), TEXT_CHARS));
            format!("{}: {}; {kind} {text}", job.name, self.when(job))
        })
    }

    /// The items of a Markdown list.
    pub(crate) fn for_chat(&self, jobs: &[Job]) -> Vec<String> {
        self.lines(jobs, |job| {
            let what = match job.maker {
                Some(_) => one_line(job.spec.task.text()),
                None => "set by my operator".into(),
            };
            format!("`{}`, {}: {what}", job.name, literal(&self.when(job)))
        })
    }

    pub(crate) fn shows(&self, job: &Job) -> bool {
        self.only_from.zip(job.maker.as_ref()).is_none_or(|(here, it)| *here == it.conversation)
    }

    fn lines(&self, jobs: &[Job], line: impl Fn(&Job) -> String) -> Vec<String> {
        let is_shown = |job: &&Job| self.shows(job);
        let mut lines: Vec<_> =
            jobs.iter().filter(is_shown).map(|job| format!("- {}", line(job))).collect();
        if let others @ 1.. = jobs.len() - lines.len() {
            lines.push(format!(
                "- {others} made in other conversations, which `/jobs` lists there or in a DM"
            ));
        }
        lines
    }

    fn when(&self, job: &Job) -> String {
        let schedule = &job.spec.schedule;
        match job.next {
            _ if job.is_paused => format!("{schedule}, paused"),
            Some(next) => format!("{schedule}, next {}", self.zone.show(next)),
            None => format!("{schedule}, no further run"),
        }
    }
}
