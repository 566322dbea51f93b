//! Which tools a principal may see and call. A tool that is hidden here does not exist for them.

use wildmatch::WildMatch;

use crate::types::{Rank, Settings, Tool, ToolPolicy};

#[derive(Clone, Copy, Debug)]
pub(crate) enum ToolFilter<'a> {
    /// None for someone who is no longer allowed.
    Rank(Option<Rank>),
    /// An `/mcp` client is no admin, and has nobody to ask for approval.
    Client(&'a str),
}

impl ToolFilter<'_> {
    pub(crate) fn allows(self, tool: &Tool, policy: &ToolPolicy, settings: &Settings) -> bool {
        match self {
            Self::Rank(rank) => {
                rank >= Some(if policy.admins_only { Rank::Admin } else { Rank::Member })
            }
            Self::Client(name) => {
                let mut patterns =
                    settings.clients.get(name).into_iter().flat_map(|it| &it.include);
                !policy.admins_only
                    && !policy.needs_approval
                    && patterns.any(|pattern| WildMatch::new(pattern).matches(&tool.name))
            }
        }
    }
}
