//! `init --from`: the answers that another gateway's files give.
//!
//! Those files are only read. Whatever has no exact counterpart here is left behind and listed, and
//! never replaced by something that lets more people in or gives the model more tools.

mod access;
mod entries;
mod hermes;
mod models;
mod notes;
mod openclaw;
mod running;
mod skills;
mod source;
#[cfg(test)]
mod tests;
mod tree;
mod variables;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use turngate_gateway::types::Id;

use self::access::Access;
pub(super) use self::access::Rules;
use self::entries::{Job, Server};
use self::models::Model;
use super::draft::{Draft, Entry};
use super::terminal;
use crate::config::Config;
use crate::support::text::counted;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Peer {
    Hermes,
    Openclaw,
}

#[derive(Default)]
pub(super) struct Imported {
    /// The other gateway's name. Empty without `--from`.
    title: &'static str,
    pub model: Option<Model>,
    /// Why there is none.
    no_model: Option<String>,
    fallbacks: Vec<Model>,
    pub bots: Vec<Bot>,
    servers: Vec<Server>,
    /// The names of those that could not be carried over.
    unusable_servers: Vec<String>,
    prompt: Vec<String>,
    timezone: Option<String>,
    notes: Vec<String>,
    /// The Telegram id of the person whom the notes and reminders are for, if that is known.
    owner: Option<i64>,
    /// The folder of each.
    skills: Vec<PathBuf>,
    jobs: Vec<Job>,
    /// The process of the other gateway, and the command that stops it.
    running: Option<(u64, &'static str)>,
    left_behind: Vec<String>,
}

pub(super) struct Bot {
    pub platform: &'static str,
    pub token: String,
    pub api_url: Option<String>,
    access: Access,
}

impl Bot {
    pub(super) fn rules(&self) -> Rules {
        self.access.rules(if self.platform == turngate_telegram::NAME {
            "chats"
        } else {
            "channels"
        })
    }
}

/// `ours` is the file that `init` is to write.
pub(super) fn read(peer: Peer, folder: Option<&Path>, ours: &Path) -> Result<Imported> {
    let (imported, folder) = match peer {
        Peer::Hermes => hermes::read(folder)?,
        Peer::Openclaw => openclaw::read(folder)?,
    };
    ensure!(
        !ours.starts_with(std::path::absolute(&folder)?),
        "nothing is written in {}, which is {}'s; name another file with --config",
        folder.display(),
        imported.title
    );
    terminal::heading(imported.title);
    terminal::success(&format!("Read {}", folder.display()));
    imported.no_model.iter().for_each(|why| terminal::warn(why));
    Ok(imported)
}

impl Imported {
    pub(super) fn is_empty(&self) -> bool {
        self.title.is_empty()
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    fn leave(&mut self, what: impl Into<String>) {
        self.left_behind.push(what.into());
    }

    fn leave_names(&mut self, what: &str, names: &[String]) {
        if !names.is_empty() {
            self.leave(format!("{what}: {}", names.join(", ")));
        }
    }

    fn add_bot(&mut self, bot: Bot) {
        for line in bot.rules().left_behind {
            self.leave(format!("Of who is heard on {}: {line}", bot.platform));
        }
        self.bots.push(bot);
    }

    /// A text with nothing but headings and comments is a template that nobody has filled in.
    fn add_to_prompt(&mut self, text: &str) {
        let mut parts = text.split("<!--");
        let first = parts.next().unwrap_or_default();
        let rest = parts.map(|part| part.split_once("-->").map_or(part, |(_, after)| after));
        let text: String = [first].into_iter().chain(rest).collect();
        if text.lines().any(|line| !line.trim().is_empty() && !line.starts_with('#')) {
            self.prompt.push(text.trim().to_owned());
        }
    }

    /// The first is the model, and the others are its fallbacks. Each comes with its name there.
    fn add_models(&mut self, models: impl IntoIterator<Item = (String, Result<Model, String>)>) {
        for (number, (name, model)) in models.into_iter().enumerate() {
            match model {
                Ok(model) if number == 0 => self.model = Some(model),
                Ok(model) => self.fallbacks.push(model),
                Err(cause) if number == 0 => {
                    self.no_model = Some(format!("Its model stays behind: {cause}"));
                }
                Err(cause) => self.leave(format!("The fallback {name}: {cause}")),
            }
        }
    }

    /// Adds what the wizard has no question for. The loader judges each part by itself.
    pub(super) fn add_to(&mut self, draft: &mut Draft) {
        if self.is_empty() {
            return;
        }
        // People who were named by a flag take the place of the other gateway's.
        for bot in &mut self.bots {
            let flags = draft
                .bots
                .iter()
                .find(|it| it.platform.name == bot.platform && !it.users.is_empty());
            bot.access.direct.retain(|id| flags.is_none_or(|it| it.users.contains(&Id::new(id))));
        }
        let mut parts: Vec<(String, Entry)> = Vec::new();
        parts.extend(self.timezone.iter().map(|it| ("The time zone".into(), Entry::timezone(it))));
        for (model, number) in self.fallbacks.iter().zip(1..) {
            parts.push((format!("The fallback {}", model.name), model.as_fallback(number)));
        }
        parts.extend(self.servers.iter().map(|it| (format!("The server {}", it.name), it.entry())));
        self.add_parts(parts, draft);

        let secrets = draft.load().map(|config| config.settings.secrets).unwrap_or_default();
        draft.system_prompt = secrets.redact(&self.prompt.join("\n\n")).into();
        draft.note_chars = self.room_for_notes();
        let mut names = Vec::new();
        let jobs = self
            .jobs
            .iter()
            .map(|it| (format!("The job {}", it.name), it.entry(&mut names, &secrets)));
        self.add_parts(jobs.collect(), draft);
    }

    /// Each comes with what to call it.
    fn add_parts(&mut self, parts: Vec<(String, Entry)>, draft: &mut Draft) {
        for (what, entry) in parts {
            if let Err(cause) = draft.add(entry) {
                self.leave(format!("{what}: {cause}"));
            }
        }
    }

    /// Writes the skills, in a folder beside the configuration.
    pub(super) fn copy_skills(&mut self, draft: &mut Draft) {
        let folder = draft.skills_folder();
        for skill in std::mem::take(&mut self.skills) {
            match skills::copy(&skill, &folder) {
                Ok(left) => {
                    draft.has_skills = true;
                    self.left_behind.extend(left);
                }
                Err(error) => self.leave(format!("The skill {}: {error}", skill.display())),
            }
        }
    }

    /// Stores the notes, and says what has come over and what has not.
    pub(super) fn finish(&mut self, written: &Config) {
        if self.is_empty() {
            return;
        }
        let notes = self.store_notes(written);
        let settings = &written.settings;
        let counts = [
            (settings.fallbacks.len(), "fallback"),
            (written.servers.len(), "server"),
            (usize::from(!settings.system_prompt.is_empty()), "prompt"),
            (notes, "note"),
            (settings.skills.len(), "skill"),
            (settings.jobs.len(), "job"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts.map(|(count, noun)| counted(count, noun)).collect();
        if !counts.is_empty() {
            terminal::success(&format!("From {}: {}", self.title, counts.join(", ")));
        }
        terminal::info("Memory and reminders are on, as in every new file.");
        if !settings.jobs.is_empty() {
            terminal::info("The jobs are paused. Start each with `turngate jobs resume NAME`.");
        }
        if let Some((pid, stop)) = self.running {
            terminal::warn(&format!(
                "{} is still running (process {pid}) and holds the bot's token. Two gateways take or \
                 double each other's messages, so stop it first: {stop}",
                self.title
            ));
        }
        terminal::heading("Left behind");
        self.leave(format!("Past conversations, and {}'s own tools", self.title));
        for line in &self.left_behind {
            terminal::warn(&settings.secrets.redact(line));
        }
    }
}
