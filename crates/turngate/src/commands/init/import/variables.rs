//! Another gateway's variables, and which of them have been used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::source::read_if_present;
use super::tree::text;

/// A gateway's `.env`, before the environment's own.
#[derive(Default)]
pub(super) struct Variables {
    written: BTreeMap<String, String>,
    used: BTreeSet<String>,
}

impl Variables {
    /// The dotenv crates would fill in a bare `$NAME`, which neither gateway does.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = read_if_present(path)?.unwrap_or_default();
        let assignment = |line: &str| {
            let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
            (!name.starts_with('#')).then(|| (name.trim().to_owned(), unquoted(value.trim())))
        };
        Ok(Self { written: text.lines().filter_map(assignment).collect(), ..Self::default() })
    }

    /// Fills in the `${NAME}` forms within the values themselves.
    pub(super) fn fill_each_other(&mut self) {
        for (name, value) in self.written.clone() {
            let filled = self.fill(&value).unwrap_or(value);
            self.written.insert(name, filled);
        }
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
