//! Why a connection could not be made, or has ended.

use crate::fault::Fault;

pub(crate) struct ConnectionError {
    /// For the operator, with the fix where one is known. It may still hold secrets.
    pub(crate) reason: String,
    /// The reason ends with the last lines of the server's stderr.
    pub(crate) quotes_stderr: bool,
    /// The cause is [`Fault::RenewalDeclined`].
    pub(crate) renewal_declined: bool,
}

impl From<String> for ConnectionError {
    fn from(reason: String) -> Self {
        Self { reason, quotes_stderr: false, renewal_declined: false }
    }
}

impl From<&str> for ConnectionError {
    fn from(reason: &str) -> Self {
        reason.to_owned().into()
    }
}

impl From<Fault> for ConnectionError {
    fn from(fault: Fault) -> Self {
        Self { renewal_declined: fault == Fault::RenewalDeclined, ..fault.with_fix().into() }
    }
}
