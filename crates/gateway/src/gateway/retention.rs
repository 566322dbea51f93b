//! Erasing what is older than `session.retention`.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::timeout;

use crate::delivery::UNASKED_PATIENCE;
use crate::ports::Expiry;
use crate::session::Services;

const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = Duration::from_hours(1);
/// What guards a promise is kept for longer than Telegram keeps an update, and than a day's spend
/// counts, and for as long as an unasked post is retried.
const KEEP_GUARDS: Duration = UNASKED_PATIENCE;

/// Erases at once, after each reload, and at least twice in each period of retention.
pub(super) async fn run(services: &Services) -> Infallible {
    let Services { journal, settings, clock, idle_states, .. } = services;
    let mut reloads = settings.reloads();
    loop {
        let session = settings.get().session;
        let mut interval = MAX_INTERVAL;
        if let Some(retention) = session.retention {
            let guards = clock.ago(retention.max(session.catch_up).max(KEEP_GUARDS));
            let expiry = Expiry { content: clock.ago(retention), guards };
            idle_states.drop_for(journal.erase(expiry)).await;
            interval = (retention / 2).clamp(MIN_INTERVAL, MAX_INTERVAL);
        }
        _ = timeout(interval, reloads.changed()).await;
    }
}
