//! What keeps a tool from running twice by accident.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::types::{CallIntent, CallKey, Effect, EndingKind, Event, Outcome, OutcomeKind, TurnId};

/// The calls of the running turn and of those that it took over, for the model.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Repeats {
    turn: Option<TurnId>,
    /// That turn has ended, and only a `/retry` can take it over.
    over: bool,
    round: usize,
    #[serde(with = "pairs")]
    calls: BTreeMap<CallKey, Known>,
}

/// JSON has no keys but strings.
mod pairs {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BTreeMap, CallKey, Known};

    type Calls = BTreeMap<CallKey, Known>;

    pub(super) fn serialize<S: Serializer>(calls: &Calls, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(calls)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Calls, D::Error> {
        Vec::deserialize(from).map(Calls::from_iter)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Known {
    round: usize,
    reads: bool,
    outcome: Option<Outcome>,
    /// The calls that may have changed its result since. One that turns out not to be sent is taken back.
    changed_by: Vec<CallKey>,
    /// The call may have written and was once in doubt, so it is never forgotten.
    pinned: bool,
}

impl Repeats {
    /// What to tell the model in place of sending this call.
    pub(crate) fn recall(&self, key: &CallKey, repeatable: bool) -> Option<&Outcome> {
        self.calls
            .get(key)
            .filter(|known| known.pinned || (!repeatable && known.changed_by.is_empty()))?
            .outcome
            .as_ref()
    }

    pub(super) fn begin(&mut self, turn: TurnId, retry: bool) {
        if self.over && !retry {
            self.calls.clear();
        }
        self.turn = Some(turn);
        self.over = false;
    }

    /// A turn that reports a background call treats that call as its own, so that the model cannot
    /// repeat a write that nobody has asked for again.
    pub(super) fn take_over(&mut self, intent: &CallIntent, outcome: &Outcome) {
        self.expect(intent);
        self.learn(intent, outcome);
    }

    /// At a checkpoint no call is out, so none can be taken back, and one cause of a change says as much as many.
    pub(super) fn settle(&mut self) {
        self.calls.values_mut().for_each(|known| known.changed_by.truncate(1));
    }

    pub(super) fn apply(&mut self, turn: TurnId, event: &Event) {
        let own = self.turn == Some(turn);
        match event {
            // No turn takes over from one that is withdrawn.
            Event::Withdrawn => self.over = true,
            // The watch's call has no stored result to give the model.
            Event::Watched { .. } => self.calls.clear(),
            Event::Replied { .. } if own => self.round += 1,
            Event::Ended { ending, .. } if own => self.over = *ending != EndingKind::Interrupted,
            Event::CallSent { intent, .. } if own => {
                self.forget_what_changes(intent, self.round);
                self.expect(intent);
            }
            Event::CallJoined { intent, .. } if own => self.expect(intent),
            // A direct call comes after every round so far.
            Event::CallSent { intent, .. } => self.forget_what_changes(intent, usize::MAX),
            // A late write makes stored reads stale. Stored writes stay, so that none is repeated.
            Event::LateOutcome { outcome, .. } if outcome.is_reply() => {
                self.calls.retain(|_, known| !known.reads || known.outcome.is_none());
            }
            _ => {}
        }
    }

    fn expect(&mut self, intent: &CallIntent) {
        let key = CallKey::of(intent);
        if self.calls.get(&key).is_none_or(|known| !known.pinned) {
            let reads = intent.effect == Effect::Reads;
            self.calls.insert(key, Known { round: self.round, reads, ..Known::default() });
        }
    }

    /// Marks the outcomes of rounds before `round` as stale, so that their calls may be sent again.
    /// A declared write makes all of them stale. A call that does not say what it does makes other
    /// tools' outcomes stale, and only the first time that it is sent: otherwise two such calls
    /// could take turns for ever. Calls of one round run together, and never affect each other.
    fn forget_what_changes(&mut self, intent: &CallIntent, round: usize) {
        let sent = CallKey::of(intent);
        let writes = intent.effect == Effect::Writes;
        let may_write = intent.effect == Effect::Undeclared && !self.calls.contains_key(&sent);
        for (key, known) in &mut self.calls {
            if known.round < round && (writes || (may_write && key.tool != sent.tool)) {
                known.changed_by.push(sent.clone());
            }
        }
    }

    pub(super) fn learn(&mut self, intent: &CallIntent, outcome: &Outcome) {
        let key = CallKey::of(intent);
        let is_unsettled_write = intent.is_left_in_doubt_by(outcome)
            || (outcome.kind == OutcomeKind::Running && intent.effect != Effect::Reads);
        if outcome.kind == OutcomeKind::NotSent {
            self.calls.retain(|other, known| {
                if let Some(at) = known.changed_by.iter().rposition(|it| *it == key) {
                    known.changed_by.remove(at);
                }
                *other != key || known.outcome.is_some()
            });
        } else if let Some(known) = self.calls.get_mut(&key)
            && (outcome.is_reply() || is_unsettled_write)
        {
            known.pinned |= is_unsettled_write;
            known.outcome = Some(outcome.clone());
        }
    }
}
