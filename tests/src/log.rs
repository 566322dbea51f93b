//! A record that a fake writes and a test waits on.

use std::fmt::Debug;
use std::time::Duration;

use tokio::sync::watch;

/// How long a test waits for anything. Only a failing test ever spends it.
pub const PATIENCE: Duration = Duration::from_mins(1);

/// Clones share one record.
pub struct Log<T>(watch::Sender<Vec<T>>);

impl<T> Log<T> {
    pub fn push(&self, entry: T) {
        self.0.send_modify(|entries| entries.push(entry));
    }

    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    pub fn clear(&self) {
        self.0.send_modify(Vec::clear);
    }

    /// Waits for entries, for ever if need be, and takes them out.
    pub async fn take_next(&self) -> Vec<T> {
        _ = self.0.subscribe().wait_for(|entries| !entries.is_empty()).await;
        self.0.send_replace(Vec::new())
    }

    pub fn all(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.0.borrow().clone()
    }
}

impl<T: Debug> Log<T> {
    /// Waits until `look` finds something. Panics, with `what` and the record, after [`PATIENCE`].
    pub async fn until<R>(&self, what: &str, mut look: impl FnMut(&[T]) -> Option<R>) -> R {
        let mut found = None;
        let mut entries = self.0.subscribe();
        let search = entries.wait_for(|entries| {
            found = look(entries);
            found.is_some()
        });
        let _ = tokio::time::timeout(PATIENCE, search).await;
        found.unwrap_or_else(|| panic!("waited in vain for {what}; saw {:#?}", *self.0.borrow()))
    }

    /// Waits for the first entry that is `wanted`.
    pub async fn find(&self, what: &str, wanted: impl Fn(&T) -> bool) -> T
    where
        T: Clone,
    {
        self.until(what, |entries| entries.iter().find(|entry| wanted(entry)).cloned()).await
    }

    /// Waits for the entry at `index`, counted from zero.
    pub async fn nth(&self, index: usize) -> T
    where
        T: Clone,
    {
        self.until(&format!("entry {index}"), |entries| entries.get(index).cloned()).await
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(watch::Sender::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
