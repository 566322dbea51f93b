//! Times, counts, tables, names and addresses, as every command puts them.

use std::time::Duration;

use textwrap::{Options, WordSplitter};
use turngate_gateway::types::Millis;
pub(crate) use turngate_gateway::util::text::counted;
use turngate_gateway::util::text::{HumanDuration, printable, shorten};
use url::Url;

/// Servers choose the names, and comparing two takes the product of their lengths.
const MAX_COMPARED_CHARS: usize = 200;

/// A measured time, in its two largest units.
pub(crate) fn elapsed(time: Millis) -> String {
    let time = Duration::from(time);
    match time.as_secs() {
        ..60 => HumanDuration(time).to_string(),
        seconds @ ..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// Lines whose cells stand in columns.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell, &[]))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let padded = |(cell, width): (&String, usize)| {
            format!("{cell}{}  ", " ".repeat(width - cell.chars().count()))
        };
        row.iter().zip(widths).map(padded).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// `rows` under `heading`, or else the line `none`.
pub(crate) fn listing<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    none: &str,
) -> Vec<String> {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return vec![none.to_owned()];
    }
    table([heading.map(String::from)].into_iter().chain(rows))
}

/// Breaks between words only, so that a path or a link can still be copied.
pub(crate) fn wrap(text: &str, columns: usize) -> Vec<String> {
    let whole = Options::new(columns).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(&printable(text, &[]), whole).into_iter().map(String::from).collect()
}

/// An address without its login and its query, where credentials go.
pub(crate) fn address(url: &Url) -> String {
    let query = if url.query().is_some() { "?…" } else { "" };
    format!("{}{}{query}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// A command line, with quotes where they are needed to show where an argument ends.
pub(crate) fn command_line(command: &str, args: impl IntoIterator<Item: AsRef<str>>) -> String {
    let word = |text: &str| {
        let is_plain = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c == '"');
        if is_plain { text.to_owned() } else { format!("{text:?}") }
    };
    args.into_iter().fold(word(command), |line, arg| line + " " + &word(arg.as_ref()))
}

/// `names` by their edit distance from what was typed.
pub(crate) fn nearest_first(typed: &str, mut names: Vec<String>) -> Vec<String> {
    names.sort_by_cached_key(|name| strsim::levenshtein(typed, &shorten(name, MAX_COMPARED_CHARS)));
    names
}
