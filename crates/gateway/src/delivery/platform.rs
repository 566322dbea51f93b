//! The one path to a chat platform, paced so that a crowd cannot earn the bot a ban.
//!
//! What has to arrive waits for a [`SendPermit`]. Typing and previews are *cosmetic*: they wait for
//! nothing, and are skipped once their share is used, or while sends are waiting.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::chat_queues::ChatQueues;
use super::pace::{ChatLimits, Load, Pace};
use super::send_result::SendResult;
use super::unasked_pace::UnaskedPace;
use crate::ports::{Capabilities, Chat, HistoryQuery, Outgoing, Sent};
use crate::types::{Attachment, Health, Id, Line, Membership, Place, ReplyTo, VoiceNote};
use crate::util::backoff::Backoff;
use crate::util::cooldowns::Cooldowns;
use crate::util::text::HumanDuration;

/// How often, and for how long, a request that nobody waits for looks for a lull in its chat.
const LULL_CHECK: Duration = Duration::from_millis(500);
const MAX_LULL_WAIT: Duration = Duration::from_mins(2);
/// Further sends wait for a permit.
const SENDS_IN_FLIGHT: usize = 32;
/// A send that takes longer gives up its permit, so that a stuck chat holds up no other.
const SLOW_SEND: Duration = Duration::from_secs(2);
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
const UPLOAD_TIMEOUT: Duration = Duration::from_mins(2);
/// For what a turn can go without: a group's lines, a first post, a thread of its own.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const ROLES_RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
/// A longer wait that a platform asks for is cut to this.
const MAX_WAIT: Duration = Duration::from_hours(24);
/// People notice a longer one, so the log says why the bot is silent.
const NOTABLE_WAIT: Duration = Duration::from_secs(10);
/// A live message can be this old without any clock being wrong.
const MAX_TRANSIT: Duration = Duration::from_mins(1);

pub(crate) struct Platform {
    chat: Arc<dyn Chat>,
    pub(crate) capabilities: Capabilities,
    pub(crate) health: Mutex<Health>,
    /// How far our clock was ahead of the date on the latest live message, if notably.
    clock_lead: Mutex<Option<Duration>>,
    sends: Semaphore,
    pace: Pace,
    unasked: UnaskedPace,
    cosmetics: Mutex<Cosmetics>,
    pub(super) voice_queues: ChatQueues,
}

struct Cosmetics {
    /// When the current second began, and the cosmetic requests made in it.
    second_began: Instant,
    requests: u32,
    /// The chats in which a preview has just changed. No other there may change yet.
    previewed: Cooldowns<Id>,
    /// Where typing shows, for whichever turn.
    typing: Cooldowns<Place>,
}

/// Leave for one request to go out.
pub(super) struct SendPermit<'a> {
    _in_flight: Option<SemaphorePermit<'a>>,
}

impl Platform {
    pub(super) fn new(chat: Arc<dyn Chat>) -> Self {
        let capabilities = chat.capabilities();
        Self {
            capabilities,
            chat,
            health: Mutex::new(Health::Connecting),
            clock_lead: Mutex::default(),
            sends: Semaphore::new(SENDS_IN_FLIGHT),
            pace: Pace::new(&capabilities),
            unasked: UnaskedPace::new(),
            voice_queues: ChatQueues::default(),
            cosmetics: Mutex::new(Cosmetics {
                second_began: Instant::now(),
                requests: 0,
                previewed: Cooldowns::default(),
                typing: Cooldowns::default(),
            }),
        }
    }

    pub(crate) fn clock_lead(&self) -> Option<Duration> {
        *self.clock_lead.lock()
    }

    /// Notes the age of a live message by our clock. Returns whether that newly shows the clock to
    /// be ahead.
    pub(crate) fn note_live_age(&self, age: Duration) -> bool {
        let mut lead = self.clock_lead.lock();
        let was_ahead = lead.is_some();
        *lead = if age > MAX_TRANSIT { Some(age) } else { None };
        lead.is_some() && !was_ahead
    }

    /// None if there is nothing to show, or the renderer panicked on this text.
    pub(crate) fn render(&self, markdown: &str) -> Option<Vec<String>> {
        let parts = catch_unwind(AssertUnwindSafe(|| self.chat.render(markdown)));
        parts.ok().filter(|parts| !parts.is_empty())
    }

    pub(crate) async fn download(
        &self,
        attachment: &Attachment,
        max_bytes: usize,
    ) -> Result<Vec<u8>, String> {
        self.chat.download(attachment, max_bytes).await
    }

