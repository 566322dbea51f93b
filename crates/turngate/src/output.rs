//! What a command prints. A terminal shows it rather than obeys it, and a reader may leave early.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use console::Style;
use serde::Serialize;
use turngate_gateway::event::Millis;
use turngate_gateway::text::{Span, printable};

/// The choice that every command that reports offers.
#[derive(clap::Args, Clone, Copy)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints `body` as JSON, or as `view` shows it.
    pub(crate) fn show<T: Serialize + ?Sized, L: Into<Line>>(
        self,
        body: &T,
        view: impl FnOnce(&T) -> Vec<L>,
    ) -> io::Result<()> {
        if self.json { print(json(body)?) } else { print(view(body)) }
    }
}

/// A line whose only escapes are our own colours, which it has only if stdout is a terminal.
#[derive(Clone, Default)]
pub(crate) struct Line(String);

impl Line {
    pub(crate) fn and(self, text: impl AsRef<str>) -> Self {
        self.and_styled(&Style::new(), text)
    }

    pub(crate) fn and_styled(mut self, style: &Style, text: impl AsRef<str>) -> Self {
        _ = write!(self.0, "{}", style.apply_to(printable(text.as_ref(), &[])));
        self
    }
}

impl<T: AsRef<str>> From<T> for Line {
    fn from(text: T) -> Self {
        Self::default().and(text)
    }
}

/// On stdout.
pub(crate) fn print(lines: impl IntoIterator<Item: Into<Line>>) -> io::Result<()> {
    let text: String = lines.into_iter().map(|line| line.into().0 + "\n").collect();
    print_file(text.as_bytes())
}

/// A file of our own making, as it is. A closed pipe is no error: `head` has read all that it wanted.
pub(crate) fn print_file(content: &[u8]) -> io::Result<()> {
    match io::stdout().write_all(content) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// On stderr, where a failure has nowhere to be told.
pub(crate) fn note(text: &str) {
    _ = writeln!(io::stderr(), "{}", printable(text, &['\n']));
}

fn json(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Vec<String>> {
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

/// A measured time, in its two largest units.
pub(crate) fn elapsed(time: Millis) -> String {
    let time = Duration::from(time);
    match time.as_secs() {
        ..60 => Span(time).to_string(),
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
