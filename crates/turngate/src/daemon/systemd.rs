//! The notifications that a `Type=notify` unit expects. Without systemd, all of it does nothing.

use std::convert::Infallible;
use std::future::pending;
use std::time::{Duration, Instant};

use sd_notify::NotifyState;
use tokio::time::sleep;
use tracing::warn;
use turngate_gateway::types::Health;
use turngate_gateway::util::text::printable;
use turngate_gateway::{Gateway, Status};

const STATUS_EVERY: Duration = Duration::from_secs(1);
/// Far longer than a migration goes without reporting progress.
const START_EXTENSION_MICROS: u32 = 90_000_000;

/// Returns a callback that keeps the start from timing out for as long as it is being called.
pub(crate) fn start_extender() -> impl FnMut() {
    let mut extended: Option<Instant> = None;
    move || {
        if extended.is_none_or(|at| at.elapsed() >= STATUS_EVERY) {
            notify(NotifyState::Status("migrating the journal"));
            notify(NotifyState::ExtendTimeoutUsec(START_EXTENSION_MICROS));
            extended = Some(Instant::now());
        }
    }
}

pub(crate) fn ready() {
    notify(NotifyState::Ready);
}

pub(crate) fn stopping() {
    notify(NotifyState::Status("stopping"));
    notify(NotifyState::Stopping);
}

/// Runs on the thread that runs the turns, so it falls silent when they freeze.
pub(crate) async fn feed_watchdog() -> Infallible {
    let Some(limit) = sd_notify::watchdog_enabled() else { return pending().await };
    loop {
        notify(NotifyState::Watchdog);
        sleep(limit / 3).await;
    }
}

/// Keeps the line in `systemctl status` current.
pub(crate) async fn show_status(gateway: &Gateway) -> Infallible {
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        return pending().await;
    }
    let mut shown = String::new();
    loop {
        let line = status_line(&gateway.status());
        if line != shown {
            notify(NotifyState::Status(&line));
            shown = line;
        }
        sleep(STATUS_EVERY).await;
    }
}

/// Every local user can read this line, so it names no cause and no session.
fn status_line(status: &Status) -> String {
    let describe = |(name, health): &(String, Health)| match health {
        Health::Connecting => format!("{name} connecting"),
        Health::Up => format!("{name} up"),
        Health::Down(_) => format!("{name} DOWN"),
    };
    let mut parts: Vec<_> = status.platforms.iter().map(describe).collect();
    if status.journal != Health::Up {
        parts.insert(0, "journal CANNOT WRITE".into());
    }
    let servers = &status.catalogue.servers;
    let (up, others): (Vec<_>, Vec<_>) =
        servers.iter().partition(|(_, health)| *health == Health::Up);
    if !servers.is_empty() {
        parts.push(format!("{} of {} MCP servers up", up.len(), servers.len()));
    }
    parts.extend(others.into_iter().map(describe));
    parts.push(match status.turns.len() {
        0 => "idle".into(),
        1 => "1 turn running".into(),
        turns => format!("{turns} turns running"),
    });
    printable(&parts.join(", "), &[])
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        warn!("cannot reach systemd through NOTIFY_SOCKET: {error}");
    }
}
