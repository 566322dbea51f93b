//! Small pieces of wording that every crate shares.

mod invisible;

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

pub use self::invisible::{printable, printable_json, quoted};

/// `EMFILE`, which any connection can meet. Some libraries pass it on only as text.
const OUT_OF_FILES: &str = "(os error 24)";

pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// At most `limit` characters of `text`, and an ellipsis if there was more.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    let kept = first_chars(text, limit);
    if kept.len() < text.len() { format!("{kept}…").into() } else { text.into() }
}

/// At most `limit` characters of `text`.
pub fn first_chars(text: &str, limit: usize) -> &str {
    text.char_indices().nth(limit).map_or(text, |(end, _)| &text[..end])
}

/// As many whole characters of `text` as fit in `limit` bytes.
pub fn first_bytes(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// The words of `text` with one space between them, so that none can pass for a line of its own.
pub fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The first `limit` names, and how many follow them: `a, b and 3 more`.
pub fn some_of(mut names: impl Iterator<Item: fmt::Display>, limit: usize) -> String {
    let shown: Vec<_> = names.by_ref().take(limit).map(|name| name.to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A duration in the configuration file's units: `500ms`, `1.5s`, `90s`, `5m`, `1h`, `90d`.
#[derive(Clone, Copy, Debug)]
pub struct HumanDuration(pub Duration);

impl fmt::Display for HumanDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis();
        if millis < 1000 {
            return write!(f, "{millis}ms");
        }
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
        match units.into_iter().find(|(size, _)| millis.is_multiple_of(*size)) {
            Some((size, unit)) => write!(f, "{}{unit}", millis / size),
            None => write!(f, "{:.1}s", self.0.as_secs_f64()),
        }
    }
}

/// An error with all of its causes, since HTTP clients keep the useful part at the bottom.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    if text.contains(OUT_OF_FILES) {
        text.push_str("; raise LimitNOFILE in the systemd unit (in a shell, `ulimit -n`)");
    }
    text
}

/// `text` as Markdown that shows it as it is. A line that could hold markup or a link is set as code,
/// since the renderer keeps many backslashes, for the sake of paths and patterns. Nothing is put within
/// a line, where it could hide a secret from redaction.
pub(crate) fn literal(text: &str) -> String {
    let as_written = |line: &str| {
        if !line.contains(|c| r"\*_~`[]<>|#".contains(c)) && !line.contains("://") {
            return line.into();
        }
        code(line)
    };
    text.split(['\n', '\r']).map(as_written).collect::<Vec<String>>().join("\n")
}

/// One line that is not empty, as code within a line of ours.
pub(crate) fn code(line: &str) -> String {
    let longest_run = line.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{pad}{line}{pad}{fence}")
}

/// `text` as a block of code. The fence is longer than any run of backticks in it, so that the text
/// cannot close its own block, and pass for ours to a person or to a model.
pub(crate) fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

/// The beginning of a text, and a line that tells a model how much is missing.
pub(crate) fn with_cut_note(kept: &str, kept_chars: usize, whole_chars: usize) -> String {
    format!("{kept}\n[Cut: these are the first {kept_chars} of {whole_chars} characters.]")
}
