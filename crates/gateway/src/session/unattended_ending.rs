//! What a run, a hook or `turngate send` posts at its end, and what later turns are told of that.

use std::time::Duration;

use tracing::error;

use super::Session;
use crate::delivery::wording;
use crate::ports::{MAX_PINGED_BYTES, Source};
use crate::state::OpenTurn;
use crate::types::{
    Cause, EndingKind, MAX_FAILURES, Occasion, Piece, Report, Run, RunOutcome, TurnError,
};
use crate::util::text::shorten;

/// A `say` that comes later than this says so.
const LATE_AFTER: Duration = Duration::from_secs(10);
/// How much of a report is kept for later turns.
const REPORT_CHARS: usize = 8000;

pub(super) fn words(Session { log, services, .. }: &Session, occasion: &Occasion) -> String {
    let text = occasion.words_to_post().unwrap_or_default();
    let late_by = log.clock.since(occasion.at);
    if late_by > LATE_AFTER.min(services.settings.get().session.catch_up) {
        wording::said_late(occasion, text, late_by)
    } else {
        text.into()
    }
}

/// None for a job's failure that only repeats the last one, of which the chat has been told.
pub(super) async fn failure(
    session: &Session,
    turn: &OpenTurn,
    occasion: &Occasion,
    error: &TurnError,
) -> Option<String> {
    let mut pauses = false;
    if let Cause::Run(run) = &occasion.cause
        && let Ok(Some(job)) = session.services.jobs.store.job(&run.job).await
    {
        pauses = !job.is_paused && job.failures_in_a_row() + 1 >= MAX_FAILURES;
        // The operator who asks for a run, and a job's last run, get no later word.
        let has_sequel = run.moves.is_some_and(|moves| moves.to.is_some()) && !job.is_paused;
        if has_sequel && !pauses && job.last_outcome() == Some(RunOutcome::Failed) {
            return None;
        }
    }
    if pauses {
        error!(session = %session.log.id, "the job is paused after {MAX_FAILURES} failures in a row");
    }
    let secrets = &session.services.settings.get().secrets;
    let reader = session.services.reader(&turn.trigger.principal);
    Some(wording::unattended_failure(turn, occasion, error, pauses, secrets, reader))
}

pub(super) fn report(
    session: &Session,
    turn: &OpenTurn,
    occasion: &Occasion,
    ending: EndingKind,
    text: &str,
) -> Report {
    let mut audiences = occasion.audiences(&session.log.id);
    if ending != EndingKind::Answered {
        // The job's next run is to start from its last real report.
        audiences.retain(|audience| audience != session.log.id.as_str());
    }
    session.services.jobs.note_report();
    let settings = session.services.settings.get();
    let text = shorten(&settings.secrets.redact(text), REPORT_CHARS).into();
    let taint =
        session.log.read(|state| state.taints_of_ending(turn)).mark(settings.guard.as_ref());
    Report { audiences, source: occasion.source(), text, taint }
}

/// A long reminder's ping gets a message of its own, since the first part may have no room for it.
pub(super) async fn make_room_for_ping(session: &Session, turn: &OpenTurn, parts: &mut Vec<Piece>) {
    let is_long = matches!(parts.first(), Some(Piece::Text(text)) if text.len() > MAX_PINGED_BYTES);
    if is_long && turn.trigger.person_to_ping().is_some() {
        let heading =
            session.delivery.composer(&turn.trigger.place).ending(wording::REMINDER.into()).await;
        parts.splice(..0, heading);
    }
}

pub(super) fn source(occasion: &Occasion) -> Source<'_> {
    match &occasion.cause {
        Cause::Run(Run { maker: Some(_), .. }) => Source::JobMadeInChat,
        Cause::Run(run) => Source::Job(&run.job),
        Cause::Hook(call) => Source::Hook(&call.hook),
        Cause::Send(_) => Source::Send,
        Cause::CallEnded(_) => Source::BackgroundCall,
    }
}
