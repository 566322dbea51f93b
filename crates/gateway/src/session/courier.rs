//! Delivers a session's endings in order, outside any turn's cancellation.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::{error, warn};

use super::{QUOTED_CHARS, Session, usher};
use crate::platform::Clearance;
use crate::ports::{Measure, Outgoing, Sent, Unreadable};
use crate::state::outbox::Part;
use crate::types::{Event, Media, Piece, SendOutcome, StoredFile};
use crate::util::backoff::Backoff;
use crate::util::text::{HumanDuration, shorten};
use crate::wording;

/// Plain in every platform's markup, and within `chat::ROOM_FOR_MARK`.
const REPEAT_MARK: &str = "(possible repeat)\n";
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// However briefly a platform asks us to wait.
const MIN_WAIT: Duration = Duration::from_millis(20);
/// If a request for the preview takes longer, the ending goes as a message of its own.
const PREVIEW_WAIT: Duration = Duration::from_millis(300);
/// After this many, too, it goes as a message of its own.
const MAX_FAILED_EDITS: usize = 3;
/// How long a file that has been read keeps its room while its platform takes no sends.
const CLEARANCE_WAIT: Duration = Duration::from_secs(5);

/// What came of one attempt.
struct Attempt {
    outcome: SendOutcome,
    /// The wait that the platform asks for.
    asked: Option<Duration>,
    reason: Option<String>,
}

impl Attempt {
    fn of(outcome: SendOutcome, reason: impl Into<Option<String>>) -> Self {
        Self { outcome, asked: None, reason: reason.into() }
    }

    fn put_off(time: Duration) -> Self {
        let reason = format!("the platform asked for a wait of {}", HumanDuration(time));
        Self { asked: Some(time), ..Self::of(SendOutcome::Refused, reason) }
    }
}

/// Starts a task that empties the outbox, unless one is at it.
pub(super) fn dispatch(session: &Arc<Session>) {
    let mut delivering = session.delivering.lock();
    if !*delivering && session.read(|state| state.outbox.front().is_some()) {
        *delivering = true;
        session.spawn(empty_outbox(Arc::clone(session)));
    }
}

async fn empty_outbox(session: Arc<Session>) {
    let (mut backoff, mut failures) = (RETRY, 0);
    while let Some(part) = next_part(&session) {
        let erased = session.erased.lock().clone();
        let attempt = erased.run_until_cancelled(pin!(attempt(&session, &part, failures))).await;
        let Some(Attempt { mut outcome, asked, reason }) = attempt else { continue };
        // Time while the process was down does not count.
        let tried_for =
            session.shared.clock.since(part.ended_at).min(session.shared.started.elapsed());
        let catch_up = session.shared.settings().session.catch_up;
        if outcome.goes_again() && tried_for >= catch_up {
            let after = HumanDuration(catch_up);
            error!(session = %session.id, turn = %part.turn, "gave up an ending after {after}");
            outcome = SendOutcome::Abandoned;
        }
        let again = outcome.goes_again();
        session.measure(Measure::Send { platform: session.id.platform(), outcome: &outcome });
        let redact = |reason: String| {
            shorten(&session.shared.settings().secrets.redact(&reason), QUOTED_CHARS).into_owned()
        };
        let reason = reason.map(redact);
        session.record(part.turn, Event::SendEnded { part: part.number, outcome, reason });
        usher::dispatch(&session);
        if again {
            failures += usize::from(asked.is_none());
            let wait = asked.map_or_else(|| backoff.next_wait(), |time| time.max(MIN_WAIT));
            if session.token.run_until_cancelled(sleep(wait)).await.is_none() {
                return;
            }
        } else {
            (backoff, failures) = (RETRY, 0);
        }
    }
}

async fn attempt(session: &Arc<Session>, part: &Part, failures: usize) -> Attempt {
    if failures < MAX_FAILED_EDITS
        && let Some(edited) = replace_preview(session, part).await
    {
        return edited;
    }
    send(session, part).await
}

fn next_part(session: &Session) -> Option<Part> {
    let mut delivering = session.delivering.lock();
    let part = session.read(|state| state.outbox.front().cloned());
    *delivering = part.is_some();
    part
}

