//! Whose first DM may have been missed. Discord does not list a bot's DMs, so those of the people
//! whom the configuration names are opened one by one.

use std::collections::{HashSet, VecDeque};

use serenity::model::id::{ChannelId, UserId};
use turngate_gateway::access::{Access, Allow};

/// DMs that the journal does not know, for each new session.
const MOST_NEW_DMS: usize = 50;

#[derive(Default)]
pub(crate) struct FirstDms {
    unchecked: VecDeque<UserId>,
    /// The journal does not say whose these are, so that shows only once they are opened.
    known: HashSet<ChannelId>,
    after: u64,
    found: usize,
}

impl FirstDms {
    pub(crate) fn new(named: &[UserId], known: HashSet<ChannelId>, after: u64) -> Self {
        Self { unchecked: named.iter().copied().collect(), known, after, found: 0 }
    }

    pub(crate) fn next_user(&self) -> Option<UserId> {
        self.unchecked.front().copied().filter(|_| self.found < MOST_NEW_DMS)
    }

    /// Strikes a person off. If their DM is new, returns the id after which to read it.
    pub(crate) fn check(&mut self, user: UserId, dm: Option<ChannelId>) -> Option<u64> {
        self.unchecked.remove(self.unchecked.iter().position(|it| *it == user)?);
        dm.filter(|dm| !self.known.contains(dm))?;
        self.found += 1;
        Some(self.after)
    }
}

/// Each once, and the admins first.
pub(crate) fn named_in(access: &Access) -> Vec<UserId> {
    let rules = match &access.allow {
        Allow::Rules(rules) => &rules[..],
        Allow::Everyone => &[],
    };
    let allowed = rules.iter().filter_map(|rule| rule.people.as_ref()).flat_map(|it| &it.users);
    let users = access.admins.users.iter().chain(allowed);
    let mut seen = HashSet::new();
    users.filter_map(|id| id.as_str().parse().ok()).filter(|id| seen.insert(*id)).collect()
}
