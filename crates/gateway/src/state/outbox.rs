//! Endings that are stored and not yet delivered, part by part.
//!
//! Only the first part is ever attempted. `Sending` is stored before each post and `SendEnded` after
//! it, so a part with a `Sending` and no `SendEnded` may have been posted. It stays in doubt,
//! through later attempts and restarts, until it leaves the outbox.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;

use super::OpenTurn;
use crate::types::{Entry, Event, Piece, Place, ReplyTo, Requester, SendOutcome, Taints, TurnId};

#[derive(Debug, Default)]
pub(crate) struct Outbox(VecDeque<Part>);

#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) turn: TurnId,
    pub(crate) number: usize,
    pub(crate) place: Place,
    pub(crate) piece: Piece,
    /// The message that its turn began with.
    pub(crate) answers: Option<ReplyTo>,
    pub(crate) ping: Option<Arc<Requester>>,
    /// Its turn's preview is the last thing in the chat, and so can become this part.
    pub(crate) replaces_preview: bool,
    /// It is all that its ending has.
    pub(crate) is_alone: bool,
    /// The outside text that it may repeat.
    pub(crate) taints: Taints,
    pub(crate) ended_at: Timestamp,
    /// An attempt was made, and its response was lost.
    pub(crate) lost: bool,
    /// When the first attempt began that may have posted it.
    doubted: Option<Timestamp>,
    /// When the attempt began whose outcome is not known. After a crash it never will be.
    attempted: Option<Timestamp>,
}

impl Part {
    /// Since when the platform may have had this part.
    pub(crate) fn in_doubt_since(&self) -> Option<Timestamp> {
        self.doubted.or(self.attempted)
    }
}

impl Outbox {
    /// `ended` is the turn that the pieces end; none for an announcement.
    pub(super) fn add(
        &mut self,
        turn: TurnId,
        place: &Place,
        mut ended: Option<&OpenTurn>,
        pieces: &[Piece],
        taints: &Taints,
        at: Timestamp,
    ) {
        let answers = ended.and_then(|open| open.trigger.reply_to.as_ref());
        for (number, piece) in pieces.iter().enumerate() {
            // Only the first part pings, or takes the preview's place.
            let answered = ended.take();
            self.0.push_back(Part {
                turn,
                number,
                place: place.clone(),
                piece: piece.clone(),
                answers: answers.cloned(),
                ping: answered.and_then(|open| open.trigger.person_to_ping().cloned()),
                replaces_preview: answered
                    .is_some_and(|open| open.previewed && !open.preview_buried),
                is_alone: pieces.len() == 1,
                taints: taints.clone(),
                ended_at: at,
                lost: false,
                doubted: None,
                attempted: None,
            });
        }
    }

    pub(super) fn apply(&mut self, turn: TurnId, entry: &Entry) {
        let Some(part) = self.0.front_mut().filter(|part| part.turn == turn) else { return };
        let Event::SendEnded { outcome, .. } = &entry.event else {
            part.doubted = part.in_doubt_since();
            part.attempted = Some(entry.at);
            part.replaces_preview = false;
            return;
        };
        match outcome {
            SendOutcome::Posted | SendOutcome::Edited | SendOutcome::Skipped => {
                self.0.pop_front();
            }
            SendOutcome::Abandoned => self.0.retain(|part| part.turn != turn),
            SendOutcome::Refused => part.attempted = None,
            SendOutcome::ServerError => {}
            SendOutcome::Lost => part.lost = true,
            SendOutcome::Moved(chat) => {
                part.attempted = None;
                let old = part.place.clone();
                // After a reload, a hook's posts may wait for two chats.
                let moved = self
                    .0
                    .iter_mut()
                    .filter(|it| it.place.platform == old.platform && it.place.chat == old.chat);
                moved.for_each(|part| part.place.chat = chat.clone());
            }
        }
    }

    pub(crate) fn front(&self) -> Option<&Part> {
        self.0.front()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Part> {
        self.0.iter()
    }

    pub(super) fn will_replace_preview(&self, turn: TurnId) -> bool {
        self.0.iter().any(|part| part.turn == turn && part.replaces_preview)
    }

    /// Each ending or announcement that is not wholly delivered, in order, with its place.
    pub(crate) fn turns(&self) -> Vec<(TurnId, Place)> {
        let mut turns: Vec<_> = self.0.iter().map(|part| (part.turn, part.place.clone())).collect();
        turns.dedup_by_key(|(turn, _)| *turn);
        turns
    }

    /// How many endings have yet to begin.
    pub(crate) fn endings(&self) -> usize {
        self.0.iter().filter(|part| part.number == 0).count()
    }
}
