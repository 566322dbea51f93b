//! The messages that are only up for a while: previews, and requests for approval.

use std::collections::HashMap;
use std::time::Duration;

use turngate_gateway::ports::Sent;
use turngate_gateway::types::{Event, TurnId};

use super::run::{Fault, Run};
use crate::world::{Action, Seen, SendFault, secs};

impl Run<'_> {
    pub(super) fn a_turn_has_one_preview_that_changes_slowly(&self) {
        let mut changed: HashMap<&str, Duration> = HashMap::new();
        for (number, seen) in self.numbered() {
            let (Seen::Previewed { nonce, .. } | Seen::Edited { nonce, .. }) = seen else {
                continue;
            };
            if !nonce.ends_with("-p") {
                continue;
            }
            let (id, at) = (owner_of(nonce), self.time(number));
            let last = changed.insert(nonce, at);
            let is_new = matches!(seen, Seen::Previewed { .. });
            assert!(!is_new || last.is_none(), "{} has two previews", self.name(id));
            let turn = &self.turns[&id];
            let mut spells = turn.spells.iter().map(|it| &self.spells[*it]);
            let Some(spell) = spells.find(|it| it.events.contains(&number)) else { continue };
            assert!(spell.settings.turn.stream, "{} has a preview unasked", self.name(id));
            let began = self.time(spell.events.start);
            let since = last.map_or(began, |last| last.max(began));
            assert!(at >= since + secs(1), "the preview of {} changed too soon", self.name(id));
        }
    }

    pub(super) fn no_preview_or_approval_request_is_left_up(&self) {
        for (posted, seen) in self.numbered() {
            let (Seen::Previewed { nonce, .. } | Seen::ApprovalAsked { nonce, .. }) = seen else {
                continue;
            };
            if let Some(text) = self.left.get(&**nonce) {
                let may_stay = self.is_settled_line(nonce, text) || self.may_stay(nonce, posted);
                assert!(may_stay, "{nonce} was left up");
            }
        }
    }

    fn is_settled_line(&self, nonce: &str, text: &str) -> bool {
        let mut recorded = self.sessions.values().flat_map(|session| &session.recorded);
        recorded.any(|(_, event)| {
            matches!(event, Event::Decided { settled: Some(it), .. }
                if it.request == owner_of(nonce) && it.line.as_deref() == Some(text))
        })
    }

    fn may_stay(&self, nonce: &str, posted: usize) -> bool {
        let faults = self.faults(nonce);
        let is_it = |it: &&(usize, &Event)| matches!(it.1, Event::TemporaryPosted { id, .. } if id.as_str() == nonce);
        let owner = self.turns.get(&owner_of(nonce));
        let Some(owner) = owner.filter(|turn| turn.recorded.iter().any(|it| is_it(&it))) else {
            // Its id never came, or the process died of this very post.
            let lost =
                |it: &Fault<'_>| matches!(it.kind, SendFault::LoseResponse | SendFault::Hang);
            return faults.iter().any(lost) || matches!(self.seen(posted + 1), Seen::Killed);
        };
        let deletes = || faults.iter().filter(|it| it.action == Action::Delete);
        let refused = |it: &Fault<'_>| {
            matches!(
                it.kind,
                SendFault::Answer(Sent::Never(_) | Sent::Filtered(_) | Sent::Moved(_))
            )
        };
        // A request for approval is edited only to take it down.
        let takes_down = |it: &&Fault<'_>| {
            it.action == Action::Delete || (it.action == Action::Edit && !nonce.ends_with("-p"))
        };
        let tried = faults.iter().find(takes_down).zip(faults.iter().rfind(takes_down));
        let gave_up = tried.is_some_and(|(first, last)| {
            let patience = self.settings(last.number).session.catch_up;
            self.time(last.number) + secs(60) >= self.time(first.number) + patience
        });
        let lost_in_a_crash = !owner.stored.iter().any(|it| is_it(&it));
        lost_in_a_crash
            || self.was_edited_in(owner_of(nonce))
            || deletes().any(refused)
            || faults
                .iter()
                .filter(takes_down)
                .any(|it| matches!(it.kind, SendFault::Answer(Sent::Moved(_))))
            || gave_up
            || self.was_left_behind(&self.sessions[owner.session], posted)
            || self.was_erased_unsent(owner.session, posted)
    }
}

pub(super) fn owner_of(nonce: &str) -> TurnId {
    TurnId(i64::from_str_radix(nonce.split_once('-').unwrap().0, 16).unwrap())
}
