//! Hermes Agent's folder, as its release 0.19 writes and reads it.

mod bots;
mod jobs;
mod models;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::source::{self, read_if_present};
use super::tree::{Tree, entries, is_off, merge, text, words};
use super::variables::Variables;
use super::{Imported, running, skills};

/// Of the `SOUL.md` that Hermes writes by itself, which makes the model say that it is Hermes.
const UNTOUCHED_SOUL: &str = "2765a846e1bb371d78d3b93b403dfb0f8d1ba1a9895edb5f608367abfe81194d";

/// Its default for a call. Ours would cut short a call that it let finish.
const CALL_SECONDS: u32 = 300;

struct Hermes {
    folder: PathBuf,
    settings: Tree,
    variables: Variables,
    found: Imported,
}

/// Also returns the folder that it has read.
pub(super) fn read(folder: Option<&Path>) -> Result<(Imported, PathBuf)> {
    let folder = match folder {
        Some(folder) => folder.to_owned(),
        None => usual_folder()?,
    };
    let (file, env) = (folder.join("config.yaml"), folder.join(".env"));
    ensure!(
        file.exists() || env.exists(),
        "{} has no config.yaml; name Hermes's folder with --from-dir",
        folder.display()
    );
    let mut hermes = Hermes {
        settings: Tree(source::settings_if_present(&file)?),
        variables: Variables::read(&env)?,
        found: Imported { title: "Hermes", ..Imported::default() },
        folder,
    };
    hermes.take_variables_from_settings();
    hermes.variables.fill_each_other();
    hermes.read_models()?;
    hermes.read_bots()?;
    let toolsets = hermes.settings.take("platform_toolsets");
    hermes.read_servers(&toolsets);
    hermes.read_jobs(&toolsets["cron"])?;
    hermes.read_prompt_and_notes()?;
    hermes.read_skills()?;
    let Hermes { folder, mut settings, mut variables, mut found } = hermes;
    found.timezone = text(&settings.take("timezone")).or_else(|| variables.get("HERMES_TIMEZONE"));
    found.running =
        running::process_in(&folder.join("gateway.pid")).zip(Some("hermes gateway stop"));
    settings.take("_config_version");
    found.leave_names("In config.yaml", &settings.rest());
    found.leave_names("In .env", &variables.rest());
    Ok((found, folder))
}

fn usual_folder() -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os("HERMES_HOME").filter(|it| !it.is_empty()) {
        return Ok(folder.into());
    }
    let root = source::home()?.join(".hermes");
    let profile = read_if_present(&root.join("active_profile"))?.unwrap_or_default();
    Ok(match profile.trim() {
        "" | "default" => root,
        name => root.join("profiles").join(name),
    })
}

impl Hermes {
    /// `hermes config set` writes a variable as a key at the top level.
    fn take_variables_from_settings(&mut self) {
        let keys = entries(&self.settings.0).map(|(key, _)| key.clone());
        for name in keys.filter(|key| *key == key.to_uppercase()).collect::<Vec<_>>() {
            let value = match self.settings.take(&name) {
                Value::Bool(flag) => flag.to_string(),
                value => words(&value).join(","),
            };
            self.variables.add_default(&name, value);
        }
    }

    fn read_servers(&mut self, toolsets: &Value) {
        for (name, server) in entries(&self.settings.take("mcp_servers")) {
            let mut written = serde_json::json!({ "timeout": CALL_SECONDS });
            merge(&mut written, server.clone());
            self.found.add_server(name, written, &mut self.variables);
        }
        let disabled = words(&self.settings.take("agent.disabled_toolsets"));
        let lists: Vec<_> =
            self.found.bots.iter().map(|bot| words(&toolsets[bot.platform])).collect();
        let enabled = self.enabled_servers();
        self.found.turn_off_servers("Hermes kept some tools from a platform", |server| {
            let name = &server.name;
            disabled.iter().any(|it| it == name || it.strip_prefix("mcp-") == Some(name))
                || lists.iter().any(|list| hides(list, name, &enabled))
        });
    }

    fn enabled_servers(&self) -> Vec<String> {
        let enabled = self.found.servers.iter().filter(|it| !it.keys.contains_key("enabled"));
        enabled.map(|it| it.name.clone()).chain(self.found.unusable_servers.clone()).collect()
    }

    fn read_prompt_and_notes(&mut self) -> Result<()> {
        let soul =
            read_if_present(&self.folder.join("SOUL.md"))?.unwrap_or_default().replace('\r', "");
        if source::digest(soul.trim()) != UNTOUCHED_SOUL {
            self.found.add_to_prompt(&soul);
        }
        let written = text(&self.settings.take("agent.system_prompt"));
        let extra = self.variables.get("HERMES_EPHEMERAL_SYSTEM_PROMPT").or(written);
        self.found.add_to_prompt(&extra.unwrap_or_default());

        for (file, switch) in [("USER.md", "user_profile_enabled"), ("MEMORY.md", "memory_enabled")]
        {
            let is_off = is_off(&self.settings.take(&format!("memory.{switch}")));
            let Some(notes) = read_if_present(&self.folder.join("memories").join(file))? else {
                continue;
            };
            if is_off {
                self.found.leave(format!("memories/{file}, which was turned off"));
                continue;
            }
            let notes = notes.replace('\r', "");
            let notes = notes.split("\n§\n").map(str::trim).filter(|note| !note.is_empty());
            self.found.notes.extend(notes.map(String::from));
        }
        Ok(())
    }

    fn read_skills(&mut self) -> Result<()> {
        let own = self.folder.join("skills");
        let manifest = read_if_present(&own.join(".bundled_manifest"))?.unwrap_or_default();
        let bundled: Vec<_> = manifest.lines().filter_map(|line| line.split(':').next()).collect();
        let mut disabled = words(&self.settings.take("skills.disabled"));
        disabled.extend(
            entries(&self.settings.take("skills.platform_disabled")).flat_map(|it| words(it.1)),
        );
        let others = words(&self.settings.take("skills.external_dirs"));
        let roots =
            [own].into_iter().chain(others.iter().map(|it| source::path_in(&self.folder, it)));
        let mut left = Vec::new();
        for skill in roots.flat_map(|root| skills::find(&root)) {
            let name = skills::name(&skill);
            if bundled.contains(&&*name) || disabled.contains(&name) {
                left.push(name);
            } else {
                self.found.skills.push(skill);
            }
        }
        self.found.leave_names("Skills that came with Hermes, or were off", &left);
        Ok(())
    }
}

/// A list of toolsets that names any of the `servers` hides the others.
fn hides(list: &[String], server: &String, servers: &[String]) -> bool {
    list.iter().any(|it| it == "no_mcp")
        || (!list.contains(server) && servers.iter().any(|it| list.contains(it)))
}
