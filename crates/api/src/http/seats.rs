//! Room for connections. Each begins in the lobby, and moves to its client's own seats once it has
//! shown a token. So neither strangers nor one client can shut out the others, or `/healthz`.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::sleep;

const LOBBY_SEATS: usize = 512;
/// For the 1024 calls and 256 sessions that a client may have, with room left to cancel them.
pub(super) const CLIENT_SEATS: usize = 1536;
/// How long a connection may stay in the lobby while others wait to come in.
const STAY: Duration = Duration::from_secs(1);

pub(super) struct Lobby {
    seats: Arc<Semaphore>,
    crowded: watch::Sender<bool>,
}

/// One connection's place. It comes with each request.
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

    /// Returns when `seat` must be given up; never, once it has moved.
    pub(super) async fn overstayed(&self, seat: &Seat) {
        sleep(STAY).await;
        _ = self.crowded.subscribe().wait_for(|crowded| *crowded).await;
        if !seat.is_among(&self.seats) {
            pending::<()>().await;
        }
    }
}

impl Seat {
    /// False if all of `seats` are taken.
    pub(super) fn move_to(&self, seats: &Arc<Semaphore>) -> bool {
        self.is_among(seats)
            || Arc::clone(seats).try_acquire_owned().map(|free| *self.0.lock() = free).is_ok()
    }

    fn is_among(&self, seats: &Arc<Semaphore>) -> bool {
        Arc::ptr_eq(self.0.lock().semaphore(), seats)
    }
}
