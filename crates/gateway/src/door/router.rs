//! All sources of tools as one. The MCP servers together are one source.

use std::sync::Arc;
use std::time::Duration;

use futures::future::select_all;
use tokio::time::{Instant, timeout_at};

use crate::policy::ToolFilter;
use crate::ports::Tools;
use crate::toolset::{Toolset, Toolsets};
use crate::types::{Catalogue, Health, Settings, Tool};

/// How long after start-up work may still wait for discovery.
const DISCOVERY_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct ToolRouter {
    /// Their tools are listed in this order.
    sources: Vec<Arc<dyn Tools>>,
    toolsets: Toolsets,
    started: Instant,
}

impl ToolRouter {
    pub(crate) fn new(sources: Vec<Arc<dyn Tools>>) -> Self {
        Self { sources, toolsets: Toolsets::default(), started: Instant::now() }
    }

    /// None once a reload has removed the tool's server.
    pub(crate) fn source_of(&self, tool: &Tool) -> Option<&Arc<dyn Tools>> {
        self.sources.iter().find(|source| source.provides(tool))
    }

    /// Every tool, whoever may use it.
    pub(crate) fn catalogue(&self) -> Arc<Catalogue> {
        self.toolsets.all(self.catalogues())
    }

    fn catalogues(&self) -> Vec<Arc<Catalogue>> {
        self.sources.iter().map(|source| Arc::clone(&source.catalogue().borrow())).collect()
    }

    /// Lets each source list its tools again in the background, if its list has grown old.
    pub(crate) fn renew_old_lists(&self) {
        self.sources.iter().for_each(|source| source.renew_old_lists());
    }

    /// The servers that the agent with `settings` may use, and that are not up.
    pub(crate) fn servers_down(&self, settings: &Settings) -> Vec<String> {
        let down = self.sources.iter().flat_map(|source| source.catalogue().borrow().unconnected());
        down.filter(|server| settings.may_use_server(server)).collect()
    }

    /// The tools that pass `filter` under `settings`.
    pub(crate) fn toolset(&self, filter: ToolFilter<'_>, settings: &Arc<Settings>) -> Arc<Toolset> {
        self.toolsets.get(self.catalogues(), filter.audience(), settings, |tool| {
            filter.admit(tool, self.source_of(tool)?.policy(tool, settings), settings)
        })
    }

    /// Waits briefly, at start-up only, for servers that have not been tried yet.
    pub(crate) async fn wait_for_discovery(&self) {
        let until = self.started + DISCOVERY_GRACE;
        if Instant::now() < until {
            self.wait_for(until, Catalogue::is_settled).await;
        }
    }

    /// For a call that a restart cut off: waits until its tool is listed or every server that may
    /// have it has been tried, within the longest `connect_timeout` from `since`. Its caller
    /// `went_without` some servers, and so cannot have meant those.
    pub(crate) async fn wait_for_tool(
        &self,
        name: &str,
        settings: &Settings,
        since: Instant,
        went_without: &[String],
    ) {
        let longest = settings.servers.values().map(|server| server.connect_timeout).max();
        let may_have_it = |(server, health): &(String, Health)| {
            *health == Health::Connecting && !went_without.contains(server)
        };
        let is_known =
            |now: &Catalogue| now.find(name).is_some() || !now.servers.iter().any(may_have_it);
        self.wait_for(since + longest.unwrap_or_default(), is_known).await;
    }

    /// Waits until the catalogue is as `wanted`, or `until` has come.
    pub(crate) async fn wait_for(&self, until: Instant, wanted: impl Fn(&Catalogue) -> bool) {
        let mut watched: Vec<_> = self.sources.iter().map(|source| source.catalogue()).collect();
        let wait = async {
            while !watched.is_empty() && !wanted(&self.catalogue()) {
                let changes = watched.iter_mut().map(|catalogue| Box::pin(catalogue.changed()));
                let (Ok(()), ..) = select_all(changes).await else { return };
            }
        };
        // One timer for the whole wait: a change wakes waiters in any order, and they keep theirs.
        _ = timeout_at(until, wait).await;
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use tokio::sync::watch;
    use tokio::time::sleep;

    use super::*;
    use crate::ports::{Admitted, Called};
    use crate::types::{Effect, Rank, ServerSettings, ToolPolicy};

    /// A source with one server. With `rules_of`, its tools have that other server's rules.
    struct Source {
        catalogue: watch::Sender<Arc<Catalogue>>,
        rules_of: Option<&'static str>,
    }

    #[async_trait]
    impl Tools for Source {
        fn catalogue(&self) -> watch::Receiver<Arc<Catalogue>> {
            self.catalogue.subscribe()
        }

        fn provides(&self, tool: &Tool) -> bool {
            self.catalogue.borrow().find(&tool.name).is_some()
        }

        fn policy(&self, tool: &Tool, settings: &Settings) -> Option<ToolPolicy> {
            let server = self.rules_of.unwrap_or(&tool.server).into();
            ToolPolicy::of(&Tool { server, ..tool.clone() }, settings)
        }

        async fn ready(&self, _: &Tool) -> Result<(), String> {
            Ok(())
        }

        async fn call(&self, _: Admitted) -> Called {
            unreachable!("only the door can call")
        }
    }

    fn catalogue(server: &str, health: Health) -> Arc<Catalogue> {
        let tool = Tool {
            name: format!("{server}_tool"),
            server: server.into(),
            remote_name: "tool".into(),
            description: String::new(),
            schema: Arc::default(),
            hint: Effect::Reads,
            is_open_world: None,
        };
        Arc::new(Catalogue {
            tools: vec![tool.into()],
            servers: vec![(server.into(), health)],
            instructions: [(server.into(), "Use it.".into())].into(),
        })
    }

    fn source(server: &str, health: Health, rules_of: Option<&'static str>) -> Arc<Source> {
        Arc::new(Source { catalogue: watch::Sender::new(catalogue(server, health)), rules_of })
    }

    #[test]
    fn each_source_has_its_own_tools_and_says_what_their_rules_are() {
        let sources: Vec<Arc<dyn Tools>> = vec![
            source("own", Health::Up, Some("configured")),
            source("removed", Health::Up, None),
            source("configured", Health::Up, None),
        ];
        let router = ToolRouter::new(sources.clone());
        for (tool, source) in std::iter::zip(&router.catalogue().tools, &sources) {
            assert!(Arc::ptr_eq(router.source_of(tool).unwrap(), source), "{}", tool.name);
        }

        let mut settings = Settings::default();
        settings.servers.insert("configured".into(), ServerSettings::default());
        let filter = ToolFilter::Person { rank: Some(Rank::Member), is_dm: true };
        let allowed = &router.toolset(filter, &settings.into()).allowed;
        let names: Vec<_> = allowed.tools.iter().map(|tool| &tool.name).collect();
        assert_eq!(names, ["own_tool", "configured_tool"]);
        assert_eq!(allowed.instructions.keys().collect::<Vec<_>>(), ["configured", "own"]);
        assert_eq!(allowed.servers.len(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn discovery_is_over_when_the_last_source_has_been_tried() {
        let late = source("late", Health::Connecting, None);
        let router = ToolRouter::new(vec![source("early", Health::Up, None), late.clone()]);
        let connect = async {
            sleep(DISCOVERY_GRACE / 2).await;
            late.catalogue.send_replace(catalogue("late", Health::Up));
        };
        let wait = async {
            router.wait_for_discovery().await;
            router.started.elapsed()
        };
        assert_eq!(tokio::join!(wait, connect).0, DISCOVERY_GRACE / 2);
    }
}
