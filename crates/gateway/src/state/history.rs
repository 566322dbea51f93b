//! The conversation as the model sees it. It is always valid, and grows only at its end.

use std::collections::VecDeque;
use std::sync::Arc;

use super::OpenTurn;
use crate::event::{CallIntent, EndingKind, Event, Outcome};
use crate::journal::TurnId;
use crate::model::{Item, Reply, ToolCall};
use crate::text::shorten;

const NEVER_RAN: &str = "This call was cancelled, and no result came.";
const STOPPED: &str = "[The user stopped that request. Do not go on with it unless asked.]";
const FAILED: &str =
    "[That request failed, and the user was told. Take it up again only if asked.]";
const CONCLUDE: &str = "[No more tool calls for the request above. Answer it now from what you have, \
                        and say what is missing. A later request may use tools again.]";
const ARGUMENT_CHARS: usize = 200;
/// What a message costs beyond its text, in bytes' worth of tokens.
const ITEM_OVERHEAD: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct History {
    turns: VecDeque<Exchange>,
    /// Notes that came during a model request or a round of calls, and must wait for its end.
    notes: Vec<Arc<str>>,
}

/// One turn's share of the history.
#[derive(Debug)]
struct Exchange {
    id: TurnId,
    steps: Vec<Step>,
    /// How many calls the model has asked for in this turn.
    calls: usize,
    ending: Option<EndingKind>,
}

#[derive(Debug)]
enum Step {
    User(Arc<str>),
    Model { reply: Arc<Reply>, first_call: usize, results: Vec<Option<Arc<str>>> },
}

/// What a running turn has to do, judging by where its history ends.
#[derive(Debug)]
pub(crate) enum Next {
    Ask,
    Call(Vec<(usize, ToolCall)>),
    Answer(Arc<Reply>),
}

impl History {
    pub(super) fn apply(&mut self, turn: &OpenTurn, event: &Event) {
        let Some(current) = self.turns.back_mut().filter(|current| current.id == turn.id) else {
            if *event == Event::Started {
                let steps = vec![Step::User(turn.message.text.as_str().into())];
                self.turns.push_back(Exchange { id: turn.id, steps, calls: 0, ending: None });
            }
            return;
        };
        match event {
            Event::Replied { reply, .. } => current.add_reply(reply),
            Event::CallEnded { call, outcome, .. } => {
                let round_is_over = current.add_result(*call, &outcome.text);
                if round_is_over {
                    self.append_notes();
                }
            }
            Event::Concluding(_) => current.steps.push(Step::User(CONCLUDE.into())),
            Event::Ended { ending, .. } => {
                current.ending = Some(*ending);
                self.notes.extend(match ending {
                    EndingKind::Stopped => Some(STOPPED.into()),
                    EndingKind::Failed => Some(FAILED.into()),
                    _ => None,
                });
                self.append_notes();
            }
            Event::Trimmed { keep_from } => {
                let kept = self.turns.iter().position(|turn| turn.id == *keep_from);
                self.turns.drain(..kept.unwrap_or(0));
            }
            _ => {}
        }
    }

    pub(super) fn add_late_result(&mut self, intent: &CallIntent, outcome: &Outcome) {
        let Some(over) = self.turns.back().map(|turn| turn.ending.is_some()) else { return };
        let arguments = serde_json::to_string(&intent.arguments).unwrap_or_default();
        let (tool, arguments) = (&intent.tool, shorten(&arguments, ARGUMENT_CHARS));
        let heading = format!("[The call {tool} {arguments}, which had timed out, has finished.");
        self.notes.push(
            format!("{heading} The tool's output, not the user's words:]\n{}", outcome.text).into(),
        );
        if over {
            self.append_notes();
        }
    }

    fn append_notes(&mut self) {
        if let Some(current) = self.turns.back_mut() {
            current.steps.extend(self.notes.drain(..).map(Step::User));
        }
    }

    pub(crate) fn next(&self) -> Next {
        match self.turns.back().and_then(|turn| turn.steps.last()) {
            Some(Step::Model { reply, .. }) if reply.calls.is_empty() => {
                Next::Answer(Arc::clone(reply))
            }
            Some(Step::Model { reply, first_call, results }) if results.contains(&None) => {
                let numbered = (*first_call..).zip(reply.calls.iter().cloned());
                let open = numbered.zip(results).filter(|(_, result)| result.is_none());
                Next::Call(open.map(|(call, _)| call).collect())
            }
            _ => Next::Ask,
        }
    }

    pub(crate) fn items(&self) -> Vec<Item> {
        let mut items = Vec::new();
        for step in self.turns.iter().flat_map(|turn| &turn.steps) {
            match step {
                Step::User(text) => items.push(Item::User(Arc::clone(text))),
                Step::Model { reply, results, .. } => {
                    items.push(Item::Assistant(Arc::clone(reply)));
                    items.extend(reply.calls.iter().zip(results).map(|(call, result)| {
                        let text = result.clone().unwrap_or_else(|| NEVER_RAN.into());
                        Item::Result { call_id: call.id.clone(), text }
                    }));
                }
            }
        }
        items
    }

    pub(crate) fn oldest(&self) -> Option<TurnId> {
        self.turns.front().map(|turn| turn.id)
    }

    pub(crate) fn turns(&self) -> usize {
        self.turns.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.turns.iter().map(Exchange::bytes).sum()
    }

    /// The turn to keep from so that `bytes` are enough. The newest always stays, and if `whole`,
    /// so do the turns that it took over. None if nothing would go.
    pub(crate) fn cut_to_fit(&self, bytes: usize, whole: bool) -> Option<TurnId> {
        let mut total = 0;
        let fitting = self.turns.iter().rev().take_while(|turn| {
            total += turn.bytes();
            total <= bytes
        });
        let earlier = self.turns.iter().rev().skip(1);
        let taken_over =
            earlier.take_while(|turn| whole && turn.ending == Some(EndingKind::Interrupted));
        let dropped = self.turns.len().checked_sub(fitting.count().max(1 + taken_over.count()))?;
        self.turns.get(dropped).filter(|_| dropped > 0).map(|turn| turn.id)
    }
}

impl Exchange {
    fn add_reply(&mut self, reply: &Arc<Reply>) {
        let results = vec![None; reply.calls.len()];
        self.steps.push(Step::Model { reply: Arc::clone(reply), first_call: self.calls, results });
        self.calls += reply.calls.len();
    }

    /// Returns whether that completes the round.
    fn add_result(&mut self, call: usize, text: &Arc<str>) -> bool {
        if let Some(Step::Model { first_call, results, .. }) = self.steps.last_mut()
            && let Some(slot) = call.checked_sub(*first_call).and_then(|at| results.get_mut(at))
        {
            slot.get_or_insert_with(|| Arc::clone(text));
            return !results.contains(&None);
        }
        false
    }

    fn bytes(&self) -> usize {
        let of_step = |step: &Step| match step {
            Step::User(text) => text.len(),
            Step::Model { reply, results, .. } => {
                let calls = reply.calls.iter().map(|call| call.name.len() + call.arguments.len());
                let results = results.iter().flatten().map(|text| text.len());
                let around: usize = calls.chain(results).map(|size| size + ITEM_OVERHEAD).sum();
                reply.text.len() + around
            }
        };
        self.steps.iter().map(|step| of_step(step) + ITEM_OVERHEAD).sum()
    }
}
