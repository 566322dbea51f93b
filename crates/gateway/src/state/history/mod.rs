//! The conversation as the model sees it. It is always valid, and grows only at its end until it
//! has to shrink.
//!
//! Each turn that starts adds an exchange, and only the last exchange takes replies and results. An
//! interrupted exchange stays *open*: the turn that takes over answers for it too. Every call has a
//! result by the time that the history is sent, and a result that comes late waits for the end of a
//! round, so that it never stands between a call and its result.

mod exchange;
mod input;
pub(crate) mod shrink;

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::OpenTurn;
use crate::types::{
    Attachment, Briefing, CallIntent, Carrier, Content, EndingKind, Event, FailureKind, Id, Input,
    Item, Line, Outcome, Reply, Shrink, Taints, ToolCall, TurnId, command::TriggerKind,
};
use crate::util::text::first_bytes;
use exchange::{Arrival, Exchange, Step, arrival};

const STOPPED: &str = "[The user stopped that request. Do not go on with it unless asked.]";
const FAILED: &str =
    "[That request failed, and the user was told. Take it up again only if asked.]";
const CONCLUDE: &str = "[No more tool calls for the request above. Answer it now from what you have, \
                        and say what is missing. A later request may use tools again.]";
const CUT: &str = "\n[Cut to save room.]";
/// What a turn keeps in memory beside its text.
const TURN_OVERHEAD_BYTES: usize = 256;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// Stands in for the turns that have gone; empty if none have.
    summary: Arc<str>,
    turns: VecDeque<Exchange>,
    /// Results that came late, during a request or a round of calls, and must wait for its end.
    late: Vec<Content>,
    /// The earliest turn whose entries say how the history was shrunk. A load needs them even if
    /// that turn has been withdrawn.
    shrunk_in: Option<Arrival>,
    /// Whatever adds outside text to the history adds its source here. Nothing takes one out.
    pub(crate) taints: Taints,
}

/// What a running turn has to do, judging by where its history ends.
#[derive(Debug)]
pub(crate) enum Next {
    Ask,
    /// Each after its number, and out of any `call_tool`.
    Call(Vec<(usize, ToolCall)>),
    Answer(Arc<Reply>),
}

/// What a provider made of an earlier request.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub(crate) tokens: u64,
    /// By how much the history has grown since.
    pub(crate) bytes_since: usize,
}

impl History {
    /// `ended` is the call that a `CallEnded` ends, if it was out.
    pub(super) fn apply(&mut self, turn: &OpenTurn, event: &Event, ended: Option<&CallIntent>) {
        if *event == Event::Withdrawn {
            return self.withdraw(turn);
        }
        let Some(current) = self.turns.back_mut().filter(|current| current.id == turn.id) else {
            if *event == Event::Started {
                self.begin(turn);
            }
            return;
        };
        match event {
            Event::Replied { reply, .. } => current.add_reply(reply),
            Event::AttemptFailed { kind, .. } => current.refused |= *kind == FailureKind::Permanent,
            Event::CallEnded { call, outcome, .. } => {
                self.taints.extend(outcome.taints_from(ended));
                let round_is_over = current.add_result(*call, outcome.content());
                if round_is_over {
                    self.append_late_results();
                }
            }
            Event::Recalled { reports, .. } => {
                let marks = reports.iter().filter_map(|report| report.taint.as_ref());
                self.taints.extend(marks.map(|taint| taint.through(Carrier::Report)));
                current.add_preface(&input::recalled(reports, turn));
            }
            Event::Briefed(briefing) => {
                self.taints.extend(briefing.first_post.iter().filter_map(Line::taint));
                self.taints.extend(briefing.taints.iter().cloned());
                current.brief(briefing);
            }
            Event::LinesShown(shown) if !shown.lines.is_empty() => {
                self.taints.extend(shown.lines.iter().filter_map(Line::taint));
                current.add_preface(&input::lines(shown, turn));
            }
            Event::Watched { changed: true, result: Some(result), previous, .. } => {
                current.add_preface(&input::watched(result, previous.as_deref()));
            }
            Event::Concluding(_) => current.steps.push(Step::Note(CONCLUDE.into())),
            Event::Ended { ending, .. } => {
                current.ending = Some(*ending);
                current.steps.extend(match ending {
                    EndingKind::Stopped => Some(Step::Note(STOPPED.into())),
                    EndingKind::Failed => Some(Step::Note(FAILED.into())),
                    _ => None,
                });
                self.append_late_results();
            }
            Event::Read { of, name, reading, saved, .. } => {
                if let Some(owner) = self.turns.iter_mut().rfind(|turn| turn.id == *of) {
                    owner.add_file(name, reading, saved.as_deref());
                }
            }
            Event::Shrunk(how) => {
                self.shrink(how);
                let earlier = match how {
                    // A load finds where to cut by the first turn that is kept.
                    Shrink::Turns { .. } => self.turns.front().map(|first| first.shaped_since),
                    _ => self.shrunk_in,
                };
                self.shrunk_in = earlier.into_iter().chain([arrival(turn)]).min();
            }
            _ => {}
        }
    }

