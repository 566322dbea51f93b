//! What a command prints. Control characters are escaped, and a closed pipe is no error.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use console::Style;
use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;
use turngate_gateway::util::text::{printable, printable_json};

const SPINNER_STEP: Duration = Duration::from_millis(100);

/// The `--json` flag of every command that reports.
#[derive(clap::Args, Clone, Copy)]
pub(crate) struct OutputFormat {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl OutputFormat {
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

/// Prints `lines` on stdout.
pub(crate) fn print(lines: impl IntoIterator<Item: Into<Line>>) -> io::Result<()> {
    let text: String = lines.into_iter().map(|line| line.into().0 + "\n").collect();
    print_file(text.as_bytes())
}

/// Prints a file that we made, unescaped. A closed pipe only means that `head` has read enough.
pub(crate) fn print_file(content: &[u8]) -> io::Result<()> {
    match io::stdout().write_all(content) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Prints `text` on stderr. A failure is ignored, since there is nowhere to report it.
pub(crate) fn note(text: &str) {
    _ = writeln!(io::stderr(), "{}", printable(text, &['\n']));
}

/// A spinner that shows on stderr, if that is a terminal, until it is dropped.
pub(crate) fn spinner() -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(SPINNER_STEP);
    spinner
}

fn json(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Vec<String>> {
    Ok(printable_json(&serde_json::to_string_pretty(value)?).lines().map(String::from).collect())
}
