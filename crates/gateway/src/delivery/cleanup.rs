//! Taking down a temporary message that has served its purpose, also after a crash. The last message
//! of a settled request for approval becomes one line, and any other is deleted.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::Delivery;
use crate::state::TemporaryMessage;
use crate::types::{Event, Id, SendOutcome};
use crate::util::backoff::Backoff;

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

/// Tries for up to `session.catch_up`, and returns the message's id once it is off the books.
pub(super) async fn take_down(delivery: &Delivery, message: TemporaryMessage) -> Id {
    let log = &delivery.log;
    let mut line = log.read(|state| state.temporary.settled_line(&message).cloned());
    let TemporaryMessage { owner, place, id, .. } = message;
    let platform = delivery.platform(&place);
    // The ending is stored first. Otherwise a crash would resume a turn whose preview is gone.
    log.commit().await;
    let began = Instant::now();
    let mut backoff = RETRY;
    loop {
        let result = match &line {
            Some(text) => {
                // After an erasure, a restart would leave the message up. Deleting needs no lull.
                let permit = platform.unhurried_permit(&place, || delivery.is_erasure_due()).await;
                let Some(permit) = permit else {
                    line = None;
                    continue;
                };
                platform.edit(&place, &id, text, permit).await
            }
            None => platform.delete(&place, &id).await,
        };
        match result.outcome {
            // Its buttons have to go, even if the chat will not have the line.
            SendOutcome::Abandoned if line.take().is_some() => continue,
            SendOutcome::Posted | SendOutcome::Abandoned | SendOutcome::Moved(_) => break,
            _ => {}
        }
        let wait = result.wait(&mut backoff);
        if began.elapsed() + wait >= delivery.services.settings.get().session.catch_up {
            warn!(session = %log.id, "gave up taking down a message that has served its purpose");
            break;
        }
        sleep(wait).await;
    }
    log.record(owner, Event::TemporaryDeleted { id: id.clone() });
    id
}
