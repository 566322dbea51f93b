//! What a `Type=notify` unit expects to hear. Without systemd, all of it does nothing.

use std::convert::Infallible;

use sd_notify::NotifyState;
use tracing::warn;

pub(crate) fn ready() {
    notify(NotifyState::Ready);
}

pub(crate) fn stopping() {
    notify(NotifyState::Stopping);
}

/// Runs on the thread that runs the turns, so it falls silent when they freeze.
pub(crate) async fn feed_watchdog() -> Infallible {
    let Some(limit) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        notify(NotifyState::Watchdog);
        tokio::time::sleep(limit / 3).await;
    }
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        warn!("cannot reach systemd through NOTIFY_SOCKET: {error}");
    }
}
