//! Previews and requests for approval that are posted, and have yet to be replaced or deleted.

use crate::types::{Event, Id, Place, SendOutcome, TurnId};

#[derive(Debug, Default)]
pub(crate) struct TemporaryMessages(Vec<TemporaryMessage>);

#[derive(Clone, Debug)]
pub(crate) struct TemporaryMessage {
    /// The turn that the message previews, or the approval that it asks for.
    pub(crate) owner: TurnId,
    pub(crate) place: Place,
    pub(crate) id: Id,
}

impl TemporaryMessages {
    pub(super) fn apply(&mut self, owner: TurnId, event: &Event) {
        match event {
            Event::TemporaryPosted { place, id } => {
                self.0.push(TemporaryMessage { owner, place: place.clone(), id: id.clone() });
            }
            Event::TemporaryDeleted { id } => self.0.retain(|message| message.id != *id),
            Event::SendEnded { outcome: SendOutcome::Edited, .. } => {
                self.0.retain(|it| it.owner != owner);
            }
            _ => {}
        }
    }

    pub(crate) fn of(&self, owner: TurnId) -> Option<&TemporaryMessage> {
        self.iter().find(|message| message.owner == owner)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &TemporaryMessage> {
        self.0.iter()
    }
}
