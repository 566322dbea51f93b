//! The words of a text, as a search compares them. The index of what was said is made of these, so a
//! change here needs a migration that empties it.

use std::collections::HashSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::text::first_bytes;

/// Only so much of a text can be found.
const MAX_TEXT_BYTES: usize = 256 << 10;
/// A longer word is known by its beginning.
const MAX_WORD_BYTES: usize = 128;

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about after again all also am an and any are as at be because been before being both but by \
     can could d did didn do does doesn doing don each for from had has have having he her here hers \
     him his how i if in into is isn it its just ll m me more most my no nor not of on or other our \
     ours re s she should so some such t than that the their theirs them then there these they this \
     those to too us ve very was wasn we were what when where which while who whom why will with \
     would you your yours"
        .split(' ')
        .collect()
});

/// Visits each word but the stop words, folded and stemmed, after the offset near which it begins.
pub fn visit(text: &str, mut visit: impl FnMut(usize, &str)) {
    let text = first_bytes(text, MAX_TEXT_BYTES);
    let stemmer = Stemmer::create(Algorithm::English);
    for run in text.split(|it: char| !it.is_alphanumeric() && !is_combining_mark(it)) {
        let folded = fold(run);
        let mut rest = folded.as_str();
        while let Some(first) = rest.chars().next() {
            let within = (folded.len() - rest.len()).min(run.len());
            let offset = run.as_ptr().addr() - text.as_ptr().addr() + within;
            let length = if is_unspaced(first) {
                visit_unspaced(rest, |at, word| visit(offset + at, word))
            } else {
                let word = rest.split(is_unspaced).next().unwrap_or(rest);
                if !STOP_WORDS.contains(word) && word.contains(char::is_alphanumeric) {
                    visit(offset, &stemmer.stem(first_bytes(word, MAX_WORD_BYTES)));
                }
                word.len()
            };
            rest = &rest[length..];
        }
    }
}

/// Where no spaces show the words, each pair of characters is one, and so is each character that can
/// be a word alone. Returns the length of that part of `text`.
fn visit_unspaced(text: &str, mut visit: impl FnMut(usize, &str)) -> usize {
    let run = text.split(|it| !is_unspaced(it)).next().unwrap_or(text);
    let mut previous = None;
    for (at, character) in run.char_indices() {
        let end = at + character.len_utf8();
        if let Some(start) = previous.replace(at) {
            visit(start, &run[start..end]);
        }
        if can_be_a_word(character) || character.len_utf8() == run.len() {
            visit(at, &run[at..end]);
        }
    }
    run.len()
}

/// Without case, accents, or the difference between wide and narrow forms.
fn fold(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    let mut folded = String::new();
    for character in word.nfkd().filter(|it| !is_accent(*it)).flat_map(char::to_lowercase).nfc() {
        match character {
            'ß' => folded.push_str("ss"),
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'ø' => folded.push('o'),
            'ł' => folded.push('l'),
            'đ' => folded.push('d'),
            'ı' => folded.push('i'),
            'ς' => folded.push('σ'),
            other => folded.push(other),
        }
    }
    folded
}

/// The marks that writers often leave out, and variation selectors. Others are vowels, as in Hindi.
fn is_accent(character: char) -> bool {
    is_combining_mark(character)
        && matches!(character, '\u{300}'..='\u{6ff}' | '\u{fe00}'..='\u{fe0f}')
}

/// Chinese, Japanese, Korean, Thai, Lao, Burmese and Khmer.
fn is_unspaced(character: char) -> bool {
    can_be_a_word(character)
        || matches!(character,
            '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
            | '\u{3005}'..='\u{30ff}')
}

/// Han characters and Hangul syllables.
fn can_be_a_word(character: char) -> bool {
    matches!(character,
        '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{20000}'..='\u{3ffff}')
}
