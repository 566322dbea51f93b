//! Posting a request for approval or a tool's question, with its buttons under its last part.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::pace::Load;
use super::{Delivery, wording};
use crate::policy::{ApprovalId, Posting};
use crate::ports::{Button, Outgoing};
use crate::types::{Event, Media, Place, SendOutcome};
use crate::util::backoff::Backoff;

const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// Where the chat takes no files, so much of one request's files goes in messages instead.
const MAX_SPELLED_OUT_BYTES: usize = 16_000;

pub(crate) struct ApprovalRequest {
    pub(crate) id: ApprovalId,
    pub(crate) place: Place,
    /// Texts that are too long for `parts`, and are posted before them.
    pub(crate) files: Vec<Media>,
    /// Rendered for the place's platform.
    pub(crate) parts: Vec<String>,
    pub(crate) buttons: Vec<Button>,
    /// Cancelled once the request is decided, or nobody waits for it any more.
    pub(crate) closed: CancellationToken,
}

enum NotPosted {
    Closed,
    /// No response came, twice.
    Lost(String),
    Refused(String),
}

/// Every wait ends when the request is closed, except that for a send's response: the message's id
/// is needed to take it down. A request that cannot be shown whole is closed, and so denied.
pub(super) async fn post(delivery: &Delivery, request: ApprovalRequest) {
    let approvals = &delivery.services.approvals;
    match (Poster { delivery, request: &request, posted: 0 }).post_all().await {
        Ok(posting) => approvals.note_posting(request.id, posting),
        Err(NotPosted::Closed) => {}
        Err(NotPosted::Lost(reason) | NotPosted::Refused(reason)) => {
            warn!(session = %delivery.log.id, "cannot ask for an approval: {reason}");
            approvals.close(request.id);
        }
    }
}

struct Poster<'a> {
    delivery: &'a Delivery,
    request: &'a ApprovalRequest,
    /// The messages that have been tried, which gives the next its nonce.
    posted: usize,
}

impl Poster<'_> {
    async fn post_all(mut self) -> Result<Posting, NotPosted> {
        let ApprovalRequest { id, place, files, parts, buttons, .. } = self.request;
        let may_spell_out =
            files.iter().map(|it| it.bytes.len()).sum::<usize>() <= MAX_SPELLED_OUT_BYTES;
        for file in files {
            match self.post("", Some(file), &[]).await {
                Err(NotPosted::Refused(reason)) if may_spell_out => {
                    let parts = self.delivery.platform(place).render(&wording::spelled_out(file));
                    for text in parts.ok_or(NotPosted::Refused(reason))? {
                        self.post(&text, None, &[]).await?;
                    }
                }
                result => result?,
            }
        }
        let Some((last, earlier)) = parts.split_last() else { return Err(NotPosted::Closed) };
        for text in earlier {
            self.post(text, None, &[]).await?;
        }
        let for_round = self.delivery.services.approvals.buttons_for_round(*id);
        match self.post(last, None, &[&buttons[..], &for_round].concat()).await {
            // The buttons may be there, under all that they approve.
            Err(NotPosted::Lost(_)) => Ok(Posting::Unconfirmed),
            result => result.map(|()| Posting::Whole),
        }
    }

    async fn post(
        &mut self,
        text: &str,
        file: Option<&Media>,
        buttons: &[Button],
    ) -> Result<(), NotPosted> {
        let ApprovalRequest { id, place, files, parts, closed, .. } = self.request;
        let platform = self.delivery.platform(place);
        let load = if files.len() + parts.len() > 1 { Load::Bulk } else { Load::Short };
        let nonce = format!("{}-{}", id.0, self.posted);
        self.posted += 1;
        let mut backoff = RETRY;
        let mut was_lost = false;
        loop {
            let permit = closed.run_until_cancelled(platform.paced_permit(place, load)).await;
            let permit = permit.filter(|_| !closed.is_cancelled()).ok_or(NotPosted::Closed)?;
            let outgoing = Outgoing { file, buttons, ..Outgoing::plain(place, text, &nonce) };
            let result = platform.send(outgoing, permit).await;
            match result.outcome {
                SendOutcome::Posted => {
                    if let Some(message) = result.message {
                        let (place, has_buttons) = (place.clone(), !buttons.is_empty());
                        let posted = Event::TemporaryPosted { place, id: message, has_buttons };
                        self.delivery.log.record(id.0, posted);
                    }
                    return Ok(());
                }
                SendOutcome::Lost if !was_lost => was_lost = true,
                SendOutcome::Lost => return Err(NotPosted::Lost(result.reason().into())),
                SendOutcome::Abandoned => return Err(NotPosted::Refused(result.reason().into())),
                SendOutcome::Moved(_) => {
                    return Err(NotPosted::Refused("the chat has moved".into()));
                }
                _ => {}
            }
            closed.run_until_cancelled(sleep(result.wait(&mut backoff))).await;
        }
    }
}
