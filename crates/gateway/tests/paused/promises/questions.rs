//! A tool's question goes to the person who waits for the call, and is not waited for without end.

use turngate_gateway::types::FormAnswer;

use super::SLACK;
use super::periods::length;
use super::run::Run;
use crate::world::Seen;

impl Run<'_> {
    /// For forms that need one button.
    pub(super) fn only_the_asker_answers_a_form(&self) {
        for call in &self.calls {
            let Some(form) = &call.form else { continue };
            let (asker, waited) = (self.turns[&call.turn].author(), length(&self.period(form)));
            let patience = asker.map(|_| self.settings_of(call).turn.approval_timeout);
            assert!(
                waited <= patience.unwrap_or_default() + SLACK,
                "{:?} asked for too long",
                call.query
            );
            let presses = self.events[form.clone()].iter().filter_map(|(_, seen)| match seen {
                Seen::Chosen { text, press } if text.contains(call.query) => Some(&press.author),
                _ => None,
            });
            let is_answered = presses.into_iter().any(|presser| Some(presser) == asker);
            let is_accepted = matches!(
                self.seen(form.end),
                Seen::FormAnswered { answer: FormAnswer::Accepted(_), .. }
            );
            assert!(
                is_answered || !is_accepted,
                "{:?} got an answer that its asker never gave",
                call.query
            );
        }
    }
}
