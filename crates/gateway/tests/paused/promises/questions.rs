//! A tool's question goes to the person who waits for the call, and is not waited for without end.

use std::ops::Range;
use std::time::Duration;

use turngate_gateway::ports::Sent;
use turngate_gateway::types::FormAnswer;

use super::SLACK;
use super::periods::{length, uncovered};
use super::run::{Call, Run, of_agent};
use crate::world::{Action, Seen, SendFault};

/// The timeout of a request that hangs, and the longest pause before the next.
const AFTER_FAULT: Duration = Duration::from_mins(1);
const AFTER_HUNG_UPLOAD: Duration = Duration::from_secs(150);

impl Run<'_> {
    /// For forms that need one button.
    pub(super) fn only_the_asker_answers_a_form(&self) {
        for call in &self.calls {
            let Some(form) = &call.form else { continue };
            let (asker, waited) = (self.turns[&call.turn].author(), length(&self.period(form)));
            // A `/tool` that waits for its server may take its settings before a reload, or after.
            let agent = self.agent(call.turn, call.admitted);
            let after = call.spell.is_none().then(|| of_agent(self.settings(call.admitted), agent));
            let settings = after.into_iter().chain([self.settings_of(call)]);
            let patience = asker.and(settings.map(|it| it.turn.approval_timeout).max());
            assert!(
                waited <= patience.unwrap_or_default() + SLACK,
                "{:?} asked for too long",
                call.query
            );
            assert!(self.was_shown_or_held_up(call, form), "{:?} asked nobody", call.query);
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

    fn is_file_of_request(&self, wanted: &str) -> bool {
        self.events.iter().any(|(_, seen)| {
            matches!(seen, Seen::ApprovalAsked { nonce, text, .. } if nonce == wanted && text.starts_with("<argument"))
        })
    }

    /// A question waits for the disk, for another that is shown, after a failed post to its chat, for
    /// that chat's limits, and for as long as the platform has asked for a wait in all chats.
    fn was_shown_or_held_up(&self, call: &Call<'_>, form: &Range<usize>) -> bool {
        let is_shown = |call: &Call<'_>| {
            let events = &self.events[call.form.clone().unwrap_or_default()];
            events.iter().any(
                |it| matches!(&it.1, Seen::ApprovalAsked { text, .. } if text.contains(call.query)),
            )
        };
        let session = self.turns[&call.turn].session;
        let shown =
            self.calls.iter().filter(|it| self.turns[&it.turn].session == session && is_shown(it));
        let shown = shown.filter_map(|it| Some(self.period(it.form.as_ref()?)));
        let own_chat = self.turns[&call.turn].chat();
        let faults =
            self.faults.iter().flat_map(|(nonce, all)| all.iter().map(move |it| (nonce, it)));
        let faults = faults.filter_map(|(nonce, fault)| {
            let is_own = Some(fault.chat) == own_chat && fault.action == Action::Post;
            let lasts = match fault.kind {
                SendFault::Hang if is_own && self.is_file_of_request(nonce) => AFTER_HUNG_UPLOAD,
                _ if is_own => AFTER_FAULT,
                SendFault::Answer(Sent::Wait { time, everywhere: true }) => *time,
                _ => return None,
            };
            Some(self.time(fault.number)..self.time(fault.number) + lasts)
        });
        let paced = own_chat.into_iter().flat_map(|chat| self.when_chat_is_full(chat));
        let excused = shown.chain(faults).chain(self.disk_waits()).chain(paced);
        uncovered(&self.period(form), excused) <= SLACK
    }
}
