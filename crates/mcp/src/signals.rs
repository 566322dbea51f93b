//! What the parts of one connection tell each other.

use tokio::sync::{Notify, SetOnce};
use tokio_util::sync::CancellationToken;

use crate::fault::Fault;
use crate::reason::Reason;

#[derive(Default)]
pub(crate) struct Signals {
    lost: SetOnce<Reason>,
    /// Why we stopped reading its stdout.
    pub(crate) read_fault: SetOnce<Fault>,
    pub(crate) tools_changed: Notify,
    /// Nobody waits for anything on this connection any more.
    pub(crate) dropped: CancellationToken,
}

impl Signals {
    /// The first reason stands.
    pub(crate) fn lose(&self, reason: impl Into<Reason>) {
        let _ = self.lost.set(reason.into());
    }

    pub(crate) async fn lost(&self) -> &Reason {
        self.lost.wait().await
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lost.initialized()
    }
}
