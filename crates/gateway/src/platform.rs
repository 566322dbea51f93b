//! One chat platform, paced so that a crowd cannot earn the bot a ban.

use std::collections::HashMap;
use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::ports::{Capabilities, Chat, Outgoing, Sent};
use crate::turn::Control;
use crate::types::{Attachment, Health, Id, Message, Place};
use crate::util::text::HumanDuration;

const SENDS_IN_FLIGHT: usize = 32;
/// A send that takes longer gives up its place, so that a stuck chat holds up no other.
const SLOW_SEND: Duration = Duration::from_secs(2);
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
const UPLOAD_TIMEOUT: Duration = Duration::from_mins(2);
const MAX_WAIT: Duration = Duration::from_hours(24);
/// An answer that comes sooner needs no typing, and cannot be overtaken by it.
const TYPING_AFTER: Duration = Duration::from_millis(200);
/// A live message can be this old without any clock being wrong.
const MAX_TRANSIT: Duration = Duration::from_mins(1);

/// None for a cosmetic request, which waits for nothing.
pub(crate) type Clearance<'a> = Option<SemaphorePermit<'a>>;

pub(crate) struct Platform {
    pub(crate) chat: Arc<dyn Chat>,
    pub(crate) capabilities: Capabilities,
    pub(crate) link: Mutex<Health>,
    /// How far our clock was ahead of the date on the latest live message, if notably.
    clock_lead: Mutex<Option<Duration>>,
    sends: Semaphore,
    /// The platform asked us to send nothing, anywhere, before this.
    paused_until: Mutex<Instant>,
    /// When the current second began, and the cosmetic requests made in it.
    adorned: Mutex<(Instant, u32)>,
    /// Until when no preview may change in each group, whoever's it is.
    resting_groups: Mutex<HashMap<Id, Instant>>,
}

impl Platform {
    pub(crate) fn new(chat: Arc<dyn Chat>) -> Self {
        Self {
            capabilities: chat.capabilities(),
            chat,
            link: Mutex::new(Health::Connecting),
            clock_lead: Mutex::default(),
            sends: Semaphore::new(SENDS_IN_FLIGHT),
            paused_until: Mutex::new(Instant::now()),
            adorned: Mutex::new((Instant::now(), 0)),
            resting_groups: Mutex::default(),
        }
    }

    pub(crate) fn clock_lead(&self) -> Option<Duration> {
        *self.clock_lead.lock()
    }

    /// Notes the age of a live message by our clock. Returns whether that newly shows it to be ahead.
    pub(crate) fn note_live_age(&self, age: Duration) -> bool {
        let lead = (age > MAX_TRANSIT).then_some(age);
        std::mem::replace(&mut *self.clock_lead.lock(), lead).is_none() && lead.is_some()
    }

    /// None if there is nothing to show, or the renderer panicked on this text.
    pub(crate) fn render(&self, markdown: &str) -> Option<Vec<String>> {
        let parts = catch_unwind(AssertUnwindSafe(|| self.chat.render(markdown)));
        parts.ok().filter(|parts| !parts.is_empty())
    }