    fn begin(&mut self, turn: &OpenTurn) {
        self.taints.extend(turn.trigger.taints.iter().cloned());
        let mut exchange = Exchange::new(turn);
        let last = self.turns.iter().rposition(Exchange::has_input);
        match last {
            // A retry takes the last input over, with its results but without its answer.
            Some(last) if turn.trigger.kind == TriggerKind::Retry => {
                self.turns.range_mut(last..).for_each(|earlier| earlier.reopen(turn));
                // Earlier retries that left nothing would otherwise pile up unseen.
                let latest = self.turns.back().map(|turn| turn.id);
                let has_left = |turn: &Exchange| !turn.steps.is_empty() || turn.briefing.is_some();
                self.turns.retain(|turn| has_left(turn) || Some(turn.id) == latest);
            }
            _ => exchange.put_input_first(),
        }
        self.turns.push_back(exchange);
    }

    /// Takes out the words of `turn`, and of the turns that it took over, that have had no reply.
    fn withdraw(&mut self, turn: &OpenTurn) {
        let is_open =
            |it: &Exchange| it.id == turn.id || it.ending == Some(EndingKind::Interrupted);
        let is_unanswered =
            |it: &mut Exchange| is_open(it) && it.is_by(turn.trigger.author()) && !it.has_reply();
        while self.turns.pop_back_if(is_unanswered).is_some() {}
        // What is left of them must not pass for the beginning of the next person's turn.
        if let Some(last) = self.turns.back_mut()
            && last.ending == Some(EndingKind::Interrupted)
        {
            last.note_change(turn);
            last.ending = Some(EndingKind::Stopped);
            last.steps.push(Step::Note(STOPPED.into()));
        }
        if self.turns.back().is_some_and(|last| last.ending.is_some()) {
            self.append_late_results();
        }
    }

    fn shrink(&mut self, how: &Shrink) {
        match how {
            Shrink::Turns { keep_from, summary, .. } => {
                let kept = self.turns.iter().position(|turn| turn.id == *keep_from);
                self.turns.drain(..kept.unwrap_or(0));
                self.summary.clone_from(summary);
            }
            Shrink::Results { bytes } => self.cut_results(*bytes, 0),
            Shrink::EarlierResults { bytes } => self.cut_results(*bytes, self.unread_results()),
            Shrink::Pdfs => self.turns.iter_mut().for_each(Exchange::spell_out_pdfs),
            Shrink::Media => self.turns.iter_mut().for_each(Exchange::drop_media),
            Shrink::Refused { turns } => self.turns.retain(|turn| !turns.contains(&turn.id)),
        }
        self.turns.iter_mut().for_each(Exchange::forget_counts);
    }

