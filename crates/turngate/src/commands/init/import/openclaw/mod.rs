//! OpenClaw's folder, as its release 2026.9 writes and reads it.

mod bots;
mod database;
mod jobs;
mod models;
mod tools;
mod workspace;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::database::Database;
use super::source;
use super::tree::{Tree, entries, items, merge, text};
use super::variables::Variables;
use super::{Imported, running};
use crate::config;

const MAX_INCLUDE_DEPTH: usize = 10;

struct OpenClaw {
    folder: PathBuf,
    settings: Tree,
    /// The settings of the agent that is carried over.
    agent: Tree,
    /// Where secrets that are only referred to come from.
    secret_sources: Value,
    variables: Variables,
    database: Database,
    found: Imported,
}

/// Also returns the folder that it has read.
pub(super) fn read(given: Option<&Path>) -> Result<(Imported, PathBuf)> {
    let named = |name| {
        std::env::var_os(name).filter(|it| !it.is_empty() && given.is_none()).map(PathBuf::from)
    };
    let folder = match given.map(Path::to_owned).or_else(|| named("OPENCLAW_STATE_DIR")) {
        Some(folder) => folder,
        None => source::home()?.join(".openclaw"),
    };
    let file = named("OPENCLAW_CONFIG_PATH").unwrap_or_else(|| folder.join("openclaw.json"));
    ensure!(
        file.exists(),
        "{} does not exist; name OpenClaw's folder with --from-dir",
        file.display()
    );
    let mut settings = Tree(with_includes(&file, 0)?);
    let mut variables = Variables::read(&folder.join(".env"))?;
    let mut written = Tree(settings.take("env"));
    let inner = written.take("vars");
    for (name, value) in entries(&inner).chain(entries(&written.0)) {
        if let Some(value) = text(value) {
            variables.add_default(name, value);
        }
    }
    let mut found = Imported { title: "OpenClaw", ..Imported::default() };
    let mut claw = OpenClaw {
        agent: main_agent(&mut settings, &mut found),
        secret_sources: settings.take("secrets"),
        // Without it, people who have paired and all jobs would be missing.
        database: Database::copy_of(&folder.join("state/openclaw.sqlite"))?,
        folder,
        settings,
        variables,
        found,
    };
    claw.found.timezone = text(&claw.agent.take("userTimezone"));
    claw.read_models()?;
    let has_rules_by_chat = claw.read_bots()?;
    claw.read_servers(has_rules_by_chat);
    claw.read_jobs()?;
    claw.read_workspace()?;

    let OpenClaw { folder, mut settings, mut agent, variables, mut found, .. } = claw;
    let locks = folder.join("tmp").read_dir().into_iter().flatten().flatten();
    let mut locks = locks.map(|user| user.path().join("gateway.state.lock"));
    found.running =
        locks.find_map(|lock| running::process_in(&lock)).zip(Some("openclaw gateway stop"));
    for record in ["meta", "wizard", "auth"] {
        settings.take(record);
    }
    for own in ["id", "name", "default", "agentDir", "identity"] {
        agent.take(own);
    }
    found.leave_names("In openclaw.json", &settings.rest());
    found.leave_names("Of its agent", &agent.rest());
    found.leave_names("In .env", &variables.rest());
    Ok((found, folder))
}

/// An included file may hold a restriction, so one that cannot be read is an error.
fn with_includes(file: &Path, depth: usize) -> Result<Value> {
    fn resolve(value: &mut Value, file: &Path, depth: usize) -> Result<()> {
        let Value::Object(keys) = value else { return Ok(()) };
        let named = keys.remove("$include").unwrap_or_default();
        keys.values_mut().try_for_each(|inner| resolve(inner, file, depth))?;
        let mut whole = Value::Null;
        for name in items(&named).chain([&named]).filter_map(Value::as_str) {
            merge(&mut whole, with_includes(&file.with_file_name("").join(name), depth + 1)?);
        }
        merge(&mut whole, value.take());
        *value = whole;
        Ok(())
    }
    ensure!(depth <= MAX_INCLUDE_DEPTH, "{} is included too deeply", file.display());
    let mut value = config::read_foreign(file)?;
    resolve(&mut value, file, depth)?;
    Ok(value)
}

/// The defaults, with the default agent's own keys laid over them.
fn main_agent(settings: &mut Tree, found: &mut Imported) -> Tree {
    let mut agents: Vec<_> = entries(&settings.take("agents.entries"))
        .map(|(id, it)| (id.clone(), it.clone()))
        .collect();
    agents.extend(
        items(&settings.take("agents.list"))
            .map(|it| (text(&it["id"]).unwrap_or_default(), it.clone())),
    );
    agents.sort_by_key(|(id, agent)| (agent["default"] != true, id != "main"));
    let mut agent = settings.take("agents.defaults");
    let mut agents = agents.into_iter();
    merge(&mut agent, agents.next().unwrap_or_default().1);
    found.leave_names("Its other agents", &agents.map(|(id, _)| id).collect::<Vec<_>>());
    Tree(agent)
}

impl OpenClaw {
    /// A secret as it is written, or from the variable or the file that it refers to.
    fn secret(&mut self, written: &Value) -> Option<String> {
        if let Some(plain) = text(written) {
            let name = plain.strip_prefix('$').filter(|name| !name.starts_with('{'));
            return name
                .and_then(|name| self.variables.get(name))
                .or_else(|| self.variables.fill(&plain).ok());
        }
        let id = text(&written["id"])?;
        match written["source"].as_str()? {
            "env" => self.variables.get(&id),
            "file" => {
                let sources = &self.secret_sources;
                let name =
                    text(&written["provider"]).or_else(|| text(&sources["defaults"]["file"]));
                let provider = &sources["providers"][name.as_deref().unwrap_or("default")];
                let content = self.file(&provider["path"]).ok()?;
                if provider["mode"] == "singleValue" {
                    return Some(content);
                }
                text(serde_json::from_str::<Value>(&content).ok()?.pointer(&id)?)
            }
            _ => None,
        }
    }

    fn file(&self, written: &Value) -> Result<String> {
        let path = source::path_in(&self.folder, &text(written).context("no path is written")?);
        let content =
            config::read_text(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(content.trim().to_owned())
    }
}
