//! OpenClaw's scheduled jobs.

use anyhow::Result;
use serde_json::Value;
use turngate_gateway::types::Zone;

use super::OpenClaw;
use crate::commands::init::import::Bot;
use crate::commands::init::import::access::id;
use crate::commands::init::import::entries::{Job, NO_CHAT, UNKNOWN_SCHEDULE, address};
use crate::commands::init::import::source::settings_if_present;
use crate::commands::init::import::tree::{items, text, words};

const JOBS: &str = "SELECT job_json FROM cron_jobs ORDER BY sort_order";

impl OpenClaw {
    pub(super) fn read_jobs(&mut self) -> Result<()> {
        // An earlier release's. A later one renames it once it has taken the jobs over.
        let earlier = settings_if_present(&self.folder.join("cron/jobs.json"))?;
        let mut jobs: Vec<_> = items(&earlier["jobs"]).cloned().collect();
        match self.database.texts("The jobs", JOBS, &[]) {
            Ok(rows) => {
                jobs.extend(rows.iter().map(|row| serde_json::from_str(row).unwrap_or_default()));
            }
            Err(cause) => self.found.leave(cause),
        }
        for job in &jobs {
            let name = text(&job["name"]).or_else(|| text(&job["id"])).unwrap_or_default();
            self.found.add_job(&name, self.job(&name, job));
        }
        Ok(())
    }

    fn job(&self, name: &str, job: &Value) -> Result<Job, &'static str> {
        let declared = text(&job["declarationKey"]).unwrap_or_default();
        if ["heartbeat:", "skill-collection-review:"].iter().any(|it| declared.starts_with(it)) {
            return Err("it is OpenClaw's own");
        }
        let (schedule, payload) = (&job["schedule"], &job["payload"]);
        let when = match schedule["kind"].as_str() {
            Some("cron") => text(&schedule["expr"]).map(|line| ("cron", line)),
            Some("every") => {
                schedule["everyMs"].as_u64().map(|ms| ("every", format!("{}s", ms / 1000)))
            }
            Some("at") => text(&schedule["at"]).map(|time| ("at", time)),
            _ => None,
        };
        let when = when.ok_or(UNKNOWN_SCHEDULE)?;
        let prompt = match payload["kind"].as_str() {
            Some("agentTurn") => text(&payload["message"]),
            Some("systemEvent") => text(&payload["text"]),
            _ => None,
        };
        // There a cron line without a zone follows the host's, and not the person's.
        let hosts = self.found.timezone.as_ref().map(|_| Zone::of_host().name().to_owned());
        let tools = &payload["toolsAllow"];
        Ok(Job {
            name: name.into(),
            timezone: text(&schedule["tz"]).or(hosts).filter(|_| when.0 == "cron"),
            when,
            prompt: prompt.ok_or("it does something other than ask the model")?,
            to: self.destination(&job["delivery"]).ok_or(NO_CHAT)?,
            is_restricted: tools.is_array() && !words(tools).contains(&"*".into()),
        })
    }

    /// One that posts wherever the last message came from goes to the owner's DM.
    fn destination(&self, delivery: &Value) -> Option<String> {
        if !delivery.is_null() && delivery["mode"] != "announce" {
            return None;
        }
        let platform = text(&delivery["channel"]).filter(|it| it != "last");
        let Some(to) = text(&delivery["to"]) else {
            let owner = self
                .found
                .owner
                .filter(|_| platform.is_none_or(|it| it == turngate_telegram::NAME));
            return Some(format!("telegram:{}", owner?));
        };
        let platform = platform.or_else(|| Some(self.found.bots.first()?.platform.into()))?;
        let to = to.strip_prefix(&format!("{platform}:")).unwrap_or(&to);
        let is_person = |bot: &Bot| {
            bot.platform == platform && id(to).is_some_and(|id| bot.access.direct.contains(&id))
        };
        if platform == turngate_discord::NAME
            && (to.starts_with("user:")
                || to.starts_with("<@")
                || self.found.bots.iter().any(is_person))
        {
            return Some(format!("discord:@{}", id(to)?));
        }
        let mut parts = to.trim_start_matches("channel:").split(':');
        let (chat, topic) = (parts.next()?, parts.next_back().map(String::from));
        address(&platform, chat, text(&delivery["threadId"]).or(topic).as_deref())
    }
}
