//! The rules for one tool: what is written for it, else for a glob that it matches, else for its server, else the default.

use std::cmp::Reverse;
use std::time::Duration;

use wildmatch::WildMatch;

use super::{Approval, Approvers, Cost, Effect, Rank, ServerSettings, Settings, Tool, ToolRules};

/// A call's allowance where no timeout is written. Progress renews it.
pub const DEFAULT_ALLOWANCE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent settings")]
pub struct ToolPolicy {
    pub effect: Effect,
    /// The timeout that the operator wrote, if any.
    pub timeout: Option<Duration>,
    pub connect_timeout: Duration,
    pub repeatable: bool,
    pub interruptible: bool,
    pub cost: Cost,
    pub needs_approval: bool,
    pub approvers: Approvers,
    /// Whether `guard.outbound` names it.
    pub is_outbound: bool,
    pub admins_only: bool,
    /// How long a turn waits for a call before it goes on without it.
    pub background_after: Option<Duration>,
    /// Whether the model has to search for the tool. None leaves that to `tool_search`.
    pub defer: Option<bool>,
    pub callers: Callers,
}

/// Whom a tool is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    Any,
    /// People of at least this rank, and no job, hook or client.
    People(Rank),
    /// Jobs and hooks, whichever tools they list.
    Unattended,
    /// People, and the jobs and hooks that have it among their tools.
    InChats,
    /// The same, but not in a DM.
    InGroups,
    /// People, jobs and hooks, whichever tools they list.
    WithModel,
}

impl ToolPolicy {
    /// None if `settings` have no server of the tool's, as after a reload that removed it.
    pub fn of(tool: &Tool, settings: &Settings) -> Option<Self> {
        let server = settings.servers.get(&tool.server)?;
        let rules = server.rules_for(&tool.remote_name);
        let effect =
            rules.read_only.map_or(tool.hint, |written| Effect::from_read_only(Some(written)));
        let approval = rules.approval.unwrap_or(Approval::Never);
        Some(Self {
            effect,
            needs_approval: approval == Approval::Always
                || (approval == Approval::Writes && effect != Effect::Reads),
            approvers: rules.approvers.unwrap_or_default(),
            is_outbound: settings.guard.as_ref().is_some_and(|it| it.is_outbound(&tool.name)),
            admins_only: rules.admins_only.unwrap_or(false),
            timeout: rules.timeout,
            connect_timeout: server.connect_timeout,
            repeatable: rules.repeatable.unwrap_or(false),
            interruptible: rules.interruptible.unwrap_or(true),
            cost: rules.cost.unwrap_or_default(),
            background_after: rules.background_after,
            defer: rules.defer,
            callers: Callers::Any,
        })
    }

    /// The rules for a built-in tool. It is over at once, so a new message waits for it.
    pub(crate) fn built_in(effect: Effect, callers: Callers) -> Self {
        Self {
            effect,
            timeout: None,
            connect_timeout: Duration::ZERO,
            repeatable: false,
            interruptible: effect == Effect::Reads,
            cost: Cost::ZERO,
            needs_approval: false,
            approvers: Approvers::default(),
            is_outbound: false,
            admins_only: false,
            background_after: None,
            defer: Some(false),
            callers,
        }
    }

    /// Whether a model that has read untrusted text needs approval to call it.
    pub fn is_guarded(&self) -> bool {
        self.effect != Effect::Reads || self.is_outbound
    }

    pub fn allowance(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_ALLOWANCE)
    }
}

impl ServerSettings {
    /// All that is written for the tool that the server calls `name`.
    pub fn rules_for(&self, name: &str) -> ToolRules {
        let applies = |(key, _): &(&String, _)| *key == name || WildMatch::new(key).matches(name);
        let mut written: Vec<_> = self.tools.iter().filter(applies).collect();
        written.sort_by_key(|(key, _)| (*key != name, Reverse(key.len())));
        let in_order = written.into_iter().map(|(_, rules)| rules).chain([&self.rules]);
        in_order.fold(ToolRules::default(), ToolRules::or)
    }
}

impl ToolRules {
    fn or(self, other: &Self) -> Self {
        Self {
            timeout: self.timeout.or(other.timeout),
            read_only: self.read_only.or(other.read_only),
            repeatable: self.repeatable.or(other.repeatable),
            interruptible: self.interruptible.or(other.interruptible),
            cost: self.cost.or(other.cost),
            approval: self.approval.or(other.approval),
            approvers: self.approvers.or(other.approvers),
            admins_only: self.admins_only.or(other.admins_only),
            background_after: self.background_after.or(other.background_after),
            defer: self.defer.or(other.defer),
        }
    }
}