    /// Asks until there is an answer, or `patience` has passed. Nobody waits for it, so each try is
    /// paced as an unasked post is.
    pub(crate) async fn roles(
        &self,
        guild: &Id,
        user: &Id,
        patience: Duration,
    ) -> Result<Vec<Id>, String> {
        let mut cause = format!("no response in {}", HumanDuration(patience));
        let mut backoff = ROLES_RETRY;
        let asking = async {
            loop {
                let can_ask = async { drop(self.permit_beside_chats().await) };
                self.unasked
                    .wait(guild, Duration::ZERO, self.capabilities.unasked_gap, can_ask)
                    .await;
                match timeout(SEND_TIMEOUT, self.chat.roles(guild, user)).await {
                    Ok(Ok(roles)) => return roles,
                    Ok(Err(why)) => cause = why,
                    Err(_) => {}
                }
                sleep(backoff.next_wait()).await;
            }
        };
        let roles = timeout(patience, asking).await;
        roles.map_err(|_| cause)
    }

    /// Asks once, for a person who waits.
    pub(crate) async fn roles_now(&self, guild: &Id, user: &Id) -> Result<Vec<Id>, String> {
        self.ask_once(self.chat.roles(guild, user)).await
    }

    pub(crate) async fn history(
        &self,
        place: &Place,
        query: HistoryQuery<'_>,
    ) -> Result<Vec<(Line, Membership)>, String> {
        self.ask_once(self.chat.history(place, query)).await
    }

    pub(crate) async fn first_post(
        &self,
        thread: &Place,
    ) -> Result<Option<(Line, Membership)>, String> {
        self.ask_once(self.chat.first_post(thread)).await
    }

    pub(crate) async fn open_thread(
        &self,
        place: &Place,
        message: &Id,
        title: &str,
    ) -> Result<Option<Id>, String> {
        self.ask_once(self.chat.open_thread(place, message, title)).await
    }

    pub(crate) fn locate(&self, place: &Place) -> Membership {
        self.chat.locate(place)
    }

    pub(super) fn answers_privately(&self, message: &ReplyTo) -> bool {
        self.chat.answers_privately(message)
    }

    async fn ask_once<T>(
        &self,
        request: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        let asking = async {
            drop(self.permit_beside_chats().await);
            request.await
        };
        let response = timeout(LOOKUP_TIMEOUT, asking).await;
        response
            .unwrap_or_else(|_| Err(format!("no response in {}", HumanDuration(LOOKUP_TIMEOUT))))
    }

    /// Waits until the platform's limits have room for a post or an edit in this place.
    pub(super) async fn pace(&self, place: &Place, load: Load) {
        self.pace.wait(Some((&place.chat, self.chat.rates_in(place))), load).await;
    }

