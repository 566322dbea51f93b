//! Why a turn was slow, failed or got no answer, and what to do about it.

mod background;
mod triggered;

use serde::Serialize;
use turngate_gateway::types::{EndReason, FailureKind, Limit, Millis, OutcomeKind};

use super::facts::Facts;
use super::lanes::{self, Lane};
use super::liveness::{GatewayState, Liveness};
use super::step::{Kind, Outcome, Step};
use super::summary::{Ending, Summary};
use crate::support::text::{counted, elapsed};

/// A quicker turn gets no finding about its slowest step.
const SLOW_MS: u64 = 2000;
/// A shorter delay is not reported, since a platform may give whole seconds, and clocks differ.
const LATE_MS: u64 = 10_000;

#[derive(Serialize)]
pub(super) struct Finding {
    pub cause: String,
    #[serde(rename = "cure")]
    pub fix: Option<String>,
}

struct Evidence<'a> {
    turn: &'a Summary,
    steps: &'a [Step],
    facts: &'a Facts,
}

pub(super) fn of(
    turn: &Summary,
    steps: &[Step],
    facts: &Facts,
    liveness: &Liveness,
) -> Vec<Finding> {
    let evidence = Evidence { turn, steps, facts };
    let findings = [
        evidence.delivery(),
        evidence.ending(liveness),
        evidence.silent_failure(),
        evidence.limit(),
        evidence.timeout(),
        evidence.failed_call(),
        evidence.background_call(),
        evidence.reported_call(),
        evidence.unconnected(),
        evidence.restart(),
        evidence.recovered_failure(),
        evidence.late_arrival(),
        evidence.late_run(),
        evidence.slowest_step(),
    ];
    findings.into_iter().flatten().collect()
}

impl Finding {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: None }
    }

    fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

