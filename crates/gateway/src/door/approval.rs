//! Asking a person whether a call may go out.
//!
//! Identical calls of one turn share one request. A denial stands for the rest of the turn, and an
//! approval is good for one send. From the request until that send, the call *reserves* one of the
//! calls that the turn may still make, so that a person never approves what a limit then refuses.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, oneshot, watch};
use tokio::time::{Instant, timeout};
use tracing::info;

use super::{CallError, Caller, Door};
use crate::delivery::{ApprovalRequest, wording};
use crate::policy::{ApprovalId, Wanted};
use crate::runtime::Phase;
use crate::types::{CallIntent, CallKey, Event, Place};
use crate::util::text::HumanDuration;

pub(super) const NOBODY_TO_ASK: &str = "nobody could be asked to approve it";

type Verdict = Arc<OnceCell<Result<(), CallError>>>;

/// What people have said, or are being asked, about one turn's calls.
#[derive(Default)]
pub(crate) struct Verdicts {
    by_call: Mutex<HashMap<CallKey, Verdict>>,
    reserved: watch::Sender<u64>,
}

/// One call's claim on a verdict.
pub(super) struct Approved<'a> {
    verdicts: &'a Verdicts,
    call: &'a CallKey,
    verdict: Verdict,
    /// False for a call that shares an identical one's request, and so its reservation.
    has_reserved: bool,
}

impl Verdicts {
    /// Waits for the verdict on `call`. `ask` runs only if no identical call has asked already.
    pub(super) async fn approval<'a>(
        &'a self,
        call: &'a CallKey,
        ask: impl Future<Output = Result<(), CallError>>,
    ) -> Result<Approved<'a>, CallError> {
        let has_reserved = !self.has(call);
        if has_reserved {
            self.reserved.send_modify(|reserved| *reserved += 1);
        }
        let verdict = Arc::clone(self.by_call.lock().entry(call.clone()).or_default());
        let claim = Approved { verdicts: self, call, verdict, has_reserved };
        claim.verdict.get_or_init(|| ask).await.clone()?;
        Ok(claim)
    }

    pub(super) fn has(&self, call: &CallKey) -> bool {
        self.by_call.lock().contains_key(call)
    }

    pub(super) fn reserved_calls(&self) -> u64 {
        *self.reserved.borrow()
    }

    pub(super) async fn none_reserved(&self) {
        _ = self.reserved.subscribe().wait_for(|reserved| *reserved == 0).await;
    }
}

impl Approved<'_> {
    /// Uses the approval up. False if an identical call has done so already.
    pub(super) fn spend(&self) -> bool {
        let mut by_call = self.verdicts.by_call.lock();
        let is_unspent = by_call.get(self.call).is_some_and(|it| Arc::ptr_eq(it, &self.verdict));
        if is_unspent {
            by_call.remove(self.call);
        }
        is_unspent
    }
}

impl Drop for Approved<'_> {
    fn drop(&mut self) {
        if self.has_reserved {
            self.verdicts.reserved.send_modify(|reserved| *reserved -= 1);
        }
    }
}

/// Closes the request however the wait ends, and has its messages deleted.
pub(super) struct OpenRequest<'a> {
    door: &'a Door,
    id: ApprovalId,
}

impl<'a> OpenRequest<'a> {
    /// `parts` are rendered for `place`.
    pub(super) fn post(
        door: &'a Door,
        caller: &Caller<'_>,
        place: &Place,
        parts: Vec<String>,
        wanted: Wanted,
    ) -> Self {
        let (id, closed) = (ApprovalId::random(), door.tasks.halt.child_token());
        let asker = caller.principal.requester().map(|person| person.user.clone());
        let buttons = wanted.buttons(id);
        door.services.approvals.open(id, place.platform.clone(), asker, wanted, closed.clone());
        door.delivery.ask_for_approval(ApprovalRequest {
            id,
            place: place.clone(),
            parts,
            buttons,
            closed,
        });
        Self { door, id }
    }
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        self.door.services.approvals.close(self.id);
        self.door.delivery.wake();
    }
}

/// Puts the call to the people in `place`, with the turn's clock stopped.
pub(super) async fn ask(
    door: &Door,
    caller: &Caller<'_>,
    intent: &CallIntent,
    place: &Place,
) -> Result<(), CallError> {
    let began = Instant::now();
    let parts = wording::approval(intent, &caller.principal.name())
        .and_then(|text| {
            door.delivery.platform(place).render(&caller.agent.settings.secrets.redact(&text))
        })
        .ok_or_else(|| CallError::denied("its arguments are too long to show for approval"))?;
    let _paused = caller.deadline.pause();
    let _awaiting = caller.progress.await_person(Phase::AwaitingApproval);
    let (decide, decision) = oneshot::channel();
    let _open = OpenRequest::post(door, caller, place, parts, Wanted::Decision(decide));

    let patience = caller.agent.limits.approval_timeout;
    let (verdict, by) = match timeout(patience, decision).await {
        Ok(Ok(decision)) if decision.approved => (Ok(()), Some(decision.by)),
        Ok(Ok(decision)) => (Err("a person denied it".into()), Some(decision.by)),
        Ok(Err(_)) => (Err(NOBODY_TO_ASK.into()), None),
        Err(_) => (Err(format!("nobody approved it in {}", HumanDuration(patience))), None),
    };
    let tool = intent.tool.clone();
    let approved = verdict.is_ok();
    info!(tool, approved, by = by.as_ref().map(tracing::field::display), "an approval ended");
    door.log
        .record(caller.turn, Event::Decided { tool, approved, by, took: began.elapsed().into() });
    verdict.map_err(|why: String| CallError::denied(&why))
}
