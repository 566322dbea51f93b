//! Reads what was said in the past: paced, so that endings keep their share of the global limit.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use turngate_gateway::util::backoff::Backoff;
use turngate_gateway::util::text::HumanDuration;

use super::deadline::Deadline;
use super::source::{HistorySource, LookupError, Query};

/// A fifth of the global limit.
const BETWEEN_REQUESTS: Duration = Duration::from_millis(100);
const REQUEST_LIMIT: Duration = Duration::from_secs(10);
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// The longest wait between attempts while a live message is waiting.
const URGENT_RETRY: Duration = Duration::from_secs(1);

pub(crate) struct History<'a, A> {
    source: &'a A,
    /// Lets one request that nobody waits for into the line for `next_request`.
    background: Mutex<()>,
    next_request: Mutex<Instant>,
}

impl<'a, A: HistorySource> History<'a, A> {
    pub(crate) fn new(source: &'a A) -> Self {
        Self { source, background: Mutex::default(), next_request: Mutex::new(Instant::now()) }
    }

    /// Tries until Discord gives an answer, or a reason why it never will.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        query: Query,
        deadline: &Deadline,
    ) -> Result<T, String> {
        let mut backoff = RETRY;
        loop {
            self.pace(deadline).await;
            let reason = match timeout(REQUEST_LIMIT, self.source.look_up(query)).await {
                Ok(Ok(answer)) => return serde_json::from_value(answer).map_err(|e| e.to_string()),
                Ok(Err(LookupError::Permanent(reason))) => return Err(reason),
                Ok(Err(LookupError::Wait(time))) => {
                    sleep(time).await;
                    continue;
                }
                Ok(Err(LookupError::Transient(reason))) => reason,
                Err(_) => format!("no answer in {}", HumanDuration(REQUEST_LIMIT)),
            };
            tracing::debug!(?query, reason, "Discord will be asked again");
            let urgent_retry = async {
                deadline.urgent().await;
                sleep(URGENT_RETRY).await;
            };
            _ = timeout(backoff.next_wait(), urgent_retry).await;
        }
    }

    /// Waits until the next request may be made. Urgent ones pass all but one of the others.
    async fn pace(&self, deadline: &Deadline) {
        let _place = tokio::select! {
            biased;
            _ = deadline.urgent() => None,
            place = self.background.lock() => Some(place),
        };
        let mut next = self.next_request.lock().await;
        sleep_until(*next).await;
        *next = Instant::now() + BETWEEN_REQUESTS;
    }
}
