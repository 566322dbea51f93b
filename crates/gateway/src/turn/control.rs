//! A turn's one token, its phase and its deadline.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::budget::Reason;
use crate::event::Limit;
use crate::settings::TurnSettings;

pub(crate) struct Control {
    token: CancellationToken,
    cause: OnceLock<Cause>,
    phase: Mutex<Phase>,
    began: Instant,
    /// The 80% mark, after which no call starts. It never moves with the deadline.
    last_call: Instant,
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
            Self::EpisodeTime => Some(Limit::Episode(Reason::MaxDuration)),
            Self::Interrupt | Self::Stop | Self::Shutdown => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Starting,
    /// For one of `turn.max_concurrent` slots.
    Waiting,
    Summarising,
    Thinking,
    Calling(Vec<String>),
    BackingOff {
        failed: usize,
    },
    Concluding,
}

#[derive(Clone, Copy)]
struct Deadline {
    at: Instant,
    /// Calls with a written timeout that are under way. Their own timers bound them.
    holds: usize,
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
            phase: Mutex::new(Phase::Starting),
            began,
            last_call: began + timeout - reserve,
            reserve,
            shields: Mutex::default(),
            deadline: watch::Sender::new(Deadline { at: began + timeout, holds: 0 }),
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
                () = sleep_until(deadline.at), if deadline.holds == 0 => self.cancel(Cause::Deadline),
            }
        }
    }

    pub(crate) fn enter(&self, phase: Phase) {
        *self.phase.lock() = phase;
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase.lock().clone()
    }

    pub(crate) fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.deadline.borrow().at.saturating_duration_since(Instant::now())
    }

    pub(crate) fn last_call(&self) -> Instant {
        self.last_call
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

pub(crate) struct Hold<'a>(&'a Control);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.deadline.send_modify(|deadline| {
            deadline.holds -= 1;
            deadline.at = deadline.at.max(Instant::now() + self.0.reserve);
        });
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

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starting => f.write_str("starting"),
            Self::Waiting => f.write_str("waiting for a free slot"),
            Self::Summarising => f.write_str("summarising the conversation"),
            Self::Thinking => f.write_str("thinking"),
            Self::Calling(tools) => write!(f, "calling `{}`", tools.join("`, `")),
            Self::BackingOff { failed } => {
                write!(f, "about to retry after failed attempt {failed}")
            }
            Self::Concluding => f.write_str("concluding"),
        }
    }
}
