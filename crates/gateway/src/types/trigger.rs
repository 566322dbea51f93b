//! What starts a turn, and on whose behalf.
//!
//! The layers above work from a [`Trigger`] and never look at the chat message that it came from.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::command::TriggerKind;
use super::{Extras, Id, Membership, Message, Millis, Place, ReplyTo, SessionId};

#[derive(Debug)]
pub(crate) struct Trigger {
    pub(crate) principal: Principal,
    pub(crate) kind: TriggerKind,
    pub(crate) input: Arc<Input>,
    /// Where the ending goes.
    pub(crate) place: Place,
    /// Whether that place is a DM.
    pub(crate) is_dm: bool,
    /// The chat message that the ending replies to, if there is one.
    pub(crate) reply_to: Option<ReplyTo>,
    /// How far our clock was ahead of the one that dated the input.
    pub(crate) clock_lead: Duration,
}

/// Whose rights a turn or a call has, and whose spend it counts toward.
#[derive(Clone, Debug, PartialEq)]
pub enum Principal {
    Person(Arc<Requester>),
    /// An `/mcp` client, by its name in the configuration.
    Client(Arc<str>),
}

/// A person who wrote to the bot, with all that the access rules ask about them.
#[derive(Clone, Debug, PartialEq)]
pub struct Requester {
    pub user: Id,
    pub name: String,
    /// Where they wrote.
    pub place: Place,
    pub is_dm: bool,
    pub membership: Arc<Membership>,
}

/// What a turn gives the model to read. It is part of a snapshot.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    /// A later input from the same author may interrupt this one's turn, or continue it.
    pub(crate) author: Id,
    pub(crate) author_name: String,
    pub(crate) text: String,
    pub(crate) sent_at: Timestamp,
    #[serde(default, skip_serializing_if = "Extras::is_empty")]
    pub(crate) extras: Extras,
}

impl Trigger {
    /// Only a person's own message can be a command, so this is where one is recognised.
    pub(crate) fn of_message(
        message: &Message,
        membership: &Arc<Membership>,
        clock_lead: Option<Millis>,
    ) -> Self {
        let input = Input {
            author: message.author.clone(),
            author_name: message.author_name.clone(),
            text: message.text.clone(),
            sent_at: message.sent_at,
            extras: message.extras.clone(),
        };
        Self {
            principal: Principal::Person(Requester::of(message, Arc::clone(membership)).into()),
            kind: TriggerKind::of(message),
            input: input.into(),
            place: message.place.clone(),
            is_dm: message.is_dm,
            reply_to: Some(ReplyTo { id: message.id.clone(), is_dm: message.is_dm }),
            clock_lead: clock_lead.unwrap_or_default().into(),
        }
    }

    pub(crate) fn author(&self) -> &Id {
        &self.input.author
    }
}

impl Principal {
    /// The name under which the journal stores its daily spend.
    pub(crate) fn payer(&self) -> String {
        match self {
            Self::Person(person) => format!("{}:{}", person.place.platform, person.user),
            Self::Client(name) => SessionId::of_client(name).to_string(),
        }
    }

    /// The person to ask for an approval. None where there is nobody to ask.
    pub fn requester(&self) -> Option<&Arc<Requester>> {
        match self {
            Self::Person(person) => Some(person),
            Self::Client(_) => None,
        }
    }
}

impl Requester {
    pub fn of(message: &Message, membership: impl Into<Arc<Membership>>) -> Self {
        Self {
            user: message.author.clone(),
            name: message.author_name.clone(),
            place: message.place.clone(),
            is_dm: message.is_dm,
            membership: membership.into(),
        }
    }
}
