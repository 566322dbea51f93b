//! Jobs and hooks in words, and when each job would next run.

use jiff::Timestamp;
use serde::Serialize;
use turngate_api::http::HookCredential;
use turngate_gateway::types::{JobSettings, Schedule, Settings, Task, Timing};
use turngate_gateway::util::text::{quoted, shorten};

use crate::config::Config;

const TIMES: usize = 3;
const TEXT_CHARS: usize = 40;

/// A job's next times, if it were made now.
#[derive(Serialize)]
pub(super) struct Upcoming {
    name: String,
    next: Vec<Timestamp>,
    #[serde(skip)]
    schedule: Schedule,
}

pub(super) fn upcoming(settings: &Settings, now: Timestamp) -> Vec<Upcoming> {
    let upcoming = |(name, job): (&String, &JobSettings)| {
        let schedule = job.spec.schedule.clone();
        let first = schedule.first(now).ok().flatten().filter(|first| *first > now);
        Upcoming { name: name.clone(), next: schedule.times_from(first, TIMES), schedule }
    };
    settings.jobs.iter().map(upcoming).collect()
}

impl Upcoming {
    pub(super) fn lines(&self) -> Vec<String> {
        let Self { name, next, schedule } = self;
        let heading = match schedule.timing {
            _ if next.is_empty() => format!("Job {name} has no time left to run."),
            Timing::Every(_) => format!("Next runs of job {name}, if it began now:"),
            Timing::At(_) | Timing::Cron(_) => format!("Next runs of job {name}:"),
        };
        [heading]
            .into_iter()
            .chain(next.iter().map(|time| format!("  {}", schedule.show(*time))))
            .collect()
    }
}

/// The summary's parts on the jobs and the hooks.
pub(super) fn summary(Config { settings, http, .. }: &Config) -> Vec<String> {
    // Redacted first, since a secret that is cut short would no longer be found.
    let text = |text: &str| quoted(&shorten(&settings.secrets.redact(text), TEXT_CHARS));
    let mut parts = Vec::new();
    for (name, JobSettings { spec, tools, agent, start_paused }) in &settings.jobs {
        let when = match spec.schedule.timing {
            Timing::At(moment) => format!("at {}", spec.schedule.show(moment)),
            Timing::Every(_) | Timing::Cron(_) => spec.schedule.to_string(),
        };
        let mut details = vec![when, format!("to {}", spec.to)];
        details.extend(agent.as_ref().map(|agent| format!("agent {agent}")));
        details.extend(start_paused.then(|| "start_paused".to_owned()));
        details.extend(spec.watch.as_ref().map(|watch| format!("watch {}", watch.tool)));
        details.push(match &spec.task {
            Task::Say(said) => format!("say {}", text(said)),
            Task::Prompt(prompt) => {
                format!("prompt {}, {}", text(prompt), tool_list(tools.as_deref()))
            }
        });
        parts.push(format!("job {name} ({})", details.join(", ")));
    }
    for ((name, hook), credential) in settings.hooks.iter().zip(http.credentials.hooks.values()) {
        let proof =
            if matches!(credential, HookCredential::Token(_)) { "token" } else { "signature" };
        let task = match &hook.prompt {
            Some(prompt) => format!("prompt {}, {}", text(prompt), tool_list(Some(&hook.tools))),
            None => "posts its body".into(),
        };
        let agent = hook.agent.as_ref().map(|agent| format!("agent {agent}, ")).unwrap_or_default();
        parts.push(format!("hook {name} (by {proof}, to {}, {agent}{task})", hook.to));
    }
    parts
}

pub(super) fn tool_list(patterns: Option<&[String]>) -> String {
    match patterns {
        None => "all tools".into(),
        Some([]) => "no tools".into(),
        Some(patterns) => {
            let mut sorted = patterns.to_vec();
            sorted.sort();
            sorted.dedup();
            format!("tools {}", sorted.join(" "))
        }
    }
}
