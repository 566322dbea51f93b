//! The messages that we have put up for a while, and have yet to replace or delete.

use crate::types::{Event, Id, Place, SendOutcome, TurnId};

#[derive(Debug, Default)]
pub(crate) struct Placards(Vec<Placard>);

#[derive(Clone, Debug)]
pub(crate) struct Placard {
    /// The turn that it previews, or the approval that it asks for.
    pub(crate) owner: TurnId,
    pub(crate) place: Place,
    pub(crate) id: Id,
}

impl Placards {
    pub(super) fn apply(&mut self, owner: TurnId, event: &Event) {
        match event {
            Event::TemporaryPosted { place, id } => {
                self.0.push(Placard { owner, place: place.clone(), id: id.clone() });
            }
            Event::TemporaryDeleted { id } => self.0.retain(|placard| placard.id != *id),
            Event::SendEnded { outcome: SendOutcome::Edited, .. } => {
                self.0.retain(|it| it.owner != owner)
            }
            _ => {}
        }
    }

    pub(crate) fn of(&self, owner: TurnId) -> Option<&Placard> {
        self.iter().find(|placard| placard.owner == owner)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Placard> {
        self.0.iter()
    }
}
