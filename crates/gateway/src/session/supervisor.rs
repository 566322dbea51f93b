//! Keeps one session's failure from reaching any other.
//!
//! A session fails when it cannot be loaded, or when one of its tasks panics outside a turn or a
//! call. It is then started again from the journal, as after a crash. If it keeps failing, its open
//! work is given up, since that may be the cause. If even that does not help, whatever waits for it
//! is refused in words, so that its platform never offers one message for ever.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::FutureExt;
use tokio::sync::mpsc;
use tracing::error;

use super::owner::Owner;
use super::{Request, Session};
use crate::ending::Trouble;
use crate::gateway::Shared;
use crate::platform::Platform;
use crate::ports::{Measure, Unreadable};
use crate::types::command::{self, Command, Intent};
use crate::types::{
    EndingKind, Entry, Event, Message, Piece, SendOutcome, SessionId, TurnId, UnknownOutcomes,
};
use crate::wording;

/// After this many in a row, the session's open work is given up.
const MAX_FAILURES: usize = 3;
const PANICKED: &str = "it hit a fault of turngate's own; the log has the details";

/// The session's task.
pub(crate) async fn serve(
    shared: Arc<Shared>,
    id: SessionId,
    platform: Arc<Platform>,
    mut requests: mpsc::Receiver<Request>,
) {
    let mut failures = 0;
    loop {
        let session = Session::new(&shared, &id, &platform);
        let Err(cause) = run(&session, &mut requests).await else {
            if failures == 0 {
                shared.failures.clear(&id);
            }
            return;
        };
        let is_panic = cause.is_none();
        let cause = cause.map_or_else(|| PANICKED.into(), |unreadable| unreadable.to_string());
        error!(session = %id, "the session failed: {cause}");
        shared.failures.note(&id, cause);
        shared.note_turn(&id, None);
        // A message that it has taken since its last failure gets all the tries.
        failures = if session.has_accepted.load(Ordering::Relaxed) { 1 } else { failures + 1 };
        if failures == MAX_FAILURES && is_panic {
            let giving_up = Box::pin(give_up_open_work(Session::new(&shared, &id, &platform)));
            // If this fails too, the next round finds out.
            _ = shared.abort.run_until_cancelled(AssertUnwindSafe(giving_up).catch_unwind()).await;
        } else if failures > MAX_FAILURES {
            let refusing = Box::pin(refuse_requests(&session, &mut requests));
            if shared.abort.run_until_cancelled(refusing).await != Some(Refused::UntilNew) {
                return;
            }
            failures = 0;
        }
    }
}

/// Runs the session until it retires, fails or is aborted, and leaves none of its tasks behind.
/// The error is None for a panic.
async fn run(
    session: &Arc<Session>,
    requests: &mut mpsc::Receiver<Request>,
) -> Result<(), Option<Unreadable>> {
    let work = async {
        let replayed = session.load().await.map_err(Some)?;
        Owner::new(Arc::clone(session), requests, replayed).run().await;
        Ok(())
    };
    let outcome = tokio::select! {
        biased;
        () = session.abort.cancelled() => {
            if session.shared.abort.is_cancelled() { Ok(()) } else { Err(None) }
        }
        outcome = AssertUnwindSafe(work).catch_unwind() => {
            outcome.unwrap_or(Err(None))
        }
        never = session.flush_after_bursts() => match never {},
    };
    // The owner is dropped by now, and its turn with it.
    session.abort.cancel();
    session.tasks.wait().await;
    session.shared.journal.flush();
    outcome
}

/// Gives each open message a failure as its ending, and puts a notice in place of what was to be
/// delivered. It only writes to the journal, since the usual way to an ending may be what panics.
async fn give_up_open_work(session: Arc<Session>) {
    let session = &*session;
    if session.load().await.is_err() {
        return;
    }
    let (open, undelivered) = session.read(|state| (state.open.clone(), state.outbox.turns()));
    let say = |text: &str| {
        let parts = session.platform.render(text).unwrap_or_default();
        parts.into_iter().map(Piece::Text).collect()
    };
    for (turn, _) in &undelivered {
        let reason = Some(PANICKED.into());
        append(
            session,
            Some(*turn),
            Event::SendEnded { part: 0, outcome: SendOutcome::Abandoned, reason },
        );
        session.measure(Measure::Send {
            platform: session.id.platform(),
            outcome: &SendOutcome::Abandoned,
        });
    }
    if let Some((_, place)) = undelivered.last() {
        let notice = Event::Announced { place: place.clone(), parts: say(wording::NOT_DELIVERED) };
        append(session, Some(TurnId::random()), notice);
    }
    let (ending, limit) = (EndingKind::Failed, None);
    for turn in &open {
        let parts = say(&wording::failure(turn.id, &Trouble::Bug, &turn.tally));
        append(session, Some(turn.id), Event::Ended { ending, limit, parts });
        let took = session.shared.clock.since(turn.received_at);
        session.measure(Measure::Turn { ending, limit, took });
    }
}

#[derive(PartialEq)]
enum Refused {
    /// The task has retired.
    All,
    /// A `/new` has left the past behind, so the session can be tried again.
    UntilNew,
}

async fn refuse_requests(session: &Session, requests: &mut mpsc::Receiver<Request>) -> Refused {
    let Session { shared, id, .. } = session;
    while !shared.retire(id, requests, || {}) {
        match requests.try_recv() {
            Ok(Request::Message { message, stored, .. }) => {
                if is_new(&message) {
                    start_afresh(session).await;
                    // Unanswered, it is offered again, and then stored and answered like any other.
                    return Refused::UntilNew;
                }
                shared.tell_of_failure(id, &message);
                _ = stored.send(());
            }
            Ok(Request::Forget(reply)) => {
                let is_forgotten = session.forget_in_journal(reply).await;
                if is_forgotten {
                    shared.failures.clear(id);
                }
            }
            // Dropping its reply tells the caller.
            _ => {}
        }
    }
    Refused::All
}

fn is_new(message: &Message) -> bool {
    Intent::of(message) == Intent::Command(Command::New)
        && command::argument(&message.text).is_none()
}

/// What `/new` leaves in the journal, written without reading any of it.
async fn start_afresh(session: &Session) {
    let (episode, unknown_outcomes) = (Box::default(), UnknownOutcomes::default());
    append(session, None, Event::Reset);
    append(
        session,
        None,
        Event::Checkpoint { keep_from: None, episode, unknown_outcomes, model: None },
    );
    session.commit().await;
}

fn append(session: &Session, turn: Option<TurnId>, event: Event) {
    let entry = Entry { at: session.shared.clock.now(), turn, event };
    session.shared.journal.append(&session.id, entry);
}
