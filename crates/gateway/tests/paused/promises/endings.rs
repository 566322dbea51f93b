//! Promises 1 and 2: one visible ending, and typing until then.

use std::time::Duration;

use turngate_gateway::event::{EndingKind, Event, Fate, Piece};

use super::{Accepted, Run};
use crate::world::{Seen, WRITE};

const MARK: &str = "(possible repeat)\n";
const TYPING_LAPSES: Duration = Duration::from_secs(5);

impl Run<'_> {
    pub(super) fn every_message_gets_one_ending(&self) {
        for (_, seen) in &self.events {
            if let Seen::Acknowledged(id) = seen {
                let copies = self.messages.iter().filter(|it| it.message.id == *id).count();
                assert_eq!(copies, 1, "promise 1: message {id} was acknowledged");
            }
        }
        for (number, accepted) in self.messages.iter().enumerate() {
            let text = &accepted.message.text;
            let mut later =
                self.messages[number + 1..].iter().filter(|it| it.session == accepted.session);
            match self.ending_of(accepted) {
                (EndingKind::Interrupted, []) => {
                    self.check_taken_over(accepted, later.find(|it| it.is_prompt()));
                }
                (EndingKind::Stopped, []) => {
                    assert!(later.any(Accepted::is_stop), "promise 1: nobody stopped {text}");
                }
                (_, parts) => self.check_shown(accepted, parts),
            }
        }
    }

    fn ending_of(&self, accepted: &Accepted) -> (EndingKind, &[Piece]) {
        let own = self.stored().filter(|(_, entry)| entry.turn == Some(accepted.turn));
        let endings: Vec<_> = own
            .filter_map(|(_, entry)| match &entry.event {
                Event::Ended { ending, parts, .. } => Some((*ending, &parts[..])),
                _ => None,
            })
            .collect();
        assert_eq!(endings.len(), 1, "promise 1: the endings of {:?}", accepted.message.text);
        endings[0]
    }

    fn check_taken_over(&self, accepted: &Accepted, successor: Option<&Accepted>) {
        let text = &accepted.message.text;
        let successor = successor.unwrap_or_else(|| panic!("promise 1: nobody took over {text}"));
        for (_, seen) in &self.events {
            if let Seen::Asked(asked) = seen
                && !asked.wants_summary()
                && asked.question() == successor.message.text
            {
                assert!(asked.said().contains(&&**text), "promise 1: {text} was dropped");
            }
        }
    }

    /// Every part is shown, in order, and any further copy is marked.
    fn check_shown(&self, accepted: &Accepted, parts: &[Piece]) {
        let (text, turn) = (&accepted.message.text, accepted.turn.to_string());
        let edited = self.stored().any(|(_, entry)| {
            entry.turn == Some(accepted.turn)
                && matches!(entry.event, Event::SendEnded { fate: Fate::Edited, .. })
        });
        let preview = self.left.iter().filter(|(nonce, _)| edited && *nonce == format!("{turn}-p"));
        let mut shown: Vec<(&str, &str)> =
            preview.map(|(nonce, text)| (&**nonce, &**text)).collect();
        for (_, seen) in &self.events {
            let Seen::Posted { chat, text: post, nonce } = seen else { continue };
            if !nonce.starts_with(&turn) {
                continue;
            }
            assert_eq!(*chat, accepted.message.place.chat);
            let part = (&**nonce, post.strip_prefix(MARK).unwrap_or(post));
            if shown.last() == Some(&part) {
                assert!(post.starts_with(MARK), "promise 1: {post:?} was doubled unmarked");
            } else {
                shown.push(part);
            }
        }
        let shown: Vec<_> = shown.into_iter().map(|(_, part)| part).collect();
        assert!(!shown.is_empty(), "promise 1: nothing was shown for {text:?}");
        let parts: Vec<_> = parts
            .iter()
            .map(|part| match part {
                Piece::Text(text) => text.clone(),
                Piece::File(file) => format!("<{}>", file.name),
            })
            .collect();
        assert_eq!(shown, parts, "promise 1: what was shown for {text:?}");
        assert!(!shown[0].contains("fault of my own"), "a turn panicked");
    }

    pub(super) fn typing_lasts_as_long_as_the_turn(&self) {
        let (mut open, mut ended) = (Vec::new(), Vec::new());
        for (_, seen) in &self.events {
            match seen {
                Seen::Recorded(_, entry) => match &entry.event {
                    Event::Received { message, .. } => open.push((entry.turn, &message.place.chat)),
                    Event::Ended { .. } => ended.push(entry.turn),
                    _ => {}
                },
                Seen::Stored(_, entry) if matches!(entry.event, Event::Ended { .. }) => {
                    open.retain(|(turn, _)| *turn != entry.turn);
                }
                // An ending that was not stored never was.
                Seen::Boot => ended.clear(),
                Seen::Typing(chat) => {
                    let working =
                        open.iter().any(|(turn, place)| *place == chat && !ended.contains(turn));
                    assert!(working, "promise 2: typing in {chat} after its turn");
                }
                _ => {}
            }
        }
        // It pauses for approvals.
        for (asker, first, last) in self.spells().filter(|_| !self.needs_approval(WRITE)) {
            let mut renewed = self.events[first].0;
            for (at, seen) in &self.events[first..=last] {
                assert!(*at <= renewed + TYPING_LAPSES, "promise 2: typing lapsed at {at:?}");
                if matches!(seen, Seen::Typing(chat) if *chat == asker.message.place.chat) {
                    renewed = *at;
                }
            }
        }
    }
}
