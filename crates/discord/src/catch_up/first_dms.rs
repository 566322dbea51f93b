//! Whose first DM may have been missed. Discord does not list a bot's DMs, so those of the people
//! whom the gateway names are opened one by one, and slowly: Discord may block a bot that opens many.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use serenity::model::id::{ChannelId, UserId};
use turngate_gateway::types::Id;

/// DMs that the journal does not know, for each new session.
const MAX_NEW_DMS: usize = 500;
/// The first few are opened without a wait.
const OPENED_AT_ONCE: usize = 5;
const BETWEEN_DMS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct FirstDms {
    unchecked: VecDeque<UserId>,
    /// The DMs that the journal knows. It does not say whose they are, so that shows only once they
    /// are opened.
    known: HashSet<ChannelId>,
    /// The id after which a new DM is read.
    after: u64,
    found: usize,
    opened: usize,
}

impl FirstDms {
    pub(super) fn new(people: &[Id], known: HashSet<ChannelId>, after: u64) -> Self {
        let unchecked = people.iter().filter_map(|id| id.as_str().parse().ok()).collect();
        Self { unchecked, known, after, found: 0, opened: 0 }
    }

    /// None if nobody is left.
    pub(super) fn wait_before_next(&mut self) -> Option<Duration> {
        self.next_user()?;
        self.opened += 1;
        Some(if self.opened > OPENED_AT_ONCE { BETWEEN_DMS } else { Duration::ZERO })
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
