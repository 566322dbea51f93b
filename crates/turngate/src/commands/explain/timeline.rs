//! A turn's entries, folded into steps. Most entries mark the end of something and say how long it
//! took; the waits are the gaps between them.
//!
//! Entries are applied in the journal's order. `cursor` is where the turn's own work has got to,
//! so the next gap is measured from it; a detached call runs beside the turn, and leaves it alone.
//! A call's step is added when the call is sent, and reads as cut off until an entry ends it.
//! Steps are only ever appended, so the positions in `out` and `in_background` stay valid.

use std::collections::BTreeMap;

use jiff::Timestamp;
use turngate_gateway::types::{
    self, CallIntent, Cause, Entry, ErrorForm, Event, FormOutcome, Millis, OutcomeKind, Reading,
    Recalled, Resource, Usage, without_note,
};
use turngate_gateway::util::secrets::Secrets;

use super::quote::quote;
use super::step::{Kind, Outcome, Step};
use crate::support::text::counted;

/// A shorter gap is ordinary overhead, and gets no step.
const MIN_GAP_MS: u64 = 100;

pub(super) struct Timeline<'a> {
    steps: Vec<Step>,
    began: Timestamp,
    secrets: &'a Secrets,
    /// When the latest step ended.
    cursor: u64,
    started: bool,
    suspended: bool,
    /// The tool of each call that was asked for, by the call's number.
    asked: Vec<String>,
    /// The place in `steps` of each call that is out.
    out: BTreeMap<usize, usize>,
    /// The same for the calls that are in the background.
    in_background: BTreeMap<usize, usize>,
    /// The tool that the run's watch reads.
    watched: Option<String>,
    redacted: BTreeMap<usize, String>,
}

impl<'a> Timeline<'a> {
    pub(super) fn new(began: Timestamp, secrets: &'a Secrets) -> Self {
        Self {
            steps: Vec::new(),
            began,
            secrets,
            cursor: 0,
            started: false,
            suspended: false,
            asked: Vec::new(),
            out: BTreeMap::new(),
            in_background: BTreeMap::new(),
            watched: None,
            redacted: BTreeMap::new(),
        }
    }

    /// Milliseconds from the turn's beginning to `moment`, or zero if the clock was set back.
    pub(super) fn offset(&self, moment: Timestamp) -> u64 {
        moment.duration_since(self.began).as_millis().try_into().unwrap_or(0)
    }

