//! The time of day. Waits and deadlines use tokio's clock instead.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

/// A clock that is set back by more than this was wrong. After a smaller step, what was done at the
/// times that it passes again is not done again.
pub(crate) const MAX_CLOCK_STEP: Duration = Duration::from_hours(24);

#[derive(Clone, Debug)]
pub enum Clock {
    System,
    /// Follows tokio's clock from a known moment, so that tests can pause it. Changing that moment
    /// makes it jump.
    Anchored(Arc<Mutex<Timestamp>>, Instant),
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Anchored(then, anchor) => *then.lock() + anchor.elapsed(),
        }
    }

    pub(crate) fn ago(&self, time: Duration) -> Timestamp {
        self.now().checked_sub(time).unwrap_or(Timestamp::MIN)
    }

    /// Zero for a moment in the future, which a clock that was set back can produce.
    pub(crate) fn since(&self, then: Timestamp) -> Duration {
        between(then, self.now())
    }
}

pub(crate) fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}
