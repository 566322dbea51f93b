//! What keeps a tool from running twice by accident.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::event::{CallIntent, EndingKind, Event, Outcome, OutcomeKind};
use crate::journal::TurnId;
use crate::tools::Effect;

/// The same for the same tool and arguments, whatever their order and spacing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallKey {
    tool: String,
    arguments: String,
}

impl CallKey {
    pub(crate) fn of(intent: &CallIntent) -> Self {
        let mut arguments = serde_json::Value::Object(intent.arguments.clone());
        arguments.sort_all_objects();
        Self { tool: intent.tool.clone(), arguments: arguments.to_string() }
    }
}

/// The calls of the running turn and of those that it took over, for the model.
#[derive(Debug, Default)]
pub(crate) struct Repeats {
    turn: Option<TurnId>,
    round: usize,
    calls: HashMap<CallKey, Known>,
}

#[derive(Debug)]
struct Known {
    round: usize,
    outcome: Option<Outcome>,
    /// It may have written and was once in doubt, so it is never forgotten.
    pinned: bool,
}

impl Repeats {
    /// What to tell the model in place of sending this call.
    pub(crate) fn recall(&self, key: &CallKey, repeatable: bool) -> Option<&Outcome> {
        self.calls.get(key).filter(|known| known.pinned || !repeatable)?.outcome.as_ref()
    }

    pub(super) fn apply(&mut self, turn: TurnId, event: &Event) {
        let own = self.turn == Some(turn);
        match event {
            Event::Started => self.turn = Some(turn),
            Event::Replied { .. } if own => self.round += 1,
            Event::Ended { ending, .. } if own && *ending != EndingKind::Interrupted => {
                *self = Self::default();
            }
            Event::CallSent { intent, .. } if own => {
                self.forget_what_changes(intent, self.round);
                self.expect(intent);
            }
            Event::CallJoined { intent, .. } if own => self.expect(intent),
            // A direct call, or one that finishes late, comes after every round so far.
            Event::CallSent { intent, .. } | Event::LateOutcome { intent, .. } => {
                self.forget_what_changes(intent, usize::MAX);
            }
            _ => {}
        }
    }

    fn expect(&mut self, intent: &CallIntent) {
        let fresh = Known { round: self.round, outcome: None, pinned: false };
        self.calls.entry(CallKey::of(intent)).or_insert(fresh).round = self.round;
    }

    fn forget_what_changes(&mut self, intent: &CallIntent, round: usize) {
        let writes = intent.effect == Effect::Writes;
        let may_write =
            intent.effect == Effect::Undeclared && !self.calls.contains_key(&CallKey::of(intent));
        for (key, known) in &mut self.calls {
            let changed = writes || (may_write && key.tool != intent.tool);
            if changed && known.round < round && !known.pinned {
                known.outcome = None;
            }
        }
    }

    pub(super) fn learn(&mut self, intent: &CallIntent, outcome: &Outcome) {
        let key = CallKey::of(intent);
        let Some(known) = self.calls.get_mut(&key) else { return };
        if outcome.is_reply() || intent.is_left_in_doubt_by(outcome) {
            known.pinned |= !outcome.is_reply();
            known.outcome = Some(outcome.clone());
        } else if outcome.kind == OutcomeKind::NotSent && known.outcome.is_none() {
            self.calls.remove(&key);
        }
    }
}

/// Recent unknown outcomes of calls that may write, for direct callers, who have no turn.
#[derive(Debug, Default)]
pub(crate) struct Doubts(HashMap<CallKey, (Timestamp, Outcome)>);

impl Doubts {
    pub(crate) fn recall(&self, key: &CallKey, now: Timestamp) -> Option<&Outcome> {
        self.0.get(key).filter(|(until, _)| now < *until).map(|(_, outcome)| outcome)
    }

    pub(crate) fn any(&self, now: Timestamp) -> bool {
        self.0.values().any(|(until, _)| now < *until)
    }

    /// A caller was told `outcome`.
    pub(super) fn learn(&mut self, intent: &CallIntent, outcome: &Outcome, now: Timestamp) {
        if intent.is_left_in_doubt_by(outcome) {
            self.0.retain(|_, (until, _)| now < *until);
            let until = now.checked_add(Duration::from(intent.allowance)).unwrap_or(Timestamp::MAX);
            self.0.insert(CallKey::of(intent), (until, outcome.clone()));
        }
    }

    /// Whoever retries in time gets the reply that came late.
    pub(super) fn resolve(&mut self, intent: &CallIntent, reply: &Outcome) {
        if let Some((_, outcome)) = self.0.get_mut(&CallKey::of(intent)) {
            outcome.clone_from(reply);
        }
    }
}
