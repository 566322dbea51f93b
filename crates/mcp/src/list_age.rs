//! When a server's list of tools has grown old. A remote server can be replaced without our connection
//! noticing, and a stateless one has no way to announce that.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// For a remote server that names no `ttlMs`.
const DEFAULT_LIFE: Duration = Duration::from_mins(1);
/// A list lasts at least this many times as long as it took, whatever its `ttlMs`. Many servers say 0.
const MIN_LIFE_PER_LISTING: u32 = 50;
const MAX_LIFE: Duration = Duration::from_hours(24);

pub(crate) struct ListAge {
    is_remote: bool,
    old_at: Mutex<Option<Instant>>,
}

impl ListAge {
    pub(crate) fn new(is_remote: bool) -> Self {
        Self { is_remote, old_at: Mutex::default() }
    }

    /// After a listing, whether or not it worked.
    pub(crate) fn renew(&self, ttl: Option<Duration>, took: Duration) {
        let life = ttl.unwrap_or(DEFAULT_LIFE).max(took * MIN_LIFE_PER_LISTING).min(MAX_LIFE);
        *self.old_at.lock() = self.is_remote.then(|| Instant::now() + life);
    }

    /// True once for each list that has grown old.
    pub(crate) fn take_if_old(&self) -> bool {
        self.old_at.lock().take_if(|at| *at <= Instant::now()).is_some()
    }
}
