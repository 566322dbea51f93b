//! Knows text whose every punctuation mark was escaped, as in `report\-1\.pdf`.
//!
//! That is how a program, the gateway included, quotes text in Markdown. A path or a pattern
//! nearly always leaves a mark bare, or has a backslash before a letter.

/// Whether every punctuation mark in `text` is escaped, and nothing else.
pub(super) fn is_text(text: &str) -> bool {
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let is_escape = c == '\\' && chars.next().is_some_and(|next| next.is_ascii_punctuation());
        if c.is_ascii_punctuation() && !is_escape {
            return false;
        }
    }
    true
}

/// The same for a word, which the punctuation of its sentence may surround.
pub(super) fn is_word(word: &str) -> bool {
    let word = word.trim_start_matches(['(', '*', '"']);
    let mut len = word.trim_end_matches(|c| ".,:;!?)*\"".contains(c)).len();
    if has_stray_backslash(&word[..len]) {
        // The first of the marks that end the word is its own.
        len = word.len().min(len + 1);
    }
    // `\\host` and `\{a\}` prove nothing, since they are written so without any escaping.
    let word = &word[..len];
    is_text(word) && word.contains(|c: char| c.is_ascii_punctuation() && !r"\{}".contains(c))
}

/// Whether `text` has a backslash that can escape nothing.
pub(super) fn has_stray_backslash(text: &str) -> bool {
    let mut chars = text.chars();
    while chars.any(|c| c == '\\') {
        if !chars.next().is_some_and(|next| next.is_ascii_punctuation()) {
            return true;
        }
    }
    false
}
