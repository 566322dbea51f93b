//! The time limit on one chat's catch-up, which shortens once a live message waits behind it.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use turngate_gateway::util::text::HumanDuration;

/// The most that catching up on one chat may take.
const MAX_CATCH_UP_TIME: Duration = Duration::from_mins(15);
/// The longest that a live message waits behind the catch-up of its chat.
const MAX_DELAY: Duration = Duration::from_secs(15);

/// How long one chat's catch-up may still take.
pub(crate) struct Deadline {
    began: Instant,
    urgent_since: watch::Sender<Option<Instant>>,
}

impl Deadline {
    pub(crate) fn new() -> Self {
        Self { began: Instant::now(), urgent_since: watch::Sender::default() }
    }

    /// A live message is waiting, so this chat goes first and has little time left.
    pub(crate) fn mark_urgent(&self) {
        self.urgent_since.send_modify(|since| _ = since.get_or_insert_with(Instant::now));
    }

    /// Does `work`, unless the time runs out first.
    pub(crate) async fn bound<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        let overdue = async { sleep_until(self.urgent().await + MAX_DELAY).await };
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = overdue => Err(format!("a new message has waited for {}", HumanDuration(MAX_DELAY))),
            () = sleep_until(self.began + MAX_CATCH_UP_TIME) => {
                Err(format!("Discord did not supply them within {}", HumanDuration(MAX_CATCH_UP_TIME)))
            }
        }
    }

    /// Waits until a live message is waiting, and returns since when.
    pub(super) async fn urgent(&self) -> Instant {
        let mut since = self.urgent_since.subscribe();
        let since = since.wait_for(Option::is_some).await.ok().and_then(|since| *since);
        since.unwrap_or(self.began)
    }
}
