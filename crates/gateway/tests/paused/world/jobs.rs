//! The tables beside the journal in memory, and the way to them.

use std::collections::{BTreeMap, HashSet};
use std::future::pending;
use std::sync::Arc;

use async_trait::async_trait;
use turngate_gateway::ports::{JobChange, JobStore, JobSummary, Position, Unreadable, WhichJobs};
use turngate_gateway::types::{Cause, Entry, Event, Job, Recalled, SessionId};

use super::disk::Memory;
use super::journal::{FakeJournal, now};
use super::{Planted, Seen};

#[derive(Default)]
pub(super) struct JobTables {
    jobs: BTreeMap<String, Job>,
    hook_keys: HashSet<(String, String)>,
    /// By position, each with the session that holds it and its audiences.
    reports: BTreeMap<Position, (SessionId, Vec<String>, Recalled)>,
    reports_made: i64,
    zones: BTreeMap<String, (String, SessionId)>,
}

impl JobTables {
    pub(super) fn admits(&mut self, cause: &Cause) -> bool {
        match cause {
            Cause::Run(run) => self.jobs.get(&run.job).is_some_and(|job| job.admits(run)),
            Cause::Hook(call) => {
                call.key.clone().is_none_or(|key| self.hook_keys.insert((call.hook.clone(), key)))
            }
            Cause::Send(_) | Cause::CallEnded(_) => true,
        }
    }

    pub(super) fn note(&mut self, session: &SessionId, entry: &Entry) {
        if let Some(report) = entry.event.report().cloned() {
            self.reports_made += 1;
            let recalled = Recalled {
                source: report.source,
                at: entry.at,
                text: report.text,
                taint: report.taint,
            };
            self.reports
                .insert(Position(self.reports_made), (session.clone(), report.audiences, recalled));
        }
        if let Event::ZoneChosen { person, zone } = &entry.event {
            self.zones.insert(person.clone(), (zone.clone(), session.clone()));
        }
        if let Some(name) = session.job().filter(|_| Job::is_changed_by(&entry.event)) {
            self.change(name, |job| job?.apply(entry));
        }
    }

    pub(super) fn forget(&mut self, session: &SessionId, has_events: bool) {
        self.jobs.retain(|_, job| job.maker.as_ref().is_none_or(|it| it.conversation != *session));
        self.reports.retain(|_, (holder, ..)| holder != session);
        for (_, audiences, _) in self.reports.values_mut().filter(|_| has_events) {
            audiences.retain(|audience| audience != session.as_str());
        }
        self.zones.retain(|_, (_, chosen_in)| chosen_in != session);
    }

    /// Jobs pass through JSON, as they do in the store.
    fn change(&mut self, name: &str, change: impl Fn(Option<Job>) -> Option<Job>) -> Option<Job> {
        let was = self.jobs.remove(name);
        if let Some(job) = change(was.clone()) {
            let stored = serde_json::to_string(&job).unwrap();
            self.jobs.insert(name.into(), serde_json::from_str(&stored).unwrap());
        }
        was
    }
}

#[async_trait]
impl JobStore for Memory {
    async fn job(&self, name: &str) -> Result<Option<Job>, Unreadable> {
        Ok(self.job_tables.lock().jobs.get(name).cloned())
    }

    async fn jobs(&self, which: WhichJobs, limit: usize) -> Result<Vec<Job>, Unreadable> {
        let is_wanted = |job: &&Job| match &which {
            WhichJobs::DueBy(moment) => job.due().is_some_and(|due| due <= *moment),
            WhichJobs::MadeBy(person) => job.is_made_by(person),
            WhichJobs::InFile => job.maker.is_none(),
            WhichJobs::ScheduledAfter(moment) => job.scheduled_at > *moment,
            WhichJobs::NamedAfter(name) => job.name > *name,
        };
        let mut jobs: Vec<_> =
            self.job_tables.lock().jobs.values().filter(is_wanted).cloned().collect();
        if let WhichJobs::DueBy(_) = which {
            jobs.sort_by_key(Job::due);
        }
        jobs.truncate(limit);
        Ok(jobs)
    }

