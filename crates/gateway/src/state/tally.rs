//! What one turn has used so far.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::Awaited;
use crate::types::{
    Attachment, CallIntent, Caveat, Cost, Event, FailureKind, Limit, Millis, NOTHING_TO_REPORT,
    Outcome, OutcomeKind, Reading, Resource, Shrink, Trigger, Usage, Withheld,
};
use crate::util::text::HumanDuration;

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct Tally {
    /// Replies that asked for tools.
    pub(crate) rounds: usize,
    /// Calls that were sent, or found invalid, or refused.
    pub(crate) calls: usize,
    /// Searches for tools, which are not among the calls.
    pub(crate) searches: usize,
    pub(crate) failed_attempts: usize,
    pub(crate) repeats: usize,
    pub(crate) tokens_in: u64,
    pub(crate) tokens_out: u64,
    pub(crate) cost: Cost,
    pub(crate) model_time: Duration,
    /// Spent waiting for one of `turn.max_concurrent` slots.
    pub(crate) queue_time: Duration,
    /// A model request has gone out, whether or not it came back.
    pub(crate) has_asked: bool,
    /// The latest request has no end in the journal.
    pub(crate) is_asking: bool,
    /// The MCP servers that were not connected when it began.
    pub(crate) went_without: Vec<String>,
    pub(crate) by_tool: ByTool,
    pub(crate) concluding: Option<Limit>,
    /// The first limit that refused a call.
    pub(crate) refused_by: Option<Limit>,
    pub(crate) last_outcome: Option<Outcome>,
    /// How often earlier turns were replaced.
    pub(crate) summaries: usize,
    /// Earlier turns were dropped without a summary.
    pub(crate) forgot: bool,
    pub(crate) dropped_media: bool,
    /// The model refused PDFs, and got their text.
    pub(crate) spelled_out_pdfs: bool,
    /// Earlier turns that the model refused were dropped.
    pub(crate) dropped_refused: bool,
    pub(crate) input: InputNotes,
    /// The tools that may write, and whose calls a new message cancelled in the turns that it took over.
    pub(crate) cut_off: Vec<String>,
    /// The background calls that it is to report, each with how it ended.
    pub(crate) to_report: Vec<(String, OutcomeKind)>,
    /// It has been told of the reports that it had not heard.
    pub(crate) has_recalled: bool,
    /// It counts toward the limits on turns.
    pub(crate) is_counted: bool,
    /// Whether its watch found a change. None until that read is made.
    pub(crate) watch_changed: Option<bool>,
    /// The model has called `nothing_to_report`.
    pub(crate) is_quiet: bool,

    /// Rounds before the latest in which nothing was sent.
    earlier_rounds_without_calls: usize,
    sent_this_round: usize,
}

/// What became of the turn's input, and of those that it took over.
#[derive(Clone, Debug, Default)]
pub(crate) struct InputNotes {
    /// The files that could not be read, each with the reason.
    pub(crate) unreadable: Vec<(String, String)>,
    /// By the file's name.
    pub(crate) caveats: Vec<(String, Caveat)>,
    pub(crate) lacks_quote: bool,
    pub(crate) has_speech: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ByTool(BTreeMap<String, ToolUse>);

#[derive(Clone, Debug, Default)]
pub(crate) struct ToolUse {
    pub(crate) server: String,
    pub(crate) calls: usize,
    pub(crate) time: Duration,
    /// Calls that may write and have an unknown outcome.
    in_doubt: usize,
    /// Calls that timed out and still run, and so get a line of their own.
    timed_out: usize,
}

impl Tally {
    pub(super) fn for_trigger(trigger: &Trigger) -> Self {
        let ended = trigger.ended_call().map(|call| (call.intent.tool.clone(), call.outcome.kind));
        let lacks_quote = trigger.input.extras.withheld == Some(Withheld::Quote);
        let input = InputNotes { lacks_quote, ..InputNotes::default() };
        Self { to_report: ended.into_iter().collect(), input, ..Self::default() }
    }

    /// Keeps what an interrupted turn's ending would have had to say.
    pub(super) fn take_over(&mut self, interrupted: Self) {
        let Self { forgot, input, mut cut_off, to_report, by_tool, .. } = interrupted;
        let cancelled = by_tool.iter().filter(|(_, used)| used.in_doubt > used.timed_out);
        cut_off.extend(cancelled.map(|(name, _)| name.into()));
        cut_off.sort();
        cut_off.dedup();
        self.forgot = forgot;
        self.input =
            InputNotes { lacks_quote: input.lacks_quote || self.input.lacks_quote, ..input };
        self.cut_off = cut_off;
        self.to_report = to_report;
    }

    /// Whether the model has been asked, in this run of the process or an earlier one.
    pub(crate) fn has_begun(&self) -> bool {
        self.tokens_in > 0 || self.rounds > 0
    }

    /// Rounds of nothing but repeats, invalid calls and refusals.
    pub(crate) fn rounds_without_calls(&self) -> usize {
        self.earlier_rounds_without_calls
            + usize::from(self.rounds > 0 && self.sent_this_round == 0)
    }

