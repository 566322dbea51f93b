//! The one future that owns a session's delivery.
//!
//! It has five branches, which run side by side so that a request that hangs in one holds up no
//! other: the outbox, the preview, the requests for approval, the deletions and the voice note. Each
//! pass starts whatever is due, and then waits until a branch ends, a timer fires or more work is given.
//!
//! - The outbox is sent one part at a time, in order. A part that fails is tried again, and
//!   everything behind it waits.
//! - The preview changes only while the outbox is empty. An ending takes the preview's place only
//!   once no request for that preview is under way, and none has an unknown outcome: such a request
//!   could otherwise land on top of the ending. The ending waits briefly for that, and then goes as
//!   a message of its own.
//! - Requests for approval are posted one at a time, so that no buttons stand under another's text.
//! - Each spent temporary message is taken down on its own.
//! - A voice note begins once its turn's ending has left the outbox.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};

use super::preview::Preview;
use super::sender::{self, Retries};
use super::{ApprovalRequest, Delivery, VoiceOrder, approval, cleanup, voice};
use crate::policy::ApprovalId;
use crate::state::Part;
use crate::types::{Id, TurnId};

/// How long an ending waits for a request for its turn's preview.
const PREVIEW_WAIT: Duration = Duration::from_millis(300);

/// A branch's one request, if it has one under way.
type Branch<'a, T> = Option<BoxFuture<'a, T>>;

pub(super) struct Worker<'a> {
    delivery: &'a Delivery,

    sending: Branch<'a, sender::AfterAttempt>,
    retries: Retries,
    /// When the outbox's first part may be tried again.
    retry_at: Option<Instant>,
    /// Until when that part waits for `refreshing` to end.
    preview_wait_ends: Option<Instant>,

    /// The running turn's preview, between its requests. `refreshing` has it during one.
    preview: Option<Preview>,
    refreshing: Branch<'a, Preview>,
    /// The turn whose preview has had a request with an unknown outcome.
    preview_in_doubt: Option<TurnId>,

    approval_requests: VecDeque<ApprovalRequest>,
    asking: Branch<'a, ()>,

    voice: Option<VoiceOrder>,
    speaking: Branch<'a, Option<()>>,

    /// Deletions and dismissals. A deletion that is done gives its message's id.
    removals: FuturesUnordered<BoxFuture<'a, Option<Id>>>,
    deleting: BTreeSet<Id>,
}

impl<'a> Worker<'a> {
    pub(super) fn new(delivery: &'a Delivery) -> Self {
        Self {
            delivery,
            sending: None,
            retries: Retries::default(),
            retry_at: None,
            preview_wait_ends: None,
            preview: None,
            refreshing: None,
            preview_in_doubt: None,
            approval_requests: VecDeque::new(),
            asking: None,
            voice: None,
            speaking: None,
            removals: FuturesUnordered::new(),
            deleting: BTreeSet::new(),
        }
    }

    pub(super) async fn run(mut self) -> Infallible {
        let delivery = self.delivery;
        // Until then the state may still be loading.
        delivery.on_work.notified().await;
        loop {
            self.take_inbox();
            let send_at = self.start_sending();
            let refresh_at = self.start_refreshing();
            self.start_asking();
            self.start_deleting();
            self.start_speaking();
            let timer = send_at.into_iter().chain(refresh_at).min();
            delivery.is_idle.send_replace(timer.is_none() && !self.has_requests());
            tokio::select! {
                biased;
                () = delivery.on_work.notified() => {}
                preview = ended(&mut self.refreshing) => self.refreshed(preview),
                next = ended(&mut self.sending) => {
                    self.retry_at = self.retries.after(next);
                    delivery.on_attempt.notify_one();
                }
                () = ended(&mut self.asking) => {}
                _ = ended(&mut self.speaking) => {}
                Some(deleted) = self.removals.next() => {
                    if let Some(id) = deleted {
                        self.deleting.remove(&id);
                    }
                }
                () = until(timer, delivery) => {}
            }
        }
    }

    fn has_requests(&self) -> bool {
        self.sending.is_some()
            || self.refreshing.is_some()
            || self.asking.is_some()
            || self.speaking.is_some()
            || !self.removals.is_empty()
    }

