//! When a turn or a direct call has to end: its one token, and the clock that cancels it.
//!
//! The clock has two marks. After the *tool cutoff*, at 80% of `turn.timeout`, no call is taken, and at
//! the *end* the token is cancelled. Three guards bend that, each for as long as it lives:
//!
//! - a [`Pause`] stops the clock, and so moves both marks, while a person is asked something;
//! - a [`DeadlineGuard`] keeps the end off while a call runs under a timeout of its own, and then
//!   leaves the time to conclude;
//! - a [`DeferInterrupt`] makes a new message wait for a call: any message, or only one that steers.
//!
//! No guard delays a stop or a shutdown. The first cause of a cancellation is the one that counts.

use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::types::{EndReason, Limit, TurnSettings};

pub(crate) struct Deadline {
    token: CancellationToken,
    cause: OnceLock<CancelCause>,
    /// The time that is kept for the conclusion.
    reserve: Duration,
    marks: watch::Sender<Marks>,
    interrupts: Mutex<Interrupts>,
    /// Cancelled once a new message has come, even if it has to wait.
    pub(crate) interrupt_asked: CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CancelCause {
    Interrupt,
    Stop,
    Deadline,
    EpisodeTime,
    Shutdown,
}

#[derive(Clone, Copy)]
struct Marks {
    tool_cutoff: Instant,
    end: Instant,
    guards: usize,
    pauses: usize,
    /// Up to when the marks have been moved for the pauses.
    moved_until: Instant,
}

#[derive(Default)]
struct Interrupts {
    /// The calls that any new message waits for.
    for_any: usize,
    /// The calls that only a message that steers waits for.
    for_steering: usize,
    waiting: Option<Interrupt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interrupt {
    Cancel,
    /// Lets the calls that were sent finish.
    Steer,
}

impl Interrupts {
    fn deferrals(&mut self, of: Interrupt) -> &mut usize {
        match of {
            Interrupt::Cancel => &mut self.for_any,
            Interrupt::Steer => &mut self.for_steering,
        }
    }

    fn is_due(&self) -> bool {
        self.for_any == 0
            && self.waiting.is_some_and(|how| how == Interrupt::Cancel || self.for_steering == 0)
    }
}

impl Deadline {
    pub(crate) fn new(parent: &CancellationToken, limits: &TurnSettings) -> Self {
        let now = Instant::now();
        let end = now + limits.timeout;
        let reserve = limits.reserve();
        let marks =
            Marks { tool_cutoff: end - reserve, end, guards: 0, pauses: 0, moved_until: now };
        Self {
            token: parent.child_token(),
            cause: OnceLock::new(),
            reserve,
            marks: watch::Sender::new(marks),
            interrupts: Mutex::default(),
            interrupt_asked: CancellationToken::new(),
        }
    }

    pub(crate) fn cancel(&self, cause: CancelCause) {
        _ = self.cause.set(cause);
        self.token.cancel();
    }

    pub(crate) fn interrupt(&self, how: Interrupt) {
        let mut interrupts = self.interrupts.lock();
        interrupts.waiting = Some(how);
        self.interrupt_asked.cancel();
        if interrupts.is_due() {
            self.cancel(CancelCause::Interrupt);
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    /// Waits for the token, and cancels it when the time is up.
    pub(crate) async fn cancelled(&self) -> CancelCause {
        let mut changes = self.marks.subscribe();
        loop {
            let marks = *changes.borrow_and_update();
            tokio::select! {
                biased;
                // Only the parent token cancels without giving a cause.
                () = self.token.cancelled() => return *self.cause.get_or_init(|| CancelCause::Shutdown),
                _ = changes.changed() => {}
                () = sleep_until(marks.end), if marks.guards + marks.pauses == 0 => {
                    self.cancel(CancelCause::Deadline);
                }
            }
        }
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.marks.borrow().end.saturating_duration_since(Instant::now())
    }

    pub(crate) fn tool_cutoff(&self) -> Instant {
        let mut marks = *self.marks.borrow();
        marks.move_for_pause();
        marks.tool_cutoff
    }

    /// Waits for the tool cutoff, however far pauses move it.
    pub(crate) async fn until_tool_cutoff(&self) {
        let mut changes = self.marks.subscribe();
        loop {
            let marks = *changes.borrow_and_update();
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = sleep_until(marks.tool_cutoff), if marks.pauses == 0 => return,
            }
        }
    }

    pub(crate) fn is_past_tool_cutoff(&self) -> bool {
        Instant::now() >= self.tool_cutoff()
    }

    pub(crate) fn pause(&self) -> Pause<'_> {
        self.marks.send_modify(|marks| {
            marks.move_for_pause();
            marks.pauses += 1;
        });
        Pause(self)
    }

    pub(crate) fn keep_off(&self) -> DeadlineGuard<'_> {
        self.marks.send_modify(|marks| marks.guards += 1);
        DeadlineGuard(self)
    }

    /// Deferring [`Interrupt::Cancel`] defers steering too.
    pub(crate) fn defer(&self, interrupt: Interrupt) -> DeferInterrupt<'_> {
        *self.interrupts.lock().deferrals(interrupt) += 1;
        DeferInterrupt(self, interrupt)
    }
}

impl CancelCause {
    pub(crate) fn limit(self) -> Option<Limit> {
        match self {
            Self::Deadline => Some(Limit::Time),
            Self::EpisodeTime => Some(Limit::Episode(EndReason::MaxDuration)),
            Self::Interrupt | Self::Stop | Self::Shutdown => None,
        }
    }
}

impl Marks {
    fn move_for_pause(&mut self) {
        let passed = std::mem::replace(&mut self.moved_until, Instant::now()).elapsed();
        if self.pauses > 0 {
            self.end += passed;
            self.tool_cutoff += passed;
        }
    }
}

pub(crate) struct Pause<'a>(&'a Deadline);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.marks.send_modify(|marks| {
            marks.move_for_pause();
            marks.pauses -= 1;
        });
    }
}

pub(crate) struct DeadlineGuard<'a>(&'a Deadline);

impl Drop for DeadlineGuard<'_> {
    fn drop(&mut self) {
        self.0.marks.send_modify(|marks| {
            marks.move_for_pause();
            marks.guards -= 1;
            marks.end = marks.end.max(Instant::now() + self.0.reserve);
        });
    }
}

pub(crate) struct DeferInterrupt<'a>(&'a Deadline, Interrupt);

impl Drop for DeferInterrupt<'_> {
    fn drop(&mut self) {
        let mut interrupts = self.0.interrupts.lock();
        *interrupts.deferrals(self.1) -= 1;
        if interrupts.is_due() {
            self.0.cancel(CancelCause::Interrupt);
        }
    }
}
