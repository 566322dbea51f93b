//! The slots for turns that may run at once, whose number a reload can change.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct Slots {
    free: Arc<Semaphore>,
    /// Permits that exist, and how many should. Surplus ones go as their turns hand them back.
    count: Mutex<Count>,
}

struct Count {
    issued: usize,
    wanted: usize,
}

impl Slots {
    pub(crate) fn new(wanted: usize) -> Self {
        let slots =
            Self { free: Semaphore::new(0).into(), count: Count { issued: 0, wanted }.into() };
        slots.resize(wanted);
        slots
    }

    pub(crate) fn resize(&self, wanted: usize) {
        let mut count = self.count.lock();
        count.wanted = wanted.min(Semaphore::MAX_PERMITS);
        self.free.add_permits(count.wanted.saturating_sub(count.issued));
        count.issued = count.issued.max(count.wanted);
        count.issued -= self.free.forget_permits(count.issued - count.wanted);
    }

    /// First come, first served.
    pub(crate) async fn acquire(self: &Arc<Self>) -> Slot {
        Slot { permit: Arc::clone(&self.free).acquire_owned().await.ok(), slots: Arc::clone(self) }
    }
}

pub(crate) struct Slot {
    permit: Option<OwnedSemaphorePermit>,
    slots: Arc<Slots>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut count = self.slots.count.lock();
        if count.issued > count.wanted
            && let Some(surplus) = self.permit.take()
        {
            surplus.forget();
            count.issued -= 1;
        }
    }
}