    /// Waits until one more request may go out. It has been paced, or is about to be.
    pub(super) async fn permit(&self) -> SendPermit<'_> {
        let in_flight = self.sends.acquire().await.ok();
        self.pace.until_unpaused().await;
        SendPermit { _in_flight: in_flight }
    }

    pub(super) async fn paced_permit(&self, place: &Place, load: Load) -> SendPermit<'_> {
        self.pace(place, load).await;
        self.permit().await
    }

    /// For a request that nobody waits for. It lets the chat's other posts go first, for a while, and
    /// gives `None` if `is_too_late` comes to hold before that.
    pub(super) async fn unhurried_permit(
        &self,
        place: &Place,
        is_too_late: impl Fn() -> bool,
    ) -> Option<SendPermit<'_>> {
        let until = Instant::now() + MAX_LULL_WAIT;
        while Instant::now() < until
            && !self.pace.has_spare_room(Some((&place.chat, self.chat.rates_in(place))))
        {
            if is_too_late() {
                return None;
            }
            sleep(LULL_CHECK).await;
        }
        Some(self.paced_permit(place, Load::Bulk).await)
    }

    /// For a request that posts nothing, and so counts only towards the limit over all chats.
    async fn permit_beside_chats(&self) -> SendPermit<'_> {
        self.pace.wait(None, Load::Short).await;
        self.permit().await
    }

    /// Waits until a post that nobody has asked for may be paced as any other.
    pub(super) async fn pace_unasked(&self, place: &Place) {
        let gap_in_chat = self.chat.unasked_gap(place);
        // The line stands still during a pause, or its posts would all go out at the end of it.
        let can_send = async { drop(self.permit().await) };
        self.unasked.wait(&place.chat, gap_in_chat, self.capabilities.unasked_gap, can_send).await;
    }

    pub(super) async fn send(&self, outgoing: Outgoing<'_>, permit: SendPermit<'_>) -> SendResult {
        let limit = if outgoing.file.is_some() { UPLOAD_TIMEOUT } else { SEND_TIMEOUT };
        // A message from the bot clears its typing.
        self.cosmetics.lock().typing.end(outgoing.place);
        self.request(outgoing.place, self.chat.send(outgoing), limit, permit).await
    }

    pub(super) async fn send_voice(
        &self,
        place: &Place,
        note: &VoiceNote,
        nonce: &str,
    ) -> SendResult {
        let permit = self.paced_permit(place, Load::Bulk).await;
        self.request(place, self.chat.send_voice(place, note, nonce), UPLOAD_TIMEOUT, permit).await
    }

    pub(super) async fn edit(
        &self,
        place: &Place,
        id: &Id,
        text: &str,
        permit: SendPermit<'_>,
    ) -> SendResult {
        self.request(place, self.chat.edit(place, id, text), SEND_TIMEOUT, permit).await
    }

    pub(super) async fn delete(&self, place: &Place, id: &Id) -> SendResult {
        let permit = self.permit_beside_chats().await;
        self.request(place, self.chat.delete(place, id), SEND_TIMEOUT, permit).await
    }

    pub(super) async fn dismiss(&self, place: &Place, id: &Id) {
        _ = timeout(SEND_TIMEOUT, self.chat.dismiss(place, id)).await;
    }

    async fn request(
        &self,
        place: &Place,
        request: impl Future<Output = Sent>,
        limit: Duration,
        permit: SendPermit<'_>,
    ) -> SendResult {
        let mut request = pin!(timeout(limit, request));
        let quick = timeout(SLOW_SEND, &mut request).await;
        drop(permit);
        let response = match quick {
            Ok(response) => response,
            Err(_) => request.await,
        };
        let mut sent = response
            .unwrap_or_else(|_| Sent::Maybe(format!("no response in {}", HumanDuration(limit))));
        if let Sent::Wait { time, everywhere } = &mut sent {
            *time = MAX_WAIT.min(*time);
            self.pace.note_wait(*time, *everywhere);
            if *time >= NOTABLE_WAIT {
                warn!(%place, everywhere, "the platform asks us to wait {}", HumanDuration(*time));
            }
        }
        sent.into()
    }

    /// Shows typing once, unless it shows there already or has no room. Returns when it is due again,
    /// which is also when a request that hangs is dropped.
    pub(super) async fn typing(&self, place: &Place) -> Instant {
        let every = self.capabilities.typing_every;
        let now = Instant::now();
        if let Some(left) = self.cosmetics.lock().typing.left(place) {
            return now + left;
        }
        if self.has_cosmetic_left(self.capabilities.cosmetic_per_second, None) {
            self.count_cosmetic(None).typing.start(place.clone(), every);
            _ = timeout(every, self.chat.typing(place)).await;
        }
        now + every
    }

    /// Whether a preview in this place may change now. Asking costs nothing.
    pub(super) fn may_preview(&self, place: &Place) -> bool {
        // Previews leave a quarter of the cosmetic requests to typing.
        let per_second = (self.capabilities.cosmetic_per_second / 4 * 3).max(1);
        let must_wait = self.cosmetics.lock().previewed.left(&place.chat).is_some();
        !must_wait
            && self.has_cosmetic_left(
                per_second,
                Some((&place.chat, self.chat.preview_rates_in(place))),
            )
    }

    /// Counts one change of a preview, if [`Self::may_preview`] allows it.
    pub(super) fn preview_permit(&self, place: &Place, is_dm: bool) -> Option<SendPermit<'_>> {
        if !self.may_preview(place) {
            return None;
        }
        let mut cosmetics = self.count_cosmetic(Some(&place.chat));
        cosmetics.previewed.start(place.chat.clone(), self.capabilities.edit_every(is_dm));
        Some(SendPermit { _in_flight: None })
    }

    fn count_cosmetic(&self, chat: Option<&Id>) -> MutexGuard<'_, Cosmetics> {
        self.pace.count(chat);
        let mut cosmetics = self.cosmetics.lock();
        cosmetics.requests += 1;
        cosmetics
    }

    fn has_cosmetic_left(&self, per_second: u32, chat: Option<ChatLimits<'_>>) -> bool {
        if self.sends.available_permits() == 0 || !self.pace.has_spare_room(chat) {
            return false;
        }
        let mut cosmetics = self.cosmetics.lock();
        if cosmetics.second_began.elapsed() >= Duration::from_secs(1) {
            cosmetics.second_began = Instant::now();
            cosmetics.requests = 0;
        }
        cosmetics.requests < per_second
    }
}
