//! Asking a person whether a call may go out.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::outcome::Mishap;
use super::{Asker, Caller, Passage, Request};
use crate::approvals::Approvals;
use crate::ports::{Button, Outgoing, Sent};
use crate::session::{Session, usher};
use crate::turn::{Control, Verdict};
use crate::types::{Event, Limit, OutcomeKind, Place, TurnId};
use crate::util::backoff::Backoff;
use crate::util::text::HumanDuration;
use crate::wording;

const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));

/// Closes the question however the wait ends, and has its messages taken down.
struct Question<'a> {
    session: &'a Arc<Session>,
    id: TurnId,
}

impl Drop for Question<'_> {
    fn drop(&mut self) {
        self.session.shared.approvals.close(self.id);
        usher::dispatch(self.session);
    }
}

/// One of the calls that the turn may still make, set aside for a call that people are asked about.
pub(super) struct PlaceInBudget<'a>(&'a Control);

impl Drop for PlaceInBudget<'_> {
    fn drop(&mut self) {
        self.0.questions.send_modify(|open| *open -= 1);
    }
}

impl Request<'_> {
    /// Whether the calls that people are being asked about could use up all that may still be made.
    pub(super) fn is_crowded_out(&self) -> bool {
        let Caller { session, turn, control, settings, .. } = *self.caller;
        let open = *control.questions.borrow();
        if open == 0 || control.has_verdict_on(&self.key) {
            return false;
        }
        let limits = session.episode_limits();
        session.read(|state| {
            let made = state.turn(turn).map_or(0, |turn| turn.tally.calls);
            made + open >= settings.turn.max_tool_calls
                || state.episode.steps_left(&limits).is_some_and(|left| open as u64 >= left)
        })
    }

    /// Lets those calls go first. This one is then refused by their limit, unless some were not made.
    pub(super) async fn wait_behind_questions(&self) -> Result<Option<Passage>, Mishap> {
        let control = self.caller.control;
        _ = control.questions.subscribe().wait_for(|open| *open == 0).await;
        if let Some(passage) = self.shortcut()? {
            return Ok(Some(passage));
        }
        if control.is_past_last_call() {
            return Err(Mishap::refused(Limit::Time));
        }
        if self.policy.needs_approval {
            // One round waits for people once.
            return Err(denied("too many calls needed approval at once, so nobody was asked"));
        }
        Ok(None)
    }

    /// None for a call that shares an identical one's question.
    pub(super) fn take_place(&self) -> Option<PlaceInBudget<'_>> {
        let control = self.caller.control;
        if control.has_verdict_on(&self.key) {
            return None;
        }
        control.questions.send_modify(|open| *open += 1);
        Some(PlaceInBudget(control))
    }

    /// Identical calls share one question, and a denial stands for the rest of the turn.
    pub(super) async fn approval(&self, asker: Asker<'_>) -> Result<Verdict, Mishap> {
        let verdict = self.caller.control.verdict_on(&self.key);
        verdict.get_or_init(|| self.ask(asker)).await.clone()?;
        Ok(verdict)
    }

    async fn ask(&self, asker: Asker<'_>) -> Result<(), Mishap> {
        let (session, tool) = (self.caller.session, &self.intent.tool);
        let (began, patience) = (Instant::now(), self.caller.settings.turn.approval_timeout);
        let text = wording::approval(&self.intent, &asker.message.author_name);
        let parts = text
            .and_then(|text| session.platform.render(&self.caller.settings.secrets.redact(&text)));
        let parts =
            parts.ok_or_else(|| denied("its arguments are too long to show for approval"))?;
        let _paused = self.caller.control.pause();
        let question = Question { session, id: TurnId::random() };
        let closed = session.token.child_token();
        let decision = session.shared.approvals.open(question.id, asker.message, closed.clone());
        let place = asker.message.place.clone();
        session.spawn(post(Arc::clone(session), question.id, place, parts, closed));

        let decision = timeout(patience, decision).await;
        let made = decision.as_ref().ok().and_then(|decision| decision.as_ref().ok());
        let (approved, by) = (made.is_some_and(|it| it.approved), made.map(|it| it.by.clone()));
        info!(tool, approved, by = by.as_ref().map(tracing::field::display), "an approval ended");

        session.record(
            self.caller.turn,
            Event::Decided { tool: tool.clone(), approved, by, took: began.elapsed().into() },
        );
        let why = match decision {
            Ok(Ok(_)) if approved => return Ok(()),
            Ok(Ok(_)) => "a person denied it".into(),
            Ok(Err(_)) => "nobody could be asked to approve it".into(),
            Err(_) => format!("nobody approved it in {}", HumanDuration(patience)),
        };
        Err(denied(&why))
    }
}

fn denied(why: &str) -> Mishap {
    Mishap::new(OutcomeKind::Denied, format!("The tool did not run: {why}."))
}

/// On a task of its own, so that a message's id is learnt even if the turn ends meanwhile. Every wait
/// but that for a send's response ends when the question is `closed`.
async fn post(
    session: Arc<Session>,
    id: TurnId,
    place: Place,
    parts: Vec<String>,
    closed: CancellationToken,
) {
    // One question at a time, so that no buttons come to stand under another's text.
    let Some(_alone) = closed.run_until_cancelled(session.asking.lock()).await else { return };
    let buttons = Approvals::buttons(id);
    for (number, text) in parts.iter().enumerate() {
        let is_last = number + 1 == parts.len();
        let buttons: &[Button] = if is_last { &buttons } else { &[] };
        let (nonce, mut backoff, mut lost) = (format!("{id}-{number}"), RETRY, false);
        loop {
            let clearance = closed.run_until_cancelled(session.platform.clearance()).await;
            let (Some(clearance), false) = (clearance, closed.is_cancelled()) else { return };
            let outgoing = Outgoing { buttons, ..Outgoing::plain(&place, text, &nonce) };
            let wait = match session.platform.send(outgoing, clearance).await {
                Sent::Yes(message) => {
                    usher::note_placard(&session, id, &place, message);
                    break;
                }
                // Its buttons may be there, under all that they approve.
                Sent::Maybe(_) if lost && is_last => return,
                Sent::Maybe(_) if !lost => {
                    lost = true;
                    backoff.next_wait()
                }
                // Nobody may approve what they have not seen whole.
                Sent::Never(reason) | Sent::Maybe(reason) => {
                    warn!(session = %session.id, "cannot ask for an approval: {reason}");
                    return session.shared.approvals.close(id);
                }
                Sent::Moved(_) => return session.shared.approvals.close(id),
                Sent::Wait { time, .. } => time.max(backoff.next_wait()),
                Sent::No(_) | Sent::ServerError(_) => backoff.next_wait(),
            };
            closed.run_until_cancelled(sleep(wait)).await;
        }
    }
}
