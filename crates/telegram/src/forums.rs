//! The groups that have topics. Typing shows in a forum's General topic only if that is named, though
//! a post to it fails if it is.

use std::collections::HashSet;

use parking_lot::Mutex;
use serde_json::Value;

/// With more than this, all are forgotten, and are learned again from their next messages.
const MAX_FORUMS: usize = 4096;

#[derive(Default)]
pub(crate) struct Forums(Mutex<HashSet<i64>>);

impl Forums {
    pub(crate) fn note(&self, chat: &Value) {
        let Some(id) = chat["id"].as_i64() else { return };
        let mut forums = self.0.lock();
        if chat["is_forum"] != true {
            forums.remove(&id);
            return;
        }
        if forums.len() == MAX_FORUMS {
            forums.clear();
        }
        forums.insert(id);
    }

    pub(crate) fn has(&self, chat: i64) -> bool {
        self.0.lock().contains(&chat)
    }
}