/// Edits the turn's preview into this part. An edit can go any number of times, so it needs neither
/// a record beforehand nor a mark. None if the part has to be sent instead.
async fn replace_preview(session: &Session, part: &Part) -> Option<Attempt> {
    let (Piece::Text(text), true) = (&part.piece, part.replaces_preview) else { return None };
    let _steady =
        timeout(PREVIEW_WAIT, session.preview.lock()).await.ok().filter(|it| !it.unsteady)?;
    let id = session.read(|state| Some(state.placards.of(part.turn)?.id.clone()))?;
    session.commit().await;
    let clearance = session.platform.clearance().await;
    match session.platform.edit(&part.place, &id, text, clearance).await {
        Sent::Yes(_) => Some(Attempt::of(SendOutcome::Edited, None)),
        Sent::Wait { time, .. } => Some(Attempt::put_off(time)),
        Sent::No(reason) | Sent::Maybe(reason) | Sent::ServerError(reason) => {
            Some(Attempt::of(SendOutcome::Refused, reason))
        }
        Sent::Never(_) | Sent::Moved(_) => None,
    }
}

/// Holds neither a place among the sends while it waits for room, nor room for long while it waits
/// for such a place: others need both.
async fn prepare_upload<'a>(
    session: &'a Session,
    file: &StoredFile,
) -> Result<(Media, Clearance<'a>), Unreadable> {
    loop {
        drop(session.platform.clearance().await);
        let upload = session.read_for_upload(file).await?;
        if let Ok(clearance) = timeout(CLEARANCE_WAIT, session.platform.clearance()).await {
            return Ok((upload, clearance));
        }
    }
}

/// Sends a part once.
async fn send(session: &Arc<Session>, part: &Part) -> Attempt {
    let (id, turn, clock) = (&session.id, part.turn, session.shared.clock);
    let (upload, clearance) = match &part.piece {
        Piece::Text(_) => (None, session.platform.clearance().await),
        Piece::File(file) => match Box::pin(prepare_upload(session, file)).await {
            Ok((upload, clearance)) => (Some(upload), clearance),
            Err(unreadable) => {
                warn!(session = %id, %turn, "a file cannot be posted: {unreadable}");
                session.announce(&part.place, &wording::file_not_posted(&file.name));
                return Attempt::of(SendOutcome::Skipped, unreadable.to_string());
            }
        },
    };
    session.record(turn, Event::Sending { part: part.number });
    session.commit().await;

    let nonce_memory = session.platform.capabilities.nonce_memory;
    let may_repeat = part.in_doubt_since().is_some_and(|then| clock.since(then) >= nonce_memory);
    let (text, file) = match &part.piece {
        Piece::Text(text) => (text.as_str(), None),
        Piece::File(file) => ("", Some(file)),
    };
    let text = format!("{}{text}", if may_repeat { REPEAT_MARK } else { "" });
    let nonce = format!("{turn}-{}", part.number);
    let outgoing = Outgoing {
        file: upload.as_ref(),
        answers: part.answers.as_ref(),
        ..Outgoing::plain(&part.place, &text, &nonce)
    };
    let sent = session.platform.send(outgoing, clearance).await;
    drop(upload);
    let (outcome, trouble) = match (sent, file) {
        (Sent::Yes(_), _) => return Attempt::of(SendOutcome::Posted, None),
        (Sent::Wait { time, .. }, _) => return Attempt::put_off(time),
        (Sent::Moved(chat), _) => return Attempt::of(SendOutcome::Moved(chat), None),
        (Sent::No(reason), _) => (SendOutcome::Refused, reason),
        (Sent::ServerError(reason), _) => (SendOutcome::ServerError, reason),
        (Sent::Maybe(reason), _) if may_repeat && part.lost => (SendOutcome::Skipped, reason),
        (Sent::Maybe(reason), _) => (SendOutcome::Lost, reason),
        (Sent::Never(reason), Some(file)) => {
            Box::pin(session.make_up_for(&part.place, file)).await;
            (SendOutcome::Skipped, reason)
        }
        (Sent::Never(reason), None) => {
            error!(session = %id, %turn, "an ending cannot be delivered: {reason}");
            return Attempt::of(SendOutcome::Abandoned, reason);
        }
    };
    let next = if outcome.goes_again() { "it will go again" } else { "moving on" };
    warn!(session = %id, %turn, "a send was not confirmed, and {next}: {trouble}");
    Attempt::of(outcome, trouble)
}
