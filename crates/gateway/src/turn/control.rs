//! A turn's one token, its phase and its deadline.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Phase;
use crate::door::Mishap;
use crate::slots::Slot;
use crate::types::{CallKey, EndReason, Limit, TurnSettings};

/// More than any platform's message holds.
const DRAFT_BYTES: usize = 16_384;

pub(crate) type Verdict = Arc<OnceCell<Result<(), Mishap>>>;

pub(crate) struct Control {
    token: CancellationToken,
    cause: OnceLock<Cause>,
    /// With when it began.
    phase: Mutex<(Phase, Instant)>,
    /// The beginning of what the model is writing.
    draft: Mutex<String>,
    /// Whether the turn is to have a preview now.
    on_show: AtomicBool,
    /// Typing has been cleared, and is due again at once.
    pub(crate) retype: Notify,
    verdicts: Mutex<HashMap<CallKey, Verdict>>,
    /// How many of its calls wait for approval, or have got it and are not yet counted.
    pub(crate) questions: watch::Sender<usize>,
    /// None before the turn has one, and from a wait for approval until it has another.
    slot: Mutex<Option<Slot>>,
    began: Instant,

    reserve: Duration,
    deadline: watch::Sender<Deadline>,
    shields: Mutex<Shields>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Interrupt,
    Stop,
    Deadline,
    EpisodeTime,
    Shutdown,
}

impl Cause {
    pub(crate) fn limit(self) -> Option<Limit> {
        match self {
            Self::Deadline => Some(Limit::Time),
            Self::EpisodeTime => Some(Limit::Episode(EndReason::MaxDuration)),
            Self::Interrupt | Self::Stop | Self::Shutdown => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Deadline {
    at: Instant,
    /// Calls with a written timeout that are under way. Their own timers bound them.
    holds: usize,
    /// The 80% mark, after which no call starts. Only a wait for approval moves it.
    last_call: Instant,
    /// Waits for approval that are under way, and since when there have been any.
    pauses: usize,
    paused_at: Instant,
}

impl Deadline {
    fn catch_up_with_pause(&mut self) {
        let paused_for = std::mem::replace(&mut self.paused_at, Instant::now()).elapsed();
        if self.pauses > 0 {
            self.at += paused_for;
            self.last_call += paused_for;
        }
    }
}

#[derive(Default)]
struct Shields {
    /// Calls under way that are marked `interruptible: false`.
    up: usize,
    interrupt_waits: bool,
}

impl Control {
    pub(crate) fn new(parent: &CancellationToken, limits: &TurnSettings) -> Self {
        let (began, timeout, reserve) = (Instant::now(), limits.timeout, limits.reserve());
        Self {
            token: parent.child_token(),
            cause: OnceLock::new(),
            phase: Mutex::new((Phase::Starting, began)),
            draft: Mutex::default(),
            on_show: AtomicBool::new(false),
            retype: Notify::new(),
            verdicts: Mutex::default(),
            questions: watch::Sender::new(0),
            slot: Mutex::default(),
            began,

            reserve,
            shields: Mutex::default(),
            deadline: watch::Sender::new(Deadline {
                at: began + timeout,
                holds: 0,
                last_call: began + timeout - reserve,
                pauses: 0,
                paused_at: began,
            }),
        }
    }

    /// The first cause is the one that counts.
    pub(crate) fn cancel(&self, cause: Cause) {
        _ = self.cause.set(cause);
        self.token.cancel();
    }

    pub(crate) fn interrupt(&self) {
        let mut shields = self.shields.lock();
        shields.interrupt_waits = true;
        if shields.up == 0 {
            self.cancel(Cause::Interrupt);
        }
    }

    /// An interrupt waits for as long as the guard lives; nothing else does.
    pub(crate) fn defer_interrupts(&self) -> Shield<'_> {
        self.shields.lock().up += 1;
        Shield(self)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    /// Waits for the token, and cancels it at the deadline.
    pub(crate) async fn cancelled(&self) -> Cause {
        let mut changes = self.deadline.subscribe();
        loop {
            let deadline = *changes.borrow_and_update();
            tokio::select! {
                biased;
                // Only the parent token cancels without giving a cause.
                () = self.token.cancelled() => return *self.cause.get_or_init(|| Cause::Shutdown),
                _ = changes.changed() => {}
                () = sleep_until(deadline.at), if deadline.holds + deadline.pauses == 0 => {
                    self.cancel(Cause::Deadline);
                }
            }
        }
    }

    pub(crate) fn enter(&self, phase: Phase) {
        if !matches!(phase, Phase::Calling(_)) {
            self.draft.lock().clear();
        }
        *self.phase.lock() = (phase, Instant::now());
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase_and_age().0
    }

    pub(crate) fn phase_and_age(&self) -> (Phase, Duration) {
        let (phase, since) = self.phase.lock().clone();
        (if self.is_paused() { Phase::AwaitingApproval } else { phase }, since.elapsed())
    }

    pub(super) fn add_to_draft(&self, text: &str) {
        let mut draft = self.draft.lock();
        if draft.len() < DRAFT_BYTES {
            draft.push_str(&text[..text.floor_char_boundary(DRAFT_BYTES)]);
        }
    }

    pub(crate) fn draft(&self) -> String {
        self.draft.lock().clone()
    }

    pub(super) fn begin_show(&self) {
        self.on_show.store(true, Ordering::Relaxed);
    }

    pub(crate) fn end_show(&self) {
        self.on_show.store(false, Ordering::Relaxed);
    }

    pub(crate) fn is_on_show(&self) -> bool {
        self.on_show.load(Ordering::Relaxed)
    }

    /// Where this turn keeps the answer to a request for approval.
    pub(crate) fn verdict_on(&self, call: &CallKey) -> Verdict {
        Arc::clone(self.verdicts.lock().entry(call.clone()).or_default())
    }

    /// An approval is good for one send. False if this one has been used.
    pub(crate) fn spend(&self, call: &CallKey, verdict: &Verdict) -> bool {
        let mut verdicts = self.verdicts.lock();
        let unspent = verdicts.get(call).is_some_and(|kept| Arc::ptr_eq(kept, verdict));
        unspent && verdicts.remove(call).is_some()
    }

    pub(crate) fn has_verdict_on(&self, call: &CallKey) -> bool {
        self.verdicts.lock().contains_key(call)
    }

    pub(super) fn keep_slot(&self, slot: Slot) {
        *self.slot.lock() = Some(slot);
    }

    pub(super) fn has_slot(&self) -> bool {
        self.slot.lock().is_some()
    }

    /// Others keep the control for longer than the turn works.
    pub(super) fn release_slot_on_drop(&self) -> SlotRelease<'_> {
        SlotRelease(self)
    }

    /// Stops the turn's clock, and its typing, while the guard lives. Its slot goes to the next turn.
    pub(crate) fn pause(&self) -> Pause<'_> {
        self.slot.lock().take();
        self.deadline.send_modify(|deadline| {
            deadline.catch_up_with_pause();
            deadline.pauses += 1;
        });
        Pause(self)
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.deadline.borrow().pauses > 0
    }

    pub(crate) fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.deadline.borrow().at.saturating_duration_since(Instant::now())
    }

