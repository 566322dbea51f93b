//! "Typing" belongs to the turn itself and needs no task: it stops when the turn's future is dropped.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::Platform;
use crate::runtime::Progress;
use crate::types::Place;

/// An answer that comes sooner needs no typing, and cannot be overtaken by it.
const TYPING_AFTER: Duration = Duration::from_millis(200);

/// Shows typing until dropped, but not while the turn waits for a person.
pub(crate) async fn keep_typing(
    platform: &Platform,
    place: &Place,
    progress: &Progress,
) -> Infallible {
    sleep(TYPING_AFTER).await;
    loop {
        let renewal = if progress.is_awaiting_person() {
            Instant::now() + platform.capabilities.typing_every
        } else {
            platform.typing(place).await
        };
        _ = timeout_at(renewal, progress.typing_due.notified()).await;
    }
}
