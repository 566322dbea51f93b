//! The states of the sessions that went idle last, so that a conversation's next turn replays nothing.
//!
//! Like a snapshot, a kept state is only a shortcut, and is dropped wherever there is doubt.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::state::State;
use crate::types::SessionId;

/// The usual room for them all.
pub const IDLE_STATE_BYTES: usize = 4 << 20;
/// What an empty state takes. It also bounds how many there are to search.
const OVERHEAD_BYTES: usize = 4 << 10;

pub(crate) struct IdleStates(Mutex<Kept>);

struct Kept {
    /// The latest last.
    states: VecDeque<IdleState>,
    free_bytes: usize,
    /// Rises at the start and at the end of each erasure, and so is odd during one.
    erasures: u64,
}

struct IdleState {
    session: SessionId,
    state: Box<State>,
    origin: StateOrigin,
    bytes: usize,
}

/// What a load would read to give the state, which is about the most that the state can hold.
#[derive(Clone, Copy)]
pub(crate) struct StateOrigin {
    pub(super) snapshot_bytes: usize,
    pub(super) entry_bytes: usize,
    /// As of the last real load.
    erasures_before: u64,
}

impl IdleStates {
    pub(crate) fn new(bytes: usize) -> Self {
        Self(Mutex::new(Kept { states: VecDeque::new(), free_bytes: bytes, erasures: 0 }))
    }

    /// Without a state, the caller has to load one.
    pub(super) fn take(&self, session: &SessionId) -> (Option<Box<State>>, StateOrigin) {
        let mut kept = self.0.lock();
        let position = kept.states.iter().rposition(|it| it.session == *session);
        match position.and_then(|position| kept.remove(position)) {
            Some(idle) => (Some(idle.state), idle.origin),
            None => (
                None,
                StateOrigin { snapshot_bytes: 0, entry_bytes: 0, erasures_before: kept.erasures },
            ),
        }
    }

    pub(super) fn keep(&self, session: &SessionId, state: State, origin: StateOrigin) {
        let mut kept = self.0.lock();
        let may_hold_erased = origin.erasures_before != kept.erasures || kept.erasures % 2 == 1;
        let bytes = OVERHEAD_BYTES + origin.snapshot_bytes + origin.entry_bytes;
        // One long conversation must not push out all the others.
        if may_hold_erased || bytes > IDLE_STATE_BYTES / 4 {
            return;
        }
        while kept.free_bytes < bytes && kept.remove(0).is_some() {}
        if let Some(left) = kept.free_bytes.checked_sub(bytes) {
            kept.free_bytes = left;
            let state = Box::new(state);
            kept.states.push_back(IdleState { session: session.clone(), state, origin, bytes });
        }
    }

    /// Runs an erasure that goes round the sessions' tasks. No state from before its end is kept.
    pub(crate) async fn drop_for(&self, erasure: impl Future<Output = ()>) {
        {
            let mut kept = self.0.lock();
            kept.erasures |= 1;
            while kept.remove(0).is_some() {}
        }
        erasure.await;
        self.0.lock().erasures += 1;
    }
}

impl Kept {
    fn remove(&mut self, position: usize) -> Option<IdleState> {
        let idle = self.states.remove(position)?;
        self.free_bytes += idle.bytes;
        Some(idle)
    }
}
