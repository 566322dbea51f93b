//! The one reading of a platform's response to a post, an edit or a deletion.

use std::time::Duration;

use crate::ports::Sent;
use crate::types::{Id, SendOutcome};
use crate::util::backoff::Backoff;
use crate::util::text::HumanDuration;

pub(super) struct SendResult {
    pub(super) outcome: SendOutcome,
    /// The id of a new message, if that could be read.
    pub(super) message: Option<Id>,
    /// The wait that the platform asked for.
    pub(super) asked_wait: Option<Duration>,
    /// It was refused for good, but only for what it holds.
    pub(super) is_filtered: bool,
    /// Why the request failed, or may have.
    pub(super) reason: Option<String>,
}

impl SendResult {
    pub(super) fn new(outcome: SendOutcome, reason: impl Into<Option<String>>) -> Self {
        Self { outcome, message: None, asked_wait: None, is_filtered: false, reason: reason.into() }
    }

    pub(super) fn reason(&self) -> &str {
        self.reason.as_deref().unwrap_or_default()
    }

    /// How long to wait before the same request goes again, where there is no hurry.
    pub(super) fn wait(&self, backoff: &mut Backoff) -> Duration {
        self.asked_wait.unwrap_or_default().max(backoff.next_wait())
    }
}

impl From<Sent> for SendResult {
    fn from(sent: Sent) -> Self {
        match sent {
            Sent::Yes(message) => Self { message, ..Self::new(SendOutcome::Posted, None) },
            Sent::Wait { time, .. } => {
                let reason = format!("the platform asked for a wait of {}", HumanDuration(time));
                Self { asked_wait: Some(time), ..Self::new(SendOutcome::Refused, reason) }
            }
            Sent::No(reason) => Self::new(SendOutcome::Refused, reason),
            Sent::Maybe(reason) => Self::new(SendOutcome::Lost, reason),
            Sent::ServerError(reason) => Self::new(SendOutcome::ServerError, reason),
            Sent::Moved(chat) => Self::new(SendOutcome::Moved(chat), None),
            Sent::Filtered(reason) => {
                Self { is_filtered: true, ..Self::new(SendOutcome::Abandoned, reason) }
            }
            Sent::Never(reason) => Self::new(SendOutcome::Abandoned, reason),
        }
    }
}
