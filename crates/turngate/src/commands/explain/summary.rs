//! All that is known of one turn. These types are the JSON that `turns` and `explain` print.

use jiff::Timestamp;
use serde::Serialize;
use turngate_gateway::types::{
    Cost, EndReason, EndingKind, Entry, EpisodeReport, Event, Limit, Millis, Piece, SendOutcome,
};
use turngate_store::StoredTurn;

use super::findings::{self, Finding};
use super::liveness::{Gateway, Present};
use super::quote::quote;
use super::step::{Kind, Outcome, Step};
use super::timeline::Timeline;

/// An episode's report is written at most this long after the work that it cancelled has ended.
const REPORT_LAG_MS: u64 = 1000;

#[derive(Serialize)]
pub(super) struct Account {
    #[serde(flatten)]
    pub summary: Summary,
    pub steps: Vec<Step>,
    /// The most important finding comes first.
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub(super) struct Summary {
    pub id: String,
    #[serde(skip)]
    pub short_id: String,
    pub session: String,
    pub began_at: Timestamp,
    /// None for an `/mcp` client.
    pub author: Option<String>,
    /// The beginning of the message, or the tool that a client asked for.
    pub text: String,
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
    pub tokens_out: u64,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    /// The model answered
    Answered,
    /// The person got a failure message
    Failed,
    /// The next message took over
    Interrupted,
    /// By /stop, /new or a reset, or an /mcp client left
    Stopped,
    /// Too many messages were waiting
    Refused,
    /// A chat command, /tool included
    Command,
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
        }
    }
}

impl Ending {
    pub(super) fn label(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// What a turn's entries say beside its steps.
#[derive(Default)]
pub(super) struct Facts {
    author: Option<String>,
    text: String,
    cost: Cost,
    ended: Option<(Ending, Timestamp)>,
    /// The parts of its ending that have yet to go out; none if it has no ending to deliver.
    unsent: Option<usize>,
    pub abandoned: bool,
    pub suspended: bool,
    pub limit: Option<Limit>,
    /// The ending's first message.
    pub told: String,
    /// How long the message took to reach the gateway.
    pub delay: Millis,
    pub unconnected: Vec<String>,
    /// The report of an episode that reached a limit while the turn lasted.
    pub report: Option<EpisodeReport>,
}

impl Facts {
    fn apply(&mut self, entry: Entry) {
        match entry.event {
            Event::Received { message, .. } => {
                let delay = entry.at.duration_since(message.sent_at).as_millis();
                self.delay = Millis(delay.try_into().unwrap_or(0));
                self.author = Some(message.author_name.clone());
                self.text.clone_from(&message.text);
            }
            Event::Requested { tool: text } | Event::Redacted { call: None, text } => {
                self.text = text;
            }
            Event::Delayed { unconnected, .. } => self.unconnected = unconnected,
            Event::Charged { cost, .. } => self.cost += cost,
            Event::Concluding(limit) => self.limit = Some(limit),
            Event::CallEnded { outcome, .. } => {
                self.limit = self.limit.or(outcome.limit);
                if self.author.is_none() {
                    self.ended = Some((Ending::Called, entry.at));
                }
            }
            Event::Ended { ending, limit, parts } => {
                self.ended = Some((ending.into(), entry.at));
                self.limit = limit.or(self.limit);
                self.unsent = if parts.is_empty() { None } else { Some(parts.len()) };
                if let Some(Piece::Text(text)) = parts.into_iter().next() {
                    self.told = text;
                }
            }
            Event::SendEnded {
                outcome: SendOutcome::Posted | SendOutcome::Edited | SendOutcome::Skipped,
                ..
            } => {
                self.unsent = self.unsent.map(|count| count.saturating_sub(1));
            }
            Event::SendEnded { outcome: SendOutcome::Abandoned, .. } => self.abandoned = true,
            Event::EpisodeEnded(report) if report.reason != Some(EndReason::Reset) => {
                let ended_at = self.ended.map_or(entry.at, |(_, at)| at);
                if entry.at.duration_since(ended_at).as_millis() <= REPORT_LAG_MS.into() {
                    self.report = Some(report);
                }
            }
            _ => {}
        }
    }

    pub(super) fn awaits_delivery(&self) -> bool {
        self.unsent.is_some_and(|count| count > 0) && !self.abandoned
    }
}

impl Account {
    pub(super) fn of(turn: &StoredTurn, present: &Present) -> Self {
        let mut entries = turn.entries().peekable();
        let began_at = entries.peek().map(|first| first.at).unwrap_or_default();
        let mut facts = Facts::default();
        let mut timeline = Timeline::new(began_at, &present.secrets);
        for entry in entries {
            timeline.apply(&entry);
            facts.apply(entry);
        }
        facts.suspended = timeline.is_suspended();
        facts.told = quote(&facts.told, &present.secrets);
        let id = turn.id.to_string();
        let ending = match facts.ended {
            Some((ending, _)) => ending,
            None if turn.settled => Ending::Stopped,
            None => match present.gateway() {
                Gateway::Stopped => Ending::Unfinished,
                Gateway::Running(turns) => {
                    let phase = turns.iter().find(|it| it.id == id).map(|it| it.phase.as_str());
                    timeline.go_on(present.now, phase.unwrap_or("waiting"));
                    Ending::Running
                }
                Gateway::Unresponsive(_) => {
                    timeline.go_on(present.now, "not answering");
                    Ending::Running
                }
            },
        };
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
            began_at,
            author: facts.author.as_ref().map(|name| quote(name, &present.secrets)),
            text: quote(&facts.text, &present.secrets),
            ending,
            took_ms: Millis(took.or(steps.iter().map(Step::end_ms).max()).unwrap_or(0)),
            limit: facts.limit.map(Limit::label),
            delivered: facts.unsent.map(|count| count == 0),
            rounds: steps.iter().filter(|step| step.outcome == Some(Outcome::Calls)).count(),
            calls: count(Kind::Call),
            repeats: count(Kind::Repeat),
            tokens_in: sum(|step| step.tokens_in),
            tokens_out: sum(|step| step.tokens_out),
            cost: facts.cost,
        };
        let findings = findings::of(&summary, &steps, &facts, present);
        Self { summary, steps, findings }
    }
}