    pub(super) fn apply(&mut self, entry: &Entry) {
        let at = self.offset(entry.at);
        let since = |took: &Millis| at.saturating_sub(took.0);
        match &entry.event {
            Event::Requested { tool } => self.asked.push(tool.clone()),
            Event::Triggered(occasion) => {
                if let Cause::Run(run) = &occasion.cause {
                    self.watched = run.watch.as_ref().map(|watch| watch.tool.clone());
                }
            }
            Event::Watched { result, changed, .. } => self.watch(*changed, result.is_some(), at),
            Event::Recalled { reports, .. } => self.recall(reports, at),
            Event::LinesShown(shown) => {
                let lines = counted(shown.lines.len(), "line");
                self.push(Kind::ChannelHistory, Some(&lines), self.cursor, at);
            }
            Event::Started => self.start(at),
            Event::Suspended => {
                self.suspended = true;
                self.cursor = at;
            }
            Event::Delayed { discovery, slot, .. } => {
                self.cursor = since(slot).saturating_sub(discovery.0);
                self.wait(Kind::ServerWait, since(slot));
                self.wait(Kind::SlotWait, at);
            }
            Event::Waited { resource, took } => {
                self.cursor = since(took);
                let is_slot = *resource == Resource::Slot;
                self.wait(if is_slot { Kind::SlotWait } else { Kind::MemoryWait }, at);
            }
            Event::Redacted { call: Some(call), text } => {
                self.redacted.insert(*call, text.clone());
            }
            Event::Read { reading, .. } => {
                let step = self.push(Kind::File, None, self.cursor, at);
                if let Reading::Unreadable(why) = reading {
                    step.outcome = Some(Outcome::Unreadable);
                    step.detail = Some(why.clone());
                }
            }
            Event::Summarised { model, usage, took } => {
                self.request(Kind::Summary, model, since(took), at, Some(*usage));
            }
            Event::Replied { model, reply, took, .. } => {
                self.asked.extend(reply.calls.iter().map(|call| call.clone().unwrapped().name));
                self.request(Kind::Model, model, since(took), at, reply.usage).outcome =
                    Some(if reply.calls.is_empty() { Outcome::Answer } else { Outcome::Calls });
            }
            Event::AttemptFailed { model, kind, detail, usage, took } => {
                let detail = self.quote(detail);
                let step = self.request(Kind::Model, model, since(took), at, *usage);
                step.outcome = Some(Outcome::Failed(*kind));
                step.detail = detail;
            }
            Event::Decided { tool, approved, by, took, .. } => {
                self.push(Kind::Approval, Some(tool), since(took), at).outcome =
                    Some(match (approved, by) {
                        (true, _) => Outcome::Approved,
                        (false, Some(_)) => Outcome::Call(OutcomeKind::Denied),
                        (false, None) => Outcome::Unanswered,
                    });
            }
            Event::Questioned { tool, outcome, took } => {
                self.push(Kind::Question, Some(tool), since(took), at).outcome =
                    Some(match outcome {
                        FormOutcome::Answered => Outcome::Answer,
                        FormOutcome::Declined => Outcome::Call(OutcomeKind::Denied),
                        FormOutcome::Unanswered => Outcome::Unanswered,
                    });
            }
            Event::CallSent { call, intent } => self.send(Kind::Call, *call, intent, at),
            Event::CallJoined { call, intent } => self.send(Kind::Repeat, *call, intent, at),
            Event::CallEnded { call, outcome, took } => self.end_call(*call, outcome, *took, at),
            Event::LeftRunning { call, intent, asker: Some(_), .. } => {
                self.in_background.insert(*call, self.steps.len());
                let step = self.push(Kind::Background, Some(&intent.tool), at, at);
                step.server = Some(intent.server.clone());
                step.outcome = Some(Outcome::CutOff);
            }
            Event::LateOutcome { call, intent, outcome, took, .. } => {
                if let Some(place) = self.in_background.remove(call) {
                    self.end_step(place, *call, outcome, at);
                } else {
                    self.push(Kind::Detached, Some(&intent.tool), since(took), at).outcome =
                        Some(Outcome::Call(outcome.kind));
                }
            }
            Event::Ended { .. } => {
                self.wait(if self.started { Kind::Wait } else { Kind::Queue }, at);
            }
            Event::SendEnded { outcome, reason, .. } => {
                let detail = reason.as_ref().and_then(|reason| self.quote(reason));
                let step = self.push(Kind::Delivery, None, self.cursor, at);
                step.outcome = Some(Outcome::of(outcome));
                step.detail = detail;
            }
            _ => {}
        }
    }

    fn watch(&mut self, has_changed: bool, has_result: bool, at: u64) {
        let tool = self.watched.take();
        self.push(Kind::Watch, tool.as_deref(), at, at).outcome =
            Some(match (has_changed, has_result) {
                (true, _) => Outcome::Changed,
                (false, true) => Outcome::First,
                (false, false) => Outcome::Unchanged,
            });
    }

    /// Carries what has not ended up to `now`. `doing` names it, if no call is out.
    pub(super) fn extend_to(&mut self, now: Timestamp, doing: &str) {
        let now = self.offset(now);
        if self.out.is_empty() {
            self.push(Kind::Now, Some(doing), self.cursor, now).outcome = Some(Outcome::Running);
        }
        for place in self.out.values() {
            self.steps[*place].run_until(now);
        }
    }

    pub(super) fn has_background_calls(&self) -> bool {
        !self.in_background.is_empty()
    }

    /// Carries them up to `now`, whether or not their turn has ended.
    pub(super) fn extend_background_calls_to(&mut self, now: Timestamp) {
        let now = self.offset(now);
        for place in self.in_background.values() {
            self.steps[*place].run_until(now);
        }
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.suspended
    }

    pub(super) fn into_steps(self) -> Vec<Step> {
        self.steps
    }

    fn start(&mut self, at: u64) {
        if self.started {
            let shutdown = std::mem::take(&mut self.suspended);
            self.push(Kind::Restart, None, self.cursor, at).outcome =
                Some(if shutdown { Outcome::Shutdown } else { Outcome::Crash });
        }
        self.started = true;
        self.wait(Kind::Queue, at);
    }