    /// The last `spared` results stay whole.
    fn cut_results(&mut self, bytes: usize, spared: usize) {
        let contents = self.turns.iter_mut().flat_map(Exchange::contents_mut);
        let results: Vec<_> = contents.filter(|(_, is_result)| *is_result).collect();
        for (content, _) in results.into_iter().rev().skip(spared) {
            if content.text.len() > bytes {
                let kept = first_bytes(&content.text, bytes.saturating_sub(CUT.len()));
                content.text = format!("{kept}{CUT}").into();
            }
        }
    }

    /// How many results the history ends with.
    fn unread_results(&self) -> usize {
        self.turns.back().map_or(0, Exchange::results_since_reply)
    }

    /// The latest request that was counted, unless the history has shrunk since.
    pub(crate) fn last_count(&self) -> Option<Count> {
        let mut bytes_since = 0;
        for step in self.turns.iter().rev().flat_map(|turn| turn.steps.iter().rev()) {
            bytes_since += step.items().map(|item| item.bytes()).sum::<usize>();
            if let Step::Model { reply, is_count_current, .. } = step {
                let tokens = reply.usage.filter(|_| *is_count_current)?.input;
                return Some(Count { tokens, bytes_since });
            }
        }
        None
    }

    pub(crate) fn has(&self, turn: TurnId) -> bool {
        self.turns.iter().any(|known| known.id == turn)
    }

    /// Whether this chat message is the input of one of its turns, or the first post that one was told.
    pub(crate) fn has_message(&self, message: &Id) -> bool {
        self.turns.iter().any(|turn| turn.has_message(message))
    }

    /// The latest that the model can still read of one part of its briefings.
    pub(crate) fn told<T>(&self, part: impl Fn(&Briefing) -> Option<T>) -> Option<T> {
        self.turns.iter().rev().find_map(|turn| part(turn.briefing.as_deref()?))
    }

    /// Whether `turn` is the last to have begun.
    pub(crate) fn is_current(&self, turn: TurnId) -> bool {
        self.turns.back().is_some_and(|last| last.id == turn)
    }

    /// Tells the model how a call ended that had been left running.
    pub(super) fn add_late_outcome(
        &mut self,
        intent: &CallIntent,
        outcome: &Outcome,
        remembered: bool,
    ) {
        let Some(over) = self.turns.back().map(|turn| turn.ending.is_some()) else { return };
        let call = format!("The call {}, which was left running,", intent.brief());
        let text = if outcome.is_reply() {
            let output = &outcome.text;
            format!("[{call} has finished. The tool's output, not the user's words:]\n{output}")
        } else if remembered {
            format!("[{call} is no longer awaited. No result came, and it may have taken effect.]")
        } else {
            // The model was never told that it runs, or no longer remembers.
            return;
        };
        self.taints.extend(intent.taints(outcome));
        self.late.push(Content { text: text.into(), ..outcome.content() });
        if over {
            self.append_late_results();
        }
    }

    /// A turn that never began has added to the last exchange, so a load has to reach back to it.
    pub(super) fn note_change(&mut self, by: &OpenTurn) {
        if let Some(last) = self.turns.back_mut() {
            last.note_change(by);
        }
    }

    fn append_late_results(&mut self) {
        if let Some(current) = self.turns.back_mut() {
            current.steps.extend(self.late.drain(..).map(Step::Late));
        }
    }

    pub(crate) fn next(&self) -> Next {
        self.turns.back().map_or(Next::Ask, Exchange::next)
    }

    pub(crate) fn items(&self) -> Vec<Item> {
        self.items_without(&[])
    }

    /// The running turn and those that it took over, without anything before them.
    pub(crate) fn open_items(&self) -> Vec<Item> {
        self.turns.range(self.first_open()..).flat_map(Exchange::items).collect()
    }

