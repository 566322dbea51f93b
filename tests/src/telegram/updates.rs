//! The queue behind `getUpdates`.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;

const MAX_BATCH: usize = 100;

#[derive(Default)]
pub(super) struct Updates(watch::Sender<Queue>);

#[derive(Default)]
struct Queue {
    unconfirmed: VecDeque<(i64, Value)>,
    last_id: i64,
    newest_poll: u64,
}

impl Updates {
    /// All at once, so that one poll gets them together.
    pub(super) fn push(&self, kind: &str, contents: impl IntoIterator<Item = Value>) {
        self.0.send_modify(|queue| {
            for content in contents {
                queue.last_id += 1;
                let update = json!({ "update_id": queue.last_id, kind: content });
                queue.unconfirmed.push_back((queue.last_id, update));
            }
        });
    }

    pub(super) fn unconfirmed(&self) -> usize {
        self.0.borrow().unconfirmed.len()
    }

    /// Serves an update again and again, until a higher offset confirms it. `None` if a newer poll
    /// has ended this one.
    pub(super) async fn poll(&self, offset: i64, hold: Duration) -> Option<Value> {
        let mut this_poll = 0;
        self.0.send_modify(|queue| {
            queue.unconfirmed.retain(|(id, _)| *id >= offset);
            queue.newest_poll += 1;
            this_poll = queue.newest_poll;
        });
        let mut changes = self.0.subscribe();
        let news = |queue: &Queue| queue.newest_poll != this_poll || !queue.unconfirmed.is_empty();
        drop(tokio::time::timeout(hold, changes.wait_for(news)).await);

        let queue = self.0.borrow();
        let batch = queue.unconfirmed.iter().take(MAX_BATCH);
        let batch = batch.map(|(_, update)| update.clone());
        (queue.newest_poll == this_poll).then(|| batch.collect())
    }
}
