//! The answers so far, and the two files that they make.

mod entry;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use turngate_gateway::types::Id;
use turngate_gateway::util::secrets::names_a_secret;
use url::Url;

pub(super) use self::entry::Entry;
use super::import::Rules;
use super::terminal;
use crate::config::{self, Config, Purpose};
use crate::connectors::PlatformInfo;

pub(super) const KEY_VARIABLE: &str = "MODEL_API_KEY";

const HEAD: &str = "\
# `turngate doctor` tries all of this, and docs/configuration.md has every key.
# Each ${VARIABLE} comes from the environment, or else from secrets.env in this folder.
";
const MEMORY: &str = "
memory:  # each conversation's own, kept beyond /new
  notes: true  # the model keeps notes, which /memory shows
  search: true  # and can search what was said";
const SCHEDULES: &str = "
schedules:  # reminders and jobs that people ask for in chat
  who: trusted  # those named in allow.users";
const EXAMPLE_SERVER: &str = "
# mcp_servers:  # the model's tools
#   time:
#     command: uvx
#     args: [mcp-server-time]";
/// A run of letters this long is more likely a key than a word.
const KEY_CHARS: usize = 20;
/// Beside the configuration.
const SKILLS: &str = "skills";

#[derive(Clone)]
pub(super) struct Draft {
    path: PathBuf,
    /// `data_dir` as it is written in the file, where `~` and `${…}` have their meaning.
    data_dir: Option<String>,
    pub model: ModelAnswers,
    pub bots: Vec<BotAnswers>,
    pub system_prompt: String,
    /// `memory.max_chars`
    pub note_chars: Option<usize>,
    /// There are skills in [`Draft::skills_folder`].
    pub has_skills: bool,
    entries: Vec<Entry>,
}

#[derive(Clone, Default)]
pub(super) struct ModelAnswers {
    pub provider: Option<String>,
    pub base_url: Option<String>,
    /// The API key, which is empty if there is none.
    pub key: String,
    pub name: String,
    pub context_tokens: Option<usize>,
    /// As its server tells it.
    pub window: Option<usize>,
}

#[derive(Clone)]
pub(super) struct BotAnswers {
    pub platform: &'static PlatformInfo,
    pub token: String,
    pub api_url: Option<String>,
    pub users: Vec<Id>,
    /// Another gateway's, which stand in for `users`.
    pub rules: Rules,
}

#[derive(Default)]
pub(super) struct Rendered {
    pub yaml: String,
    /// The secrets, by the names that `yaml` has for them.
    pub variables: Vec<(String, String)>,
}

impl Draft {
    pub(super) fn new(path: &Path, data_dir: Option<&Path>) -> Result<Self> {
        let data_dir = match data_dir {
            Some(folder) => {
                let folder = std::path::absolute(folder).ok();
                let folder = folder.as_deref().and_then(Path::to_str);
                Some(literal(folder.context("--data-dir is not a UTF-8 path")?))
            }
            None => old_data_dir(path),
        };
        Ok(Self {
            path: path.to_owned(),
            data_dir,
            model: ModelAnswers::default(),
            bots: Vec::new(),
            system_prompt: String::new(),
            note_chars: None,
            has_skills: false,
            entries: Vec::new(),
        })
    }

    pub(super) fn skills_folder(&self) -> PathBuf {
        self.path.with_file_name(SKILLS)
    }

    /// Adds `entry`, unless the gateway would refuse the file with it.
    pub(super) fn add(&mut self, entry: Entry) -> Result<(), String> {
        let taken = self.render().variables;
        for (name, value) in &entry.variables {
            if value.contains(char::is_control) {
                return Err(format!("{name} has several lines; give it as ${{file:PATH}}"));
            }
            if taken.iter().any(|(other, _)| other == name) {
                return Err(format!("another has the variable {name} already"));
            }
        }
        self.entries.push(entry);
        let loaded = self.load().map(drop).map_err(|error| error.causes());
        loaded.inspect_err(|_| _ = self.entries.pop())
    }

    pub(super) fn purpose(&self) -> Purpose {
        if self.bots.is_empty() { Purpose::Terminal } else { Purpose::Serve }
    }

    /// What the gateway would make of the draft, or why it would refuse it.
    pub(super) fn load(&self) -> Result<Config, config::Error> {
        let Rendered { yaml, variables } = self.render();
        let env = |wanted: &str| {
            let found = variables.iter().find(|(name, _)| *name == wanted);
            found.map_or_else(|| std::env::var(wanted), |(_, value)| Ok(value.clone()))
        };
        config::parse(&self.path, &yaml, self.purpose(), &env)
    }

    pub(super) fn render(&self) -> Rendered {
        let mut file = Rendered { yaml: HEAD.into(), ..Rendered::default() };
        if let Some(folder) = &self.data_dir {
            file.line(&format!("\ndata_dir: {}", serde_json::Value::from(folder.as_str())));
        }
        let section = |file: &mut Rendered, name: &str, heading: &str| {
            let entries: Vec<_> = self.entries.iter().filter(|it| it.section == name).collect();
            file.entries(heading, &entries)
        };
        file.model(&self.model);
        section(&mut file, "fallbacks", "  fallbacks:\n");
        for bot in &self.bots {
            file.bot(bot);
        }
        file.system_prompt(&self.system_prompt);
        file.line(MEMORY);
        if let Some(chars) = self.note_chars {
            file.line(&format!("  max_chars: {chars}"));
        }
        if self.has_skills {
            file.line(&format!("\nskills: [{SKILLS}]"));
        }
        file.line(SCHEDULES);
        if !section(&mut file, "", "") {
            file.line("# timezone: Europe/Berlin  # if it is not this machine's");
        }
        section(&mut file, "jobs", "\njobs:  # `turngate jobs resume NAME` starts one\n");
        if !section(&mut file, "mcp_servers", "\nmcp_servers:\n") {
            file.line(EXAMPLE_SERVER);
        }
        file
    }
}

