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

use super::pending::PendingCall;
use super::{CallError, Caller, Door};
use crate::delivery::{ApprovalRequest, wording};
use crate::policy::{ApprovalId, Wanted};
use crate::runtime::Phase;
use crate::types::{Approvers, CallKey, Event, Media, Place, Settled};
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

/// Closes the request however the wait ends, and has its messages taken down.
pub(super) struct OpenRequest<'a> {
    door: &'a Door,
    id: ApprovalId,
}

impl<'a> OpenRequest<'a> {
    /// `parts` are rendered for `place`, and follow the `files`.
    pub(super) fn post(
        door: &'a Door,
        caller: &Caller<'_>,
        place: &Place,
        (files, parts): (Vec<Media>, Vec<String>),
        wanted: Wanted,
    ) -> Self {
        let (id, closed) = (ApprovalId::random(), door.tasks.halt.child_token());
        let asker = caller.principal.requester().map(|person| person.user.clone());
        let buttons = wanted.buttons(id);
        let platform = place.platform.clone();
        door.services.approvals.open(id, caller.turn, platform, asker, wanted, closed.clone());
        let place = place.clone();
        door.delivery.ask_for_approval(ApprovalRequest {
            id,
            place,
            files,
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
pub(super) async fn ask(call: &PendingCall<'_>, place: &Place) -> Result<(), CallError> {
    let PendingCall { door, caller, intent, policy, taints, .. } = call;
    let began = Instant::now();
    door.log
        .record(caller.turn, Event::ApprovalWanted { call: call.number, taints: taints.clone() });
    check_for_approver(call, place)?;
    let platform = door.delivery.platform(place);
    let secrets = &caller.agent.settings.secrets;
    let asker = caller.principal.name();
    let request =
        wording::Request { intent, asker: &asker, approvers: policy.approvers, taints, secrets };
    let (text, files) = request.in_full(platform.capabilities.long_answer_as_file);
    let parts = platform.render(&text).ok_or_else(|| CallError::denied(NOBODY_TO_ASK))?;
    let _paused = caller.deadline.pause();
    let _awaiting = caller.progress.await_person(Phase::AwaitingApproval);
    let (decide, decision) = oneshot::channel();
    let wanted = Wanted::Decision(policy.approvers, decide);
    let open = OpenRequest::post(door, caller, place, (files, parts), wanted);

    let patience = caller.agent.settings.turn.approval_timeout;
    let (verdict, decision) = match timeout(patience, decision).await {
        Ok(Ok(decision)) if decision.approved => (Ok(()), Some(decision)),
        Ok(Ok(decision)) => (Err("a person denied it".into()), Some(decision)),
        Ok(Err(_)) => (Err(NOBODY_TO_ASK.into()), None),
        Err(_) => (Err(format!("nobody approved it in {}", HumanDuration(patience))), None),
    };
    let line =
        platform.render(&request.settled(decision.as_ref())).and_then(|it| it.into_iter().next());
    let (by, by_name) = decision.map(|it| (it.by, it.by_name)).unzip();
    let (tool, approved) = (intent.tool.clone(), verdict.is_ok());
    info!(tool, approved, by = by.as_ref().map(tracing::field::display), "an approval ended");
    let settled = Settled { call: call.number, by_name, request: open.id.0, line };
    let settled = Some(settled.into());
    door.log.record(
        caller.turn,
        Event::Decided { tool, approved, by, took: began.elapsed().into(), settled },
    );
    verdict.map_err(|why: String| CallError::denied(&why))
}

/// Nobody should wait for a press that the settings rule out. Under `approval` alone the request is
/// still posted, since an operator who sees it can add an admin in time.
fn check_for_approver(call: &PendingCall<'_>, place: &Place) -> Result<(), CallError> {
    let PendingCall { door, caller, policy, taints, .. } = call;
    let why = match policy.approvers {
        Approvers::Admins
            if caller.principal.requester().is_some_and(|it| it.membership.is_anonymous) =>
        {
            return Err(CallError::denied(
                "it needs an admin other than the asker, so ask under your own name",
            ));
        }
        Approvers::Admins => "it needs the approval of an admin other than the asker".into(),
        Approvers::Asker if taints.is_empty() => return Ok(()),
        Approvers::Asker => format!("it needs approval after {}", wording::sources(taints)),
    };
    if door.services.permissions.has_approver(caller.principal, place, policy.approvers) {
        return Ok(());
    }
    info!(tool = call.intent.tool, "a call is denied, since nobody in its chat may approve it");
    Err(CallError::denied(&format!("{why}, and nobody in this chat may give that")))
}
