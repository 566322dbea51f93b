//! What a scenario needs for jobs, hooks and `turngate send`.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;
use turngate_gateway::HookReceipt;
use turngate_gateway::ports::WhichJobs;
use turngate_gateway::types::{
    HookSettings, Id, Job, JobSettings, JobSpec, Message, Place, Rank, Schedule, ScheduleSettings,
    Settings, Task, Timing,
};

use super::{Life, PLATFORM, Seen, World, now};

pub(crate) const GROUP: u64 = 50;
/// A scheduler that is still behind after this many steps is stopped, and the checker says so.
const CATCH_UP_STEPS: usize = 6000;
const CATCH_UP_STEP: Duration = Duration::from_millis(100);

pub(crate) fn place(chat: u64) -> Place {
    Place { platform: PLATFORM.into(), chat: Id::new(chat), topic: None }
}

/// A job for the file, in UTC and with all tools.
pub(crate) fn file_job(timing: Timing, chat: u64, task: Task) -> JobSettings {
    let schedule = Schedule { timing, zone: "UTC".into(), written_at: None };
    JobSettings {
        spec: JobSpec { schedule, to: place(chat), task, watch: None },
        tools: None,
        agent: None,
        start_paused: false,
    }
}

impl World {
    pub(crate) fn add_job(&mut self, name: &str, job: JobSettings) -> &mut JobSettings {
        self.settings.jobs.entry(name.into()).insert_entry(job).into_mut()
    }

    /// It has no tools.
    pub(crate) fn add_hook(
        &mut self,
        name: &str,
        chat: u64,
        prompt: Option<&str>,
    ) -> &mut HookSettings {
        let prompt = prompt.map(String::from);
        let hook = HookSettings { to: place(chat), prompt, tools: Vec::new(), agent: None };
        self.settings.hooks.entry(name.into()).insert_entry(hook).into_mut()
    }

    /// Offers `schedule` to everyone.
    pub(crate) fn allow_schedules(&mut self) -> &mut ScheduleSettings {
        self.settings.schedules.insert(ScheduleSettings::for_rank(Rank::Member))
    }

    /// A message in [`GROUP`].
    pub(crate) fn group_message(&self, person: u64, text: &str) -> Message {
        Message { place: place(GROUP), is_dm: false, ..self.message(person, text) }
    }

    /// The jobs on the disk, by name.
    pub(crate) fn jobs(&self) -> Vec<Job> {
        now(self.journal.disk().jobs(WhichJobs::NamedAfter(String::new()), usize::MAX)).unwrap()
    }

    /// Whether the table has yet to follow the file, or to start a run that was due by `moment`.
    fn is_scheduler_behind(&self, settings: &Settings, moment: Timestamp) -> bool {
        let jobs = self.jobs();
        let stored =
            jobs.iter().filter(|job| job.maker.is_none()).map(|job| (&job.name, &job.spec));
        !stored.eq(settings.jobs.iter().map(|(name, job)| (name, &job.spec)))
            || jobs.iter().filter_map(Job::due).any(|due| due <= moment)
    }
}

impl Life<'_> {
    pub(crate) async fn hook(&self, name: &str, key: Option<&str>, body: &str) -> HookReceipt {
        self.gateway.call_hook(name, key.map(String::from), body).await.unwrap()
    }

    /// `turngate send`.
    pub(crate) async fn send(&self, chat: u64, text: &str) {
        self.gateway.send(place(chat), text.into()).await.unwrap();
    }

    /// Lets the scheduler start what is due by now, and nothing after that, so that work can run out.
    pub(crate) async fn stop_scheduler(&self) {
        let World { seen, .. } = self.world;
        if self.scheduler_stopped.is_cancelled() {
            return;
        }
        let moment = seen.wall_clock();
        for _ in 0..CATCH_UP_STEPS {
            if self.is_shut_down.get()
                || !self.world.is_scheduler_behind(&self.gateway.settings(), moment)
            {
                break;
            }
            sleep(CATCH_UP_STEP).await;
        }
        self.scheduler_stopped.cancel();
        seen.add(Seen::SchedulerStopped);
    }
}
