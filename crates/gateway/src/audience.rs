//! Which tools someone may see and call. What is hidden here does not exist for them, at any door.

use std::sync::Arc;

use wildmatch::WildMatch;

use crate::door::Asker;
use crate::session::Session;
use crate::types::{Catalogue, Rank, Settings, Tool, ToolPolicy};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Audience<'a> {
    /// None for someone who is no longer heard.
    Person(Option<Rank>),
    /// An `/mcp` client: no admin, and nobody to ask for approval.
    Client(&'a str),
}

impl<'a> Audience<'a> {
    /// Whoever calls in this session, as the newest settings rank them.
    pub(crate) fn of(session: &'a Session, asker: Option<Asker<'_>>) -> Self {
        let rank = asker.and_then(|asker| session.shared.rank(asker.message, asker.membership));
        session.id.client().map_or(Self::Person(rank), Self::Client)
    }

    pub(crate) fn may_use(self, tool: &Tool, settings: &Settings) -> bool {
        // A reload has removed its server, and with it the rules that guarded the tool.
        if !settings.servers.contains_key(&tool.server) {
            return false;
        }
        let policy = ToolPolicy::of(tool, settings);
        match self {
            Self::Person(rank) => {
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

    pub(crate) fn view_of(self, all: Arc<Catalogue>, settings: &Settings) -> Arc<Catalogue> {
        if all.tools.iter().all(|tool| self.may_use(tool, settings)) {
            return all;
        }
        let mut view = Arc::unwrap_or_clone(all);
        view.tools.retain(|tool| self.may_use(tool, settings));
        view.instructions.retain(|server, _| view.tools.iter().any(|tool| tool.server == *server));
        Arc::new(view)
    }
}
