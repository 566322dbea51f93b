//! A turn's one token, its phase and its deadline.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub(crate) struct Control {
    token: CancellationToken,
    cause: OnceLock<Cause>,
    phase: Mutex<Phase>,
    began: Instant,
    timeout: Duration,
    deadline: watch::Sender<Deadline>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Interrupt,
    Stop,
    Deadline,
    Shutdown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Starting,
    /// For one of `turn.max_concurrent` slots.
    Waiting,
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

impl Control {
    pub(crate) fn new(parent: &CancellationToken, timeout: Duration) -> Self {
        let began = Instant::now();
        Self {
            token: parent.child_token(),
            cause: OnceLock::new(),
            phase: Mutex::new(Phase::Starting),
            began,
            timeout,
            deadline: watch::Sender::new(Deadline { at: began + timeout, holds: 0 }),
        }
    }

    /// The first cause is the one that counts.
    pub(crate) fn cancel(&self, cause: Cause) {
        _ = self.cause.set(cause);
        self.token.cancel();
    }

    pub(crate) fn interrupt(&self) {
        self.cancel(Cause::Interrupt);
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

    /// The last fifth of the timeout is kept for the conclusion.
    fn reserve(&self) -> Duration {
        self.timeout / 5
    }

    /// The 80% mark, after which no call starts. It never moves with the deadline.
    pub(crate) fn last_call(&self) -> Instant {
        self.began + self.timeout - self.reserve()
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
            deadline.at = deadline.at.max(Instant::now() + self.0.reserve());
        });
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starting => f.write_str("starting"),
            Self::Waiting => f.write_str("waiting for a free slot"),
            Self::Thinking => f.write_str("thinking"),
            Self::Calling(tools) => write!(f, "calling `{}`", tools.join("`, `")),
            Self::BackingOff { failed } => {
                write!(f, "about to retry after failed attempt {failed}")
            }
            Self::Concluding => f.write_str("concluding"),
        }
    }
}
