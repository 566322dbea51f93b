//! The values that must reach neither the log nor a chat.

mod file;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;

/// Anything shorter is a stand-in such as `none`, and hiding it would garble ordinary text.
const SHORTEST: usize = 8;

/// Clones share one set.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self::default();
        let values = values.into_iter().filter(|value| value.len() >= SHORTEST);
        // As it stands inside a JSON string, too.
        secrets.add(values.flat_map(|it| [it.replace('\\', "\\\\").replace('"', "\\\""), it]));
        secrets
    }

    /// Hides those of `other` too, wherever a clone of this set is in use.
    pub fn learn(&self, other: &Self) {
        let more = other.0.read().clone();
        self.add(more);
    }

    fn add(&self, more: impl IntoIterator<Item = String>) {
        let mut values = self.0.write();
        values.extend(more);
        // Longest first, so that a secret that contains another is hidden whole.
        values.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        values.dedup();
    }

    /// For text that is still being written, and may end in the middle of a secret.
    pub(crate) fn redact_unfinished(&self, text: &str) -> String {
        let mut text = self.redact(text).into_owned();
        let values = self.0.read();
        let beginnings = values
            .iter()
            .flat_map(|it| it.char_indices().skip(SHORTEST / 2).map(|(end, _)| &it[..end]));
        let begun = beginnings.filter(|beginning| text.ends_with(beginning)).map(str::len).max();
        text.truncate(text.len() - begun.unwrap_or(0));
        text
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.read().iter().fold(Cow::Borrowed(text), |text, secret| {
            if text.contains(secret) { text.replace(secret, "[redacted]").into() } else { text }
        })
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} secrets", self.0.read().len())
    }
}
