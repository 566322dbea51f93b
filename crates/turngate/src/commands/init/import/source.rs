//! Reading another gateway's folder, and keeping track of what has not been used.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};
use uzers::os::unix::UserExt;

use crate::config;

/// Settings, from which each is taken as it is used.
#[derive(Default)]
pub(super) struct Tree(pub Value);

/// A gateway's `.env`, before the environment's own.
#[derive(Default)]
pub(super) struct Variables {
    written: BTreeMap<String, String>,
    used: BTreeSet<String>,
}

impl Tree {
    /// `path` has dots between its keys.
    pub(super) fn take(&mut self, path: &str) -> Value {
        let found = path.split('.').try_fold(&mut self.0, |value, key| value.get_mut(key));
        found.map(Value::take).unwrap_or_default()
    }

    /// The names of the settings that are left, two levels deep and never with a value.
    pub(super) fn rest(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (key, value) in filled_entries(&self.0) {
            let inner: Vec<_> = filled_entries(value).map(|(key, _)| key.as_str()).collect();
            names.push(match inner.len() {
                1..=4 => format!("{key} ({})", inner.join(", ")),
                _ => key.clone(),
            });
        }
        names
    }
}

impl Variables {
    /// Both gateways take a `$` in a value for itself, which the dotenv crates do not.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = read_if_present(path)?.unwrap_or_default();
        let assignment = |line: &str| {
            let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
            (!name.starts_with('#')).then(|| (name.trim().to_owned(), unquoted(value.trim())))
        };
        Ok(Self { written: text.lines().filter_map(assignment).collect(), ..Self::default() })
    }

    pub(super) fn add_default(&mut self, name: &str, value: String) {
        self.written.entry(name.into()).or_insert(value);
    }

    /// None for an empty one too.
    pub(super) fn get(&mut self, name: &str) -> Option<String> {
        self.used.insert(name.into());
        let value = self.written.get(name).cloned().or_else(|| std::env::var(name).ok());
        value.filter(|value| !value.trim().is_empty())
    }

    /// `text` with its `${NAME}` forms filled in. The error is the name of one that is not set.
    pub(super) fn fill(&mut self, text: &str) -> Result<String, String> {
        let mut filled = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${")
            && let Some((name, after)) = after.split_once('}')
        {
            filled.push_str(before);
            if before.ends_with('$') {
                filled.extend(["{", name, "}"]);
            } else {
                let name = name.trim_start_matches("env:");
                filled.push_str(&self.get(name).ok_or(name)?);
            }
            rest = after;
        }
        Ok(filled + rest)
    }

    pub(super) fn filled(&mut self, value: &Value) -> Option<String> {
        self.fill(&text(value)?).ok()
    }

    /// The names of the written ones that nothing has asked for.
    pub(super) fn rest(&self) -> Vec<String> {
        let unused =
            self.written.iter().filter(|(name, it)| !it.is_empty() && !self.used.contains(*name));
        // A line of a value that spans several may look like a name, and be a secret.
        let is_name =
            |name: &&String| name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'));
        unused.map(|(name, _)| name).filter(is_name).cloned().collect()
    }
}

fn unquoted(value: &str) -> String {
    if let Some(Ok(text)) = serde_json::Deserializer::from_str(value).into_iter::<String>().next() {
        return text;
    }
    let inside = |quote| Some(value.strip_prefix(quote)?.rsplit_once(quote)?.0);
    let bare = || value.split(" #").next().unwrap_or(value).trim_end();
    inside('\'').or_else(|| inside('"')).unwrap_or_else(bare).to_owned()
}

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

/// A text or a number that is not empty.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// A list, or one text with commas.
pub(super) fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().filter_map(text).collect(),
        one => {
            let words = text(one).unwrap_or_default();
            words.split(',').map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()).collect()
        }
    }
}

/// Whether a switch is written, and says no.
pub(super) fn is_off(value: &Value) -> bool {
    *value == false
        || text(value).is_some_and(|it| ["false", "no", "off", "0"].contains(&&*it.to_lowercase()))
}

pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => entries.values().any(is_filled),
        _ => true,
    }
}

fn filled_entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    entries(value).filter(|(_, value)| is_filled(value))
}

/// Lays `over` on `value`, section by section.
pub(super) fn merge(value: &mut Value, over: Value) {
    match (value, over) {
        (Value::Object(entries), Value::Object(over)) => {
            for (key, over) in over {
                merge(entries.entry(key).or_insert(Value::Null), over);
            }
        }
        (_, Value::Null) => {}
        (value, over) => *value = over,
    }
}
