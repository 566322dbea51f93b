//! A voice note follows an answer that a person has been shown, once, and never follows a stop.

use std::collections::HashSet;

use turngate_gateway::types::{EndingKind, Event, Reading, SendOutcome, SpeakWhen};

use super::previews::owner_of;
use super::run::{Run, within};
use crate::world::Seen;

impl Run<'_> {
    pub(super) fn a_voice_note_only_follows_its_answer(&self) {
        let mut spoken = HashSet::new();
        for (number, seen) in self.numbered() {
            let Seen::Spoken { chat, words, nonce } = seen else { continue };
            let id = owner_of(nonce);
            let (turn, session, name) = (&self.turns[&id], self.session_of(id), self.name(id));
            assert!(
                spoken.insert((id, self.process(number).events.start)),
                "{name} was spoken twice"
            );
            assert!(
                !turn.is_unattended() && turn.chat() == Some(chat),
                "{name} was spoken elsewhere"
            );
            let before = within(&turn.recorded, &(0..number));
            let Some((ended, Event::Ended { ending: EndingKind::Answered, parts, .. })) =
                before.iter().rfind(|it| matches!(it.1, Event::Ended { .. }))
            else {
                panic!("{name} was spoken without an answer");
            };
            let is_last_part = |it: &(usize, &Event)| matches!(it.1, Event::SendEnded { part, outcome: SendOutcome::Posted | SendOutcome::Edited | SendOutcome::Skipped, .. } if part + 1 == parts.len());
            assert!(before.iter().any(is_last_part), "{name} was spoken before its text");
            assert!(!words.is_empty(), "{name} was spoken without words");
            let has_heard = || {
                let read = within(&session.recorded, &(0..*ended));
                read.iter()
                    .any(|it| matches!(it.1, Event::Read { reading: Reading::Speech(_), .. }))
            };
            let when = self.settings(*ended).speech.map(|it| it.when);
            assert!(
                when.is_some_and(|it| it == SpeakWhen::Always || has_heard()),
                "{name} was spoken unasked"
            );
            let stop = session.stops.iter().find(|stop| (*ended..number).contains(stop));
            assert!(
                stop.is_none_or(|stop| self.follows_promptly(*stop, number)),
                "promise 3: {name} was spoken after a stop"
            );
        }
    }
}
