//! Reading a session back from the journal, at a cost that follows its history and not its past.
//!
//! The entries since the history's oldest turn can outgrow it without bound: commands, direct calls,
//! retried answers and results that were cut. So once replaying them costs more than the history is
//! worth, the session saves its state as a snapshot, and the next load begins there.

use tracing::debug;

use super::Session;
use crate::ports::{LoadFrom, Unreadable};
use crate::state::State;

/// Replaying this much takes no time worth saving.
const CHEAP_REPLAY_BYTES: usize = 32 << 10;

impl Session {
    /// Returns the bytes of the entries that were replayed.
    pub(super) async fn load(&self) -> Result<usize, Unreadable> {
        let mut from = LoadFrom::Snapshot;
        let mut replayed = 0;
        loop {
            let page = self.shared.journal.load(&self.id, from).await?;
            let mut state = self.state.lock();
            if let Some(json) = &page.snapshot {
                let Some(saved) = State::from_snapshot(json) else {
                    debug!(session = %self.id, "its snapshot is another release's, and is ignored");
                    from = LoadFrom::Beginning;
                    continue;
                };
                *state = saved;
            }
            for entry in &page.entries {
                state.apply(entry);
            }
            replayed += page.bytes;
            match page.more_after {
                Some(position) => from = LoadFrom::After(position),
                None => return Ok(replayed),
            }
        }
    }

    /// For a session that has just rested, and whose load replayed that many bytes.
    pub(super) fn save_snapshot_if_due(&self, replayed: usize) {
        let state = self.state.lock();
        // Tying it to the history's size keeps snapshots from taking more writing than entries do.
        let is_due = replayed > CHEAP_REPLAY_BYTES && replayed > state.history.bytes() / 2;
        if is_due
            && state.history.oldest().is_some()
            && let Some(json) = state.to_snapshot()
        {
            self.shared.journal.save_snapshot(&self.id, json);
        }
    }
}
