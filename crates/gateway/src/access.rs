//! Who is heard.

use std::collections::BTreeSet;

use crate::chat::{Id, Message, Standing};

/// One platform's rules. The default admits nobody.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub allow: Allow,
    pub deny: People,
    pub admins: People,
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
pub enum Verdict {
    Heard,
    Denied,
    NotAllowed,
}

impl Access {
    pub fn judge(&self, message: &Message, standing: &Standing) -> Verdict {
        if self.admins.include(message, standing) {
            return Verdict::Heard;
        }
        if self.deny.include(message, standing) {
            return Verdict::Denied;
        }
        match &self.allow {
            Allow::Rules(rules) if !rules.iter().any(|rule| rule.admits(message, standing)) => {
                Verdict::NotAllowed
            }
            _ => Verdict::Heard,
        }
    }
}

impl Rule {
    fn admits(&self, message: &Message, standing: &Standing) -> bool {
        let people = self.people.as_ref();
        if message.direct {
            return people.is_some_and(|people| people.users.contains(&message.author));
        }
        let who = people.map(|people| people.include(message, standing));
        let place = self.places.as_ref().map(|places| places.include(message, standing));
        (who.is_some() || place.is_some()) && who != Some(false) && place != Some(false)
    }
}

impl People {
    fn include(&self, message: &Message, standing: &Standing) -> bool {
        self.users.contains(&message.author)
            || standing.roles.iter().any(|role| self.roles.contains(role))
    }
}

impl Places {
    fn include(&self, message: &Message, standing: &Standing) -> bool {
        self.chats.contains(&message.place.chat)
            || standing.parents.iter().any(|parent| self.chats.contains(parent))
            || standing.guild.as_ref().is_some_and(|guild| self.guilds.contains(guild))
    }
}