    /// Waits until one more send may go out.
    pub(crate) async fn clearance(&self) -> Clearance<'_> {
        let permit = self.sends.acquire().await.ok();
        while let Some(until) = self.pause() {
            sleep_until(until).await;
        }
        permit
    }

    fn pause(&self) -> Option<Instant> {
        Some(*self.paused_until.lock()).filter(|until| *until > Instant::now())
    }

    pub(crate) async fn send(&self, outgoing: Outgoing<'_>, clearance: Clearance<'_>) -> Sent {
        let limit = if outgoing.file.is_some() { UPLOAD_TIMEOUT } else { SEND_TIMEOUT };
        self.request(self.chat.send(outgoing), limit, clearance).await
    }

    pub(crate) async fn edit(
        &self,
        place: &Place,
        id: &Id,
        text: &str,
        clearance: Clearance<'_>,
    ) -> Sent {
        self.request(self.chat.edit(place, id, text), SEND_TIMEOUT, clearance).await
    }

    pub(crate) async fn delete(&self, place: &Place, id: &Id) -> Sent {
        self.request(self.chat.delete(place, id), SEND_TIMEOUT, self.clearance().await).await
    }

    pub(crate) async fn dismiss(&self, place: &Place, id: &Id) {
        _ = timeout(SEND_TIMEOUT, self.chat.dismiss(place, id)).await;
    }

    async fn request(
        &self,
        request: impl Future<Output = Sent>,
        limit: Duration,
        clearance: Clearance<'_>,
    ) -> Sent {
        let mut request = pin!(timeout(limit, request));
        let prompt = timeout(SLOW_SEND, &mut request).await;
        drop(clearance);
        let sent = match prompt {
            Ok(sent) => sent,
            Err(_) => request.await,
        };
        match sent {
            Ok(Sent::Wait { time, everywhere }) => {
                let time = time.min(MAX_WAIT);
                if everywhere {
                    let mut paused_until = self.paused_until.lock();
                    *paused_until = (Instant::now() + time).max(*paused_until);
                }
                Sent::Wait { time, everywhere }
            }
            Ok(sent) => sent,
            Err(_) => Sent::Maybe(format!("no response in {}", HumanDuration(limit))),
        }
    }

    /// Shows typing until dropped, but not while the turn waits for an approval.
    pub(crate) async fn keep_typing(&self, place: &Place, control: &Control) -> Infallible {
        sleep(TYPING_AFTER).await;
        loop {
            let renewal = Instant::now() + self.capabilities.typing_every;
            if !control.is_paused() && self.take_cosmetic(self.capabilities.cosmetic_per_second) {
                // A request that hangs gives way to the next.
                _ = timeout(self.capabilities.typing_every, self.chat.typing(place)).await;
            }
            _ = timeout_at(renewal, control.retype.notified()).await;
        }
    }

    /// Whether the preview of `message`'s turn may change now. Asking costs nothing.
    pub(crate) fn may_preview(&self, message: &Message) -> bool {
        let resting = self.resting_groups.lock().get(&message.place.chat).copied();
        resting.is_none_or(|until| until <= Instant::now())
            && self.has_cosmetic_left(self.previews_per_second())
    }

    /// Counts a change that [`Self::may_preview`] has just allowed.
    pub(crate) fn count_preview(&self, message: &Message) {
        self.take_cosmetic(self.previews_per_second());
        if !message.is_dm {
            let (mut resting, now) = (self.resting_groups.lock(), Instant::now());
            resting.retain(|_, until| now < *until);
            resting.insert(message.place.chat.clone(), now + self.capabilities.edit_every(false));
        }
    }

    /// Previews leave a quarter of the cosmetic requests to typing.
    fn previews_per_second(&self) -> u32 {
        self.capabilities.cosmetic_per_second / 4 * 3
    }

    fn has_cosmetic_left(&self, most: u32) -> bool {
        if self.pause().is_some() || self.sends.available_permits() == 0 {
            return false;
        }
        let (second, requests) = &mut *self.adorned.lock();
        if second.elapsed() >= Duration::from_secs(1) {
            (*second, *requests) = (Instant::now(), 0);
        }
        *requests < most
    }

    fn take_cosmetic(&self, most: u32) -> bool {
        let may = self.has_cosmetic_left(most);
        self.adorned.lock().1 += u32::from(may);
        may
    }
}

/// Stands in for the platform of an `/mcp` client's session, which has no chat to say anything in.
pub(crate) struct NoChat;

const NO_CHAT: &str = "this session has no chat";

#[async_trait]
impl Chat for NoChat {
    fn render(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    async fn send(&self, _: Outgoing<'_>) -> Sent {
        Sent::Never(NO_CHAT.into())
    }

    async fn edit(&self, _: &Place, _: &Id, _: &str) -> Sent {
        Sent::Never(NO_CHAT.into())
    }

    async fn delete(&self, _: &Place, _: &Id) -> Sent {
        Sent::Never(NO_CHAT.into())
    }

    async fn download(&self, _: &Attachment, _: usize) -> Result<Vec<u8>, String> {
        Err(NO_CHAT.into())
    }

    async fn typing(&self, _: &Place) {}

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }
}
