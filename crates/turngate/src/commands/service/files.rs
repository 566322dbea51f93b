//! The unit's files on disk. One that an operator wrote or changed is never lost.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

use super::manager::Manager;
use super::unit;
use crate::support::disk::{self, is_present};
use crate::support::output;

const PACKAGE_FOLDERS: [&str; 2] = ["/usr/lib/systemd/system", "/lib/systemd/system"];
/// The first line of our files, up to the checksum of the rest.
const CHECKSUM_HEADER: &str =
    "# Written by `turngate service install`; add to it with `systemctl edit`. Sum:";

pub(super) struct UnitFiles {
    pub unit: PathBuf,
    /// The drop-in sorts before the `override.conf` of `systemctl edit`, which therefore wins.
    pub drop_in: PathBuf,
    /// Whether a package has brought a unit.
    pub packaged: bool,
}

impl UnitFiles {
    pub(super) fn of(manager: Manager) -> Result<Self> {
        let is_system = manager == Manager::System;
        let folder = if is_system { "systemd/system" } else { "systemd/user" };
        let unit = manager.config_folder()?.join(folder).join(unit::NAME);
        let has_unit = |folder| Path::new(folder).join(unit::NAME).exists();
        Ok(Self {
            drop_in: unit.with_added_extension("d").join("10-install.conf"),
            unit,
            packaged: is_system && PACKAGE_FOLDERS.into_iter().any(has_unit),
        })
    }

    pub(super) fn has_unit(&self) -> bool {
        self.packaged || is_present(&self.unit)
    }

    pub(super) fn ensure_ours(&self, force: bool) -> Result<()> {
        match self.present().find(|file| !is_ours(file)) {
            Some(file) if !force => bail!(
                "{} was written or changed by hand, so nothing was done. \
                 Add --force to set it aside as a .bak file",
                file.display()
            ),
            _ => Ok(()),
        }
    }

    /// Makes `file` the only one of the two.
    pub(super) fn replace(&self, file: &Path, text: &str) -> Result<()> {
        let write = || -> Result<()> {
            fs::create_dir_all(file.parent().unwrap_or(file))?;
            let draft = disk::stage(file, with_checksum(text).as_bytes(), 0o644)?;
            for old in self.present() {
                if old != file || !is_ours(old) {
                    remove_or_back_up(old)?;
                }
            }
            draft.persist(file)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
        output::note(&format!("Wrote {}", file.display()));
        Ok(())
    }

    pub(super) fn remove(&self) -> Result<()> {
        self.present().try_for_each(remove_or_back_up)?;
        // The folder stays if it holds the operator's own drop-ins.
        if let Some(folder) = self.drop_in.parent() {
            _ = fs::remove_dir(folder);
        }
        Ok(())
    }

    fn present(&self) -> impl Iterator<Item = &Path> {
        [self.unit.as_path(), &self.drop_in].into_iter().filter(|file| is_present(file))
    }
}

fn remove_or_back_up(file: &Path) -> Result<()> {
    let name = file.display();
    if is_ours(file) {
        fs::remove_file(file).with_context(|| format!("cannot remove {name}"))?;
        output::note(&format!("Removed {name}"));
    } else {
        let backup = disk::free_name(file, "bak");
        fs::rename(file, &backup).with_context(|| format!("cannot set {name} aside"))?;
        output::note(&format!("Kept your file as {}", backup.display()));
    }
    Ok(())
}

fn is_ours(file: &Path) -> bool {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_once('\n').is_some_and(|(_, rest)| with_checksum(rest) == text)
}

fn with_checksum(text: &str) -> String {
    format!("{CHECKSUM_HEADER} {:.8x}\n{text}", Sha256::digest(text))
}
