//! The answers so far, and the two files that they make.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use turngate_gateway::types::Id;
use url::Url;

use super::terminal;
use crate::config::{self, Config, Purpose};
use crate::connectors::PlatformInfo;

pub(super) const KEY_VARIABLE: &str = "MODEL_API_KEY";

const HEAD: &str = "\
# `turngate doctor` tries all of this, and docs/configuration.md has every key.
# Each ${VARIABLE} comes from the environment, or else from secrets.env in this folder.
";
const TAIL: &str = "
# system_prompt: You are a helpful assistant. Keep your answers short.

memory:  # each conversation's own, kept beyond /new
  notes: true  # the model keeps notes, which /memory shows
  search: true  # and can search what was said

schedules:  # reminders and jobs that people ask for in chat
  who: trusted  # those named in allow.users
# timezone: Europe/Berlin  # if it is not this machine's

# mcp_servers:  # the model's tools
#   time:
#     command: uvx
#     args: [mcp-server-time]
";

#[derive(Clone)]
pub(super) struct Draft {
    path: PathBuf,
    /// `data_dir` as it is written in the file, where `~` and `${…}` have their meaning.
    data_dir: Option<String>,
    pub model: ModelAnswers,
    pub bots: Vec<BotAnswers>,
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
}

#[derive(Default)]
pub(super) struct Rendered {
    pub yaml: String,
    /// The secrets, by the names that `yaml` has for them.
    pub variables: Vec<(&'static str, String)>,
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
        })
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
        file.model(&self.model);
        for bot in &self.bots {
            file.bot(bot);
        }
        file.yaml.push_str(TAIL);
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

    fn bot(&mut self, BotAnswers { platform, token, api_url, users }: &BotAnswers) {
        self.line(&format!("\n{}:", platform.name));
        self.secret("token", platform.token_variable, token);
        if let Some(url) = api_url {
            self.address("api_url", platform.api_url_variable, url);
        }
        let users: Vec<_> = users.iter().map(Id::as_str).collect();
        self.line("  allow:");
        self.line(&format!("    users: [{}]  # nobody else is allowed", users.join(", ")));
        self.line("  # pairing: true  # a stranger gets a code, for `turngate pair CODE`");
    }

    /// An address that may hold a password or a key counts as a secret.
    fn address(&mut self, key: &str, variable: &'static str, address: &str) {
        let may_hold_secret = |url: Url| url.authority().contains('@') || url.query().is_some();
        if Url::parse(address).is_ok_and(may_hold_secret) {
            self.secret(key, variable, address);
        } else {
            self.line(&format!("  {key}: {}", quoted(address)));
        }
    }

    fn secret(&mut self, key: &str, variable: &'static str, value: &str) {
        self.line(&format!("  {key}: ${{{variable}}}"));
        self.variables.push((variable, value.to_owned()));
    }

    fn line(&mut self, line: &str) {
        self.yaml.extend([line, "\n"]);
    }
}

/// A JSON string is a YAML string.
fn quoted(text: &str) -> String {
    serde_json::Value::from(literal(text)).to_string()
}

fn literal(text: &str) -> String {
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
