//! Tells a backslash that escapes from one in a path or a pattern.
//!
//! Markdown drops a backslash before any punctuation. Here it escapes only what could be markup
//! where it stands, and a word with any other backslash keeps them all.

use super::Plan;

pub(super) fn mark(plan: &mut Plan) {
    let prose = plan.prose();
    let mut at = 0;
    for line in prose.split_inclusive(['\n', '\r']) {
        let mut opens_line = true;
        // A path may hold spaces, so it runs on over plain words.
        let mut in_path = false;
        for piece in line.split_inclusive(char::is_whitespace) {
            let word = piece.trim_end();
            in_path &= word.starts_with(|c: char| c.is_alphanumeric() || c == '(');
            let backslashes = backslashes(plan, at, word);
            if !backslashes.is_empty() {
                in_path |= starts_path(word);
                let escapes = |&index: &usize| is_escape(word, index, opens_line);
                let is_escaped = !has_bare_underscore(word) && backslashes.iter().all(escapes);
                if in_path || !is_escaped {
                    for index in backslashes {
                        keep(plan, at + index);
                    }
                }
            }
            in_path &= word.ends_with(char::is_alphanumeric);
            opens_line &= matches!(word, "" | ">" | "-" | "*" | "+");
            at += piece.len();
        }
    }
}

/// Where `word`, which starts at `start`, has a backslash in prose that no other one precedes.
fn backslashes(plan: &Plan, start: usize, word: &str) -> Vec<usize> {
    let mut found = Vec::new();
    for (index, _) in word.match_indices('\\') {
        let is_second = found.last().is_some_and(|last| last + 1 == index);
        if !is_second && plan.is_undecided(start + index) {
            found.push(index);
        }
    }
    found
}

/// What followed the backslash stays text too, unless it may close emphasis: `**C:\dir\**`.
fn keep(plan: &mut Plan, backslash: usize) {
    plan.escape(backslash);
    if !plan.source[backslash + 1..].starts_with(['*', '_', '~']) {
        plan.escape(backslash + 1);
    }
}

fn is_escape(word: &str, index: usize, opens_line: bool) -> bool {
    let (before, after) = (&word[..index], &word[index + 1..]);
    match after.chars().next() {
        // `src\*.rs` is a glob.
        Some('*') => {
            let extension = after.strip_prefix("*.").unwrap_or_default();
            !extension.starts_with(char::is_alphanumeric) || before.is_empty()
        }
        Some('_' | '`' | '~' | '$' | '#' | '[' | ']' | '<' | '>') => true,
        Some('|') => before.ends_with(r"\|") || after.starts_with(r"|\|"),
        Some('-' | '+' | '=') => opens_line && before.bytes().all(|byte| b"\\-+=".contains(&byte)),
        Some('.' | ')') => {
            let number = before.trim_start_matches('*');
            after.len() == 1 && !number.is_empty() && number.bytes().all(|b| b.is_ascii_digit())
        }
        // Whoever escapes the next character too has escaped this one: `¯\\\_(ツ)\_/¯`.
        Some('\\') => after.starts_with(r"\\_") || after.starts_with(r"\\*"),
        _ => false,
    }
}

/// As in `C:\`, `.\`, `~\`, `%TEMP%\` and `\\host`.
fn starts_path(word: &str) -> bool {
    let Some((root, rest)) = word.split_once('\\') else { return false };
    let root = root.trim_start_matches(['*', '_', '(', '"', '\'']);
    let is_drive = root.strip_suffix(':').is_some_and(|name| {
        name.len() - name.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len() == 1
    });
    is_drive
        || matches!(root, "." | ".." | "~")
        || (root.starts_with('%') && root.ends_with('%'))
        || (root.is_empty() && rest.starts_with('\\') && has_stray_backslash(word))
}

/// Whoever escapes one underscore inside a word escapes them all, unlike `¯\_(ツ)_/¯`.
fn has_bare_underscore(word: &str) -> bool {
    let inside = word.trim_matches(|c: char| c.is_ascii_punctuation() && c != '\\');
    word.contains(r"\_") && inside.matches('_').count() > inside.matches(r"\_").count()
}

/// Whether `text` has a backslash that can escape nothing.
fn has_stray_backslash(text: &str) -> bool {
    let mut chars = text.chars();
    while chars.any(|c| c == '\\') {
        if !chars.next().is_some_and(|next| next.is_ascii_punctuation()) {
            return true;
        }
    }
    false
}
