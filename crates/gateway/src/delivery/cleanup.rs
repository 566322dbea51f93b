//! Deleting a temporary message that has served its purpose, also after a crash.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::Delivery;
use crate::state::TemporaryMessage;
use crate::types::{Event, Id, SendOutcome};
use crate::util::backoff::Backoff;

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

/// Tries for up to `session.catch_up`, and returns the message's id once it is off the books.
pub(super) async fn delete(delivery: &Delivery, message: TemporaryMessage) -> Id {
    let TemporaryMessage { owner, place, id } = message;
    let log = &delivery.log;
    // The ending is stored first. Otherwise a crash would resume a turn whose preview is gone.
    log.commit().await;
    let began = Instant::now();
    let mut backoff = RETRY;
    loop {
        let result = delivery.platform(&place).delete(&place, &id).await;
        if let SendOutcome::Posted | SendOutcome::Abandoned | SendOutcome::Moved(_) = result.outcome
        {
            break;
        }
        let wait = result.wait(&mut backoff);
        if began.elapsed() + wait >= delivery.services.settings.get().session.catch_up {
            warn!(session = %log.id, "gave up deleting a message that has served its purpose");
            break;
        }
        sleep(wait).await;
    }
    log.record(owner, Event::TemporaryDeleted { id: id.clone() });
    id
}
