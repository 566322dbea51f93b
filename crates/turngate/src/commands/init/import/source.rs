//! Reading the files in another gateway's folder.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};
use uzers::os::unix::UserExt;

use crate::config;

/// The home of whoever has called `sudo`, or else our own.
pub(super) fn home() -> Result<PathBuf> {
    let caller = std::env::var_os("SUDO_USER").and_then(|name| uzers::get_user_by_name(&name));
    let home = caller.map(|user| user.home_dir().to_owned()).or_else(std::env::home_dir);
    home.context("there is no home folder to look in; name the folder with --from-dir")
}

/// A path from the settings, which is relative to `folder`.
pub(super) fn path_in(folder: &Path, written: &str) -> PathBuf {
    match (Path::new(written).strip_prefix("~"), home()) {
        (Ok(rest), Ok(home)) => home.join(rest),
        _ => folder.join(written),
    }
}

pub(super) fn read_if_present(path: &Path) -> Result<Option<String>> {
    match config::read_text(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read.with_context(|| format!("cannot read {}", path.display()))?)),
    }
}

/// Null if there is no such file.
pub(super) fn settings_if_present(path: &Path) -> Result<Value> {
    Ok(if path.exists() { config::read_foreign(path)? } else { Value::Null })
}

pub(super) fn digest(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}
