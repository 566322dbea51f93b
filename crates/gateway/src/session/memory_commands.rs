//! `/memory` and `/forget`.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use tracing::{error, info};

use super::stop::LiveWork;
use super::{Services, Session};
use crate::delivery::wording;
use crate::ports::{MemoryStore, NotAccepted, NotErased};
use crate::state::OpenTurn;
use crate::types::{Event, MemoryScope, Requester, Scope, SessionId};
use crate::util::text::literal;

const CONFIRM_WITHIN: Duration = Duration::from_mins(5);
const MEMORY_USAGE: &str = "`/memory` shows my notes, and `/memory clear` erases them.";
const NO_NOTES: &str = "I have no notes here.";
const FAILED: &str = "I could not do that just now; my operator's log says why.";
const FORGET_ALONE: &str = "To erase this conversation, send `/forget` with nothing after it.";
const SHARED: &str = "Everyone here shares this conversation, so only my operator can erase it.";
const CONFIRM: &str = "This erases our conversation here: the messages, my notes, and any reminders \
                       and jobs that you made here. What others have had me quote or read stays in \
                       theirs. It cannot be undone. To go on, send `/forget yes` within five minutes.";
const OTHER_TOPICS: &str = "\n\nOur topics share their notes, so all of those go. The messages in our \
                            other topics stay.";
const ERASING: &str = "I am erasing it now.";
const ERASED: &str = "It is gone: I have erased the conversation and my notes on it.";
const NOT_ERASED: &str = "I could not erase all of the conversation; my operator's log says why. \
                          I may try again at your next message, and `/forget` makes sure of it.";

/// None if the reply comes later.
pub(super) fn memory(
    work: &mut LiveWork<'_>,
    turn: &OpenTurn,
    argument: Option<&str>,
) -> Option<String> {
    let Session { log, services, .. } = work.session;
    let scope = MemoryScope::of(&log.id, turn.trigger.principal.requester()?);
    let store = Arc::clone(&services.memories);
    let clears = match argument.map(word).as_deref() {
        None => false,
        Some("clear") => true,
        Some(_) => return Some(MEMORY_USAGE.into()),
    };
    let has_guard = services.permissions.has_guard();
    work.replies.start(turn.id, async move {
        let reply = if clears {
            clear(&*store, &scope).await
        } else {
            show(&*store, &scope, has_guard).await
        };
        reply.unwrap_or_else(|cause| {
            error!("/memory failed: {cause}");
            FAILED.into()
        })
    })
}

async fn show(
    store: &dyn MemoryStore,
    scope: &MemoryScope,
    has_guard: bool,
) -> Result<String, NotErased> {
    let (notes, _) = store.notes(scope, None).await?;
    if notes.is_empty() {
        return Ok(NO_NOTES.into());
    }
    let mut text = String::from("My notes here:\n");
    for note in &notes {
        let mark = note.taint.as_ref().filter(|_| has_guard).map(wording::note_mark);
        _ = write!(text, "\n- {}{}", literal(&note.text), mark.unwrap_or_default());
    }
    Ok(text + "\n\nAsk me to forget one, or erase them all with `/memory clear`.")
}

async fn clear(store: &dyn MemoryStore, scope: &MemoryScope) -> Result<String, NotErased> {
    Ok(match store.erase_notes(scope).await? {
        0 => NO_NOTES.into(),
        _ => "I have erased my notes here. To erase what was said too, send `/forget`.".into(),
    })
}

pub(super) fn forget(session: &Session, person: &Arc<Requester>, argument: Option<&str>) -> String {
    let Session { log, services, .. } = session;
    if !person.is_dm && services.settings.get().session.scope == Scope::Chat {
        return SHARED.into();
    }
    // A crash came between the confirmation and its reply, or the erasure failed.
    if log.read(|state| state.to_forget_for.is_some()) {
        erase_if_confirmed(session);
        return ERASING.into();
    }
    let mut asked = services.asked_to_confirm.lock();
    match argument.map(word).as_deref() {
        Some("yes" | "confirm") if asked.end(&log.id) => {
            log.record(None, Event::ForgetConfirmed(Arc::clone(person)));
            erase_if_confirmed(session);
            ERASING.into()
        }
        None | Some("yes" | "confirm") => {
            asked.start(log.id.clone(), CONFIRM_WITHIN);
            let is_in_own_topic = person.is_dm && person.place.topic.is_some();
            [CONFIRM, if is_in_own_topic { OTHER_TOPICS } else { "" }].concat()
        }
        // As in "/forget what I said", which is no reason to erase everything.
        Some(_) => FORGET_ALONE.into(),
    }
}

/// Starts the erasure that the session's state asks for, unless it is under way.
pub(super) fn erase_if_confirmed(Session { log, services, .. }: &Session) {
    if let Some(person) = log.read(|state| state.to_forget_for.clone())
        && services.being_erased.lock().insert(log.id.clone())
    {
        services.tasks.spawn(erase(Arc::clone(services), log.id.clone(), person));
    }
}

/// The outcome is a notice, since an entry about it would be all that is left of the session.
async fn erase(services: Arc<Services>, session: SessionId, person: Arc<Requester>) {
    // In a DM, some of the notes may have been written in other topics.
    let notes = services.memories.erase_notes(&MemoryScope::of(&session, &person)).await;
    let events = services.forget(&session).await.map_err(|NotAccepted(cause)| NotErased(cause));
    services.being_erased.lock().remove(&session);
    let notice = match notes.and(events) {
        Ok(_) => {
            info!(%session, "erased by /forget");
            // A group would read it, though the command may have been private.
            person.is_dm.then_some(ERASED)
        }
        // The next start takes it up.
        Err(_) if services.tasks.is_closing() => None,
        Err(cause) => {
            error!(%session, "/forget failed: {cause}");
            Some(NOT_ERASED)
        }
    };
    if let Some(text) = notice {
        services.notices.post(person.place.clone(), None, text);
    }
}

fn word(argument: &str) -> String {
    argument.trim_matches(['`', '.', '!']).to_lowercase()
}
