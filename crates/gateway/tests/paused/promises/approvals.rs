//! A call that needs an approval has one of its own, from someone who may give it.

use std::time::Duration;

use turngate_gateway::types::{Event, FIND_TOOLS, Membership, Message, Rank, TurnId};

use super::SLACK;
use super::run::{Rules, Run, Spell, within};
use crate::world::Seen;

impl Run<'_> {
    pub(super) fn each_approval_lets_one_call_run(&self) {
        let approvals = self.numbered().filter_map(|(number, seen)| match seen {
            Seen::Approved { text, press } => Some((number, &**text, &**press)),
            _ => None,
        });
        let mut unused: Vec<_> = approvals.collect();
        for call in self.calls.iter().filter(|call| self.rules(call).needs_approval) {
            let in_time = self.caller_began(call)..call.admitted;
            let approval = unused.iter().position(|(number, request, press)| {
                in_time.contains(number)
                    && request.contains(call.tool)
                    && request.contains(call.query)
                    && self.may_approve(press, *number, call.turn, self.rules(call))
            });
            unused.remove(approval.unwrap_or_else(|| panic!("{:?} ran unapproved", call.query)));
        }
        self.spells.iter().for_each(|spell| self.check_questions(spell));
        for (id, turn) in &self.turns {
            for (number, event) in &turn.recorded {
                let Event::Decided { took, .. } = event else { continue };
                let settings = self.possible_settings(*id, turn.opened()..*number);
                let patience = settings.map(|it| it.turn.approval_timeout).max().unwrap();
                assert!(
                    Duration::from(*took) <= patience + SLACK,
                    "{} waited for too long",
                    self.name(*id)
                );
            }
        }
    }

    /// No more questions are open at once than the turn may make calls.
    fn check_questions(&self, spell: &Spell<'_>) {
        let recorded = within(&self.turns[&spell.turn].recorded, &spell.events);
        let mut calls_left = spell.settings.turn.max_tool_calls;
        for round in recorded.split(|it| matches!(it.1, Event::Replied { .. })) {
            let questions = round.iter().filter(|it| matches!(it.1, Event::Decided { .. })).count();
            assert!(questions <= calls_left, "{} asked in vain", self.name(spell.turn));
            let replies = round.iter().filter(|it| {
                matches!(it.1, Event::CallEnded { outcome, .. } if outcome.is_reply() && !outcome.repeat)
                    && self.call_ended_by(it.0).is_none_or(|(_, intent)| intent.tool != FIND_TOOLS)
            });
            calls_left = calls_left.saturating_sub(replies.count());
        }
    }

    pub(super) fn may_approve(
        &self,
        press: &Message,
        number: usize,
        turn: TurnId,
        rules: Rules,
    ) -> bool {
        let turn = &self.turns[&turn];
        let asker = turn.author().or_else(|| Some(&turn.occasion?.person()?.user));
        // A job in the file, or a hook, has no asker, and any trusted person decides for it.
        let needed = if rules.needs_other_admin && asker == Some(&press.author) {
            return false;
        } else if !rules.needs_other_admin && asker.is_none_or(|asker| *asker == press.author) {
            Rank::Trusted
        } else {
            Rank::Admin
        };
        self.rank(press, &Membership::default(), number) >= Some(needed)
    }
}
