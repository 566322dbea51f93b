//! `turngate audit`: the journal's tool calls, with who made each and who allowed it.

pub(super) mod calls;

use std::cmp::Reverse;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use turngate_gateway::types::OutcomeKind;
use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::util::text::shorten;
use turngate_store::Reader;
use wildmatch::WildMatch;

use self::calls::Call;
use super::usage;
use crate::config::{self, Purpose};
use crate::support::output::{self, OutputFormat};
use crate::support::text::listing;

/// The journal is read by turns, and one that began this long before `--since` may have calls after it.
const LONGEST_TURN: Duration = Duration::from_hours(7 * 24);
const NAME_CHARS: usize = 24;
const TOOL_CHARS: usize = 64;
/// `--json` has them whole.
const ARGUMENT_CHARS: usize = 200;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this person's calls, by id (123456789 or telegram:123456789) or by name; or those of job:NAME, hook:NAME or mcp:NAME
    #[arg(long)]
    person: Option<String>,
    /// Only this tool, or those that match a pattern such as 'files__*'
    #[arg(long)]
    tool: Option<String>,
    /// An age such as 12h or 7d, or a day in UTC such as 2027-01-05
    #[arg(long, value_name = "AGE|DATE", value_parser = usage::since)]
    since: Option<Timestamp>,
    /// List at most this many
    #[arg(short = 'n', long, default_value_t = 100, value_name = "COUNT")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    limit: u32,
    #[command(flatten)]
    format: OutputFormat,
}

/// What to redact in showing the journal. The gateway has redacted what it knew to be secret; the
/// configuration may have gained more.
pub(super) fn known_secrets(path: Option<&Path>) -> Secrets {
    config::load(path, Purpose::Serve).map(|it| it.settings.secrets).unwrap_or_default()
}

pub(crate) fn run(path: Option<&Path>, args: &Args) -> Result<()> {
    let reader = Reader::open(&config::data_dir(path)?)?;
    let secrets = known_secrets(path);
    let limit = args.limit as usize;
    let earliest = args.since.and_then(|since| since.checked_sub(LONGEST_TURN).ok());
    let mut found = Vec::new();
    reader.visit_turns(None, earliest.unwrap_or(Timestamp::MIN), |turn| {
        if turn.has_calls() {
            found.extend(calls::of(&turn, &secrets).into_iter().rev().filter(|it| args.wants(it)));
        }
        if found.len() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    found.sort_by_key(|call| Reverse(call.at));
    let has_more = found.len() > limit;
    found.truncate(limit);
    args.format.show(&found, |calls| lines(calls, args))?;
    if has_more {
        output::note(&format!("These are the latest {limit}; raise -n for more."));
    }
    Ok(())
}

impl Args {
    fn wants(&self, call: &Call) -> bool {
        let is_theirs = |typed: &str| {
            let id = call.person.split_once(':').map(|(_, id)| id);
            let names = [Some(call.person.as_str()), id, call.name.as_deref()];
            names.into_iter().flatten().any(|it| it.to_lowercase() == typed.trim().to_lowercase())
        };
        // A tool is also known by its server's own name for it.
        let is_tool = |typed: &str| {
            let names = [Some(call.tool.as_str()), call.tool.split_once("__").map(|(_, own)| own)];
            names.into_iter().flatten().any(|name| WildMatch::new(typed.trim()).matches(name))
        };
        self.since.is_none_or(|since| call.at >= since)
            && self.person.as_deref().is_none_or(is_theirs)
            && self.tool.as_deref().is_none_or(is_tool)
    }
}

fn lines(calls: &[Call], args: &Args) -> Vec<String> {
    let rows = calls.iter().map(|call| {
        let name = call.name.as_ref().map(|name| format!(" {}", shorten(name, NAME_CHARS)));
        let approver = call.approval.as_ref().filter(|_| call.outcome.is_some()).map(|approval| {
            match (&approval.by, &approval.name) {
                (None, _) => "nobody".into(),
                (Some(id), None) => id.clone(),
                (Some(id), Some(name)) => format!("{id} {}", shorten(name, NAME_CHARS)),
            }
        });
        let arguments = call.arguments.as_ref().map(ToString::to_string);
        [
            call.at.strftime("%F %T").to_string(),
            call.short_turn.clone(),
            shorten(&call.tool, TOOL_CHARS).into(),
            outcome(call).into(),
            call.agent.clone(),
            call.person.clone() + &name.unwrap_or_default(),
            approver.unwrap_or_else(|| "-".into()),
            shorten(arguments.as_deref().unwrap_or("-"), ARGUMENT_CHARS).into(),
        ]
    });
    let is_filtered = args.person.is_some() || args.tool.is_some() || args.since.is_some();
    listing(
        ["TIME (UTC)", "TURN", "TOOL", "OUTCOME", "AGENT", "PERSON", "DECIDED BY", "ARGUMENTS"],
        rows,
        if is_filtered { "No call matches." } else { "The journal has no calls." },
    )
}

fn outcome(call: &Call) -> &'static str {
    match call.outcome {
        _ if call.repeat => "repeat",
        None => "waiting",
        Some(OutcomeKind::Running) => "running",
        Some(OutcomeKind::Done) => "done",
        Some(OutcomeKind::Error) => "error",
        Some(OutcomeKind::Invalid) => "invalid",
        Some(OutcomeKind::Refused) => "refused",
        Some(OutcomeKind::Denied) => "denied",
        Some(OutcomeKind::NotSent) => "not sent",
        Some(OutcomeKind::Unknown) => "unknown",
    }
}
