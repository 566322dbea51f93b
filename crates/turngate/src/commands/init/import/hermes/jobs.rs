//! Hermes's scheduled jobs.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::{Hermes, hides};
use crate::commands::init::import::entries::{Job, NO_CHAT, UNKNOWN_SCHEDULE, address};
use crate::commands::init::import::source::settings_if_present;
use crate::commands::init::import::tree::{is_filled, items, text, words};

const FILE: &str = "cron/jobs.json";

impl Hermes {
    /// `toolsets` are those of a job that has no list of its own.
    pub(super) fn read_jobs(&mut self, toolsets: &Value) -> Result<()> {
        let stored = settings_if_present(&self.folder.join(FILE))?;
        let others = self.folder.join("cron").read_dir().into_iter().flatten().flatten();
        let is_database = |name: &String| {
            Path::new(name).extension().is_some_and(|it| it == "db" || it == "sqlite")
        };
        let mut unread: Vec<_> =
            others.filter_map(|it| it.file_name().into_string().ok()).filter(is_database).collect();
        unread.extend((!stored.is_null() && !stored["jobs"].is_array()).then(|| FILE.into()));
        self.found.leave_names("Not read, though it may hold jobs", &unread);
        for job in items(&stored["jobs"]) {
            let name = text(&job["name"]).or_else(|| text(&job["id"])).unwrap_or_default();
            let read = self.job(&name, job, toolsets);
            let keys = ["model", "provider", "skills", "context_from", "workdir"]
                .into_iter()
                .filter(|key| is_filled(&job[key]));
            let keys = keys.chain((job["repeat"]["times"].as_u64() > Some(1)).then_some("repeat"));
            let keys =
                keys.chain((words(&job["deliver"]).len() > 1).then_some("all chats but the first"));
            let keys: Vec<_> = keys.filter(|_| read.is_ok()).map(String::from).collect();
            self.found.leave_names(&format!("Of the job {name}"), &keys);
            self.found.add_job(&name, read);
        }
        Ok(())
    }

    fn job(&mut self, name: &str, job: &Value, toolsets: &Value) -> Result<Job, &'static str> {
        if is_filled(&job["script"]) {
            return Err("it runs a script");
        }
        if job["state"] == "completed" {
            return Err("it has had its last run");
        }
        let schedule = &job["schedule"];
        let when = match schedule["kind"].as_str() {
            Some("cron") => text(&schedule["expr"]).map(|line| ("cron", line)),
            Some("interval") => {
                text(&schedule["minutes"]).map(|count| ("every", format!("{count}m")))
            }
            Some("once") => text(&schedule["run_at"]).map(|time| ("at", time)),
            _ => None,
        };
        let own = &job["enabled_toolsets"];
        let list = words(if is_filled(own) { own } else { toolsets });
        let servers = self.enabled_servers();
        Ok(Job {
            name: name.into(),
            when: when.ok_or(UNKNOWN_SCHEDULE)?,
            timezone: None,
            to: self.destination(job).ok_or(NO_CHAT)?,
            prompt: text(&job["prompt"]).ok_or("it has no prompt")?,
            is_restricted: servers.iter().any(|server| hides(&list, server, &servers)),
        })
    }

    /// Of several, the first.
    fn destination(&mut self, job: &Value) -> Option<String> {
        let deliver = words(&job["deliver"]).into_iter().next()?;
        let origin = &job["origin"];
        let from = text(&origin["platform"]);
        let platform = match deliver.split(':').collect::<Vec<_>>()[..] {
            [platform, chat, ref thread @ ..] => {
                return address(platform, chat, thread.first().copied());
            }
            ["origin"] => {
                from.clone().or_else(|| Some(self.found.bots.first()?.platform.into()))?
            }
            _ => deliver,
        };
        let (chat, thread) = if from.as_ref() == Some(&platform) {
            (text(&origin["chat_id"]), text(&origin["thread_id"]))
        } else {
            let home = format!("{}_HOME_CHANNEL", platform.to_uppercase());
            (self.variables.get(&home), self.variables.get(&format!("{home}_THREAD_ID")))
        };
        address(&platform, &chat?, thread.as_deref())
    }
}
