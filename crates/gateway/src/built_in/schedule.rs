//! The tool `schedule`. The maker, the chat and the zone come from the trigger, never from the model.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tracing::{error, info};

use super::schedule_request::Request;
use crate::jobs::{Jobs, Listing};
use crate::policy::{Permissions, Zones};
use crate::ports::{CallContext, Unreadable, WhichJobs};
use crate::types::{
    Arguments, Carrier, Job, JobSpec, Maker, Principal, Rank, Schedule, ScheduleSettings, Taints,
    Task,
};
use crate::util::clock::Clock;
use crate::util::text::HumanDuration;

/// So that a stranger in an open community cannot have the bot flood a chat.
const MIN_REMINDER_INTERVAL_FOR_MEMBERS: Duration = Duration::from_mins(1);
/// Without those that are easily mistaken, and without digits, so that a model sends an id as text.
const ID_LETTERS: &[u8] = b"abcdefghjkmnpqrstuvwxyz";
const ID_LENGTH: usize = 8;
const TIMES_SHOWN: usize = 3;

pub(crate) struct ScheduleTool {
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) zones: Arc<Zones>,
    pub(crate) permissions: Permissions,
    pub(crate) clock: Clock,
    /// Held from counting a person's jobs until one more is stored.
    pub(crate) adding: Mutex<()>,
}

impl ScheduleTool {
    pub(super) async fn call(
        &self,
        context: &CallContext,
        arguments: &Arguments,
        taints: &mut Taints,
    ) -> Result<String, String> {
        let (Principal::Person(person), Some(limits)) =
            (&context.principal, context.settings.schedules)
        else {
            return Err("Jobs cannot be made here.".into());
        };
        let zone = self.zones.of(person);
        match Request::read(arguments, &zone, self.clock.now())? {
            Request::Add(timing, mut task) => {
                // Lists and failures show the text cut short, when a secret could no longer be found.
                let (Task::Say(text) | Task::Prompt(text)) = &mut task;
                *text = context.settings.secrets.redact(text).into_owned();
                let schedule = Schedule { timing, zone: zone.name().into(), written_at: None };
                let spec = JobSpec { schedule, to: person.place.clone(), task, watch: None };
                self.check_interval(&spec, &context.principal, limits)?;
                let maker = Maker {
                    person: Arc::clone(person),
                    conversation: context.session.clone(),
                    taint: context.taint.clone(),
                };
                self.add(spec, maker, limits).await
            }
            Request::List => {
                let jobs = self.jobs.made_by(person).await.map_err(unreadable)?;
                let listing = Listing { zone: &zone, only_from: Some(&context.session) };
                let lines = listing.for_model(&jobs);
                let shown = jobs.iter().filter(|job| listing.shows(job));
                let marks = shown.filter_map(|job| job.maker.as_ref()?.taint.as_ref());
                taints.extend(marks.map(|taint| taint.through(Carrier::Job)));
                Ok(if lines.is_empty() { "The user has no jobs.".into() } else { lines.join("\n") })
            }
            Request::Remove(id) if self.jobs.remove_own(person, &id).await => {
                Ok(format!("Removed {id}."))
            }
            Request::Remove(_) => {
                Err("The user has no job with that id; `list` shows them.".into())
            }
        }
    }

    fn check_interval(
        &self,
        spec: &JobSpec,
        maker: &Principal,
        limits: ScheduleSettings,
    ) -> Result<(), String> {
        let (least, what) = match spec.task {
            Task::Prompt(_) => (limits.min_interval, "A job with a prompt"),
            Task::Say(_) if self.permissions.rank(maker) >= Some(Rank::Trusted) => return Ok(()),
            Task::Say(_) => {
                (MIN_REMINDER_INTERVAL_FOR_MEMBERS.min(limits.min_interval), "A reminder")
            }
        };
        if spec.schedule.shortest_gap(self.clock.now()).is_some_and(|gap| gap < least) {
            return Err(format!("{what} may run at most once in {}.", HumanDuration(least)));
        }
        Ok(())
    }

    async fn add(
        &self,
        spec: JobSpec,
        maker: Maker,
        limits: ScheduleSettings,
    ) -> Result<String, String> {
        let _adding = self.adding.lock().await;
        let own = self.jobs.store.jobs(WhichJobs::MadeBy(maker.person.key()), limits.per_person);
        if own.await.map_err(unreadable)?.len() >= limits.per_person {
            return Err(format!(
                "The user may have {} jobs at most. Remove one first.",
                limits.per_person
            ));
        }
        let mut job = Job::new(String::new(), spec, Some(maker), self.clock.now());
        let times = job.spec.schedule.times_from(job.next, TIMES_SHOWN);
        if times.is_empty() {
            return Err("That time never comes.".into());
        }
        loop {
            job.name = random_id();
            let new = job.clone();
            if self.jobs.change(&job.name, move |taken| taken.or(Some(new.clone()))).await.is_none()
            {
                break;
            }
        }
        info!(job = job.name, schedule = %job.spec.schedule, "a job was made in chat");
        let times: Vec<_> = times.into_iter().map(|time| job.spec.schedule.show(time)).collect();
        Ok(format!("Added {} ({}). Next: {}.", job.name, job.spec.schedule, times.join("; ")))
    }
}

fn random_id() -> String {
    let letter = |_| char::from(ID_LETTERS[fastrand::usize(..ID_LETTERS.len())]);
    (0..ID_LENGTH).map(letter).collect()
}

#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
fn unreadable(cause: Unreadable) -> String {
    error!("{cause}");
    "The jobs cannot be read just now.".into()
}
