//! Tells text that is nested too deeply to parse in linear time.
//!
//! For each line, the parser walks every quote and list that is open, even if the line names none.

/// How many times over the parser may walk the length of its input.
const MAX_STEPS_PER_BYTE: usize = 32;

pub(crate) fn is_excessive(source: &str) -> bool {
    let lines = || source.split(['\n', '\r']);
    let deepest = lines().map(margin_len).max().unwrap_or(0);
    deepest.saturating_mul(lines().count()) > source.len().saturating_mul(MAX_STEPS_PER_BYTE)
}

/// The bytes up to the last marker that opens `line`. Each level of nesting takes some of them.
fn margin_len(line: &str) -> usize {
    let mut rest = line;
    while let Some(after) = strip_marker(rest.trim_start()) {
        rest = after;
    }
    line.len() - rest.len()
}

fn strip_marker(text: &str) -> Option<&str> {
    let numbered =
        || text.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(['.', ')']);
    text.strip_prefix('>').or_else(|| {
        let after = text.strip_prefix(['-', '+', '*']).or_else(numbered);
        after.filter(|after| after.starts_with(char::is_whitespace))
    })
}