    fn recall(&mut self, reports: &[Recalled], at: u64) {
        for report in reports {
            self.wait(Kind::Wait, at);
            self.push(Kind::Recall, Some(&report.source), at, at);
        }
    }

    fn request(
        &mut self,
        kind: Kind,
        model: &str,
        start: u64,
        end: u64,
        usage: Option<Usage>,
    ) -> &mut Step {
        let last = self.steps.iter().rfind(|step| !step.kind.is_beside_turn());
        let retries = matches!(last.and_then(|step| step.outcome), Some(Outcome::Failed(_)));
        self.wait(if retries { Kind::Backoff } else { Kind::Wait }, start);
        let step = self.push(kind, Some(model), start, end);
        step.tokens_in = usage.map(|usage| usage.input);
        step.tokens_cached = usage.map(|usage| usage.cached);
        step.tokens_out = usage.map(|usage| usage.output);
        step
    }

    fn send(&mut self, kind: Kind, call: usize, intent: &CallIntent, at: u64) {
        if at.saturating_sub(self.cursor) >= MIN_GAP_MS {
            self.push(Kind::ServerWait, Some(&intent.server), self.cursor, at);
        }
        self.out.insert(call, self.steps.len());
        let step = self.push(kind, Some(&intent.tool), at, at);
        step.server = Some(intent.server.clone());
        // The entry that ends the call replaces this outcome.
        step.outcome = Some(Outcome::CutOff);
    }

    fn end_call(&mut self, call: usize, outcome: &types::Outcome, took: Millis, at: u64) {
        let place = self.out.remove(&call).unwrap_or_else(|| {
            let kind = if outcome.repeat { Kind::Repeat } else { Kind::Call };
            let name = self.asked.get(call).or(self.watched.as_ref()).cloned();
            let name = name.or_else(|| Some(error_in(outcome, self.text_of(call, outcome))?.tool));
            self.push(kind, name.as_deref(), at.saturating_sub(took.0), at);
            self.steps.len() - 1
        });
        self.end_step(place, call, outcome, at);
        if !outcome.is_cut_off_by_restart() {
            self.cursor = at;
        }
    }

    /// The outcome's text, without the secrets that the gateway knew of.
    fn text_of<'b>(&'b self, call: usize, outcome: &'b types::Outcome) -> &'b str {
        self.redacted.get(&call).map_or(&outcome.text, String::as_str)
    }

    fn end_step(&mut self, place: usize, call: usize, outcome: &types::Outcome, at: u64) {
        let text = self.text_of(call, outcome).to_owned();
        self.redacted.remove(&call);
        if outcome.is_cut_off_by_restart() {
            // The entry was written at the next start, so its time is not the call's.
            return;
        }
        let (verdict, detail) = match (outcome.kind, error_in(outcome, &text)) {
            (OutcomeKind::Running, _) => (Outcome::Background, String::new()),
            (OutcomeKind::Unknown, Some(ErrorForm { limit: Some(limit), .. })) => {
                (Outcome::TimedOut, format!("no reply came in {limit}"))
            }
            (kind, Some(error)) => (Outcome::Call(kind), error.message),
            (OutcomeKind::Done, None) => (Outcome::Call(OutcomeKind::Done), String::new()),
            (kind, None) => (Outcome::Call(kind), without_note(&text).into()),
        };
        let detail = self.quote(&detail);
        let step = &mut self.steps[place];
        step.outcome = Some(verdict);
        step.detail = detail;
        step.took_ms = at.saturating_sub(step.start_ms);
    }

    fn wait(&mut self, kind: Kind, until: u64) {
        if until.saturating_sub(self.cursor) >= MIN_GAP_MS {
            self.push(kind, None, self.cursor, until);
        }
        self.cursor = until;
    }

    fn push(&mut self, kind: Kind, name: Option<&str>, start: u64, end: u64) -> &mut Step {
        let name = name.and_then(|name| self.quote(name));
        if !kind.is_beside_turn() {
            self.cursor = end;
        }
        self.steps.push_mut(Step { name, ..Step::new(kind, start, end) })
    }

    fn quote(&self, text: &str) -> Option<String> {
        Some(quote(text, self.secrets)).filter(|text| !text.is_empty())
    }
}

fn error_in(outcome: &types::Outcome, text: &str) -> Option<ErrorForm> {
    if outcome.is_reply() { None } else { ErrorForm::read(text) }
}