    async fn summary(&self) -> Result<JobSummary, Unreadable> {
        let jobs = &self.job_tables.lock().jobs;
        let paused = jobs.values().filter(|job| job.is_paused).count();
        Ok(JobSummary { next_due: jobs.values().filter_map(Job::due).min(), paused })
    }

    async fn change(&self, name: &str, change: JobChange) -> Option<Job> {
        let loses_mark = self.has(Planted::JobsLoseMarks);
        let change = move |job| {
            let mut job = change(job)?;
            job.maker.iter_mut().for_each(|maker| _ = maker.taint.take_if(|_| loses_mark));
            Some(job)
        };
        self.job_tables.lock().change(name, Box::new(change))
    }

    async fn remove(&self, name: &str) -> bool {
        self.change(name, Box::new(|_| None)).await.is_some()
    }

    async fn run_sessions(&self, conversation: &SessionId) -> Result<Vec<SessionId>, Unreadable> {
        let is_made_there = |id: &&SessionId| {
            id.job().is_some_and(|job| SessionId::of_job(job, Some(conversation)) == **id)
        };
        Ok(self.sessions.lock().keys().filter(is_made_there).cloned().collect())
    }

    async fn reports(
        &self,
        audiences: Vec<String>,
        after: Option<Position>,
        limit: usize,
    ) -> Result<Vec<(Position, Recalled)>, Unreadable> {
        let tables = self.job_tables.lock();
        let newer = tables.reports.iter().rev().take_while(|(at, _)| Some(**at) > after);
        let heard =
            newer.filter(|(_, (_, theirs, _))| theirs.iter().any(|it| audiences.contains(it)));
        let mut latest: Vec<_> =
            heard.take(limit).map(|(at, (.., it))| (*at, it.clone())).collect();
        latest.reverse();
        Ok(latest)
    }

    async fn last_report(&self) -> Result<Option<Position>, Unreadable> {
        Ok(self.job_tables.lock().reports.keys().next_back().copied())
    }

    async fn zones(&self) -> Result<Vec<(String, String)>, Unreadable> {
        let zones = &self.job_tables.lock().zones;
        Ok(zones.iter().map(|(person, (zone, _))| (person.clone(), zone.clone())).collect())
    }
}

#[async_trait]
impl JobStore for FakeJournal {
    async fn job(&self, name: &str) -> Result<Option<Job>, Unreadable> {
        self.outlast_stall().await;
        now(self.store_queued().job(name))
    }

    async fn jobs(&self, which: WhichJobs, limit: usize) -> Result<Vec<Job>, Unreadable> {
        self.outlast_stall().await;
        now(self.store_queued().jobs(which, limit))
    }

    async fn summary(&self) -> Result<JobSummary, Unreadable> {
        now(self.store_queued().summary())
    }

    async fn change(&self, name: &str, change: JobChange) -> Option<Job> {
        let disk = self.store_queued();
        if !self.seen.is_alive() {
            return pending().await;
        }
        let was = now(disk.change(name, change));
        let job = now(disk.job(name)).unwrap();
        if job != was {
            self.seen.add(Seen::JobChanged(name.into(), job.map(Arc::new)));
        }
        self.wait_for_commit().await;
        was
    }

    async fn remove(&self, name: &str) -> bool {
        self.change(name, Box::new(|_| None)).await.is_some()
    }

    async fn run_sessions(&self, conversation: &SessionId) -> Result<Vec<SessionId>, Unreadable> {
        let sessions = now(self.store_queued().run_sessions(conversation))?;
        // The order to forget a conversation now reaches the runs of its jobs.
        self.seen.add_together(sessions.iter().cloned().map(Seen::ForgetOrdered));
        Ok(sessions)
    }

    async fn reports(
        &self,
        audiences: Vec<String>,
        after: Option<Position>,
        limit: usize,
    ) -> Result<Vec<(Position, Recalled)>, Unreadable> {
        self.outlast_stall().await;
        now(self.store_queued().reports(audiences, after, limit))
    }

    async fn last_report(&self) -> Result<Option<Position>, Unreadable> {
        now(self.store_queued().last_report())
    }

    async fn zones(&self) -> Result<Vec<(String, String)>, Unreadable> {
        now(self.store_queued().zones())
    }
}
