//! Escapes what Markdown would take for markup, though its author meant it as text.
//!
//! A model writes paths, patterns and formulas into prose without escaping them. Where both
//! readings are likely, a character too many is better than one lost.

mod backslashes;
mod constructs;
mod formulas;

use std::iter;

/// What to do with one byte of the source.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Treatment {
    /// The parser may read it as it likes.
    Parse,
    /// Punctuation that gets a backslash.
    Escape,
    /// Code and the like, where an added backslash would show.
    Leave,
}

struct Plan<'a> {
    source: &'a str,
    bytes: Vec<Treatment>,
}

/// `source` as Markdown that says what was meant. Only backslashes are added.
pub(crate) fn escape(source: &str) -> String {
    let mut plan = Plan { source, bytes: vec![Treatment::Parse; source.len()] };
    constructs::mark(&mut plan);
    formulas::mark(&mut plan);
    backslashes::mark(&mut plan);

    let mut out = String::with_capacity(source.len());
    for (at, c) in source.char_indices() {
        if plan.bytes[at] == Treatment::Escape {
            out.push('\\');
        }
        out.push(c);
    }
    out
}

impl Plan<'_> {
    /// The source with blanks for what is left alone, so that code says nothing about its neighbours.
    fn prose(&self) -> String {
        let mut prose = String::with_capacity(self.source.len());
        for (at, c) in self.source.char_indices() {
            if self.bytes[at] == Treatment::Leave && c != '\n' {
                prose.extend(iter::repeat_n(' ', c.len_utf8()));
            } else {
                prose.push(c);
            }
        }
        prose
    }

    fn is_undecided(&self, at: usize) -> bool {
        self.bytes.get(at) == Some(&Treatment::Parse)
    }

    /// Does nothing unless the byte is punctuation in prose.
    fn escape(&mut self, at: usize) {
        if self.is_undecided(at) && self.source.as_bytes()[at].is_ascii_punctuation() {
            self.bytes[at] = Treatment::Escape;
        }
    }

    fn leave(&mut self, start: usize, end: usize) {
        if let Some(bytes) = self.bytes.get_mut(start..end) {
            bytes.fill(Treatment::Leave);
        }
    }
}
