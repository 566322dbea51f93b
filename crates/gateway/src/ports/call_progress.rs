//! A running call's signs of life, which renew its allowance and tell people how far it is, and its
//! clock, which stands still while a person is asked something for it.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use crate::util::text::shorten;

/// Far more than is shown, so that a secret at the end of what is shown is still whole to redact.
const KEPT_CHARS: usize = 2000;

#[derive(Debug, Default)]
pub struct CallProgress {
    on_report: Notify,
    text: Mutex<Option<String>>,
    pauses: watch::Sender<Pauses>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Pauses {
    open: usize,
    /// When the first of the open ones began.
    since: Option<Instant>,
    /// The length of those that are over.
    earlier: Duration,
}

/// The call's clock stands still for as long as any such guard lives.
pub struct Paused<'a>(&'a CallProgress);

impl CallProgress {
    /// Notes one progress notification. One without a text leaves the last.
    pub fn report(&self, text: Option<&str>) {
        if let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) {
            *self.text.lock() = Some(shorten(text, KEPT_CHARS).into());
        }
        self.on_report.notify_one();
    }

    /// Waits for the next notification, or takes one that nobody has waited for.
    pub async fn reported(&self) {
        self.on_report.notified().await;
    }

    /// The server's latest words, as it wrote them.
    pub fn text(&self) -> Option<String> {
        self.text.lock().clone()
    }

    pub fn pause(&self) -> Paused<'_> {
        self.pauses.send_modify(|pauses| {
            pauses.open += 1;
            pauses.since.get_or_insert_with(Instant::now);
        });
        Paused(self)
    }

    pub(crate) fn time_paused(&self) -> Duration {
        let pauses = *self.pauses.borrow();
        pauses.earlier + pauses.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Waits until the call's clock has run for that long.
    pub(crate) async fn run_for(&self, time: Duration) {
        let (began, paused_before) = (Instant::now(), self.time_paused());
        let mut changes = self.pauses.subscribe();
        loop {
            let is_running = changes.borrow_and_update().open == 0;
            let left = (time + self.time_paused()).saturating_sub(paused_before + began.elapsed());
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = sleep(left), if is_running => return,
            }
        }
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.0.pauses.send_modify(|pauses| {
            pauses.open -= 1;
            if let Some(since) = pauses.since.take_if(|_| pauses.open == 0) {
                pauses.earlier += since.elapsed();
            }
        });
    }
}