    /// `ended` is the call that a `CallEnded` ends, if it was out.
    pub(super) fn apply(&mut self, event: &Event, ended: Option<&Awaited>) {
        match event {
            Event::Delayed { slot, unconnected, .. } => {
                self.queue_time += (*slot).into();
                self.went_without.clone_from(unconnected);
            }
            Event::Waited { resource: Resource::Slot, took } => self.queue_time += (*took).into(),
            Event::Asking => {
                self.has_asked = true;
                self.is_asking = true;
            }
            Event::Replied { reply, took, .. } => {
                if !reply.calls.is_empty() {
                    self.earlier_rounds_without_calls = self.rounds_without_calls();
                    self.sent_this_round = 0;
                    self.rounds += 1;
                }
                self.count_attempt(reply.usage, *took);
            }
            Event::AttemptFailed { kind, usage, took, .. } => {
                self.failed_attempts += usize::from(*kind != FailureKind::Cancelled);
                self.count_attempt(*usage, *took);
            }
            Event::CallSent { intent, .. } => {
                *(if intent.is_step() { &mut self.calls } else { &mut self.searches }) += 1;
                self.sent_this_round += 1;
                self.by_tool.of(intent).calls += 1;
            }
            Event::CallEnded { outcome, took, .. } => self.count_outcome(ended, outcome, *took),
            Event::Summarised { usage, took, .. } => self.count_attempt(Some(*usage), *took),
            Event::Shrunk(Shrink::Turns { excerpt, .. }) => {
                self.summaries += 1;
                self.forgot |= excerpt;
            }
            Event::Shrunk(Shrink::Refused { .. }) => self.dropped_refused = true,
            Event::Shrunk(Shrink::Media) => self.dropped_media = true,
            Event::Shrunk(Shrink::Pdfs) => self.spelled_out_pdfs = true,
            Event::Read { name, reading, caveat, .. } => self.input.note(name, reading, *caveat),
            Event::Charged { cost, .. } => self.cost += *cost,
            Event::LeftRunning { intent, asker: None, .. } => {
                self.by_tool.of(intent).timed_out += 1;
            }
            Event::LateOutcome { intent, outcome, starts_turn: false, .. }
                if outcome.is_reply() =>
            {
                let tool = self.by_tool.of(intent);
                tool.in_doubt = tool.in_doubt.saturating_sub(1);
                tool.timed_out = tool.timed_out.saturating_sub(1);
            }
            Event::Counted { .. } => self.is_counted = true,
            Event::Recalled { .. } => self.has_recalled = true,
            Event::Watched { changed, .. } => self.watch_changed = Some(*changed),
            Event::Concluding(limit) => self.concluding = Some(*limit),
            _ => {}
        }
    }

    fn count_attempt(&mut self, usage: Option<Usage>, took: Millis) {
        let usage = usage.unwrap_or_default();
        self.tokens_in = self.tokens_in.saturating_add(usage.input);
        self.tokens_out = self.tokens_out.saturating_add(usage.output);
        self.model_time += took.into();
        self.is_asking = false;
    }

    fn count_outcome(&mut self, ended: Option<&Awaited>, outcome: &Outcome, took: Millis) {
        self.last_outcome = Some(outcome.clone());
        self.refused_by = self.refused_by.or(outcome.limit);
        if outcome.repeat {
            self.repeats += 1;
        } else if ended.is_none() {
            self.calls += 1;
        } else if outcome.kind == OutcomeKind::NotSent {
            self.sent_this_round = self.sent_this_round.saturating_sub(1);
        }
        if let Some(Awaited { intent, .. }) = ended {
            self.is_quiet |= intent.tool == NOTHING_TO_REPORT && outcome.kind == OutcomeKind::Done;
            let used = self.by_tool.of(intent);
            used.time += took.into();
            used.in_doubt += usize::from(intent.is_left_in_doubt_by(outcome));
        }
    }
}

impl InputNotes {
    /// For a message that is replaced by an edit, whose files are read again.
    pub(super) fn forget_files_of(&mut self, files: &[Attachment]) {
        let stays = |name: &str| files.iter().all(|file| file.name != name);
        self.unreadable.retain(|(name, _)| stays(name));
        self.caveats.retain(|(name, _)| stays(name));
    }

    fn note(&mut self, name: &str, reading: &Reading, caveat: Option<Caveat>) {
        self.caveats.extend(caveat.map(|caveat| (name.into(), caveat)));
        match reading {
            Reading::Unreadable(why) => self.unreadable.push((name.into(), why.clone())),
            Reading::Speech(_) => self.has_speech = true,
            Reading::Text(_) | Reading::Media(_) => {}
        }
    }
}

impl ByTool {
    fn of(&mut self, intent: &CallIntent) -> &mut ToolUse {
        let unused = || ToolUse { server: intent.server.clone(), ..ToolUse::default() };
        self.0.entry(intent.tool.clone()).or_insert_with(unused)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &ToolUse)> {
        self.0.iter().map(|(name, used)| (name.as_str(), used))
    }

    pub(crate) fn in_doubt(&self) -> impl Iterator<Item = String> {
        self.iter().filter(|(_, used)| used.in_doubt > 0).map(|(name, _)| name.into())
    }

    pub(crate) fn slowest(&self) -> Option<(&str, &ToolUse)> {
        self.iter().max_by_key(|(_, used)| used.time)
    }
}

impl fmt::Display for ByTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, used)) in self.iter().enumerate() {
            let comma = if index == 0 { "" } else { ", " };
            write!(f, "{comma}{name} x{} in {}", used.calls, HumanDuration(used.time))?;
        }
        Ok(())
    }
}
