//! The configuration and its secrets on disk. Neither is replaced unasked, or ever half written.

use std::env::VarError;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Access;
use tempfile::NamedTempFile;

use super::draft::{Draft, Rendered};
use super::pasted;
use super::terminal::{self, Quit, Terminal};
use crate::config::{self, Config, EnvFile, Purpose};

/// The service's user reads the configuration, which holds no secret. It gets those from systemd.
const PUBLIC: u32 = 0o644;
const PUBLIC_FOLDER: u32 = 0o755;
const PRIVATE: u32 = 0o600;
const MAX_SECRET_BYTES: u64 = 64 << 10;

pub(super) struct Files {
    config: PathBuf,
    folder: PathBuf,
    /// Leave was given to replace what is there.
    replace: bool,
}

impl Files {
    /// Finds out before the first question whether the answers can be kept.
    pub(super) fn claim(terminal: &Terminal, path: &Path, force: bool) -> Result<Self> {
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
        let mut files = Self { config: path.to_owned(), folder, replace: force };
        ensure!(
            files.secrets()?.path != path,
            "{shown} is where the secrets go; name another file"
        );
        if path.symlink_metadata().is_ok() {
            files.ask_to_replace(terminal, &format!("{shown} exists already"))?;
            files.replace = true;
        }
        Ok(files)
    }

    /// A secret from its flag, its file or the environment.
    pub(super) fn given_secret(
        flag: Option<&str>,
        file: Option<&Path>,
        variable: &str,
    ) -> Result<Option<String>> {
        let given = match (flag, file) {
            (Some(value), _) => value.to_owned(),
            (None, Some(path)) => read_secret(path)?,
            (None, None) => std::env::var(variable).unwrap_or_default(),
        };
        let secret = Some(pasted::secret(&given, variable)).filter(|secret| !secret.is_empty());
        if secret.is_some() && flag.is_none() && file.is_none() {
            terminal::good(&format!("Taking {variable} from the environment"));
        }
        Ok(secret)
    }

    /// The secret from an earlier setup, if there is one and it is still wanted.
    pub(super) fn stored_secret(&self, terminal: &Terminal, name: &str) -> Result<Option<String>> {
        let stored = self.secrets()?.get(name).ok().flatten().filter(|it| !it.is_empty());
        let question = format!("Use the {name} that is in secrets.env?");
        let wanted = stored.is_some() && terminal.asks && terminal.confirm(&question, true)?;
        Ok(stored.filter(|_| wanted))
    }

    /// Returns a line for each file.
    pub(super) fn write(&self, terminal: &Terminal, draft: &Draft) -> Result<Vec<String>> {
        draft.load().map_err(anyhow::Error::msg)?;
        let (Rendered { yaml, variables }, secrets) = (draft.render(), self.secrets()?);
        for (name, value) in &variables {
            ensure!(!value.contains(char::is_control), "{name} holds a control character");
            if !secrets
                .get(name)
                .is_ok_and(|old| old.is_none_or(|old| old.is_empty() || old == *value))
            {
                let what = format!("{} has another {name} already", secrets.path.display());
                self.ask_to_replace(terminal, &what)?;
            }
        }
        self.store(&yaml, &secrets, &variables)
            .with_context(|| format!("cannot write in {}", self.folder.display()))
    }

    /// Reads both files back, as a service would: without this shell's variables.
    pub(super) fn load(&self, purpose: Purpose) -> Result<Config> {
        let text = fs::read_to_string(&self.config)?;
        Ok(config::parse(&self.config, &text, purpose, &|_| Err(VarError::NotPresent))?)
    }

    fn store(
        &self,
        yaml: &str,
        secrets: &EnvFile,
        variables: &[(&str, String)],
    ) -> io::Result<Vec<String>> {
        if !self.folder.exists() {
            fs::create_dir_all(&self.folder)?;
            fs::set_permissions(&self.folder, Permissions::from_mode(PUBLIC_FOLDER))?;
        }
        // All are staged before any is put in place, so that a full disk changes nothing.
        let mut staged = Vec::new();
        if let Ok(old) = fs::read(&self.config) {
            // It may have secrets written into it.
            let copy = self.config.with_added_extension("old");
            staged.push((self.stage(&old, PRIVATE)?, copy, "a copy of the old file"));
        }
        if !variables.is_empty() {
            let file = self.stage(secrets.with(variables).as_bytes(), PRIVATE)?;
            staged.push((file, secrets.path.clone(), "the secrets, for its owner alone"));
        }
        staged.push((self.stage(yaml.as_bytes(), PUBLIC)?, self.config.clone(), "the settings"));
        let mut lines = Vec::new();
        for (file, path, what) in staged {
            if path == self.config && !self.replace {
                file.persist_noclobber(&path)?;
            } else {
                file.persist(&path)?;
            }
            lines.push(format!("Wrote {}: {what}", path.display()));
        }
        File::open(&self.folder)?.sync_all()?;
        Ok(lines)
    }

    fn stage(&self, content: &[u8], mode: u32) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(content)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        Ok(file)
    }

    fn secrets(&self) -> Result<EnvFile> {
        let file = EnvFile::in_folder(&self.folder);
        if let Some(error) = file.unreadable() {
            bail!("cannot read {}: {error}; mend it, or move it away", file.path.display());
        }
        Ok(file)
    }

    fn ask_to_replace(&self, terminal: &Terminal, what: &str) -> Result<()> {
        if !self.replace {
            ensure!(terminal.asks, "{what}; add --force to replace it");
            terminal::warn(what);
            ensure!(terminal.confirm("Replace it?", false)?, Quit);
        }
        Ok(())
    }
}

fn read_secret(path: &Path) -> Result<String> {
    let shown = path.display();
    let text = File::open(path)
        .and_then(|file| io::read_to_string(file.take(MAX_SECRET_BYTES + 1)))
        .with_context(|| format!("cannot read {shown}"))?;
    ensure!(
        text.len() as u64 <= MAX_SECRET_BYTES && text.trim().lines().count() == 1,
        "{shown} should hold the secret alone, on one line"
    );
    Ok(text)
}
