//! Limits on open connections, so that neither strangers nor one client can shut out the others,
//! or `/healthz`.
//!
//! A connection holds exactly one permit at any time. It begins with one from the pool of
//! unauthenticated connections, and swaps that for one of its client's when it shows a token. Only
//! a connection that is still in the pool is ever evicted, and only while another waits to enter.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::sleep;

const LOBBY_SEATS: usize = 512;
/// Enough for the 1024 calls and 256 sessions that a client may have, with room left to cancel them.
pub(super) const CLIENT_SEATS: usize = 1536;
/// How long a connection may stay unauthenticated while others wait to come in.
const STAY: Duration = Duration::from_secs(1);

pub(super) struct Lobby {
    seats: Arc<Semaphore>,
    /// True while a new connection waits for a permit.
    crowded: watch::Sender<bool>,
}

/// One connection's permit. Each of the connection's requests carries a clone.
#[derive(Clone)]
pub(super) struct Seat(Arc<Mutex<OwnedSemaphorePermit>>);

impl Lobby {
    pub(super) fn new() -> Self {
        Self { seats: Arc::new(Semaphore::new(LOBBY_SEATS)), crowded: watch::Sender::new(false) }
    }

    pub(super) async fn enter(&self) -> Result<Seat, AcquireError> {
        self.crowded.send_if_modified(|crowded| {
            *crowded = self.seats.available_permits() == 0;
            *crowded
        });
        let permit = Arc::clone(&self.seats).acquire_owned().await?;
        self.crowded.send_if_modified(std::mem::take);
        Ok(Seat(Arc::new(permit.into())))
    }

    /// Returns when the connection must be closed. It never returns once `seat` has moved.
    pub(super) async fn evicts(&self, seat: &Seat) {
        sleep(STAY).await;
        _ = self.crowded.subscribe().wait_for(|crowded| *crowded).await;
        if !seat.is_among(&self.seats) {
            pending::<()>().await;
        }
    }
}

impl Seat {
    /// Swaps the permit for one of `seats`. Returns false if none is free.
    pub(super) fn move_to(&self, seats: &Arc<Semaphore>) -> bool {
        if self.is_among(seats) {
            return true;
        }
        let Ok(free) = Arc::clone(seats).try_acquire_owned() else { return false };
        *self.0.lock() = free;
        true
    }

    fn is_among(&self, seats: &Arc<Semaphore>) -> bool {
        Arc::ptr_eq(self.0.lock().semaphore(), seats)
    }
}
