//! What a command prints. A terminal shows it rather than obeys it, and a reader may leave early.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, Write};

use serde::Serialize;
use turngate_gateway::text::printable;

/// On stdout. A closed pipe is no error: `head` has read all that it wanted.
pub(crate) fn print(lines: &[String]) -> io::Result<()> {
    let text: String = lines.iter().map(|line| printable(line, &[]) + "\n").collect();
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// On stderr, where a failure has nowhere to be told.
pub(crate) fn note(text: &str) {
    _ = writeln!(io::stderr(), "{}", printable(text, &['\n']));
}

pub(crate) fn json(value: &impl Serialize) -> serde_json::Result<Vec<String>> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        // JSON lets DEL and the C1 controls stand unescaped.
        if c.is_control() && c != '\n' {
            _ = write!(text, "\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    Ok(text.lines().map(String::from).collect())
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
