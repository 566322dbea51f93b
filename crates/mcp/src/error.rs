//! Why a connection could not be made, or has ended.

use crate::fault::Fault;
use crate::reason::Reason;

pub(crate) struct ConnectionError {
    /// It may still hold secrets.
    pub(crate) reason: Reason,
    /// The cause is [`Fault::RenewalDeclined`].
    pub(crate) renewal_declined: bool,
}

impl<T: Into<Reason>> From<T> for ConnectionError {
    fn from(reason: T) -> Self {
        Self { reason: reason.into(), renewal_declined: false }
    }
}

impl From<Fault> for ConnectionError {
    fn from(fault: Fault) -> Self {
        Self { reason: fault.with_fix(), renewal_declined: fault == Fault::RenewalDeclined }
    }
}
