//! OpenClaw's workspace: the prompt, the notes and the skills.

use std::path::Path;

use anyhow::Result;

use super::OpenClaw;
use crate::commands::init::import::skills;
use crate::commands::init::import::source::{digest, path_in, read_if_present};
use crate::commands::init::import::tree::{is_off, text, words};

/// Those of the files as OpenClaw wrote them, before anyone had changed them.
const TEMPLATES: &str = "SELECT sha256 FROM workspace_generated_bootstrap_hashes";
const ENTRY_MARK: &str = "<!-- observed:";

impl OpenClaw {
    pub(super) fn read_workspace(&mut self) -> Result<()> {
        let written = text(&self.agent.take("workspace")).map(|it| path_in(&self.folder, &it));
        // Its path is absolute, and so wrong once the folder has been copied elsewhere.
        let workspace =
            written.filter(|it| it.exists()).unwrap_or_else(|| self.folder.join("workspace"));
        let templates = self.database.texts("", TEMPLATES, &[]).unwrap_or_default();
        let edited = |name: &str| -> Result<String> {
            let text = read_if_present(&workspace.join(name))?;
            Ok(text.filter(|text| !templates.contains(&digest(text))).unwrap_or_default())
        };
        self.found.add_to_prompt(&filled_fields(&edited("IDENTITY.md")?).join("\n"));
        self.found.add_to_prompt(&edited("SOUL.md")?);
        self.found.notes.extend(about_the_person(&edited("USER.md")?));
        let memory = edited("MEMORY.md")?;
        let lines = memory.lines().filter(|line| !line.starts_with(['#', '<']));
        self.found
            .notes
            .extend(lines.map(without_bullet).filter(|it| it.contains(char::is_alphanumeric)));

        let mut left = Vec::new();
        for name in ["AGENTS.md", "TOOLS.md", "HEARTBEAT.md"] {
            left.extend((!edited(name)?.is_empty()).then(|| name.to_owned()));
        }
        left.extend(workspace.join("memory").exists().then(|| "the daily notes in memory/".into()));
        self.found.leave_names("In the workspace", &left);
        self.read_skills(&workspace);
        Ok(())
    }

    fn read_skills(&mut self, workspace: &Path) {
        let mut roots = vec![
            workspace.join("skills"),
            workspace.join(".agents/skills"),
            self.folder.join("skills"),
        ];
        roots.extend(
            words(&self.settings.take("skills.load.extraDirs"))
                .iter()
                .map(|it| path_in(&self.folder, it)),
        );
        let (only, switches) = (self.agent.take("skills"), self.settings.take("skills.entries"));
        let is_on = |name: &String| {
            !is_off(&switches[name]["enabled"]) && (only.is_null() || words(&only).contains(name))
        };
        let found = roots.iter().flat_map(|root| skills::find(root));
        let (on, off): (Vec<_>, Vec<_>) = found.partition(|skill| is_on(&skills::name(skill)));
        self.found.skills = on;
        self.found.leave_names(
            "Skills that were off",
            &off.iter().map(|it| skills::name(it)).collect::<Vec<_>>(),
        );
    }
}

/// The lines such as `- **Name:** Pip`, without those that still hold their hint.
fn filled_fields(form: &str) -> Vec<String> {
    let field = |line: &str| {
        let (label, value) = line.strip_prefix("- **")?.split_once(":**")?;
        let value = value.trim();
        (!value.is_empty() && !value.starts_with("_(")).then(|| format!("{label}: {value}"))
    };
    form.lines().filter_map(field).collect()
}

/// The entries of `USER.md` that are dated and still hold. An earlier release's is a form, or free text.
fn about_the_person(text: &str) -> Vec<String> {
    if !text.contains(ENTRY_MARK) {
        let is_free = |line: &&str| line.starts_with("- ") && !line.starts_with("- **");
        return filled_fields(text)
            .into_iter()
            .chain(text.lines().filter(is_free).map(without_bullet))
            .collect();
    }
    let entry = |part: &str| {
        let (mark, rest) = part.split_once("-->")?;
        let holds = mark.contains("active") && mark.contains(|c: char| c.is_ascii_digit());
        rest.lines().find(|line| !line.trim().is_empty()).filter(|_| holds).map(without_bullet)
    };
    text.split(ENTRY_MARK).skip(1).filter_map(entry).collect()
}

fn without_bullet(line: &str) -> String {
    let line = line.trim();
    line.strip_prefix("- ").or_else(|| line.strip_prefix("* ")).unwrap_or(line).to_owned()
}
