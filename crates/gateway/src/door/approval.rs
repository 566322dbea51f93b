//! Asking a person whether a call may go out.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::outcome::Mishap;
use super::{Asker, Request};
use crate::approvals::Approvals;
use crate::backoff::Backoff;
use crate::chat::{Button, Outgoing, Place, Sent};
use crate::event::{Event, OutcomeKind};
use crate::journal::TurnId;
use crate::session::{Session, usher};
use crate::text::Span;
use crate::turn::Verdict;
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

impl Request<'_> {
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
        let decision = session.shared.approvals.open(question.id, asker.message);

        session.spawn(post(Arc::clone(session), question.id, asker.message.place.clone(), parts));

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
            Err(_) => format!("nobody approved it in {}", Span(patience)),
        };
        Err(denied(&why))
    }
}

fn denied(why: &str) -> Mishap {
    Mishap::new(OutcomeKind::Denied, format!("The tool did not run: {why}."))
}

/// On a task of its own, so that a message's id is learnt even if the turn ends meanwhile.
async fn post(session: Arc<Session>, id: TurnId, place: Place, parts: Vec<String>) {
    // One question at a time, so that no buttons come to stand under another's text.
    let _alone = session.asking.lock().await;
    let buttons = Approvals::buttons(id);
    for (number, text) in parts.iter().enumerate() {
        let buttons: &[Button] = if number + 1 == parts.len() { &buttons } else { &[] };
        let (nonce, mut backoff, mut lost) = (format!("{id}-{number}"), RETRY, false);
        while session.shared.approvals.is_open(id) {
            let outgoing = Outgoing { buttons, ..Outgoing::plain(&place, text, &nonce) };
            let wait =
                match session.platform.send(outgoing, session.platform.clearance().await).await {
                    Sent::Yes(message) => {
                        usher::note_placard(&session, id, &place, message);
                        break;
                    }
                    Sent::Never(reason) => {
                        warn!(session = %session.id, "cannot ask for an approval: {reason}");
                        return session.shared.approvals.close(id);
                    }
                    Sent::Wait { time, .. } => time.max(backoff.next_wait()),
                    Sent::Moved(_) => return session.shared.approvals.close(id),
                    Sent::Maybe(_) if std::mem::replace(&mut lost, true) => break,
                    Sent::No(_) | Sent::Maybe(_) | Sent::Faltered(_) => backoff.next_wait(),
                };
            session.token.run_until_cancelled(sleep(wait)).await;
        }
    }
}
