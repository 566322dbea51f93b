//! Deletes the placards that have served their purpose, also after a crash. Each has a task of its
//! own, so that one which the platform will not delete holds up nothing else.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::warn;

use super::Session;
use crate::ports::Sent;
use crate::state::placards::Placard;
use crate::types::Event;
use crate::util::backoff::Backoff;

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

pub(super) fn dispatch(session: &Arc<Session>) {
    let unclaimed: Vec<_> = session.read(|state| state.unclaimed_placards().cloned().collect());
    for placard in unclaimed {
        if !session.shared.approvals.is_open(placard.owner)
            && session.deleting.lock().insert(placard.id.clone())
        {
            let own = Arc::clone(session);
            session.spawn(async move {
                own.token.run_until_cancelled(take_down(&own, placard)).await;
            });
        }
    }
}

async fn take_down(session: &Session, Placard { owner, place, id }: Placard) {
    // The ending is stored first. Otherwise a crash would resume a turn whose preview is gone.
    session.commit().await;
    let (began, mut backoff) = (Instant::now(), RETRY);
    loop {
        let wait = match session.platform.delete(&place, &id).await {
            Sent::Yes(_) | Sent::Never(_) | Sent::Moved(_) => break,
            Sent::Wait { time, .. } => time.max(backoff.next_wait()),
            Sent::No(_) | Sent::Maybe(_) | Sent::ServerError(_) => backoff.next_wait(),
        };
        if began.elapsed() + wait >= session.shared.settings().session.catch_up {
            warn!(session = %session.id, "gave up deleting a message that has served its purpose");
            break;
        }
        sleep(wait).await;
    }
    session.deleting.lock().remove(&id);
    session.record(owner, Event::TemporaryDeleted { id });
}
