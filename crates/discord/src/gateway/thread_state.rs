//! What a connection's thread shares with the task that started it.

use std::sync::{Arc, OnceLock};

use serenity::gateway::ShardMessenger;
use serenity::model::user::OnlineStatus;
use tokio_util::sync::CancellationToken;

use super::watchdog::Liveness;

#[derive(Default)]
pub(super) struct ThreadState {
    pub(super) liveness: Liveness,
    pub(super) runner: OnceLock<ShardMessenger>,
    pub(super) quit: CancellationToken,
}

impl ThreadState {
    /// After a close with no code, or with 4011, the runner spins until its next heartbeat fails.
    /// Any other write fails too, and ends it now; on a sound socket this one changes nothing.
    /// False while there is no runner yet.
    pub(super) fn wake_runner(&self) -> bool {
        let Some(runner) = self.runner.get() else { return false };
        runner.set_status(OnlineStatus::Online);
        true
    }
}

/// Ends the thread when dropped.
pub(super) struct ThreadGuard(pub(super) Arc<ThreadState>);

impl Drop for ThreadGuard {
    fn drop(&mut self) {
        self.0.quit.cancel();
        self.0.wake_runner();
    }
}
