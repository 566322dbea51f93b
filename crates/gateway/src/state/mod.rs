//! A session's state: a pure fold over its journal entries.
//!
//! The same [`State::apply`] runs as things happen and when a session is loaded, so a restart finds
//! exactly the state that the last stored entry left. Entries of turns whose beginning was not
//! loaded change nothing.

pub(crate) mod history;
pub(crate) mod outbox;
pub(crate) mod tally;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use crate::chat::Message;
use crate::command::Intent;
use crate::event::{CallIntent, EndingKind, Event};
use crate::journal::{Entry, TurnId};
use history::History;
use outbox::Outbox;
use tally::Tally;

#[derive(Debug, Default)]
pub(crate) struct State {
    /// Accepted messages without an ending, oldest first.
    pub(crate) open: VecDeque<OpenTurn>,
    pub(crate) history: History,
    /// Calls that were sent and have no outcome yet.
    pub(crate) calls_out: BTreeMap<(TurnId, usize), Arc<CallIntent>>,
    pub(crate) outbox: Outbox,
    /// The person has been told that the queue is full, and nothing has been queued since.
    pub(crate) told_of_overflow: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct OpenTurn {
    pub(crate) id: TurnId,
    pub(crate) message: Arc<Message>,
    pub(crate) received_at: Timestamp,
    /// Runs that began and were not ended by a shutdown: crashes, and the run under way if any.
    pub(crate) runs: usize,
    pub(crate) tally: Tally,
}

impl OpenTurn {
    pub(crate) fn intent(&self) -> Intent {
        Intent::of(&self.message.text)
    }
}

impl State {
    pub(crate) fn apply(&mut self, entry: &Entry) {
        let Some(turn) = entry.turn else {
            if entry.event == Event::Reset {
                self.history = History::default();
            }
            return;
        };
        self.apply_to_calls(turn, &entry.event);
        match &entry.event {
            Event::Received(message) => {
                self.open.push_back(OpenTurn {
                    id: turn,
                    message: Arc::clone(message),
                    received_at: entry.at,
                    runs: 0,
                    tally: Tally::default(),
                });
            }
            Event::Sending { .. } | Event::SendEnded { .. } => self.outbox.apply(turn, entry),
            _ => self.apply_to_open_turn(turn, entry),
        }
    }

    fn apply_to_calls(&mut self, turn: TurnId, event: &Event) {
        match event {
            Event::CallSent { call, intent } => {
                self.calls_out.insert((turn, *call), Arc::clone(intent));
            }
            Event::CallEnded { call, outcome, took } => {
                let sent = self.calls_out.remove(&(turn, *call));
                if let Some(open) = self.open.iter_mut().find(|open| open.id == turn) {
                    open.tally.count_call(sent.as_deref(), outcome.kind, *took);
                }
            }
            _ => {}
        }
    }

    fn apply_to_open_turn(&mut self, turn: TurnId, entry: &Entry) {
        let Some(position) = self.open.iter().position(|open| open.id == turn) else { return };
        let open = &mut self.open[position];
        open.tally.apply(&entry.event);
        self.history.apply(open, &entry.event);
        match &entry.event {
            Event::Started => {
                open.runs += 1;
                self.told_of_overflow = false;
            }
            Event::Suspended => open.runs = open.runs.saturating_sub(1),
            Event::Ended { ending, parts, .. } => {
                self.told_of_overflow |= *ending == EndingKind::Refused;
                self.outbox.add(turn, &open.message.place, parts, entry.at);
                self.open.remove(position);
            }
            _ => {}
        }
    }

    pub(crate) fn turn(&self, id: TurnId) -> Option<&OpenTurn> {
        self.open.iter().find(|open| open.id == id)
    }

    /// The open turns that need the model: the one that runs, and those that wait.
    pub(crate) fn prompts(&self) -> impl Iterator<Item = &OpenTurn> {
        self.open.iter().filter(|open| open.intent() == Intent::Prompt)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.open.is_empty() && self.calls_out.is_empty() && self.outbox.front().is_none()
    }
}
