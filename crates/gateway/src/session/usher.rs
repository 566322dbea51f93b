//! Looks after placards, the messages that are only up for a while: keeps the running turn's
//! preview current, and takes down whatever has served its purpose, also after a crash.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

use super::Session;
use crate::backoff::Backoff;
use crate::chat::{Id, Outgoing, Place, Sent};
use crate::event::Event;
use crate::journal::{Hazard, TurnId};
use crate::state::OpenTurn;
use crate::state::placards::Placard;
use crate::turn::Control;
use crate::wording;

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

/// The running turn's preview. Its lock is held during each request, so that the courier's edit
/// cannot be overtaken by one of ours.
#[derive(Default)]
pub(super) struct Preview {
    turn: Option<TurnId>,
    shown: String,
    /// Certainly not posted so far, and so free to be.
    postable: bool,
    /// An edit has an unknown fate, and could still land on top of the ending.
    pub(super) unsteady: bool,
}

/// Starts the usher's task, unless it runs or has nothing to do.
pub(crate) fn dispatch(session: &Arc<Session>) {
    let mut ushering = session.ushering.lock();
    if *ushering {
        session.usher_needed.notify_one();
    } else if has_work(session) {
        *ushering = true;
        session.spawn(work(Arc::clone(session)));
    }
}

pub(crate) fn note_placard(session: &Arc<Session>, owner: TurnId, place: &Place, id: Option<Id>) {
    if let Some(id) = id {
        session.record(owner, Event::PlacardUp { place: place.clone(), id });
        dispatch(session);
    }
}

fn has_work(session: &Session) -> bool {
    !session.token.is_cancelled()
        && (spent_placard(session).is_some() || on_show(session).is_some())
}

fn spent_placard(session: &Session) -> Option<Placard> {
    let unclaimed: Vec<_> = session.read(|state| state.unclaimed_placards().cloned().collect());
    unclaimed.into_iter().find(|placard| !session.shared.approvals.is_open(placard.owner))
}

fn on_show(session: &Session) -> Option<(OpenTurn, Arc<Control>)> {
    let (id, control) = session.shared.turn_of(&session.id).filter(|(_, it)| it.is_on_show())?;
    Some((session.read(|state| state.turn(id).cloned())?, control))
}

async fn work(session: Arc<Session>) {
    let mut next_edit = Instant::now();
    loop {
        {
            let mut ushering = session.ushering.lock();
            *ushering = has_work(&session);
            if !*ushering {
                return;
            }
        }
        if let Some(placard) = spent_placard(&session) {
            session.token.run_until_cancelled(take_down(&session, placard)).await;
        } else if Instant::now() < next_edit {
            tokio::select! {
                biased;
                () = session.usher_needed.notified() => {}
                () = sleep_until(next_edit) => {}
            }
        } else if let Some((turn, control)) = on_show(&session) {
            let wait = refresh(&session, &turn, &control).await;
            next_edit =
                Instant::now() + wait.max(session.platform.habits.edit_every(turn.message.direct));
        }
    }
}

async fn take_down(session: &Session, Placard { owner, place, id }: Placard) {
    // Or a crash could bring back the turn that it belongs to.
    session.secure(Hazard::Crash).await;
    let (began, mut backoff) = (Instant::now(), RETRY);
    loop {
        let wait = match session.platform.delete(&place, &id).await {
            Sent::Yes(_) | Sent::Never(_) | Sent::Moved(_) => break,
            Sent::Wait { time, .. } => time.max(backoff.next_wait()),
            Sent::No(_) | Sent::Maybe(_) | Sent::Faltered(_) => backoff.next_wait(),
        };
        if began.elapsed() + wait >= session.shared.settings().session.catch_up {
            warn!(session = %session.id, "gave up deleting a message that has served its purpose");
            break;
        }
        sleep(wait).await;
    }
    session.record(owner, Event::PlacardDown { id });
}

/// Posts or edits the preview, if it has changed and nothing more important waits. Returns how long
/// the platform asks us to hold off.
async fn refresh(session: &Arc<Session>, turn: &OpenTurn, control: &Control) -> Duration {
    let mut preview = session.preview.lock().await;
    if preview.turn != Some(turn.id) {
        *preview = Preview { turn: Some(turn.id), postable: !turn.previewed, ..Preview::default() };
    }
    let (posted, busy) = session.read(|state| {
        (state.placards.of(turn.id).map(|it| it.id.clone()), state.outbox.front().is_some())
    });
    let Some(text) =
        text_of(session, control, posted.is_some()).filter(|text| *text != preview.shown)
    else {
        return Duration::ZERO;
    };
    if busy
        || (posted.is_none() && !preview.postable)
        || !session.platform.may_preview(&turn.message)
    {
        return Duration::ZERO;
    }
    let sent = match &posted {
        Some(id) => session.platform.edit(&turn.message.place, id, &text, None).await,
        None => post(session, turn, control, &text).await,
    };
    match sent {
        Sent::Yes(_) => (preview.shown, preview.postable) = (text, false),
        Sent::Wait { time, .. } => return time,
        Sent::No(_) => {}
        Sent::Maybe(_) | Sent::Faltered(_) => (preview.postable, preview.unsteady) = (false, true),
        Sent::Never(_) | Sent::Moved(_) => control.end_show(),
    }
    Duration::ZERO
}

async fn post(session: &Arc<Session>, turn: &OpenTurn, control: &Control, text: &str) -> Sent {
    if !turn.previewed {
        session.record(turn.id, Event::PreviewBegun);
        session.secure(Hazard::Crash).await;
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

/// As much of the turn's progress as fits one message.
fn text_of(session: &Session, control: &Control, posted: bool) -> Option<String> {
    let (draft, (phase, age)) = (control.draft(), control.phase_and_age());
    let settings = session.shared.settings();
    let markdown =
        wording::preview(&settings.secrets.redact_unfinished(&draft), &phase, age, posted)?;
    session.platform.render(&markdown)?.into_iter().next()
}
