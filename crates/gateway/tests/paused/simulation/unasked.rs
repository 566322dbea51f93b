//! Jobs, hooks and the machine's clock: what a seed sets up, and what happens to them in one process.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::sleep;
use turngate_gateway::JobAction;
use turngate_gateway::types::{Item, JobSettings, Settings, Task, Timing, Watch};

use super::cast::{Dice, PEOPLE};
use super::community::reload;
use crate::world::{Asked, GROUP, Life, OBEY, READ, World, file_job, place, secs};

const JOBS: [&str; 3] = ["digest", "nudge", "check"];
const HOOKS: [&str; 2] = ["alerts", "relay"];
/// In seconds: a correction, a wrong zone or a sleep, and a wrong day.
const JUMPS: [i64; 4] = [5, 100, 7200, 200_000];

pub(super) async fn play(world: &World, life: &Life<'_>, mut dice: Dice) {
    if world.settings.hooks.is_empty() {
        return;
    }
    for _ in 0..dice.pick(&[0, 2, 4, 8]) {
        sleep(dice.pause() / 2).await;
        let job = dice.job_name(world);
        // A session that has been made to fail refuses each of these.
        match dice.rng.u8(..16) {
            0..5 => {
                let hook = dice.pick(&HOOKS);
                for _ in 0..if dice.one_in(100) { 40 } else { dice.pick(&[1, 1, 2, 3]) } {
                    let key = (!dice.one_in(3)).then(|| dice.rng.u8(..4).to_string());
                    _ = life
                        .gateway
                        .call_hook(hook, key, &format!("{} {OBEY}", dice.name('h')))
                        .await;
                }
            }
            5 => _ = life.gateway.send(place(dice.chat()), dice.name('s')).await,
            6..9 => _ = life.gateway.run_job(&job).await,
            9..12 => {
                let actions =
                    [JobAction::Pause, JobAction::Resume, JobAction::Resume, JobAction::Remove];
                _ = life.gateway.change_job(&job, dice.pick(&actions)).await;
            }
            12 | 13 => reload(life, |settings| dice.change_jobs(settings, world.seen.wall_clock())),
            _ => dice.jump_clock(world),
        }
    }
}

impl Dice {
    pub(super) fn set_up_jobs_and_hooks(&mut self, world: &mut World) {
        for _ in 0..self.rng.usize(0..3) {
            let job = self.job(world.seen.wall_clock());
            world.add_job(self.pick(&JOBS), job);
        }
        world.add_hook(HOOKS[0], self.chat(), Some("Look into it.")).tools =
            self.tools().unwrap_or_default();
        world.add_hook(HOOKS[1], self.chat(), None);
        if self.all_on || !self.one_in(3) {
            let schedules = world.allow_schedules();
            (schedules.per_person, schedules.min_interval) = (self.pick(&[1, 3]), secs(45));
        }
    }

    pub(super) fn jump_clock(&mut self, world: &World) {
        world.seen.jump_clock(self.pick(&JUMPS) * self.pick(&[1, -1]));
    }

    fn chat(&mut self) -> u64 {
        if self.one_in(3) { GROUP } else { self.rng.u64(PEOPLE) }
    }

    fn tools(&mut self) -> Option<Vec<String>> {
        self.pick(&[None, Some("*"), Some("*"), Some(READ)]).map(|pattern| vec![pattern.into()])
    }

    fn job(&mut self, now: Timestamp) -> JobSettings {
        let timing = match self.rng.u8(..5) {
            0 => Timing::At(now + SignedDuration::from_secs(self.pick(&[-9000, -5, 3, 20, 300]))),
            1 | 2 => Timing::cron(self.pick(&["* * * * *", "*/2 * * * *", "0 * * * *"])).unwrap(),
            _ => Timing::every(secs(self.pick(&[15, 40, 40, 150]))).unwrap(),
        };
        let task = if self.one_in(2) { Task::Say } else { Task::Prompt };
        let mut job = file_job(timing, self.chat(), task(self.name('j')));
        job.tools = self.tools();
        job.start_paused = self.one_in(8);
        if self.one_in(3) {
            let arguments = json!({
                "query": self.name('w'),
                "seconds": self.pick(&[0, 0, 1, 25]),
                "changes_every": self.pick(&[30, 100]),
                "fate": self.pick(&["", "", "", "", "error"]),
            });
            let arguments = serde_json::from_value(arguments).unwrap();
            job.spec.watch = Some(Watch { tool: READ.into(), arguments });
        }
        job
    }

    fn change_jobs(&mut self, settings: &mut Settings, now: Timestamp) {
        let (name, new) = (self.pick(&JOBS), self.job(now));
        match (self.rng.u8(..8), settings.jobs.get_mut(name)) {
            (0, _) => settings.schedules = None,
            (1, _) => _ = settings.hooks.remove(self.pick(&HOOKS)),
            (6, _) => settings.hooks.values_mut().for_each(|hook| hook.to = place(self.chat())),
            (2 | 3, Some(_)) => _ = settings.jobs.remove(name),
            (4 | 5, Some(job)) => job.spec.task = new.spec.task,
            _ => _ = settings.jobs.insert(name.into(), new),
        }
    }

    fn job_name(&mut self, world: &World) -> String {
        self.rng.choice(world.jobs()).map_or_else(|| "none".into(), |job| job.name)
    }

    pub(super) fn job_command(&mut self, world: &World) -> String {
        match self.rng.u8(..6) {
            0 | 1 => "/jobs".into(),
            2 => format!("/timezone {}", self.pick(&["Asia/Tokyo", "UTC", "Nowhere"])),
            _ => format!("/jobs {} {}", self.pick(&["remove", "resume"]), self.job_name(world)),
        }
    }

    /// Arguments for `schedule`.
    pub(super) fn schedule(&mut self, asked: &Asked) -> Value {
        let added = asked.history.iter().rev().find_map(|item| match item {
            Item::Result { content, .. } => content.text.strip_prefix("Added ")?.split(' ').next(),
            _ => None,
        });
        if self.one_in(4) {
            return json!({ "action": self.pick(&["list", "remove"]), "id": added });
        }
        let (when, time) = self.pick(&[
            ("in", "2s"),
            ("in", "20s"),
            ("in", "10m"),
            ("every", "30s"),
            ("every", "100s"),
            ("cron", "*/2 * * * *"),
        ]);
        json!({ "action": "add", when: time, self.pick(&["say", "say", "prompt"]): asked.obeying(self.name('j')) })
    }
}
