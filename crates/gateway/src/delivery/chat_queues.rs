//! One queue for each chat, which takes memory only while somebody is in it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Mutex as Queue, OwnedMutexGuard};

use crate::types::Id;

#[derive(Default)]
pub(super) struct ChatQueues(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    by_chat: HashMap<Id, Weak<Queue<()>>>,
    /// Twice the queues that the last sweep left.
    sweep_at: usize,
}

impl ChatQueues {
    /// Waits until the caller is the first in that chat's queue, which it stays until this is dropped.
    pub(super) async fn reach_front(&self, chat: &Id) -> OwnedMutexGuard<()> {
        let queue = self.0.lock().of(chat);
        queue.lock_owned().await
    }

    pub(super) fn is_empty(&self, chat: &Id) -> bool {
        self.0.lock().by_chat.get(chat).is_none_or(|queue| queue.strong_count() == 0)
    }
}

impl Queues {
    fn of(&mut self, chat: &Id) -> Arc<Queue<()>> {
        if let Some(queue) = self.by_chat.get(chat).and_then(Weak::upgrade) {
            return queue;
        }
        if self.by_chat.len() >= self.sweep_at {
            self.by_chat.retain(|_, queue| queue.strong_count() > 0);
            self.sweep_at = 2 * self.by_chat.len();
        }
        let queue = Arc::default();
        self.by_chat.insert(chat.clone(), Arc::downgrade(&queue));
        queue
    }
}
