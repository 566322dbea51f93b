//! The words of a query, and the terms that stand for words in the index.

use std::fmt;

use sha2::{Digest, Sha256};
use turngate_gateway::util::text::first_bytes;
pub(super) use turngate_gateway::util::words::visit;

const MAX_QUERY_BYTES: usize = 4096;
const MAX_QUERY_WORDS: usize = 32;

/// The beginning of a word's hash. FTS5 keeps the key of a page even after `secure-delete` has taken
/// that term off it, so the index is never given the word itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term(pub(super) [u8; 4]);

impl Term {
    /// `prefix` is what [`super::index::prefix_of`] gives.
    pub(super) fn of(prefix: &str, word: &str) -> Self {
        let hash = Sha256::new().chain_update(prefix).chain_update(word).finalize();
        Self([hash[0], hash[1], hash[2], hash[3]])
    }

    pub(super) fn all_in(stored: &[u8]) -> Vec<Self> {
        stored.as_chunks().0.iter().copied().map(Self).collect()
    }
}

/// One token, with nothing in it that FTS5 takes for syntax.
impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", u32::from_be_bytes(self.0))
    }
}

/// The words to look for, each once.
pub(super) fn of_query(query: &str) -> Vec<String> {
    let mut words = Vec::new();
    visit(first_bytes(query, MAX_QUERY_BYTES), |_, word| {
        if words.len() < MAX_QUERY_WORDS && !words.iter().any(|known| known == word) {
            words.push(word.to_owned());
        }
    });
    words
}