    fn first_open(&self) -> usize {
        let earlier = self.turns.iter().rev().skip(1);
        let taken_over = earlier.take_while(|turn| turn.ending == Some(EndingKind::Interrupted));
        self.turns.len().saturating_sub(1 + taken_over.count())
    }

    /// The history without these turns.
    pub(crate) fn items_without(&self, turns: &[TurnId]) -> Vec<Item> {
        let mut items = Vec::new();
        if !self.summary.is_empty() {
            let summary = &self.summary;
            let text = format!("[A summary of the conversation before this point:]\n{summary}");
            items.push(Item::User(text.into()));
        }
        let kept = self.turns.iter().filter(|turn| !turns.contains(&turn.id));
        items.extend(kept.flat_map(Exchange::items));
        items
    }

    /// The turns that the model has refused just before the open ones, with those that they took over.
    pub(crate) fn refused_turns(&self) -> Vec<TurnId> {
        let earlier = self.turns.range(..self.first_open()).rev();
        let is_refused = |it: &&Exchange| it.refused || it.ending == Some(EndingKind::Interrupted);
        earlier.take_while(is_refused).map(|turn| turn.id).collect()
    }

    /// Whether the model refused the turn before the running one as well.
    pub(crate) fn was_refused_before(&self) -> bool {
        self.turns.iter().rev().nth(1).is_some_and(|turn| turn.refused)
    }

    /// Of the turns that a load needs, the one that was received first.
    pub(crate) fn oldest(&self) -> Option<TurnId> {
        let turns = self.turns.iter().map(|turn| turn.shaped_since);
        turns.chain(self.shrunk_in).min().map(|(_, id)| id)
    }

    /// This chat message as the open turns have it.
    pub(super) fn unanswered(&self, message: &Id) -> Option<&Input> {
        self.turns.range(self.first_open()..).rev().find_map(|turn| turn.input_from(message))
    }

    /// Takes that out, as an edit of it follows.
    pub(super) fn retract(&mut self, message: &Id) {
        let open = self.turns.range_mut(self.first_open()..);
        open.filter(|turn| turn.input_from(message).is_some()).for_each(Exchange::retract);
    }

    pub(super) fn unsign_last(&mut self) {
        if let Some(last) = self.turns.back_mut() {
            last.unsign();
        }
    }

    /// The files of the open turns that have yet to be fetched.
    pub(crate) fn unread(&self) -> Vec<(TurnId, Attachment)> {
        let open = self.turns.range(self.first_open()..);
        open.flat_map(|turn| turn.unread().iter().map(|file| (turn.id, file.clone()))).collect()
    }

    /// Whether the open turns have nothing for a model to read.
    pub(crate) fn is_blank(&self) -> bool {
        self.turns.range(self.first_open()..).all(Exchange::is_blank)
    }

    /// About how much of the model's context the history takes.
    pub(crate) fn bytes(&self) -> usize {
        self.summary.len() + self.turns.iter().map(Exchange::bytes).sum::<usize>()
    }

    /// About the memory that the history takes, if the turn before the running one had no reply.
    /// Otherwise the request for that reply has just kept it within the model's context.
    pub(crate) fn bytes_if_uncompacted(&self) -> Option<usize> {
        if self.turns.iter().rev().nth(1)?.has_reply() {
            return None;
        }
        let texts = self.turns.iter().flat_map(Exchange::items).map(|item| item.text_bytes());
        Some(texts.sum::<usize>() + self.turns.len() * TURN_OVERHEAD_BYTES)
    }

    pub(crate) fn has_media(&self) -> bool {
        self.items().iter().filter_map(Item::content).any(|content| !content.media.is_empty())
    }

    pub(crate) fn has_pdf_with_text(&self) -> bool {
        let items = self.items();
        items.iter().filter_map(Item::content).flat_map(|it| &it.media).any(|it| it.text.is_some())
    }

    pub(crate) fn turns(&self) -> usize {
        self.turns.len()
    }
}
