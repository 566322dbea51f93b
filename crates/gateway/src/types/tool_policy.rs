//! The rules for one tool: what is written for it, else for its server, else the default.

use std::time::Duration;

use super::{Approval, Cost, Effect, Settings, Tool};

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
    pub admins_only: bool,
}

impl ToolPolicy {
    /// None if `settings` have no server of the tool's, as after a reload that removed it.
    pub fn of(tool: &Tool, settings: &Settings) -> Option<Self> {
        let server = settings.servers.get(&tool.server)?;
        let own = server.tools.get(&tool.remote_name).copied().unwrap_or_default();
        let all = server.rules;
        let read_only = own.read_only.or(all.read_only);
        let effect = read_only.map_or(tool.hint, |written| Effect::from_read_only(Some(written)));
        let approval = own.approval.or(all.approval).unwrap_or(Approval::Never);
        Some(Self {
            effect,
            needs_approval: approval == Approval::Always
                || (approval == Approval::Writes && effect != Effect::Reads),
            admins_only: own.admins_only.or(all.admins_only).unwrap_or(false),
            timeout: own.timeout.or(all.timeout),
            connect_timeout: server.connect_timeout,
            repeatable: own.repeatable.or(all.repeatable).unwrap_or(false),
            interruptible: own.interruptible.or(all.interruptible).unwrap_or(true),
            cost: own.cost.or(all.cost).unwrap_or_default(),
        })
    }

    pub fn allowance(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_ALLOWANCE)
    }
}
