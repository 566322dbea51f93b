//! A part of the file that no question asks for: a server, a job, a fallback or the time zone.

use serde_json::Value;

use super::{literal, may_hold_secret};

#[derive(Clone)]
pub(in crate::commands::init) struct Entry {
    /// Empty for keys of the top level.
    pub(super) section: &'static str,
    /// None for an item of a list.
    name: Option<String>,
    keys: Vec<(String, Value)>,
    pub(super) variables: Vec<(String, String)>,
}

impl Entry {
    fn new(section: &'static str, name: Option<String>) -> Self {
        Self { section, name, keys: Vec::new(), variables: Vec::new() }
    }

    pub(in crate::commands::init) fn named(section: &'static str, name: &str) -> Self {
        Self::new(section, Some(name.into()))
    }

    pub(in crate::commands::init) fn fallback() -> Self {
        Self::new("fallbacks", None)
    }

    pub(in crate::commands::init) fn timezone(name: &str) -> Self {
        let mut entry = Self::new("", None);
        entry.set_text("timezone", name);
        entry
    }

    /// Any text in `value` may have `${…}` forms.
    pub(in crate::commands::init) fn set(&mut self, key: &str, value: Value) {
        self.keys.push((key.into(), value));
    }

    pub(in crate::commands::init) fn set_text(&mut self, key: &str, text: &str) {
        self.set(key, literal(text).into());
    }

    /// Puts `secret` in a variable that is named after `wanted`, and returns the form for it.
    pub(in crate::commands::init) fn secret(&mut self, wanted: &str, secret: &str) -> String {
        let mut name = wanted.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if self.variables.iter().any(|(taken, _)| *taken == name) {
            name = format!("{name}_{}", self.variables.len() + 1);
        }
        let form = format!("${{{name}}}");
        self.variables.push((name, secret.into()));
        form
    }

    /// The same if `text`, which goes by `name`, may hold a secret. Otherwise the text itself.
    pub(in crate::commands::init) fn guarded(
        &mut self,
        wanted: &str,
        name: &str,
        text: &str,
    ) -> String {
        if may_hold_secret(name, text) { self.secret(wanted, text) } else { literal(text) }
    }

    /// Its lines, below those of its section. JSON is YAML too.
    pub(super) fn lines(&self) -> Vec<String> {
        let (indent, first) = match (&self.name, self.section) {
            (_, "") => ("", ""),
            (Some(_), _) => ("    ", "    "),
            (None, _) => ("      ", "    - "),
        };
        let keys = self.keys.iter().enumerate().map(|(number, (key, value))| {
            format!("{}{key}: {value}", if number == 0 { first } else { indent })
        });
        let name = self.name.as_deref().map(|name| format!("  {}:", Value::from(name)));
        name.into_iter().chain(keys).collect()
    }
}