    fn take_inbox(&mut self) {
        let delivery = self.delivery;
        let inbox = std::mem::take(&mut *delivery.inbox.lock());
        if inbox.cancel_sending {
            self.sending = None;
        }
        if inbox.cancel_voice {
            (self.voice, self.speaking) = (None, None);
        }
        if inbox.voice.is_some() {
            self.voice = inbox.voice;
        }
        if inbox.preview.is_some() {
            self.preview = inbox.preview;
        }
        self.approval_requests.extend(inbox.approval_requests);
        for (place, message) in inbox.dismissals {
            self.removals.push(Box::pin(async move {
                delivery.platform(&place).dismiss(&place, &message).await;
                None
            }));
        }
    }

    /// Starts an attempt at the outbox's first part, or else returns when to look again.
    fn start_sending(&mut self) -> Option<Instant> {
        if self.sending.is_some() {
            return None;
        }
        let Some(part) = self.delivery.log.read(|state| state.outbox.front().cloned()) else {
            // An outbox that was erased leaves no failures to count against the next ending.
            self.retries = Retries::default();
            self.retry_at = None;
            self.preview_wait_ends = None;
            return None;
        };
        let now = Instant::now();
        if let Some(retry_at) = self.retry_at {
            if self.delivery.halt.is_cancelled() {
                return None;
            }
            if now < retry_at {
                return Some(retry_at);
            }
            self.retry_at = None;
        }
        let may_edit = self.may_replace_preview(&part);
        if may_edit && self.refreshing.is_some() {
            let wait_ends = *self.preview_wait_ends.get_or_insert(now + PREVIEW_WAIT);
            if now < wait_ends {
                return Some(wait_ends);
            }
        }
        self.preview_wait_ends = None;
        let edit = may_edit && self.refreshing.is_none();
        let failures = self.retries.failures();
        self.sending = Some(sender::attempt(self.delivery, part, edit, failures).boxed());
        None
    }

    fn may_replace_preview(&self, part: &Part) -> bool {
        part.replaces_preview && self.retries.may_edit() && self.preview_in_doubt != Some(part.turn)
    }

    /// Starts a change of the preview, or else returns when to look again.
    fn start_refreshing(&mut self) -> Option<Instant> {
        let delivery = self.delivery;
        self.preview.take_if(|preview| !preview.is_wanted(delivery));
        if self.refreshing.is_some() {
            return None;
        }
        let preview = self.preview.take()?;
        if Instant::now() < preview.due_at {
            return Some(self.preview.insert(preview).due_at);
        }
        self.refreshing = Some(preview.refresh(delivery).boxed());
        None
    }

    fn refreshed(&mut self, preview: Preview) {
        if preview.is_in_doubt {
            self.preview_in_doubt = Some(preview.turn);
        }
        // The next turn may have enabled its own preview meanwhile.
        self.preview.get_or_insert(preview);
    }

    fn start_asking(&mut self) {
        self.approval_requests.retain(|request| !request.closed.is_cancelled());
        if self.asking.is_none()
            && let Some(request) = self.approval_requests.pop_front()
        {
            self.asking = Some(approval::post(self.delivery, request).boxed());
        }
    }

    fn start_speaking(&mut self) {
        let delivery = self.delivery;
        let has_arrived = |order: &mut VoiceOrder| {
            delivery.log.read(|state| state.outbox.iter().all(|part| part.turn != order.turn))
        };
        if self.speaking.is_none()
            && let Some(order) = self.voice.take_if(has_arrived)
        {
            let speaking = delivery.halt.run_until_cancelled(voice::speak(delivery, order));
            self.speaking = Some(speaking.boxed());
        }
    }

    fn start_deleting(&mut self) {
        let delivery = self.delivery;
        let spent: Vec<_> =
            delivery.log.read(|state| state.spent_temporary_messages().cloned().collect());
        for message in spent {
            let is_still_asking = delivery.services.approvals.is_open(ApprovalId(message.owner));
            if !is_still_asking && self.deleting.insert(message.id.clone()) {
                let deletion = cleanup::take_down(delivery, message);
                self.removals.push(delivery.halt.run_until_cancelled(deletion).boxed());
            }
        }
    }
}

/// The result of the branch's request; never, if it has none.
async fn ended<T>(branch: &mut Branch<'_, T>) -> T {
    let Some(request) = branch else { return pending().await };
    let result = request.await;
    *branch = None;
    result
}

/// Waits for the timer, if one is set. A halt ends the wait too, since it drops what was waiting.
async fn until(timer: Option<Instant>, delivery: &Delivery) {
    match timer {
        Some(moment) if delivery.halt.is_cancelled() => sleep_until(moment).await,
        Some(moment) => _ = delivery.halt.run_until_cancelled(sleep_until(moment)).await,
        None => pending().await,
    }
}
