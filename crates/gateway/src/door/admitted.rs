//! The proof that a call has passed the door.

use std::sync::Arc;

use tokio::sync::Notify;

use crate::types::{Arguments, Tool};

/// A call that has been counted and journalled.
#[derive(Debug)]
#[expect(clippy::manual_non_exhaustive, reason = "that would bind other crates only")]
pub struct Admitted {
    pub tool: Arc<Tool>,
    pub arguments: Arguments,
    /// The id of the turn that asks, for the log.
    pub turn: String,
    /// To be notified, with `notify_one`, of each progress notification.
    pub progress: Arc<Notify>,
    /// How much of the result's text will be read.
    pub max_chars: usize,
    /// Whether an `/mcp` client waits for the server's own result.
    pub wants_raw: bool,
    /// Only the door can fill this in, so only the door can make a call.
    pub(super) _seal: (),
}
