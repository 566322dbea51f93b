//! One attempt at the outbox's first part: an edit of the preview, or a post.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use tracing::{error, warn};

use super::pace::Load;
use super::platform::SendPermit;
use super::send_result::SendResult;
use super::{Delivery, wording};
use crate::ports::{Measure, Outgoing, Unreadable};
use crate::state::Part;
use crate::types::{Event, Media, Piece, Place, QUOTED_CHARS, SendOutcome, StoredFile};
use crate::util::backoff::Backoff;
use crate::util::text::{HumanDuration, shorten};

/// The marks are plain in every platform's markup, and within [`crate::ports::ROOM_FOR_MARK`].
const REPEAT_MARK: &str = "(possible repeat)\n";
const LATE_MARK: &str = "(late)\n";
/// An unasked post that has waited this long for its chat gets that mark.
const MARK_LATE_AFTER: Duration = Duration::from_mins(5);
/// Nobody would ask again for an unasked post, so it outlasts a long outage.
pub(crate) const UNASKED_PATIENCE: Duration = Duration::from_hours(72);
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// The wait before a retry, however briefly the platform asks us to wait.
const MIN_WAIT: Duration = Duration::from_millis(20);
/// After this many failures an ending goes as a message of its own, and leaves the preview.
const MAX_FAILED_EDITS: usize = 3;
/// After this many failures, a file that meets a server's error no longer holds up what follows it.
const MAX_FAILED_UPLOADS: usize = 4;
/// How long a file that has been read keeps its room while its platform takes no sends.
const PERMIT_WAIT: Duration = Duration::from_secs(5);

/// What follows an attempt.
#[derive(Clone, Copy)]
pub(super) enum AfterAttempt {
    NextPart,
    /// With the wait that the platform asked for, if it did.
    SamePart(Option<Duration>),
}

/// The failures of the outbox's first part so far.
pub(super) struct Retries {
    backoff: Backoff,
    failures: usize,
}

impl Default for Retries {
    fn default() -> Self {
        Self { backoff: RETRY, failures: 0 }
    }
}

impl Retries {
    /// When the same part goes again. None if the next one is due.
    pub(super) fn after(&mut self, next: AfterAttempt) -> Option<Instant> {
        let wait = match next {
            AfterAttempt::NextPart => {
                *self = Self::default();
                return None;
            }
            AfterAttempt::SamePart(Some(asked)) => asked.max(MIN_WAIT),
            AfterAttempt::SamePart(None) => {
                self.failures += 1;
                self.backoff.next_wait()
            }
        };
        Some(Instant::now() + wait)
    }

    pub(super) fn may_edit(&self) -> bool {
        self.failures < MAX_FAILED_EDITS
    }

    pub(super) fn failures(&self) -> usize {
        self.failures
    }
}

/// With `edit`, the part takes the place of its turn's preview if it can.
pub(super) async fn attempt(
    delivery: &Delivery,
    part: Part,
    edit: bool,
    failures: usize,
) -> AfterAttempt {
    let edited = if edit { replace_preview(delivery, &part).await } else { None };
    let result = match edited {
        Some(result) => result,
        None => match send(delivery, &part).await {
            result if result.outcome == SendOutcome::Posted => result,
            result => Box::pin(judge(delivery, &part, result, failures)).await,
        },
    };
    record(delivery, &part, result)
}

fn record(delivery: &Delivery, part: &Part, result: SendResult) -> AfterAttempt {
    let SendResult { mut outcome, asked_wait, reason, message, .. } = result;
    let log = &delivery.log;
    let settings = delivery.services.settings.get();
    // A reply to it must not taint the conversation that quotes it.
    if let Some((id, guard)) = message.zip(settings.guard.as_ref())
        && part.taints.untrusted(guard).next().is_none()
    {
        delivery.services.memories.keep_clean_post(&part.place, &id, log.clock.now());
    }
    // Time while the process was down does not count.
    let tried_for = log.clock.since(part.ended_at).min(delivery.services.started.elapsed());
    let least = if log.id.is_unattended() { UNASKED_PATIENCE } else { Duration::ZERO };
    let patience = settings.session.catch_up.max(least);
    if outcome.goes_again() && tried_for >= patience {
        let after = HumanDuration(patience);
        error!(session = %log.id, turn = %part.turn, "gave up an ending after {after}");
        outcome = SendOutcome::Abandoned;
    }
    let next = if outcome.goes_again() {
        AfterAttempt::SamePart(asked_wait)
    } else {
        AfterAttempt::NextPart
    };
    log.measure(Measure::Send { platform: &part.place.platform, outcome: &outcome });
    let reason = reason.map(|it| shorten(&settings.secrets.redact(&it), QUOTED_CHARS).into_owned());
    log.record(part.turn, Event::SendEnded { part: part.number, outcome, reason });
    next
}