impl Evidence<'_> {
    fn last(&self, wanted: impl Fn(Kind, Outcome) -> bool) -> Option<&Step> {
        self.steps.iter().rfind(|step| step.outcome.is_some_and(|it| wanted(step.kind, it)))
    }

    fn delivery(&self) -> Option<Finding> {
        let why = self.last(|kind, it| kind == Kind::Delivery && it.is_problem()).map(because);
        if self.facts.abandoned {
            let cause = format!("Its ending could not be delivered{}", why.unwrap_or_default());
            let is_failure = self.is_run() && self.turn.ending == Ending::Answered;
            let counts = if is_failure { " That counts as a failure of the job." } else { "" };
            Some(
                Finding::new(cause + counts)
                    .fix("Check that the bot may still write in that chat."),
            )
        } else if self.facts.awaits_delivery() {
            let cause = format!("Its ending is not delivered yet{}", why.unwrap_or(".".into()));
            Some(Finding::new(cause).fix(match self.unattended() {
                Some(_) if self.is_run() => {
                    "A running gateway keeps trying for 72h, and the next run waits for that."
                }
                Some(_) => "A running gateway keeps trying for 72h.",
                None => "A running gateway keeps trying for session.catch_up.",
            }))
        } else {
            why.map(|why| Finding::new(format!("Its delivery was held up{why}")))
                .or_else(|| self.slow_post())
        }
    }

    fn ending(&self, liveness: &Liveness) -> Option<Finding> {
        Some(match self.turn.ending {
            Ending::Answered | Ending::Command | Ending::Called => return None,
            Ending::Quiet => self.quiet(),
            Ending::Missed => return self.missed(),
            Ending::Merged => self.merged(),
            Ending::Failed => return self.failed_watch().or_else(|| self.failure()),
            Ending::Interrupted => Finding::new("The same person's next message took over."),
            Ending::Stopped if self.unattended().is_some() => self.dropped(),
            Ending::Stopped if self.turn.author.is_none() => {
                Finding::new("The call was never sent: its client left, or the gateway stopped.")
            }
            Ending::Stopped => Finding::new("/stop, /new, a reset or a loss of access ended it."),
            Ending::Refused => Finding::new("Too many messages or endings were waiting."),
            Ending::Unfinished => {
                let how = if self.facts.suspended { "A shutdown" } else { "A crash or a stop" };
                Finding::new(format!("{how} cut it off, and the gateway is not running."))
                    .fix("Start it; a turn younger than session.catch_up then resumes.")
            }
            Ending::Running => match liveness.gateway() {
                GatewayState::Unresponsive(why) => {
                    Finding::new(format!("The gateway does not answer on its socket: {why}."))
                        .fix("Read its log, and restart it; the turn then resumes.")
                }
                _ => Finding::new("It is not over yet."),
            },
        })
    }

    fn failure(&self) -> Option<Finding> {
        let last = self.steps.iter().rfind(|it| {
            !matches!(it.kind, Kind::Delivery | Kind::Wait) && !it.kind.is_beside_turn()
        });
        match (last.and_then(|step| Some((step, step.outcome?))), self.facts.limit) {
            (Some((step, Outcome::Failed(kind))), _) if kind != FailureKind::Cancelled => {
                let cause = format!("The {} failed{}", step.label(), because(step));
                Some(Finding { cause, fix: model_fix(kind).map(String::from) })
            }
            (_, Some(_)) => None,
            (_, None) => Some(self.told()),
        }
    }

    fn limit(&self) -> Option<Finding> {
        let report = self.facts.report.as_ref();
        let limit = self.facts.limit.or_else(|| report?.reason.map(Limit::Episode))?;
        let setting = limit.label();
        let raise = match &self.facts.agent {
            Some(agent) if setting.starts_with("turn.") => {
                format!("Raise agents.{agent}.{setting}")
            }
            _ => format!("Raise {setting}"),
        };
        let reached = Finding::new(format!("It reached {setting}."));
        let only_waited = self.steps.iter().all(|step| {
            matches!(
                step.kind,
                Kind::Queue | Kind::Wait | Kind::SlotWait | Kind::Restart | Kind::Delivery
            )
        });
        Some(match limit {
            Limit::Repeats => self.rounds_without_calls(),
            Limit::Time if only_waited => {
                Finding::new("No slot came free within turn.timeout: too many turns were running.")
                    .fix("Raise turn.max_concurrent.")
            }
            Limit::Time => {
                Finding::new("It ran into turn.timeout; no call starts after 80% of it.")
                    .fix(format!("{raise} to allow more."))
            }
            Limit::Rounds | Limit::ToolCalls | Limit::Attempts => {
                reached.fix(format!("{raise} to allow more."))
            }
            Limit::TurnsPerHour => reached.fix(format!("{raise}, or wait for up to an hour.")),
            Limit::UserSpend | Limit::DailySpend | Limit::TurnsPerDay => {
                reached.fix(format!("{raise}, or wait for 00:00 UTC."))
            }
            Limit::Episode(EndReason::Reset) => return None,
            Limit::Episode(_) => {
                let used = report.map(|it| {
                    let steps = counted(it.steps, "step");
                    let time = elapsed(it.time_ms);
                    format!(", after {steps}, {time} and {} tokens", it.tokens)
                });
                let used = used.unwrap_or_default();
                let reset = format!("turngate episode reset {}", self.turn.session);
                Finding::new(format!("The episode reached {setting}{used}.")).fix(
                    match self.unattended() {
                        Some(_) => format!("{raise}. Each run, or call of a hook, is one episode."),
                        None => {
                            format!("{raise} for the next episode. To begin that, run: {reset}")
                        }
                    },
                )
            }
        })
    }

    fn rounds_without_calls(&self) -> Finding {
        let repeats = lanes::by_label(self.steps.iter().filter(|it| it.kind == Kind::Repeat));
        let Some(most) = repeats.iter().max_by_key(|lane| lane.steps.len()) else {
            return Finding::new("For two rounds no call could be sent, so it had to conclude.");
        };
        let tool = most.first().name.as_deref().unwrap_or_default();
        let times = most.steps.len();
        Finding::new(format!(
            "The model kept repeating its calls, so the turn concluded (limit: repeats). The \
             {} of {tool} never reached the server.",
            counted(times, "repeat")
        ))
        .fix("If that tool is meant to be polled, set repeatable: true on it.")
    }

    fn timeout(&self) -> Option<Finding> {
        let call = self.last(|kind, it| kind == Kind::Call && it == Outcome::TimedOut)?;
        let tool = call.name.as_deref()?;
        let server = call.server.as_deref()?;
        let detached =
            self.steps.iter().rfind(|it| it.kind == Kind::Detached && it.name == call.name);
        let afterwards = match detached {
            Some(late) if late.outcome != Some(Outcome::Call(OutcomeKind::Unknown)) => {
                let after = elapsed(Millis(call.took_ms + late.took_ms));
                format!(" It was left running, and finished after {after}.")
            }
            Some(_) => " It was left running, and never replied.".into(),
            None => String::new(),
        };
        let cause = format!("{tool} timed out{}{afterwards}", because(call));
        Some(Finding::new(cause).fix(timeout_fix(server)))
    }

    fn failed_call(&self) -> Option<Finding> {
        use OutcomeKind::{Denied, Error, Invalid, NotSent, Unknown};
        if self.failed_watch().is_some() {
            return None;
        }
        let call = self.last(|kind, it| {
            kind == Kind::Call
                && matches!(it, Outcome::Call(Denied | Error | Invalid | NotSent | Unknown))
        })?;
        let finding = Finding::new(format!("{}{}", call.name.as_ref()?, because(call)));
        let unanswered = self.last(|_, it| it == Outcome::Unanswered).is_some();
        Some(match call.outcome? {
            Outcome::Call(NotSent) => finding.fix("`turngate doctor` tries its server."),
            Outcome::Call(Denied) if unanswered => finding.fix("Raise turn.approval_timeout."),
            _ => finding,
        })
    }

    fn unconnected(&self) -> Option<Finding> {
        let cause = match self.facts.unconnected.as_slice() {
            [] => return None,
            [one] => format!("The MCP server {one} was not connected when the turn began."),
            many => {
                format!("The MCP servers {} were not connected when it began.", many.join(", "))
            }
        };
        let fix = "`turngate doctor` says why, unless a reload was restarting it.";
        Some(Finding::new(cause).fix(fix))
    }

    fn restart(&self) -> Option<Finding> {
        let restart = self.last(|kind, _| kind == Kind::Restart)?;
        let how = restart.outcome?.label();
        let lost = elapsed(Millis(restart.took_ms));
        Some(Finding::new(format!("A {how} cut it off, which cost {lost}.")))
    }

    fn recovered_failure(&self) -> Option<Finding> {
        if self.turn.ending == Ending::Failed {
            return None;
        }
        let failed = |it| matches!(it, Outcome::Failed(kind) if kind != FailureKind::Cancelled);
        let step = self.last(|_, it| failed(it))?;
        Some(Finding::new(format!("A request to the {} failed{}", step.label(), because(step))))
    }

    fn late_arrival(&self) -> Option<Finding> {
        if self.facts.delay.0 < LATE_MS {
            return None;
        }
        Some(Finding::new(format!(
            "The message arrived {} after it was written: the gateway was stopped or \
                 disconnected, or its clock is wrong.",
            elapsed(self.facts.delay)
        )))
    }

    fn slowest_step(&self) -> Option<Finding> {
        let whole = self.turn.took_ms.0;
        if whole < SLOW_MS || self.turn.ending == Ending::Merged {
            return None;
        }
        let within = self.steps.iter().filter(|it| {
            !matches!(it.kind, Kind::Repeat | Kind::Delivery) && !it.kind.is_beside_turn()
        });
        let lanes = lanes::by_label(within);
        let lane = lanes.iter().max_by_key(|lane| lane.busy_ms())?;
        let label = lane.first().label();
        let took = elapsed(Millis(lane.busy_ms()));
        let cause = format!("Slowest: {label}, {took} of {}.", elapsed(Millis(whole)));
        Some(Finding { cause, fix: wait_fix(lane, self.unattended().is_some()).map(String::from) })
    }
}

