//! The other gateway's servers and jobs, as entries of our file.

use jiff::Timestamp;
use serde_json::{Map, Value};
use turngate_gateway::types::{Timing, Zone};
use turngate_gateway::util::secrets::Secrets;

use super::Imported;
use super::access::id;
use super::tree::is_off;
use super::variables::Variables;
use crate::commands::init::draft::{Entry, literal};
use crate::config::{self, Dialect, each_text};

/// The keys that say what a server is come first.
const FIRST_KEYS: [&str; 3] = ["command", "url", "args"];
const MAX_JOB_NAME: usize = 48;
pub(super) const UNKNOWN_SCHEDULE: &str = "its kind of schedule is not known";
pub(super) const NO_CHAT: &str = "it names no chat on Telegram or Discord by its id";

pub(super) struct Server {
    pub name: String,
    /// Ours, with their variables filled in.
    pub keys: Map<String, Value>,
    /// The texts that a variable has gone into.
    secret_texts: Vec<String>,
}

pub(super) struct Job {
    pub name: String,
    /// `cron`, `every` or `at`, and its value.
    pub when: (&'static str, String),
    pub timezone: Option<String>,
    pub to: String,
    pub prompt: String,
    /// It had a list of tools of its own.
    pub is_restricted: bool,
}

impl Imported {
    pub(super) fn add_server(&mut self, name: &str, written: Value, variables: &mut Variables) {
        let (mut keys, unused) = match config::translate_server(written, Dialect::Hermes) {
            Ok(translated) => translated,
            Err(cause) => return self.leave_server(name, &cause),
        };
        if !unused.is_empty() {
            self.leave(format!("Of the server {name}: {}", unused.join(", ")));
        }
        let mut secret_texts = Vec::new();
        let mut unset = None;
        for value in keys.values_mut() {
            each_text("", value, &mut |_, text| match variables.fill(text) {
                Ok(filled) if filled == *text => {}
                Ok(filled) => text.clone_from(secret_texts.push_mut(filled)),
                Err(name) => unset = Some(name),
            });
        }
        if keys.get("enabled").is_some_and(|it| !is_off(it)) {
            keys.remove("enabled");
        }
        match unset {
            Some(variable) => self.leave_server(name, &format!("{variable} is not set")),
            None => self.servers.push(Server { name: name.into(), keys, secret_texts }),
        }
    }

    fn leave_server(&mut self, name: &str, cause: &str) {
        self.leave(format!("The server {name}: {cause}"));
        self.unusable_servers.push(name.into());
    }

    /// Keeps each server that `is_hidden`, but turns it off.
    pub(super) fn turn_off_servers(
        &mut self,
        why: &str,
        mut is_hidden: impl FnMut(&mut Server) -> bool,
    ) {
        let mut names = Vec::new();
        for server in self.servers.iter_mut().filter(|it| !it.keys.contains_key("enabled")) {
            if is_hidden(server) {
                server.keys.insert("enabled".into(), false.into());
                names.push(server.name.clone());
            }
        }
        if !names.is_empty() {
            let names = names.join(", ");
            self.leave(format!(
                "{why}, so these servers are written with `enabled: false`: {names}"
            ));
        }
    }

    pub(super) fn add_job(&mut self, name: &str, job: Result<Job, &str>) {
        match job {
            Ok(job) if job.has_passed() => {
                self.leave(format!("The job {name}: its time has passed"));
            }
            Ok(job) if job.is_restricted => {
                self.leave(format!(
                    "The list of tools of the job {name}; here it has none until you name some"
                ));
                self.jobs.push(job);
            }
            Ok(job) => self.jobs.push(job),
            Err(cause) => self.leave(format!("The job {name}: {cause}")),
        }
    }
}

impl Server {
    /// Anyone may read our file, so whatever may be a secret goes to a variable.
    pub(super) fn entry(&self) -> Entry {
        let mut entry = Entry::named("mcp_servers", &self.name);
        let mut keys: Vec<_> = self.keys.clone().into_iter().collect();
        keys.sort_by_key(|(key, _)| {
            FIRST_KEYS.iter().position(|it| it == key).unwrap_or(usize::MAX)
        });
        for (key, mut value) in keys {
            let may_be_secret = ["args", "env", "headers", "oauth", "url"].contains(&key.as_str());
            if may_be_secret {
                quote_numbers(&mut value);
            }
            let mut option = String::new();
            each_text(&key, &mut value, &mut |name, text| {
                let before = std::mem::replace(&mut option, text.clone());
                let (name, label) = if key == "args" { (&*before, "ARG") } else { (name, name) };
                let variable = format!("MCP_{}_{label}", self.name);
                let is_named_value = ["env", "headers"].contains(&key.as_str()) && !text.is_empty();
                *text = if is_named_value || self.secret_texts.contains(text) {
                    entry.secret(&variable, text)
                } else if may_be_secret {
                    entry.guarded(&variable, name, text)
                } else {
                    literal(text)
                };
            });
            entry.set(&key, value);
        }
        entry
    }
}

impl Job {
    fn has_passed(&self) -> bool {
        let ("at", time) = &self.when else { return false };
        matches!(Timing::at(time, &Zone::of_host()), Ok(Timing::At(it)) if it < Timestamp::now())
    }

    /// `names` are those of the jobs before it.
    pub(super) fn entry(&self, names: &mut Vec<String>, secrets: &Secrets) -> Entry {
        let words =
            self.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let mut name = words.collect::<Vec<_>>().join("-").to_lowercase();
        name.truncate(MAX_JOB_NAME);
        let stem = if name.is_empty() { "job".into() } else { name.clone() };
        let mut copies = 1;
        while name.is_empty() || names.contains(&name) {
            copies += 1;
            name = format!("{stem}-{copies}");
        }
        let mut entry = Entry::named("jobs", names.push_mut(name));
        entry.set_text(self.when.0, &self.when.1);
        if let Some(zone) = &self.timezone {
            entry.set_text("timezone", zone);
        }
        entry.set_text("to", &self.to);
        entry.set_text("prompt", &secrets.redact(&self.prompt));
        if self.is_restricted {
            entry.set("tools", Value::Array(Vec::new()));
        }
        entry.set("start_paused", true.into());
        entry
    }
}

fn quote_numbers(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(quote_numbers),
        Value::Object(entries) => entries.values_mut().for_each(quote_numbers),
        _ => {}
    }
}

/// Our address for a chat and a thread in it. On Discord a thread is a channel itself.
pub(super) fn address(platform: &str, chat: &str, thread: Option<&str>) -> Option<String> {
    match (platform, id(chat)?, thread.and_then(id)) {
        ("telegram", chat, Some(topic)) => Some(format!("telegram:{chat}/{topic}")),
        ("telegram" | "discord", chat, thread) => {
            Some(format!("{platform}:{}", thread.unwrap_or(chat)))
        }
        _ => None,
    }
}
