//! Finds LaTeX, which neither platform draws and in which nothing is Markdown.

use super::Plan;

const DELIMITERS: [(&str, &str); 4] = [("$$", "$$"), ("$", "$"), (r"\(", r"\)"), (r"\[", r"\]")];

pub(super) fn mark(plan: &mut Plan) {
    let source = plan.source;
    let mut done = 0;
    for (start, first) in source.match_indices(['$', '\\']) {
        if start < done || !plan.is_undecided(start) {
            continue;
        }
        let Some(len) = formula_len(&source[..start], &source[start..]) else {
            // What follows a backslash opens nothing.
            done = start + 1 + usize::from(first == "\\");
            continue;
        };
        done = start + len;
        let mut in_margin = false;
        for (at, byte) in (start..done).zip(source[start..done].bytes()) {
            // The formula may stand in a quote.
            in_margin = byte == b'\n' || (in_margin && b" >".contains(&byte));
            if !in_margin {
                plan.escape(at);
            }
        }
    }
}

/// The length of the formula that `text` starts with.
fn formula_len(before: &str, text: &str) -> Option<usize> {
    let (opener, closer) = DELIMITERS.into_iter().find(|(opener, _)| text.starts_with(opener))?;
    let rest = &text[opener.len()..];
    let inside = &rest[..find_closer(rest, opener, closer)?];
    let after = &rest[inside.len() + closer.len()..];
    let is_formula = match opener {
        // Prices and variables have dollars too: `$5 or *only* $4`, `**$HOME** and **$PATH**`.
        "$" => {
            inside.trim() == inside
                && !before.ends_with(|c: char| c.is_ascii_alphanumeric())
                && !after.starts_with(|c: char| c.is_ascii_alphanumeric() || "{(".contains(c))
                && !inside.contains("**")
        }
        "$$" => !inside.starts_with(['*', '$']),
        // `\[label\](address)` is an escaped link.
        r"\[" if after.starts_with('(') => false,
        // `\[1\]` is a footnote's escaped mark, and a formula has more than letters and digits.
        r"\[" => {
            inside.starts_with(char::is_whitespace)
                || inside.contains(|c: char| c.is_ascii_punctuation())
        }
        _ => true,
    };
    if is_formula { Some(text.len() - after.len()) } else { None }
}

/// A formula keeps to its line or, if its opener ends the line, to its paragraph. Stopping at the
/// next opener keeps the search linear.
fn find_closer(text: &str, opener: &str, closer: &str) -> Option<usize> {
    let is_line_end = |text: &str| text.trim_start_matches([' ', '\r']).starts_with('\n');
    let is_display = opener != "$" && is_line_end(text);
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        if text[at..].starts_with(closer) {
            return Some(at);
        }
        let ends = c == '\n' && (!is_display || is_line_end(&text[at + 1..]));
        if ends || c == '`' || text[at..].starts_with(opener) {
            return None;
        }
        if c == '\\' && text[at + 1..].starts_with(['\\', '$']) {
            chars.next();
        }
    }
    None
}