fn timeout_fix(server: &str) -> String {
    format!("Raise mcp_servers.{server}.timeout, or the tool's own if it has one.")
}

fn wait_fix(lane: &Lane<'_>, is_unattended: bool) -> Option<&'static str> {
    match lane.first().kind {
        Kind::Wait if is_unattended => {
            Some("Runs and hooks wait for starting servers, and share half of turn.max_concurrent.")
        }
        Kind::SlotWait => Some("Raise turn.max_concurrent."),
        Kind::MemoryWait => Some("Others' large files or results were in the way; try again."),
        Kind::Queue => Some("Explain the turn before it in this session."),
        _ => None,
    }
}

fn model_fix(kind: FailureKind) -> Option<&'static str> {
    Some(match kind {
        FailureKind::Transient => {
            "`turngate doctor` tries it; model.fallbacks can stand in for it."
        }
        FailureKind::Permanent => "Check model.name and model.params with `turngate doctor`.",
        FailureKind::Unauthorized => "Check model.api_key.",
        FailureKind::Quota => "Add credit with the provider, or set model.fallbacks.",
        FailureKind::Overflow => "Lower model.context_tokens to the model's real window.",
        FailureKind::ProxyGaveUp => {
            "The limit is the proxy's, so raise it there. The turn was not started again."
        }
        FailureKind::Silent => "Raise model.idle_timeout.",
        FailureKind::OutputLimit => {
            "Raise max_tokens in model.params if it ran out, or lower it if it was refused."
        }
        FailureKind::Oversized => "Cap the model's output in model.params.",
        FailureKind::NoAnswer | FailureKind::Cancelled => return None,
    })
}

/// The end of a sentence about `step`.
fn because(step: &Step) -> String {
    step.detail.as_ref().map_or(".".into(), |why| format!(": {}.", why.trim_end_matches('.')))
}
