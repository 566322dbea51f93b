//! The conversation as the model sees it. It is always valid, and grows only at its end.

use std::collections::VecDeque;
use std::sync::Arc;

use super::OpenTurn;
use crate::event::{EndingKind, Event};
use crate::journal::TurnId;
use crate::model::{Item, Reply, ToolCall};

const NEVER_RAN: &str = "This call was cancelled, and no result came.";
const STOPPED: &str = "[The user stopped that request. Do not go on with it unless asked.]";
const CONCLUDE: &str = "[No more tool calls are possible for this request. Answer it now from what \
                        you have, and say what is missing.]";

/// What a message costs beyond its text, in bytes' worth of tokens.
const ITEM_OVERHEAD: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct History {
    turns: VecDeque<Exchange>,
}

/// One turn's share of the history.
#[derive(Debug)]
struct Exchange {
    id: TurnId,
    steps: Vec<Step>,
    /// How many calls the model has asked for in this turn.
    calls: usize,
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
                self.turns.push_back(Exchange { id: turn.id, steps, calls: 0 });
            }
            return;
        };
        match event {
            Event::Replied { reply, .. } => current.add_reply(reply),
            Event::CallEnded { call, outcome, .. } => current.add_result(*call, &outcome.text),
            Event::Concluding(_) => current.steps.push(Step::User(CONCLUDE.into())),
            Event::Ended { ending: EndingKind::Stopped, .. } => {
                current.steps.push(Step::User(STOPPED.into()));
            }
            Event::Trimmed { keep_from } => {
                let kept = self.turns.iter().position(|turn| turn.id == *keep_from);
                self.turns.drain(..kept.unwrap_or(0));
            }
            _ => {}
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

    /// The turn to keep from so that `bytes` are enough, or failing that the newest. None if
    /// nothing would go.
    pub(crate) fn cut_to_fit(&self, bytes: usize) -> Option<TurnId> {
        let mut total = 0;
        let fitting = self.turns.iter().rev().take_while(|turn| {
            total += turn.bytes();
            total <= bytes
        });
        let keep_from = fitting.last().or(self.turns.back())?.id;
        (Some(keep_from) != self.oldest()).then_some(keep_from)
    }
}

impl Exchange {
    fn add_reply(&mut self, reply: &Arc<Reply>) {
        let results = vec![None; reply.calls.len()];
        self.steps.push(Step::Model { reply: Arc::clone(reply), first_call: self.calls, results });
        self.calls += reply.calls.len();
    }

    fn add_result(&mut self, call: usize, text: &Arc<str>) {
        if let Some(Step::Model { first_call, results, .. }) = self.steps.last_mut()
            && let Some(slot) = call.checked_sub(*first_call).and_then(|at| results.get_mut(at))
        {
            slot.get_or_insert_with(|| Arc::clone(text));
        }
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
