//! Which tools a principal may see and call. A tool that is hidden here does not exist for them.

use crate::types::{Callers, Principal, READ_RESOURCE, Rank, Settings, Tool, ToolPolicy};
use crate::util::globs::matches_any;

/// A rank is none for whoever is no longer allowed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ToolFilter<'a> {
    /// The operator's view.
    All,
    Person {
        rank: Option<Rank>,
        is_dm: bool,
    },
    /// A run or a hook, which has the tools that it lists.
    Unattended(Option<Rank>, &'a Principal),
    /// A job's watch, which the operator wrote, and so need not list.
    Watch(Option<Rank>),
    /// An `/mcp` client is no admin, and has nobody to ask for approval.
    Client(&'a str),
}

/// All that a filter's verdicts depend on, beside the settings. Filters with the same allow the same.
#[derive(PartialEq)]
pub(crate) struct Audience {
    kind: &'static str,
    rank: Option<Rank>,
    is_dm: bool,
    name: String,
}

impl ToolFilter<'_> {
    pub(crate) fn audience(self) -> Audience {
        let (kind, rank, is_dm, name) = match self {
            Self::All => ("all", None, false, ""),
            Self::Person { rank, is_dm } => ("person", rank, is_dm, ""),
            Self::Watch(rank) => ("watch", rank, false, ""),
            Self::Client(name) => ("client", None, false, name),
            Self::Unattended(rank, Principal::Job(name)) => ("job", rank, false, &**name),
            Self::Unattended(rank, Principal::Hook(name)) => ("hook", rank, false, &**name),
            Self::Unattended(rank, Principal::JobOf(maker)) => ("own job", rank, maker.is_dm, ""),
            Self::Unattended(rank, _) => ("operator", rank, false, ""),
        };
        Audience { kind, rank, is_dm, name: name.into() }
    }

    /// The tool's `policy`, if it has one and passes. `read_resource` needs a server to ask.
    pub(crate) fn admit(
        self,
        tool: &Tool,
        policy: Option<ToolPolicy>,
        settings: &Settings,
    ) -> Option<ToolPolicy> {
        let has_use =
            tool.name != READ_RESOURCE || self.resource_servers(settings).next().is_some();
        policy.filter(|policy| has_use && self.allows(tool, policy, settings))
    }

    /// The servers whose resources may be read.
    pub(crate) fn resource_servers(self, settings: &Settings) -> impl Iterator<Item = &String> {
        let may_read = move |server: &&String| {
            let tool = Tool::for_resources_of(server, settings);
            ToolPolicy::of(&tool, settings)
                .is_some_and(|policy| self.allows(&tool, &policy, settings))
        };
        settings
            .servers
            .iter()
            .filter(|(_, it)| it.resources)
            .map(|(name, _)| name)
            .filter(may_read)
    }

    pub(crate) fn allows(self, tool: &Tool, policy: &ToolPolicy, settings: &Settings) -> bool {
        let needed = Some(if policy.admins_only { Rank::Admin } else { Rank::Member });
        // The agent's own keys turn the built-in tools on and off.
        let is_agents =
            || settings.tools.as_ref().is_none_or(|patterns| matches_any(patterns, &tool.name));
        let is_listed = |principal| {
            listed_tools(principal, settings)
                .is_none_or(|patterns| matches_any(patterns, &tool.name))
        };
        match (self, policy.callers) {
            (Self::All, _) => true,
            (Self::Person { rank, .. }, Callers::Any) => rank >= needed && is_agents(),
            (Self::Person { rank, .. }, Callers::People(least)) => rank >= Some(least),
            (Self::Person { rank, .. }, Callers::InChats | Callers::WithModel)
            | (Self::Person { rank, is_dm: false }, Callers::InGroups)
            | (Self::Watch(rank), Callers::Any)
            | (Self::Unattended(rank, _), Callers::Unattended | Callers::WithModel) => {
                rank >= needed
            }
            (Self::Unattended(rank, principal), Callers::Any) => {
                rank >= needed && is_agents() && is_listed(principal)
            }
            (Self::Unattended(_, Principal::JobOf(maker)), Callers::InGroups) if maker.is_dm => {
                false
            }
            (Self::Unattended(rank, principal), Callers::InChats | Callers::InGroups) => {
                rank >= needed && is_listed(principal)
            }
            (Self::Client(name), Callers::Any) => {
                !policy.admins_only
                    && !policy.needs_approval
                    && settings
                        .clients
                        .get(name)
                        .is_some_and(|it| matches_any(&it.include, &tool.name))
            }
            _ => false,
        }
    }
}

/// The patterns that narrow a job's or a hook's tools. None if nothing narrows them.
pub(crate) fn listed_tools<'a>(
    principal: &Principal,
    settings: &'a Settings,
) -> Option<&'a [String]> {
    match principal {
        Principal::Job(name) => {
            settings.jobs.get(&**name).map_or(Some(&[]), |it| it.tools.as_deref())
        }
        Principal::Hook(name) => Some(settings.hooks.get(&**name).map_or(&[], |it| &it.tools)),
        Principal::Operator => Some(&[]),
        Principal::Person(_) | Principal::JobOf(_) | Principal::Client(_) => None,
    }
}
