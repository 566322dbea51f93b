//! Everything that the bot posts, edits or deletes: endings, announcements, previews, requests for
//! approval, notices and voice notes.
//!
//! The layers above never send. They record what is to be said, or leave it with the session's
//! [`Delivery`], and one future for each session carries it out (`worker`). That future belongs to
//! the session and to no turn, so cancelling a turn never cancels its ending. Every request passes
//! [`Platform`], which paces it, bounds its time, and reads the platform's response.

mod approval;
mod chat_queues;
mod cleanup;
mod compose;
mod notices;
mod pace;
mod platform;
mod platforms;
mod preview;
mod send_result;
mod sender;
mod typing;
mod unasked_pace;
mod voice;
pub(crate) mod wording;
mod worker;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::policy::Approvals;
use crate::ports::MemoryStore;
use crate::runtime::{CurrentSettings, Progress, SessionLog};
use crate::types::{Id, Place, TurnId};
use crate::util::memory::MemoryBudget;
pub(crate) use approval::ApprovalRequest;
pub(crate) use compose::Composer;
pub(crate) use notices::Notices;
pub(crate) use platform::Platform;
pub(crate) use platforms::Platforms;
use preview::Preview;
pub(crate) use sender::UNASKED_PATIENCE;
pub(crate) use typing::keep_typing;
pub(crate) use voice::{MAX_VOICE_NOTES, VoiceOrder};
use worker::Worker;

/// What all sessions' deliveries have in common.
#[derive(Clone)]
pub(crate) struct DeliveryServices {
    pub(crate) platforms: Arc<Platforms>,
    pub(crate) approvals: Arc<Approvals>,
    pub(crate) settings: CurrentSettings,
    pub(crate) memory: MemoryBudget,
    pub(crate) memories: Arc<dyn MemoryStore>,
    pub(crate) voice_slots: Arc<Semaphore>,
    /// When this run of the process began.
    pub(crate) started: Instant,
}

/// The way to give one session's delivery work. No method waits for a platform.
pub(crate) struct Delivery {
    log: Arc<SessionLog>,
    services: DeliveryServices,
    /// Once this is cancelled nothing is tried again, and only first attempts still go out.
    halt: CancellationToken,
    inbox: Mutex<Inbox>,
    on_work: Notify,
    /// Notified when an attempt at the outbox's first part has ended.
    pub(crate) on_attempt: Notify,
    /// False from the moment that work is given until the worker finds none left.
    is_idle: watch::Sender<bool>,
    /// True while the session waits for its last deliveries, to be erased after them.
    is_erasure_due: AtomicBool,
}

/// The work that is not in the session's state. The worker empties it whenever it is polled.
#[derive(Default)]
struct Inbox {
    preview: Option<Preview>,
    approval_requests: Vec<ApprovalRequest>,
    dismissals: Vec<(Place, Id)>,
    voice: Option<VoiceOrder>,
    cancel_voice: bool,
    cancel_sending: bool,
}

impl Delivery {
    pub(crate) fn new(
        log: Arc<SessionLog>,
        services: DeliveryServices,
        halt: CancellationToken,
    ) -> Self {
        Self {
            log,
            services,
            halt,
            inbox: Mutex::default(),
            on_work: Notify::new(),
            on_attempt: Notify::new(),
            is_idle: watch::Sender::new(true),
            is_erasure_due: AtomicBool::new(false),
        }
    }

    /// Delivers for as long as it is polled.
    pub(crate) async fn run(&self) -> Infallible {
        Worker::new(self).run().await
    }

    pub(crate) async fn idle(&self) {
        _ = self.is_idle.subscribe().wait_for(|is_idle| *is_idle).await;
    }

    pub(crate) fn platform(&self, place: &Place) -> &Arc<Platform> {
        self.services.platforms.of(place)
    }

    pub(crate) fn composer<'a>(&'a self, place: &'a Place) -> Composer<'a> {
        let DeliveryServices { settings, memory, .. } = &self.services;
        Composer { log: &self.log, place, platform: self.platform(place), settings, memory }
    }

    /// Has the worker look at the state again, for parts to send and messages to delete.
    pub(crate) fn wake(&self) {
        self.is_idle.send_replace(false);
        self.on_work.notify_one();
    }

    /// Posts one line that ends no turn, through the outbox.
    pub(crate) fn announce(&self, place: &Place, line: &str) {
        self.composer(place).announce(line);
        self.wake();
    }

    /// Shows the turn's progress in a message of its own, until the turn ends.
    pub(crate) fn enable_preview(&self, turn: TurnId, progress: Arc<Progress>) {
        self.inbox.lock().preview = self.log.open_turn(turn).map(|it| Preview::new(&it, progress));
        self.wake();
    }

    pub(crate) fn ask_for_approval(&self, request: ApprovalRequest) {
        self.inbox.lock().approval_requests.push(request);
        self.wake();
    }

    /// Tells the platform that this message will get no answer of its own.
    pub(crate) fn dismiss(&self, place: Place, message: Id) {
        self.inbox.lock().dismissals.push((place, message));
        self.wake();
    }

    /// Has a voice note follow that turn's ending, in place of any that has yet to begin.
    pub(crate) fn speak(&self, order: VoiceOrder) {
        self.inbox.lock().voice = Some(order);
        self.wake();
    }

    pub(crate) fn cancel_voice(&self) {
        let mut inbox = self.inbox.lock();
        (inbox.voice, inbox.cancel_voice) = (None, true);
        self.wake();
    }

    /// Until `cancel_sending`, no message waits for a lull to be taken down.
    pub(crate) fn expect_erasure(&self) {
        self.is_erasure_due.store(true, Ordering::Relaxed);
    }

    fn is_erasure_due(&self) -> bool {
        self.is_erasure_due.load(Ordering::Relaxed)
    }

    /// Drops the send that is under way without recording its end, as the outbox is being erased.
    pub(crate) fn cancel_sending(&self) {
        self.is_erasure_due.store(false, Ordering::Relaxed);
        self.inbox.lock().cancel_sending = true;
        self.wake();
    }
}
