//! The values that must reach neither the log nor a chat.
//!
//! `parts` says which pieces of a value are worth hiding, and `index` finds them in one pass.
//! `encoded` decodes the text for it, so no encoded form of a secret is ever listed.

mod encoded;
mod escapes;
mod file;
mod index;
mod names;
mod parts;
mod randomness;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;

use self::index::{End, Index};
pub use self::names::names_a_secret;

/// What stands in a secret's place.
pub const MASK: &str = "[redacted]";
/// Anything shorter is a stand-in such as `none`, and hiding it would garble ordinary text.
const MIN_SECRET_BYTES: usize = 8;

/// Clones share one set.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Known>>);

#[derive(Default)]
struct Known {
    values: BTreeSet<String>,
    /// Shared, so that a long search holds no lock.
    index: Arc<Index>,
}

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self::default();
        secrets.add(values.into_iter().filter(|value| value.len() >= MIN_SECRET_BYTES));
        secrets
    }

    /// Hides those of `other` too, wherever a clone of this set is in use.
    pub fn learn(&self, other: &Self) {
        let more = other.0.read().values.clone();
        self.add(more);
    }

    /// `bytes` without their secrets, if they are text in UTF-8, UTF-16 or an 8-bit encoding.
    /// None if nothing is to change. A binary format is left alone, since a change would break it.
    ///
    /// A large file takes a while, so this is not for the runtime's thread.
    pub(crate) fn redact_file(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        file::redact(self, bytes)
    }

    fn add(&self, more: impl IntoIterator<Item = String>) {
        let mut known = self.0.write();
        let before = known.values.len();
        known.values.extend(more);
        if known.values.len() > before {
            known.index = Index::new(known.values.iter().flat_map(|it| parts::of(it))).into();
        }
    }

    fn index(&self) -> Arc<Index> {
        Arc::clone(&self.0.read().index)
    }

    /// For text that is still being written, and may end in the middle of a secret.
    pub(crate) fn redact_unfinished(&self, text: &str) -> String {
        let mut text = self.redact(text).into_owned();
        let found = encoded::find(&self.index(), text.as_bytes(), End::Unfinished);
        if let Some(begun) = found.last() {
            text.truncate(text.floor_char_boundary(begun.start));
        }
        text
    }

    /// Takes time in proportion to `text`, and borrows it if it holds no secret.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = encoded::find(&self.index(), text.as_bytes(), End::Whole);
        if found.is_empty() {
            return text.into();
        }
        let mut clean = String::with_capacity(text.len());
        let mut done = 0;
        for range in found {
            let mut start = text.floor_char_boundary(range.start).max(done);
            // A match that begins on the letter of an escape must not leave its backslash behind.
            start -= text[done..start].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2;
            clean.push_str(&text[done..start]);
            clean.push_str(MASK);
            done = text.ceil_char_boundary(range.end);
        }
        (clean + &text[done..]).into()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} secrets", self.0.read().values.len())
    }
}

#[cfg(test)]
mod tests;