/// Edits the turn's preview into this part. An edit can go any number of times, so it needs neither
/// a record beforehand nor a mark. None if the part has to be sent instead.
async fn replace_preview(delivery: &Delivery, part: &Part) -> Option<SendResult> {
    let Piece::Text(text) = &part.piece else { return None };
    let id = delivery.log.read(|state| Some(state.temporary.of(part.turn)?.id.clone()))?;
    delivery.log.commit().await;
    let platform = delivery.platform(&part.place);
    let permit = platform.paced_permit(&part.place, load_of(delivery, part)).await;
    let result = platform.edit(&part.place, &id, text, permit).await;
    let outcome = match result.outcome {
        SendOutcome::Posted => SendOutcome::Edited,
        SendOutcome::Abandoned | SendOutcome::Moved(_) => return None,
        // An edit with an unknown outcome is as good as refused, since it can simply go again.
        _ => SendOutcome::Refused,
    };
    let message = (outcome == SendOutcome::Edited).then_some(id);
    Some(SendResult { outcome, message, ..result })
}

async fn send(delivery: &Delivery, part: &Part) -> SendResult {
    let Part { turn, place, .. } = part;
    let log = &delivery.log;
    let platform = delivery.platform(place);
    let is_unasked = log.id.is_unattended();
    if is_unasked {
        Box::pin(platform.pace_unasked(place)).await;
    }
    platform.pace(place, load_of(delivery, part)).await;
    let (text, upload, permit) = match &part.piece {
        Piece::Text(text) => (text.as_str(), None, platform.permit().await),
        Piece::File(file) => match Box::pin(prepare_upload(delivery, place, file)).await {
            Ok((upload, permit)) => ("", Some(upload), permit),
            Err(unreadable) => {
                warn!(session = %log.id, %turn, "a file cannot be posted: {unreadable}");
                delivery.announce(place, &wording::file_not_posted(&file.name));
                return SendResult::new(SendOutcome::Skipped, unreadable.to_string());
            }
        },
    };
    log.record(*turn, Event::Sending { part: part.number });
    log.commit().await;

    let nonce_memory = platform.capabilities.nonce_memory;
    let may_repeat =
        part.in_doubt_since().is_some_and(|then| log.clock.since(then) >= nonce_memory);
    let is_late =
        is_unasked && part.number == 0 && log.clock.since(part.ended_at) >= MARK_LATE_AFTER;
    let mark = match (may_repeat, is_late) {
        (true, _) => REPEAT_MARK,
        (false, true) => LATE_MARK,
        (false, false) => "",
    };
    let text = format!("{mark}{text}");
    let nonce = format!("{turn}-{}", part.number);
    let outgoing = Outgoing {
        file: upload.as_ref(),
        reply_to: part.answers.as_ref().filter(|_| part.number == 0),
        answers: part.answers.as_ref(),
        ping: part.ping.as_deref(),
        ..Outgoing::plain(place, &text, &nonce)
    };
    let mut result = platform.send(outgoing, permit).await;
    // A third attempt could post the part a third time.
    if result.outcome == SendOutcome::Lost && may_repeat && part.lost {
        warn!(session = %log.id, %turn, "a send was not confirmed, and moving on: {}", result.reason());
        result.outcome = SendOutcome::Skipped;
    }
    result
}

/// Decides what follows a send that has failed, and tells the chat of what it will not get.
async fn judge(
    delivery: &Delivery,
    part: &Part,
    mut result: SendResult,
    failures: usize,
) -> SendResult {
    let Part { turn, place, .. } = part;
    let (session, reason) = (&delivery.log.id, result.reason());
    let is_private =
        part.answers.as_ref().is_some_and(|it| delivery.platform(place).answers_privately(it));
    let is_final = result.outcome == SendOutcome::Abandoned;
    let keeps_failing =
        result.outcome == SendOutcome::ServerError && failures >= MAX_FAILED_UPLOADS;
    match &part.piece {
        // Everyone would read the fallback.
        Piece::File(file) if (is_final || keeps_failing) && !is_private => {
            warn!(%session, %turn, "a file cannot be posted: {reason}");
            delivery.composer(place).announce_file_fallback(file).await;
            result.outcome = SendOutcome::Skipped;
        }
        Piece::Text(_) if result.is_filtered => {
            warn!(%session, %turn, "the chat refuses a text: {reason}");
            delivery.cancel_voice();
            delivery.composer(place).announce_filtered();
            result.outcome = SendOutcome::Skipped;
        }
        _ if is_final => {
            error!(%session, %turn, "an ending cannot be delivered: {reason}");
            delivery.cancel_voice();
        }
        _ if result.outcome.goes_again() && result.asked_wait.is_none() && !reason.is_empty() => {
            warn!(%session, %turn, "a send was not confirmed, and it will go again: {reason}");
        }
        _ => {}
    }
    result
}

fn load_of(delivery: &Delivery, part: &Part) -> Load {
    let is_text = matches!(part.piece, Piece::Text(_));
    if part.is_alone && is_text && !delivery.log.id.is_unattended() {
        Load::Short
    } else {
        Load::Bulk
    }
}

/// Holds no permit while it waits for room in the memory budget, nor that room for long while it
/// waits for a permit: others need both.
async fn prepare_upload<'a>(
    delivery: &'a Delivery,
    place: &Place,
    file: &StoredFile,
) -> Result<(Media, SendPermit<'a>), Unreadable> {
    let platform = delivery.platform(place);
    loop {
        drop(platform.permit().await);
        let upload = delivery.composer(place).read_for_upload(file).await?;
        if let Ok(permit) = timeout(PERMIT_WAIT, platform.permit()).await {
            return Ok((upload, permit));
        }
    }
}
