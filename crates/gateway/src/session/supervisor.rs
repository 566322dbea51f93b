//! Keeps one session's failure from reaching any other.
//!
//! A session fails when it cannot be loaded, or when it panics outside a turn or a direct call. It is
//! then started again from the journal, as after a crash. If it keeps failing, its open work is given
//! up, since that may be the cause. If even that does not help, whatever waits for it is refused in
//! words, so that its platform never offers one message for ever.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tracing::error;

use super::registry::Mailbox;
use super::task::SessionTask;
use super::{Receipt, Services, Session, SessionRequest, commands};
use crate::delivery::wording;
use crate::ports::{Measure, Unreadable};
use crate::runtime::SessionLog;
use crate::types::command::{self, Command, TriggerKind};
use crate::types::{
    EndingKind, Event, Piece, Place, SendOutcome, Taints, Trigger, TurnError, TurnId,
    UnknownOutcomes,
};

/// After this many failures in a row, the session's open work is given up.
const MAX_RESTARTS: usize = 3;
const PANICKED: &str = "it hit a fault of turngate's own; the log has the details";

enum SessionError {
    Unreadable(Unreadable),
    Panic,
}

/// The session's task.
pub(crate) async fn serve(services: Arc<Services>, mut mailbox: Mailbox) {
    let abort = &services.tasks.abort;
    let mut failures = 0;
    loop {
        let session = Session::new(&services, &mailbox.id);
        let id = &session.log.id;
        let Err(error) = run(&session, &mut mailbox).await else {
            if failures == 0 {
                services.failures.clear(id);
            }
            return;
        };
        // The fault is not this session's. To refuse a message would confirm it to its platform.
        if services.journal.has_stopped() {
            return;
        }
        let cause = match &error {
            SessionError::Unreadable(unreadable) => unreadable.to_string(),
            SessionError::Panic => PANICKED.into(),
        };
        error!(session = %id, "the session failed: {cause}");
        services.failures.note(id, cause);
        // A trigger that the session has taken since its last failure gets all the tries.
        failures = if session.log.has_accepted() { 1 } else { failures + 1 };
        if failures == MAX_RESTARTS && matches!(error, SessionError::Panic) {
            let giving_up = Box::pin(give_up_open_work(Session::new(&services, id)));
            // If this fails too, the next round finds out.
            _ = abort.run_until_cancelled(AssertUnwindSafe(giving_up).catch_unwind()).await;
        } else if failures > MAX_RESTARTS {
            let refusing = Box::pin(refuse_requests(&session, &mut mailbox));
            if abort.run_until_cancelled(refusing).await != Some(Refused::UntilNew) {
                return;
            }
            failures = 0;
        }
    }
}

/// Runs the session and its delivery until it retires, fails or is aborted, and leaves none of its
/// tasks behind.
async fn run(session: &Session, mailbox: &mut Mailbox) -> Result<(), SessionError> {
    let Session { services, log, delivery, tasks, .. } = session;
    let task = async {
        let origin = log.wake(&services.idle_states).await.map_err(SessionError::Unreadable)?;
        SessionTask::new(session, mailbox, origin).run().await;
        Ok(())
    };
    let result = tokio::select! {
        biased;
        () = tasks.abort.cancelled() => {
            if services.tasks.abort.is_cancelled() { Ok(()) } else { Err(SessionError::Panic) }
        }
        Err(_panic) = AssertUnwindSafe(delivery.run()).catch_unwind() => Err(SessionError::Panic),
        result = AssertUnwindSafe(task).catch_unwind() => result.unwrap_or(Err(SessionError::Panic)),
        never = log.flush_after_bursts() => match never {},
    };
    // The loop is dropped by now, and its turn with it.
    tasks.abort.cancel();
    tasks.idle().await;
    services.journal.flush();
    result
}

/// Gives each open turn a failure as its ending, and puts an announcement in place of what was to be
/// delivered. It only writes to the journal, since the usual way to an ending may be what panics.
async fn give_up_open_work(session: Session) {
    let log = &session.log;
    if log.load().await.is_err() {
        return;
    }
    let render = |place: &Place, text: &str| {
        let parts = session.delivery.platform(place).render(text).unwrap_or_default();
        parts.into_iter().map(Piece::Text).collect()
    };
    let undelivered = log.read(|state| state.outbox.turns());
    for (turn, place) in &undelivered {
        let outcome = SendOutcome::Abandoned;
        let reason = Some(PANICKED.into());
        log.record_for_next_load(*turn, Event::SendEnded { part: 0, outcome, reason });
        log.measure(Measure::Send { platform: &place.platform, outcome: &SendOutcome::Abandoned });
    }
    if let Some((_, place)) = undelivered.last() {
        let parts = render(place, wording::NOT_DELIVERED);
        log.record_for_next_load(
            TurnId::random(),
            Event::Announced { place: place.clone(), parts },
        );
    }
    let ending = EndingKind::Failed;
    for turn in log.read(|state| state.open.clone()) {
        let Trigger { principal, place, .. } = &*turn.trigger;
        let text = wording::failure(
            turn.id,
            &TurnError::Bug,
            &turn.tally,
            session.services.reader(principal),
        );
        let parts = render(place, &text);
        log.record_for_next_load(
            turn.id,
            Event::Ended { ending, limit: None, parts, report: None },
        );
        log.measure(Measure::Turn { ending, limit: None, took: log.clock.since(turn.received_at) });
    }
}

#[derive(PartialEq)]
enum Refused {
    /// The task has retired.
    All,
    /// A `/new` has left the past behind, so the session can be tried again.
    UntilNew,
}

async fn refuse_requests(session: &Session, mailbox: &mut Mailbox) -> Refused {
    let Services { failures, notices, .. } = &*session.services;
    while !mailbox.retire(|| {}) {
        match mailbox.requests.try_recv().map(|request| *request) {
            Ok(SessionRequest::Trigger { trigger, stored, .. }) => {
                if is_new(&trigger) && commands::refusal(session, &trigger).is_none() {
                    start_afresh(&session.log).await;
                    // Left unanswered, it is offered again, and then stored and answered as usual.
                    return Refused::UntilNew;
                }
                failures.tell(notices, &mailbox.id, &trigger);
                _ = stored.send(Receipt::Refused);
            }
            Ok(SessionRequest::Forget(reply)) => {
                let is_forgotten = session.forget(reply).await;
                if is_forgotten {
                    failures.clear(&mailbox.id);
                }
            }
            // Dropping the request's reply tells its caller.
            _ => {}
        }
    }
    Refused::All
}

fn is_new(trigger: &Trigger) -> bool {
    trigger.kind == TriggerKind::Command(Command::New)
        && command::argument(&trigger.input.text).is_none()
}

/// Writes what `/new` leaves in the journal, without reading any of it.
async fn start_afresh(log: &SessionLog) {
    let checkpoint = Event::Checkpoint {
        keep_from: None,
        episode: Box::default(),
        unknown_outcomes: UnknownOutcomes::default(),
        model: None,
        recalled_until: None,
        lines_until: None,
        taints: Taints::default(),
    };
    log.record_for_next_load(None, Event::Reset);
    log.record_for_next_load(None, checkpoint);
    log.commit().await;
}
