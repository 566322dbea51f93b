//! Who is allowed to use the bot.

use std::collections::BTreeSet;

use super::{Approvers, Id, Requester};

/// One platform's rules. The default admits nobody.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub allow: Allow,
    pub deny: People,
    /// Where nobody is heard, not even an admin.
    pub deny_places: Places,
    pub admins: People,
    /// A stranger's DM gets a code for the operator to enter.
    pub pairing: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Allow {
    Everyone,
    Rules(Vec<Rule>),
}

impl Default for Allow {
    fn default() -> Self {
        Self::Rules(Vec::new())
    }
}

/// Matches certain people in certain places. An omitted half is unrestricted, but not both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub people: Option<People>,
    pub places: Option<Places>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct People {
    pub users: BTreeSet<Id>,
    pub roles: BTreeSet<Id>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Places {
    /// Groups, channels, threads or categories.
    pub chats: BTreeSet<Id>,
    pub guilds: BTreeSet<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessDecision {
    Allowed(Rank),
    Denied,
    NotAllowed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Let in by a role, a place or `everyone`.
    Member,
    /// Named in `allow.users`.
    Trusted,
    Admin,
}

impl AccessDecision {
    pub(crate) fn rank(self) -> Option<Rank> {
        match self {
            Self::Allowed(rank) => Some(rank),
            Self::Denied | Self::NotAllowed => None,
        }
    }
}

impl Approvers {
    /// Whether `user` may decide. Any trusted person may speak for a job in the file or a hook, which
    /// has no `asker`.
    pub(crate) fn admit(self, asker: Option<&Id>, user: &Id, rank: Option<Rank>) -> bool {
        match self {
            Self::Asker if asker.is_none_or(|asker| asker == user) => rank >= Some(Rank::Trusted),
            Self::Asker => rank == Some(Rank::Admin),
            Self::Admins => rank == Some(Rank::Admin) && asker != Some(user),
        }
    }
}

impl Access {
    /// Everyone who is let in by name, the admins first.
    pub(crate) fn users(&self) -> impl Iterator<Item = &Id> {
        let rules = match &self.allow {
            Allow::Rules(rules) => &rules[..],
            Allow::Everyone => &[],
        };
        let allowed = rules.iter().filter_map(|rule| rule.people.as_ref());
        self.admins.users.iter().chain(allowed.flat_map(|people| &people.users))
    }

    /// Whether a person's roles can have any say.
    pub(crate) fn names_roles(&self) -> bool {
        self.allow.names_roles() || !self.deny.roles.is_empty() || !self.admins.roles.is_empty()
    }

    pub fn judge(&self, person: &Requester) -> AccessDecision {
        if self.deny_places.include(person) {
            return AccessDecision::Denied;
        }
        if self.admins.include(person) {
            return AccessDecision::Allowed(Rank::Admin);
        }
        if self.deny.include(person)
            || (person.membership.roles_unknown && !self.deny.roles.is_empty())
        {
            return AccessDecision::Denied;
        }
        let Allow::Rules(rules) = &self.allow else { return AccessDecision::Allowed(Rank::Member) };
        if !rules.iter().any(|rule| rule.admits(person)) {
            return AccessDecision::NotAllowed;
        }
        let named = rules.iter().any(|rule| rule.names(&person.user));
        AccessDecision::Allowed(if named { Rank::Trusted } else { Rank::Member })
    }
}

impl Allow {
    pub(crate) fn names_roles(&self) -> bool {
        let Self::Rules(rules) = self else { return false };
        rules.iter().filter_map(|rule| rule.people.as_ref()).any(|people| !people.roles.is_empty())
    }
}

impl Rule {
    fn names(&self, user: &Id) -> bool {
        self.people.as_ref().is_some_and(|people| people.users.contains(user))
    }

    fn admits(&self, person: &Requester) -> bool {
        if person.is_dm { self.names(&person.user) } else { self.matches(person) }
    }

    /// Whether it can match anyone where `person` wrote.
    pub(super) fn is_for_place(&self, person: &Requester) -> bool {
        self.places.as_ref().is_none_or(|places| places.include(person))
    }

    /// Whether each half that is written holds.
    pub(super) fn matches(&self, person: &Requester) -> bool {
        let who = self.people.as_ref().map(|people| people.include(person));
        let place = self.places.as_ref().map(|places| places.include(person));
        (who.is_some() || place.is_some()) && who != Some(false) && place != Some(false)
    }
}

impl People {
    fn include(&self, person: &Requester) -> bool {
        self.users.contains(&person.user)
            || person.membership.roles.iter().any(|role| self.roles.contains(role))
    }
}

impl Places {
    fn include(&self, person: &Requester) -> bool {
        self.chats.contains(&person.place.chat)
            || person.membership.parents.iter().any(|parent| self.chats.contains(parent))
            || person.membership.guild.as_ref().is_some_and(|guild| self.guilds.contains(guild))
    }
}

/// Someone who was let in by a pairing code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PairedUser {
    pub platform: String,
    pub user: Id,
    pub name: String,
}

impl PairedUser {
    pub(crate) fn is(&self, person: &Requester) -> bool {
        self.user == person.user && self.platform == person.place.platform
    }
}
