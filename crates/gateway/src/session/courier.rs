//! Delivers a session's endings in order, outside any turn's cancellation.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tracing::{error, warn};

use super::Session;
use crate::backoff::Backoff;
use crate::chat::{Outgoing, Sent};
use crate::event::{Event, Fate};
use crate::journal::Hazard;
use crate::state::outbox::Part;
use crate::text::Span;

/// Plain in every platform's markup, and within `chat::ROOM_FOR_MARK`.
const REPEAT_MARK: &str = "(possible repeat)\n";
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// However briefly a platform asks us to wait.
const SHORTEST_WAIT: Duration = Duration::from_millis(20);

/// Starts a task that empties the outbox, unless one is at it.
pub(super) fn dispatch(session: &Arc<Session>) {
    let mut delivering = session.delivering.lock();
    if !*delivering && session.read(|state| state.outbox.front().is_some()) {
        *delivering = true;
        session.spawn(empty_outbox(Arc::clone(session)));
    }
}

async fn empty_outbox(session: Arc<Session>) {
    let mut backoff = RETRY;
    while let Some(part) = next_part(&session) {
        let (mut fate, mut wait) = attempt(&session, &part, &mut backoff).await;
        // Time while the process was down does not count.
        let tried_for =
            session.shared.clock.since(part.ended_at).min(session.shared.started.elapsed());
        let catch_up = session.shared.settings().session.catch_up;
        if wait.is_some() && tried_for >= catch_up {
            error!(session = %session.id, turn = %part.turn, "gave up delivering an ending after {}", Span(catch_up));
            (fate, wait) = (Fate::Abandoned, None);
        }
        session.record(part.turn, Event::SendEnded { part: part.number, fate });
        match wait {
            None => backoff.reset(),
            Some(wait) => {
                if session.token.run_until_cancelled(sleep(wait)).await.is_none() {
                    return;
                }
            }
        }
    }
}

fn next_part(session: &Session) -> Option<Part> {
    let mut delivering = session.delivering.lock();
    let part = session.read(|state| state.outbox.front().cloned());
    *delivering = part.is_some();
    part
}

/// Sends a part once. Returns its fate, and how long to wait if it is to go again.
async fn attempt(
    session: &Session,
    part: &Part,
    backoff: &mut Backoff,
) -> (Fate, Option<Duration>) {
    let (id, turn, clock) = (&session.id, part.turn, session.shared.clock);
    let clearance = session.platform.clearance().await;
    session.record(turn, Event::Sending { part: part.number });
    session.secure(Hazard::Crash).await;

    let nonce_memory = session.platform.habits.nonce_memory;
    let may_repeat = part.in_doubt_since().is_some_and(|then| clock.since(then) >= nonce_memory);
    let text = format!("{}{}", if may_repeat { REPEAT_MARK } else { "" }, part.text);
    let nonce = format!("{turn}-{}", part.number);
    let sent = session
        .platform
        .send(Outgoing { place: &part.place, text: &text, nonce: &nonce }, clearance);
    match sent.await {
        Sent::Yes => (Fate::Posted, None),
        Sent::Wait { time, .. } => (Fate::Refused, Some(time.max(SHORTEST_WAIT))),
        Sent::Moved(chat) => (Fate::Moved(chat), Some(backoff.next_wait())),
        Sent::No(reason) => {
            warn!(session = %id, %turn, "could not send, and will try again: {reason}");
            (Fate::Refused, Some(backoff.next_wait()))
        }
        Sent::Faltered(reason) => {
            warn!(session = %id, %turn, "a send met a fault, and will go again: {reason}");
            (Fate::Faltered, Some(backoff.next_wait()))
        }
        Sent::Maybe(reason) if may_repeat && part.lost => {
            warn!(session = %id, %turn, "a second send went unconfirmed; moving on: {reason}");
            (Fate::Skipped, None)
        }
        Sent::Maybe(reason) => {
            warn!(session = %id, %turn, "a send went unconfirmed, and will go again: {reason}");
            (Fate::Lost, Some(backoff.next_wait()))
        }
        Sent::Never(reason) => {
            error!(session = %id, %turn, "an ending cannot be delivered: {reason}");
            (Fate::Abandoned, None)
        }
    }
}
