//! A platform's `allow`, `deny` and `admins`.
//!
//! Leaving out half of a rule lifts that half's restriction. So a key that is written counts even
//! with nothing after it: an empty variable or a deleted last id must not let everyone in.

use std::collections::BTreeSet;

use config::{Value, ValueKind};
use serde::Deserialize;
use turngate_gateway::types::{Allow, Id, People, Places, Rule};

use super::error::{Problem, Within};
use super::section;
use super::values::{Ids, written};
use crate::connectors::{self, Connector};

const SHAPES: &str = "should be a rule such as { users: [123] }, a list of rules, or `everyone`";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RuleKeys {
    #[serde(deserialize_with = "written")]
    users: Option<Ids>,
    #[serde(deserialize_with = "written")]
    roles: Option<Ids>,
    #[serde(deserialize_with = "written")]
    channels: Option<Ids>,
    #[serde(deserialize_with = "written")]
    chats: Option<Ids>,
    #[serde(deserialize_with = "written")]
    guilds: Option<Ids>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PeopleKeys {
    users: Option<Ids>,
    roles: Option<Ids>,
}

pub(super) fn allow(value: Value, has_guilds: bool) -> Result<Allow, Problem> {
    let rules = match value.kind {
        ValueKind::String(word) if word.trim().eq_ignore_ascii_case("everyone") => {
            return Ok(Allow::Everyone);
        }
        ValueKind::String(word) if word.trim().is_empty() => Vec::new(),
        ValueKind::Nil => Vec::new(),
        ValueKind::Array(items) => {
            let read = |(index, item)| rule(item, has_guilds).within(&format!("[{index}]"));
            items.into_iter().enumerate().map(read).collect::<Result<_, _>>()?
        }
        _ => vec![rule(value, has_guilds)?],
    };
    Ok(Allow::Rules(rules))
}

fn rule(value: Value, has_guilds: bool) -> Result<Rule, Problem> {
    if !matches!(value.kind, ValueKind::Table(_) | ValueKind::Nil) {
        return Err(SHAPES.into());
    }
    let keys: RuleKeys = section::read(value)?;
    let names_people = keys.users.is_some() || keys.roles.is_some();
    let names_places = keys.channels.is_some() || keys.chats.is_some() || keys.guilds.is_some();
    let people = People {
        users: ids(keys.users),
        roles: guild_ids(keys.roles, has_guilds).within("roles")?,
    };
    let places = Places {
        chats: &ids(keys.channels) | &ids(keys.chats),
        guilds: guild_ids(keys.guilds, has_guilds).within("guilds")?,
    };
    Ok(Rule {
        people: if names_people { Some(people) } else { None },
        places: if names_places { Some(places) } else { None },
    })
}

pub(super) fn people(value: Value, has_guilds: bool) -> Result<People, Problem> {
    let keys: PeopleKeys = section::read(value)?;
    Ok(People { users: ids(keys.users), roles: guild_ids(keys.roles, has_guilds).within("roles")? })
}

fn ids(written: Option<Ids>) -> BTreeSet<Id> {
    written.unwrap_or_default().0
}

fn guild_ids(written: Option<Ids>, has_guilds: bool) -> Result<BTreeSet<Id>, String> {
    if written.is_some() && !has_guilds {
        let platforms = connectors::sorted_by_name().into_iter().map(Connector::info);
        let titles: Vec<_> = platforms.filter(|it| it.has_guilds).map(|it| it.title).collect();
        return Err(format!(
            "exists only on {}; name people in `users`, and groups in `allow.chats`",
            titles.join(" and ")
        ));
    }
    Ok(ids(written))
}

pub(super) fn admits_nobody(allow: &Allow) -> bool {
    let Allow::Rules(rules) = allow else { return false };
    !rules.iter().any(|rule| {
        let somewhere = rule.places.as_ref().map(|places| *places != Places::default());
        match &rule.people {
            // Those named can always write a DM.
            Some(people) if !people.users.is_empty() => true,
            Some(people) => !people.roles.is_empty() && somewhere != Some(false),
            None => somewhere == Some(true),
        }
    })
}
