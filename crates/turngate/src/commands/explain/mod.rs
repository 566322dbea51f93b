//! `turngate turns` and `explain`: the journal's turns, read back for an operator.

mod facts;
mod findings;
mod lanes;
mod liveness;
mod quote;
mod step;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;
mod trigger;
mod views;

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use jiff::Timestamp;
use turngate_gateway::types::TurnId;
use turngate_gateway::util::secrets::Secrets;
use turngate_store::{Reader, StoredTurn};

use self::liveness::Liveness;
use self::summary::{Ending, Explanation, Summary};
use super::audit::{calls, known_secrets};
use crate::config;
use crate::support::output::OutputFormat;

/// How many of the turns that an ambiguous id matches are named.
const MAX_CANDIDATES: u32 = 8;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the latest turns, runs and direct calls; works with the gateway stopped
    Turns {
        #[command(flatten)]
        filter: Filter,
        /// List at most this many
        #[arg(short = 'n', long, default_value_t = 20, value_name = "COUNT")]
        #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
        limit: u32,
        #[command(flatten)]
        format: OutputFormat,
    },
    /// Show where a turn's time went, and why it ended; works with the gateway stopped
    Explain {
        /// Its id, or the beginning of it [default: the latest turn]
        #[arg(conflicts_with = "Filter")]
        turn: Option<String>,
        #[command(flatten)]
        filter: Filter,
        /// Give every step a line of its own, however many there are
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: OutputFormat,
    },
}

#[derive(Args)]
pub(crate) struct Filter {
    /// Only this session, such as telegram:123456789 or job:digest; or all of a chat, a platform or a kind, such as discord or hook
    #[arg(long)]
    session: Option<String>,
    /// Only these endings, separated by commas
    #[arg(long, value_delimiter = ',')]
    ending: Vec<Ending>,
    /// Only what began in the last AGE, such as 30m, 2h or 7d
    #[arg(long, value_name = "AGE", value_parser = config::duration)]
    since: Option<Duration>,
}

pub(crate) fn run(path: Option<&Path>, command: Command) -> Result<()> {
    let data_dir = config::data_dir(path)?;
    let reader = Reader::open(&data_dir)?;
    let secrets = known_secrets(path);
    let liveness = Liveness::new(data_dir);
    match command {
        Command::Turns { filter, limit, format } => {
            let turns = filter.select(&reader, &liveness, &secrets, limit as usize)?;
            format.show(&turns, |turns| views::list(turns, liveness.now, filter.none()))?;
        }
        Command::Explain { turn, filter, all, format } => {
            let id = match turn {
                Some(id) => id,
                None => {
                    filter.select(&reader, &liveness, &secrets, 1)?.pop().context(filter.none())?.id
                }
            };
            let turn = find(&reader, &liveness, &secrets, &id)?;
            let tool_calls = calls::of(&turn, &secrets);
            let explanation =
                Explanation { tool_calls, ..Explanation::of(&turn, &liveness, &secrets) };
            format.show(&explanation, |explanation| views::explanation(explanation, all))?;
        }
    }
    Ok(())
}

impl Filter {
    /// Up to `limit` of the turns that match, the latest first.
    fn select(
        &self,
        reader: &Reader,
        liveness: &Liveness,
        secrets: &Secrets,
        limit: usize,
    ) -> Result<Vec<Summary>> {
        if let Some(name) = &self.session
            && reader.sessions_named(name)?.is_empty()
        {
            bail!("there is no session {name}. `turngate turns` shows their names");
        }
        let since = self.since.and_then(|age| liveness.now.checked_sub(age).ok());
        let wants = |ending| self.ending.is_empty() || self.ending.contains(&ending);
        let mut turns = Vec::new();
        reader.visit_turns(self.session.as_deref(), since.unwrap_or(Timestamp::MIN), |turn| {
            if turn.ending().is_none_or(|kind| wants(kind.into())) {
                let summary = Explanation::of(&turn, liveness, secrets).summary;
                if wants(summary.ending) {
                    turns.push(summary);
                }
            }
            if turns.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(turns)
    }

    fn none(&self) -> &'static str {
        if self.session.is_none() && self.ending.is_empty() && self.since.is_none() {
            "The journal has no turns. If someone wrote and got no answer, run `turngate doctor`."
        } else {
            "No turn matches."
        }
    }
}

fn find(
    reader: &Reader,
    liveness: &Liveness,
    secrets: &Secrets,
    typed: &str,
) -> Result<StoredTurn> {
    // The id may be copied from a chat, `(turn 3f9a41c0)`, or from the log, `turn=3f9a41c07be52`.
    let digits = typed.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let digits: Vec<_> = digits.filter(|word| !word.eq_ignore_ascii_case("turn")).collect();
    let Some(ids) = TurnId::beginning_with(&digits.join(" ")) else {
        bail!(
            "{typed:?} is no turn's id, which is up to 13 hexadecimal digits, as in 3f9a41c0. For \
             a session's latest turn, use --session"
        );
    };
    let mut found = reader.turns_among(&ids, MAX_CANDIDATES)?;
    if found.len() > 1 {
        let turns: Vec<_> =
            found.iter().map(|turn| Explanation::of(turn, liveness, secrets).summary).collect();
        let candidates = views::candidates(&turns, liveness.now).join("\n");
        bail!("{typed} is ambiguous. Give more digits; the latest that match are:\n{candidates}");
    }
    found.pop().with_context(|| {
        format!(
            "no turn's id begins with {typed}. `turngate turns` lists them; an old one may have \
             been erased"
        )
    })
}
