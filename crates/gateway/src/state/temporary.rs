//! Previews and requests for approval that are posted, and have yet to be replaced or deleted.

use std::collections::BTreeMap;

use crate::types::{Event, Id, Place, SendOutcome, TurnId};

#[derive(Debug, Default)]
pub(crate) struct TemporaryMessages {
    posted: Vec<TemporaryMessage>,
    /// By request. A press can come before the response that gives its message's id.
    settled_lines: BTreeMap<TurnId, String>,
}

#[derive(Clone, Debug)]
pub(crate) struct TemporaryMessage {
    /// The turn that the message previews, or the approval that it asks for.
    pub(crate) owner: TurnId,
    pub(crate) place: Place,
    pub(crate) id: Id,
    has_buttons: bool,
}

impl TemporaryMessages {
    pub(super) fn apply(&mut self, owner: TurnId, event: &Event) {
        match event {
            Event::TemporaryPosted { place, id, has_buttons } => {
                let (place, id, has_buttons) = (place.clone(), id.clone(), *has_buttons);
                self.posted.push(TemporaryMessage { owner, place, id, has_buttons });
            }
            Event::TemporaryDeleted { id } => {
                for gone in self.posted.extract_if(.., |message| message.id == *id) {
                    if gone.has_buttons {
                        self.settled_lines.remove(&gone.owner);
                    }
                }
            }
            Event::SendEnded { outcome: SendOutcome::Edited, .. } => {
                self.posted.retain(|it| it.owner != owner);
            }
            Event::Decided { settled: Some(settled), .. } => {
                self.settled_lines.extend(settled.line.clone().map(|it| (settled.request, it)));
            }
            _ => {}
        }
    }

    pub(crate) fn of(&self, owner: TurnId) -> Option<&TemporaryMessage> {
        self.iter().find(|message| message.owner == owner)
    }

    /// What the message is to become, if it is not to be deleted.
    pub(crate) fn settled_line(&self, message: &TemporaryMessage) -> Option<&String> {
        self.settled_lines.get(&message.owner).filter(|_| message.has_buttons)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &TemporaryMessage> {
        self.posted.iter()
    }
}
