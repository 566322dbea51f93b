//! Whose first DM may have been missed. Discord does not list a bot's DMs, so those of the people
//! whom the gateway names are opened one by one.

use std::collections::{HashSet, VecDeque};

use serenity::model::id::{ChannelId, UserId};
use turngate_gateway::types::Id;

/// DMs that the journal does not know, for each new session.
const MAX_NEW_DMS: usize = 50;

#[derive(Default)]
pub(super) struct FirstDms {
    unchecked: VecDeque<UserId>,
    /// The DMs that the journal knows. It does not say whose they are, so that shows only once they
    /// are opened.
    known: HashSet<ChannelId>,
    /// The id after which a new DM is read.
    after: u64,
    found: usize,
}

impl FirstDms {
    pub(super) fn new(people: &[Id], known: HashSet<ChannelId>, after: u64) -> Self {
        let unchecked = people.iter().filter_map(|id| id.as_str().parse().ok()).collect();
        Self { unchecked, known, after, found: 0 }
    }

    pub(super) fn next_user(&self) -> Option<UserId> {
        if self.found >= MAX_NEW_DMS {
            return None;
        }
        self.unchecked.front().copied()
    }

    /// Marks a person as checked. If their DM is new, returns the id after which to read it.
    pub(super) fn check(&mut self, user: UserId, dm: Option<ChannelId>) -> Option<u64> {
        self.unchecked.remove(self.unchecked.iter().position(|it| *it == user)?);
        if self.known.contains(&dm?) {
            return None;
        }
        self.found += 1;
        Some(self.after)
    }
}