impl Rendered {
    fn model(&mut self, model: &ModelAnswers) {
        self.line("\nmodel:");
        if let Some(provider) = &model.provider {
            self.line(&format!("  provider: {provider}"));
        }
        if let Some(url) = &model.base_url {
            self.address("base_url", "MODEL_BASE_URL", url);
        }
        if !model.key.is_empty() {
            self.secret("api_key", KEY_VARIABLE, &model.key);
        }
        self.line(&format!("  name: {}", quoted(&model.name)));
        self.line(&match model.context_tokens {
            Some(tokens) if model.window > Some(tokens) => format!(
                "  context_tokens: {tokens}  # its window is {}, but each request pays for all that is kept",
                model.window.unwrap_or(tokens)
            ),
            Some(tokens) => format!("  context_tokens: {tokens}  # the model's window"),
            None => "  # context_tokens: 128000  # set this if the model's window differs".into(),
        });
    }

    fn bot(&mut self, BotAnswers { platform, token, api_url, users, rules }: &BotAnswers) {
        self.line(&format!("\n{}:", platform.name));
        self.secret("token", platform.token_variable, token);
        if let Some(url) = api_url {
            self.address("api_url", platform.api_url_variable, url);
        }
        let users: Vec<_> = users.iter().map(Id::as_str).collect();
        self.line("  allow:");
        if rules.allow.is_empty() {
            self.line(&format!("    - users: [{}]  # nobody else is allowed", users.join(", ")));
            self.line("    # - chats: [123]  # and anyone in this group or channel");
        }
        for rule in &rules.allow {
            self.line(&format!("    - {rule}"));
        }
        if !rules.denied_chats.is_empty() {
            self.line(&format!("  deny: {{ chats: [{}] }}", rules.denied_chats.join(", ")));
        }
        self.line("  # pairing: true  # a stranger gets a code, for `turngate pair CODE`");
    }

    fn system_prompt(&mut self, prompt: &str) {
        if prompt.is_empty() {
            return self
                .line("\n# system_prompt: You are a helpful assistant. Keep your answers short.");
        }
        self.line("\nsystem_prompt: |");
        for line in literal(prompt.trim()).lines() {
            let line = line.replace(|c: char| c.is_control() && c != '\t', "");
            self.line(format!("  {line}").trim_end());
        }
    }

    /// Returns whether there were any.
    fn entries(&mut self, heading: &str, entries: &[&Entry]) -> bool {
        if !entries.is_empty() {
            self.yaml.push_str(heading);
        }
        for entry in entries {
            entry.lines().iter().for_each(|line| self.line(line));
            self.variables.extend_from_slice(&entry.variables);
        }
        !entries.is_empty()
    }

    /// An address that may hold a password or a key counts as a secret.
    fn address(&mut self, key: &str, variable: &str, address: &str) {
        let has_credentials = |url: Url| url.authority().contains('@') || url.query().is_some();
        if Url::parse(address).is_ok_and(has_credentials) || may_hold_secret("", address) {
            self.secret(key, variable, address);
        } else {
            self.line(&format!("  {key}: {}", quoted(address)));
        }
    }

    fn secret(&mut self, key: &str, variable: &str, value: &str) {
        self.line(&format!("  {key}: ${{{variable}}}"));
        self.variables.push((variable.to_owned(), value.to_owned()));
    }

    fn line(&mut self, line: &str) {
        self.yaml.extend([line, "\n"]);
    }
}

/// Whether `text`, which goes by `name`, had better not stand in a file that anyone may read. A false
/// alarm only moves it to `secrets.env`.
fn may_hold_secret(name: &str, text: &str) -> bool {
    let runs = |signs: &'static str| {
        text.split(move |c: char| !c.is_ascii_alphanumeric() && !signs.contains(c))
    };
    let has_digit = |run: &str| run.contains(|c: char| c.is_ascii_digit());
    config::holds_secret(name, text)
        || runs("").any(|run| run.len() >= KEY_CHARS)
        || runs("-_").any(|run| run.len() >= KEY_CHARS && has_digit(run))
        || (text.contains(['=', '"', ' ']) && runs("-_").any(names_a_secret))
}

/// A JSON string is a YAML string.
fn quoted(text: &str) -> String {
    serde_json::Value::from(literal(text)).to_string()
}

/// `text` as a value in which nothing is filled in.
pub(super) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// The replaced file's `data_dir`. Any other folder would leave the stored conversations behind.
fn old_data_dir(path: &Path) -> Option<String> {
    if path.exists() && config::data_dir(Some(path)).is_err() {
        terminal::warn("The old file's data_dir cannot be read; if it has one, add --data-dir");
        return None;
    }
    config::written_data_dir(path)
}
