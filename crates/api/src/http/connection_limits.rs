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

const MAX_UNAUTHENTICATED: usize = 512;
/// Enough for the 1024 calls and 256 sessions that a client may have, with room to cancel them.
pub(super) const MAX_CLIENT_CONNECTIONS: usize = 1536;
/// How long a connection may stay unauthenticated while others wait to come in.
const UNAUTHENTICATED_GRACE: Duration = Duration::from_secs(1);

pub(super) struct UnauthenticatedPool {
    permits: Arc<Semaphore>,
    /// True while a new connection waits for a permit.
    has_waiter: watch::Sender<bool>,
}

/// One connection's permit. Each of the connection's requests carries a clone.
#[derive(Clone)]
pub(super) struct ConnectionPermit(Arc<Mutex<OwnedSemaphorePermit>>);

impl UnauthenticatedPool {
    pub(super) fn new() -> Self {
        Self {
            permits: Arc::new(Semaphore::new(MAX_UNAUTHENTICATED)),
            has_waiter: watch::Sender::new(false),
        }
    }

    pub(super) async fn enter(&self) -> Result<ConnectionPermit, AcquireError> {
        self.has_waiter.send_if_modified(|has_waiter| {
            *has_waiter = self.permits.available_permits() == 0;
            *has_waiter
        });
        let permit = Arc::clone(&self.permits).acquire_owned().await?;
        self.has_waiter.send_if_modified(std::mem::take);
        Ok(ConnectionPermit(Arc::new(permit.into())))
    }

    /// Returns when the connection must be closed. It never returns once `permit` has moved.
    pub(super) async fn evicts(&self, permit: &ConnectionPermit) {
        sleep(UNAUTHENTICATED_GRACE).await;
        _ = self.has_waiter.subscribe().wait_for(|has_waiter| *has_waiter).await;
        if !permit.is_from(&self.permits) {
            pending::<()>().await;
        }
    }
}

impl ConnectionPermit {
    /// Swaps the permit for one of `permits`. Returns false if none is free.
    pub(super) fn move_to(&self, permits: &Arc<Semaphore>) -> bool {
        if self.is_from(permits) {
            return true;
        }
        let Ok(free) = Arc::clone(permits).try_acquire_owned() else { return false };
        *self.0.lock() = free;
        true
    }

    fn is_from(&self, permits: &Arc<Semaphore>) -> bool {
        Arc::ptr_eq(self.0.lock().semaphore(), permits)
    }
}
