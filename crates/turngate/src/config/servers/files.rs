//! Other programs' files, as `mcp_files` names them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use config::Value;

use super::foreign::Table;
use crate::config::error::Problem;
use crate::config::values::Text;
use crate::config::{Paths, json, section, yaml};

/// Claude Code keeps its history in the same file as its servers.
const MAX_BYTES: u64 = 16 << 20;

pub(super) fn locate(written: Value, paths: &Paths) -> Result<PathBuf, Problem> {
    let path =
        Text::filled(Some(written.try_into()?)).ok_or("is empty; write a path, or remove it")?;
    paths.refuse_systems_home(&path)?;
    Ok(paths.resolve(&path)?)
}

pub(super) fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "yaml" || it == "yml")
}

/// YAML or JSON, as its name says.
pub(in crate::config) fn read(path: &Path) -> Result<Table, Problem> {
    if path.extension().is_some_and(|it| it == "toml") {
        return Err("is TOML, which turngate does not read; copy its servers to mcp_servers".into());
    }
    let text = read_text(path).map_err(|error| {
        format!(
            "cannot be read: {error}; check its path and owner. The system's service sees a file \
             in a home folder only after another `turngate service install`"
        )
    })?;
    if is_yaml(path) {
        section::entries(yaml::parse(&text)?, "keys")
    } else if text.trim().is_empty() {
        Ok(Table::new())
    } else {
        json::parse(&text)
    }
}

/// A file that another program has written, in UTF-8 or in what its byte order mark says.
pub(crate) fn read_text(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(std::io::Error::other(format!("it is over {} MiB", MAX_BYTES >> 20)));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (.., true) => Err(std::io::Error::other("it is not UTF-8 text")),
    }
}
