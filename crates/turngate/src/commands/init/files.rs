//! The configuration and its secrets on disk. Neither is replaced unasked, or ever half written.

use std::env::VarError;
use std::fs::{self, File, Permissions};
use std::io;
use std::iter::successors;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Access;
use tempfile::NamedTempFile;

use super::draft::{Draft, Rendered};
use super::terminal::{self, Quit, Terminal};
use crate::config::{self, Config, EnvFile};
use crate::support::disk;

/// The service's user reads the configuration, which holds no secret. It gets those from systemd.
const PUBLIC: u32 = 0o644;
const PUBLIC_FOLDER: u32 = 0o755;
const PRIVATE: u32 = 0o600;
/// The kernel follows this many symbolic links.
const MAX_LINKS: usize = 40;

pub(super) struct ConfigFiles {
    config: PathBuf,
    folder: PathBuf,
    /// Whether files and secrets are replaced without asking.
    force: bool,
    /// There is a configuration, and the operator has agreed to replace it.
    replaces: bool,
}

impl ConfigFiles {
    /// Finds out before the first question whether the answers can be kept.
    pub(super) fn prepare(terminal: &Terminal, path: &Path, force: bool) -> Result<Self> {
        let shown = path.display();
        ensure!(!path.is_dir(), "{shown} is a folder; name a file in it, such as config.yaml");
        let folder = path.parent().unwrap_or(path).to_owned();
        let nearest = folder.ancestors().find(|it| it.exists()).unwrap_or(&folder);
        if let Err(error) = rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK) {
            bail!(
                "cannot write in {}: {error}; use sudo, or name another file with --config",
                nearest.display()
            );
        }
        let files =
            Self { config: path.to_owned(), folder, force, replaces: disk::is_present(path) };
        ensure!(
            files.secrets()?.path != path,
            "{shown} is where the secrets go; name another file"
        );
        if files.replaces {
            files.ask_to_replace(terminal, &format!("{shown} exists already"))?;
        }
        Ok(files)
    }

    /// The secret from an earlier setup, if there is one and it is still wanted.
    pub(super) fn stored_secret(&self, terminal: &Terminal, name: &str) -> Result<Option<String>> {
        let Ok(Some(stored)) = self.secrets()?.get(name) else { return Ok(None) };
        if stored.is_empty() || !terminal.can_ask {
            return Ok(None);
        }
        let question = format!("Use the {name} that is in secrets.env?");
        if terminal.confirm(&question, true)? { Ok(Some(stored)) } else { Ok(None) }
    }

    /// The last chance to stop before anything is written.
    pub(super) fn approve(&self, terminal: &Terminal, draft: &Draft) -> Result<()> {
        if let Err(error) = draft.load() {
            bail!(error.causes());
        }
        let secrets = self.secrets()?;
        for (name, value) in &draft.render().variables {
            ensure!(!value.contains(char::is_control), "{name} holds a control character");
            let has_other_value = match secrets.get(name) {
                Ok(Some(old)) => !old.is_empty() && old != *value,
                Ok(None) => false,
                Err(_) => true,
            };
            if has_other_value {
                let what = format!("{} has another {name} already", secrets.path.display());
                self.ask_to_replace(terminal, &what)?;
            }
        }
        Ok(())
    }

    /// Writes the files, and returns a line for the operator about each.
    pub(super) fn write(&self, draft: &Draft) -> Result<Vec<String>> {
        let Rendered { yaml, variables } = draft.render();
        self.store(&yaml, &self.secrets()?, &variables)
            .with_context(|| format!("cannot write in {}", self.folder.display()))
    }

    /// Reads both files back, as a service would: without this shell's values for the secrets.
    pub(super) fn load(&self, draft: &Draft) -> Result<Config> {
        let text = fs::read_to_string(&self.config)?;
        let secrets = draft.render().variables;
        let env = |name: &str| {
            let is_secret = secrets.iter().any(|(secret, _)| *secret == name);
            if is_secret { Err(VarError::NotPresent) } else { std::env::var(name) }
        };
        Ok(config::parse(&self.config, &text, draft.purpose(), &env)?)
    }

    fn store(
        &self,
        yaml: &str,
        secrets: &EnvFile,
        variables: &[(String, String)],
    ) -> io::Result<Vec<String>> {
        if !self.folder.exists() {
            fs::create_dir_all(&self.folder)?;
            fs::set_permissions(&self.folder, Permissions::from_mode(PUBLIC_FOLDER))?;
        }
        // All are staged before any is put in place, so that a full disk changes nothing.
        let mut staged = Vec::new();
        if let Ok(old) = fs::read(&self.config) {
            // The old file may have secrets written into it.
            let copy = disk::free_name(&self.config, "old");
            staged.push((stage(&copy, &old, PRIVATE)?, "a copy of the old file"));
        }
        if !variables.is_empty() {
            let file = stage(&secrets.path, secrets.with(variables).as_bytes(), PRIVATE)?;
            staged.push((file, "the secrets, for its owner alone"));
        }
        staged.push((stage(&self.config, yaml.as_bytes(), PUBLIC)?, "the settings"));
        let mut lines = Vec::new();
        for ((file, path), what) in staged {
            if path == self.config && !self.replaces {
                file.persist_noclobber(&path)?;
            } else {
                file.persist(&path)?;
            }
            File::open(path.parent().unwrap_or(&path))?.sync_all()?;
            lines.push(format!("Wrote {}: {what}", path.display()));
        }
        Ok(lines)
    }

    fn secrets(&self) -> Result<EnvFile> {
        let file = EnvFile::in_folder(&self.folder);
        if let Some(error) = file.unreadable() {
            bail!("cannot read {}: {error}; fix it, or move it away", file.path.display());
        }
        Ok(file)
    }

    fn ask_to_replace(&self, terminal: &Terminal, what: &str) -> Result<()> {
        if !self.force {
            ensure!(terminal.can_ask, "{what}; add --force to replace it");
            terminal::warn(what);
            ensure!(terminal.confirm("Replace it?", false)?, Quit);
        }
        Ok(())
    }
}

/// The new file and its place, which is where `path` leads. It has the old file's owner.
fn stage(path: &Path, content: &[u8], mode: u32) -> io::Result<(NamedTempFile, PathBuf)> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let place =
        successors(Some(path.to_owned()), follow).take(MAX_LINKS).last().unwrap_or_default();
    let old = place.symlink_metadata().ok();
    let staged = || {
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a plain file"));
        }
        let file = disk::stage(&place, content, mode)?;
        if let Some(old) = &old {
            fchown(&file, Some(old.uid()), None)?;
            // Only a member may give a file to a group, and neither mode grants that anything.
            _ = fchown(&file, None, Some(old.gid()));
        }
        Ok(file)
    };
    let file =
        staged().map_err(|error| io::Error::other(format!("{}: {error}", place.display())))?;
    Ok((file, place))
}
