//! Keeps the running turn's preview current.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::{Session, cleanup};
use crate::platform::Platform;
use crate::ports::{Outgoing, Sent};
use crate::state::OpenTurn;
use crate::turn::Control;
use crate::types::{Event, Id, Message, Place, TurnId};
use crate::wording;

/// The running turn's preview. Its lock is held during each request, so that the courier's edit
/// cannot be overtaken by one of ours.
#[derive(Default)]
pub(super) struct Preview {
    turn: Option<TurnId>,
    shown: String,
    /// The Markdown that `shown` is as much of as fits one message.
    markdown: String,
    /// Certainly not posted so far, and so free to be.
    postable: bool,
    /// An edit has an unknown fate, and could still land on top of the ending.
    pub(super) unsteady: bool,
}

/// Has spent placards deleted, and starts the usher's task unless it runs or has nothing to show.
pub(crate) fn dispatch(session: &Arc<Session>) {
    cleanup::dispatch(session);
    let mut ushering = session.ushering.lock();
    if *ushering {
        session.usher_needed.notify_one();
    } else if on_show(session).is_some() {
        *ushering = true;
        session.spawn(work(Arc::clone(session)));
    }
}

pub(crate) fn note_placard(session: &Arc<Session>, owner: TurnId, place: &Place, id: Option<Id>) {
    if let Some(id) = id {
        session.record(owner, Event::TemporaryPosted { place: place.clone(), id });
        dispatch(session);
    }
}

/// The running turn, if it is to have a preview now.
fn on_show(session: &Session) -> Option<(TurnId, Arc<Message>, Arc<Control>)> {
    let (id, control) = session.shared.turn_of(&session.id)?;
    if !control.is_on_show() || session.token.is_cancelled() {
        return None;
    }
    Some((id, session.read(|state| Some(Arc::clone(&state.turn(id)?.message)))?, control))
}

async fn work(session: Arc<Session>) {
    let mut next_edit = Instant::now();
    while let Some((turn, message, control)) = on_show(&session) {
        if Instant::now() < next_edit {
            tokio::select! {
                biased;
                () = session.usher_needed.notified() => {}
                () = sleep_until(next_edit) => {}
            }
            continue;
        }
        let mut wait = session.platform.capabilities.edit_every(message.is_dm);
        // Asked first, since in a crowd the answer is mostly no, and rendering is the cost.
        if session.platform.may_preview(&message) {
            wait = wait.max(refresh(&session, turn, &control).await);
        }
        next_edit = Instant::now() + wait;
    }
    *session.ushering.lock() = false;
}

/// Posts or edits the preview, if it has changed and nothing more important waits. Returns how long
/// the platform asks us to hold off.
async fn refresh(session: &Arc<Session>, id: TurnId, control: &Control) -> Duration {
    let mut preview = session.preview.lock().await;
    let Some(turn) = unhindered(session, id) else { return Duration::ZERO };
    if preview.turn != Some(id) {
        *preview = Preview { turn: Some(id), postable: !turn.previewed, ..Preview::default() };
    }
    let posted = session.read(|state| state.placards.of(id).map(|it| it.id.clone()));
    let Some(markdown) = markdown_of(session, control, posted.is_some()) else {
        return Duration::ZERO;
    };
    if markdown == preview.markdown
        || (posted.is_none() && !preview.postable)
        || !session.platform.may_preview(&turn.message)
    {
        return Duration::ZERO;
    }
    session.platform.count_preview(&turn.message);
    let first_message =
        |platform: &Platform, _: &_, markdown: &str| platform.render(markdown)?.into_iter().next();
    let text = session.render(markdown.clone(), first_message).await;
    let Some(text) = text.filter(|text| *text != preview.shown) else {
        preview.markdown = markdown;
        return Duration::ZERO;
    };
    // The turn may have ended while a long text was rendered.
    if unhindered(session, id).is_none() {
        return Duration::ZERO;
    }
    let sent = match &posted {
        Some(id) => session.platform.edit(&turn.message.place, id, &text, None).await,
        None => post(session, &turn, control, &text).await,
    };
    match sent {
        Sent::Yes(_) => {
            preview.shown = text;
            preview.markdown = markdown;
            preview.postable = false;
        }
        Sent::Wait { time, .. } => return time,
        Sent::No(_) => {}
        Sent::Maybe(_) | Sent::ServerError(_) => {
            (preview.postable, preview.unsteady) = (false, true)
        }
        Sent::Never(_) | Sent::Moved(_) => control.end_show(),
    }
    Duration::ZERO
}

async fn post(session: &Arc<Session>, turn: &OpenTurn, control: &Control, text: &str) -> Sent {
    if !turn.previewed {
        session.record(turn.id, Event::PreviewBegun);
        session.commit().await;
    }
    let (message, nonce) = (&turn.message, format!("{}-p", turn.id));
    let answers = Some(message.question());
    let outgoing =
        Outgoing { answers: answers.as_ref(), ..Outgoing::plain(&message.place, text, &nonce) };
    let sent = session.platform.send(outgoing, None).await;
    if let Sent::Yes(id) = &sent {
        note_placard(session, turn.id, &message.place, id.clone());
        // A message from the bot clears its typing.
        control.retype.notify_one();
    }
    sent
}

/// The turn, if it is open and no ending waits to be delivered.
fn unhindered(session: &Session, id: TurnId) -> Option<OpenTurn> {
    session.read(|state| match state.outbox.front() {
        Some(_) => None,
        None => state.turn(id).cloned(),
    })
}

fn markdown_of(session: &Session, control: &Control, posted: bool) -> Option<String> {
    let (phase, age) = control.phase_and_age();
    let draft = session.shared.settings().secrets.redact_unfinished(&control.draft());
    wording::preview(&draft, &phase, age, posted)
}
