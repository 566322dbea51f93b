//! A call that needs an approval has one of its own, from someone who may give it.

use std::time::Duration;

use turngate_gateway::access::Rank;
use turngate_gateway::chat::{Message, Standing};
use turngate_gateway::event::Event;

use super::SLACK;
use super::run::{Call, Run};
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
            let approval = unused.iter().position(|(number, card, press)| {
                in_time.contains(number)
                    && card.contains(call.tool)
                    && card.contains(call.query)
                    && self.may_approve(press, *number, call)
            });
            unused.remove(approval.unwrap_or_else(|| panic!("{:?} ran unapproved", call.query)));
        }
        for (id, turn) in &self.turns {
            for (number, event) in &turn.recorded {
                let Event::Decided { took, .. } = event else { continue };
                let settings = self.settings_during(turn.recorded[0].0..*number);
                let patience = settings.map(|it| it.turn.approval_timeout).max().unwrap();
                assert!(
                    Duration::from(*took) <= patience + SLACK,
                    "{} waited for too long",
                    self.name(*id)
                );
            }
        }
    }

    fn may_approve(&self, press: &Message, number: usize, call: &Call<'_>) -> bool {
        let asker = self.turns[&call.turn].received.map(|it| &it.message.author);
        let needed = if asker == Some(&press.author) { Rank::Trusted } else { Rank::Admin };
        self.rank(press, &Standing::default(), number) >= Some(needed)
    }
}
