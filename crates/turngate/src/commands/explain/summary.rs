//! All that is known of one turn. These types are the JSON that `turns` and `explain` print.

use jiff::Timestamp;
use serde::Serialize;
use turngate_gateway::types::{Cost, DEFAULT_AGENT, EndingKind, Limit, Millis};
use turngate_gateway::util::secrets::Secrets;
use turngate_store::StoredTurn;

use super::facts::Facts;
use super::findings::{self, Finding};
use super::liveness::{GatewayState, Liveness};
use super::quote::quote;
use super::step::{Kind, Outcome, Step};
use super::timeline::Timeline;
use super::trigger::{RecalledReport, Trigger};
use crate::commands::audit::calls::Call;

#[derive(Serialize)]
pub(super) struct Explanation {
    #[serde(flatten)]
    pub summary: Summary,
    pub steps: Vec<Step>,
    /// As `audit` gives them. Empty where only the summary is wanted.
    pub tool_calls: Vec<Call>,
    /// The most important finding comes first.
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub(super) struct Summary {
    pub id: String,
    #[serde(skip)]
    pub short_id: String,
    pub session: String,
    pub agent: String,
    pub began_at: Timestamp,
    /// A person's name, or such as `the job digest`. None for an `/mcp` client.
    pub author: Option<String>,
    /// The beginning of the message, the job's task or the hook's body; or the tool that a client
    /// asked for, or whose background call has ended.
    pub text: String,
    /// None for a message, and for an `/mcp` client's call.
    pub trigger: Option<Trigger>,
    /// How the watch's result compared with the last. None if there is none.
    pub watch: Option<Outcome>,
    pub recalled: Vec<RecalledReport>,
    pub ending: Ending,
    /// From the message to its ending, or to the latest that is known.
    pub took_ms: Millis,
    /// The setting that was reached, or `repeats`.
    pub limit: Option<&'static str>,
    /// None if there is nothing to deliver.
    pub delivered: Option<bool>,
    pub rounds: usize,
    pub calls: usize,
    pub repeats: usize,
    pub tokens_in: u64,
    pub tokens_cached: u64,
    pub tokens_out: u64,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    /// The model answered, or a text was posted as it is
    Answered,
    /// It could not be answered
    Failed,
    /// The next message took over
    Interrupted,
    /// By /stop, /new or a reset, or an /mcp client left
    Stopped,
    /// Too many messages were waiting
    Refused,
    /// A chat command, /tool included
    Command,
    /// A run or a hook had nothing to report
    Quiet,
    /// A run was due too long ago
    Missed,
    /// A run waited until the next was due, which ran for both
    Merged,
    /// An /mcp client's call, whatever came of it
    Called,
    /// Not over yet
    Running,
    /// Cut off by a crash or a shutdown, and the gateway is not running
    Unfinished,
}

impl From<EndingKind> for Ending {
    fn from(kind: EndingKind) -> Self {
        match kind {
            EndingKind::Answered => Self::Answered,
            EndingKind::Failed => Self::Failed,
            EndingKind::Interrupted => Self::Interrupted,
            EndingKind::Stopped => Self::Stopped,
            EndingKind::Refused => Self::Refused,
            EndingKind::Command => Self::Command,
            EndingKind::Quiet => Self::Quiet,
            EndingKind::Missed => Self::Missed,
            EndingKind::Merged => Self::Merged,
        }
    }
}

impl Ending {
    pub(super) fn label(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Explanation {
    pub(super) fn of(turn: &StoredTurn, liveness: &Liveness, secrets: &Secrets) -> Self {
        let mut entries = turn.entries().peekable();
        let began_at = entries.peek().map(|first| first.at).unwrap_or_default();
        let mut facts = Facts::default();
        let mut timeline = Timeline::new(began_at, secrets);
        for entry in entries {
            timeline.apply(&entry);
            facts.apply(entry);
        }
        facts.suspended = timeline.is_suspended();
        facts.first_part = quote(&facts.first_part, secrets);
        let id = turn.id.to_string();
        let ending = match facts.ended {
            Some((ending, _)) => ending,
            None if turn.settled => Ending::Stopped,
            None => match liveness.gateway() {
                GatewayState::Stopped => Ending::Unfinished,
                GatewayState::Running(turns) => {
                    let phase = turns.iter().find(|it| it.id == id).map(|it| it.phase.as_str());
                    timeline.extend_to(liveness.now, phase.unwrap_or("waiting"));
                    Ending::Running
                }
                GatewayState::Unresponsive(_) => {
                    timeline.extend_to(liveness.now, "not answering");
                    Ending::Running
                }
            },
        };
        if timeline.has_background_calls() && !matches!(liveness.gateway(), GatewayState::Stopped) {
            timeline.extend_background_calls_to(liveness.now);
        }
        let took = facts.ended.map(|(_, at)| timeline.offset(at));
        let steps = timeline.into_steps();
        let count = |kind| steps.iter().filter(|step| step.kind == kind).count();
        let sum = |tokens: fn(&Step) -> Option<u64>| {
            steps.iter().filter_map(tokens).fold(0, u64::saturating_add)
        };
        let summary = Summary {
            id,
            short_id: turn.id.short(),
            session: turn.session.to_string(),
            agent: facts.agent.clone().unwrap_or_else(|| DEFAULT_AGENT.into()),
            began_at,
            author: facts.author.as_ref().map(|name| quote(name, secrets)),
            text: quote(&facts.text, secrets),
            trigger: facts.occasion.as_ref().map(|it| Trigger::of(it, facts.started, secrets)),
            watch: steps.iter().find(|it| it.kind == Kind::Watch).and_then(|it| it.outcome),
            recalled: facts.recalled.iter().map(|it| RecalledReport::of(it, secrets)).collect(),
            ending,
            took_ms: Millis(took.or(steps.iter().map(Step::end_ms).max()).unwrap_or(0)),
            limit: facts.limit.map(Limit::label),
            delivered: facts.unsent.map(|count| count == 0),
            rounds: steps.iter().filter(|step| step.outcome == Some(Outcome::Calls)).count(),
            calls: count(Kind::Call),
            repeats: count(Kind::Repeat),
            tokens_in: sum(|step| step.tokens_in),
            tokens_cached: sum(|step| step.tokens_cached),
            tokens_out: sum(|step| step.tokens_out),
            cost: facts.cost,
        };
        let findings = findings::of(&summary, &steps, &facts, liveness);
        Self { summary, steps, tool_calls: Vec::new(), findings }
    }
}