    pub(crate) fn last_call(&self) -> Instant {
        let mut deadline = *self.deadline.borrow();
        deadline.catch_up_with_pause();
        deadline.last_call
    }

    pub(crate) fn is_past_last_call(&self) -> bool {
        Instant::now() >= self.last_call()
    }

    /// Keeps the deadline off while the guard lives, and then leaves time to conclude.
    pub(crate) fn hold_deadline(&self) -> Hold<'_> {
        self.deadline.send_modify(|deadline| deadline.holds += 1);
        Hold(self)
    }
}

pub(super) struct SlotRelease<'a>(&'a Control);

impl Drop for SlotRelease<'_> {
    fn drop(&mut self) {
        self.0.slot.lock().take();
    }
}

pub(crate) struct Hold<'a>(&'a Control);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.deadline.send_modify(|deadline| {
            deadline.catch_up_with_pause();
            deadline.holds -= 1;
            deadline.at = deadline.at.max(Instant::now() + self.0.reserve);
        });
    }
}

pub(crate) struct Pause<'a>(&'a Control);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.deadline.send_modify(|deadline| {
            deadline.catch_up_with_pause();
            deadline.pauses -= 1;
        });
        self.0.phase.lock().1 = Instant::now();
        self.0.retype.notify_one();
    }
}

pub(crate) struct Shield<'a>(&'a Control);

impl Drop for Shield<'_> {
    fn drop(&mut self) {
        let mut shields = self.0.shields.lock();
        shields.up -= 1;
        if shields.up == 0 && shields.interrupt_waits {
            self.0.cancel(Cause::Interrupt);
        }
    }
}
