//! Questions and progress on stderr, findings on stdout.

use std::io::{self, ErrorKind, IsTerminal};

use anyhow::{Result, bail};
use console::{Style, Term};
use dialoguer::theme::ColorfulTheme;
use dialoguer::{Confirm, Input, Password, Select};
use indicatif::ProgressBar;
use tokio::signal::unix::{SignalKind, signal};
use turngate_gateway::util::text::printable;

use crate::support::output::{self, Line};
use crate::support::runtime;

const ROWS: usize = 12;

#[derive(Debug, thiserror::Error)]
#[error("stopped; nothing was written")]
pub(super) struct Quit;

/// What to do about a failed check.
pub(super) enum Recovery<T> {
    Change(T),
    Retry,
    Keep,
}

pub(super) struct Terminal {
    /// False in a script, where nothing may be asked.
    pub can_ask: bool,
    theme: ColorfulTheme,
}

pub(super) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

impl Terminal {
    pub(super) fn new(can_ask: bool) -> Result<Self> {
        if can_ask {
            // With a handler, Ctrl-C fails a question instead of leaving the cursor hidden.
            runtime::block_on(async { Ok(signal(SignalKind::interrupt()).map(drop)?) })?;
        }
        Ok(Self { can_ask, theme: ColorfulTheme::default() })
    }

    pub(super) fn confirm(&self, question: &str, default: bool) -> Result<bool> {
        let prompt = Confirm::with_theme(&self.theme).with_prompt(printable(question, &[]));
        answered(prompt.default(default).wait_for_newline(true).interact())
    }

    pub(super) fn choose<T>(&self, question: &str, mut choices: Vec<(&str, T)>) -> Result<T> {
        let labels = choices.iter().map(|(label, _)| printable(label, &[]));
        let prompt = Select::with_theme(&self.theme).with_prompt(question).items(labels);
        let index = answered(prompt.default(0).max_length(ROWS).interact())?;
        Ok(choices.swap_remove(index).1)
    }

    /// Asks until `read` accepts the answer, which is `default` if none is typed.
    pub(super) fn text<T>(
        &self,
        question: &str,
        default: &str,
        read: impl Fn(&str) -> Result<T, &'static str>,
    ) -> Result<T> {
        let prompt = Input::<String>::with_theme(&self.theme).with_prompt(question);
        let prompt = if default.is_empty() { prompt } else { prompt.default(default.into()) };
        let answer = prompt.validate_with(|text: &String| read(text).map(drop)).interact_text();
        read(&answered(answer)?).map_err(anyhow::Error::msg)
    }

    pub(super) fn secret(&self, question: &str, optional: bool) -> Result<String> {
        let prompt = Password::with_theme(&self.theme).with_prompt(question).with_mask('*');
        let secret = answered(prompt.allow_empty_password(optional).report(false).interact())?;
        // dialoguer clears one row, and the mask of a long key fills several.
        let term = Term::stderr();
        let shown = format!("? {question} › {secret}").chars().count();
        term.clear_last_lines((shown - 1) / usize::from(term.size().1.max(1)))?;
        success(&format!("{question} · {}", if secret.is_empty() { "none" } else { "********" }));
        Ok(secret)
    }

    /// Shows `cause`, and asks what to do. In a script, it fails instead.
    pub(super) fn ask_recovery<T>(
        &self,
        cause: &str,
        changes: Vec<(&str, T)>,
        can_keep: bool,
    ) -> Result<Recovery<T>> {
        if !self.can_ask {
            let untried = if can_keep { "; --no-check writes the answers untried" } else { "" };
            bail!("{cause}\nNothing was written{untried}.");
        }
        failure(cause);
        let change = |(label, change)| (label, Some(Recovery::Change(change)));
        let mut choices: Vec<_> = changes.into_iter().map(change).collect();
        if can_keep {
            choices.push(("Try again", Some(Recovery::Retry)));
            choices.push(("Keep it as it is", Some(Recovery::Keep)));
        }
        choices.push(("Quit", None));
        Ok(self.choose("What now?", choices)?.ok_or(Quit)?)
    }

    /// Runs `work` beside a spinner, whose message it may change. Ctrl-C fails it.
    pub(super) fn wait<T>(
        &self,
        message: &str,
        work: impl AsyncFnOnce(&ProgressBar) -> Result<T, String>,
    ) -> Result<T, String> {
        let spinner = output::spinner().with_message(printable(message, &[]));
        let outcome = runtime::block_on(async {
            Ok(tokio::select! {
                biased;
                _ = tokio::signal::ctrl_c(), if self.can_ask => Err("Interrupted".into()),
                outcome = work(&spinner) => outcome,
            })
        });
        outcome.unwrap_or_else(|error| Err(format!("{error:#}")))
    }
}

fn answered<T>(answer: dialoguer::Result<T>) -> Result<T> {
    let error = match answer {
        Ok(answer) => return Ok(answer),
        Err(error) => io::Error::from(error),
    };
    _ = Term::stderr().show_cursor();
    output::note("");
    Err(if error.kind() == ErrorKind::Interrupted { Quit.into() } else { error.into() })
}

pub(super) fn heading(text: &str) {
    _ = output::print([Line::default(), Line::default().and_styled(&Style::new().bold(), text)]);
}

pub(super) fn info(text: &str) {
    marked(&Style::new(), " ", text);
}

pub(super) fn success(text: &str) {
    marked(&Style::new().green(), "✔", text);
}

pub(super) fn warn(text: &str) {
    marked(&Style::new().yellow(), "!", text);
}

pub(super) fn failure(text: &str) {
    marked(&Style::new().red(), "✘", text);
}

/// A line that cannot be shown is no reason to lose the answers.
fn marked(style: &Style, mark: &str, text: &str) {
    _ = output::print([Line::default().and_styled(style, mark).and(" ").and(text)]);
}
