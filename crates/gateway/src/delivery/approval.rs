//! Posting a request for approval or a tool's question, with its buttons under its last part.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::Delivery;
use super::pace::Load;
use crate::policy::ApprovalId;
use crate::ports::{Button, Outgoing};
use crate::types::{Event, Place, SendOutcome};
use crate::util::backoff::Backoff;

const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));

pub(crate) struct ApprovalRequest {
    pub(crate) id: ApprovalId,
    pub(crate) place: Place,
    /// Rendered for the place's platform.
    pub(crate) parts: Vec<String>,
    pub(crate) buttons: Vec<Button>,
    /// Cancelled once the request is decided, or nobody waits for it any more.
    pub(crate) closed: CancellationToken,
}

/// Every wait ends when the request is closed, except that for a send's response: the message's id
/// is needed to delete it. A request that cannot be shown whole is closed, and so denied.
pub(super) async fn post(delivery: &Delivery, request: ApprovalRequest) {
    let ApprovalRequest { id, place, parts, buttons, closed } = request;
    let platform = delivery.platform(&place);
    let approvals = &delivery.services.approvals;
    let load = if parts.len() > 1 { Load::Bulk } else { Load::Short };
    for (number, text) in parts.iter().enumerate() {
        let is_last = number + 1 == parts.len();
        let buttons: &[Button] = if is_last { &buttons } else { &[] };
        let nonce = format!("{}-{number}", id.0);
        let mut backoff = RETRY;
        let mut was_lost = false;
        loop {
            let permit = closed.run_until_cancelled(platform.paced_permit(&place, load));
            let Some(permit) = permit.await else { return };
            if closed.is_cancelled() {
                return;
            }
            let outgoing = Outgoing { buttons, ..Outgoing::plain(&place, text, &nonce) };
            let result = platform.send(outgoing, permit).await;
            match result.outcome {
                SendOutcome::Posted => {
                    if let Some(message) = result.message {
                        let posted = Event::TemporaryPosted { place: place.clone(), id: message };
                        delivery.log.record(id.0, posted);
                    }
                    break;
                }
                SendOutcome::Lost if !was_lost => was_lost = true,
                // The buttons may be there, under all that they approve.
                SendOutcome::Lost if is_last => return,
                // Nobody may approve what they have not seen whole.
                SendOutcome::Lost | SendOutcome::Abandoned => {
                    let reason = result.reason();
                    warn!(session = %delivery.log.id, "cannot ask for an approval: {reason}");
                    return approvals.close(id);
                }
                SendOutcome::Moved(_) => return approvals.close(id),
                _ => {}
            }
            closed.run_until_cancelled(sleep(result.wait(&mut backoff))).await;
        }
    }
}
