//! The tools that one audience has through one agent: those that it may call, those that its model is
//! shown, and the search for the others. All of it is worked out once for each catalogue, so that a
//! turn costs the same however many tools there are.

mod index;
mod offer;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use self::index::LazyIndex;
pub use self::offer::Offer;
use crate::policy::Audience;
use crate::types::{BUILT_IN, Catalogue, Settings, Tool, ToolPolicy};
use crate::util::memory::MemoryBudget;

/// Agents, ranks, jobs, hooks and clients each have their own. Past this many, all are made anew.
const MAX_KEPT: usize = 256;
const MAX_HITS: usize = 5;

#[derive(Debug, Default)]
pub(crate) struct Toolset {
    /// The tools that the door takes, whether or not the model is shown them.
    pub(crate) allowed: Catalogue,
    pub(crate) offer: Offer,
    /// Of all tools, whoever may use them.
    index: Arc<LazyIndex>,
    /// For each tool in the index, whether a search may show it.
    is_findable: Vec<bool>,
}

impl Toolset {
    /// `index` is of the tools of `all`. `policy` gives none for a tool that is not allowed.
    pub(crate) fn new(
        all: &Catalogue,
        index: Arc<LazyIndex>,
        settings: &Settings,
        policy: impl Fn(&Tool) -> Option<ToolPolicy>,
    ) -> Self {
        let (mut tools, mut is_findable) = (Vec::new(), Vec::new());
        for tool in &all.tools {
            let policy = policy(tool);
            is_findable.push(policy.is_some() && tool.server != BUILT_IN);
            tools.extend(policy.map(|policy| (Arc::clone(tool), policy.defer)));
        }
        let mut instructions = all.instructions.clone();
        instructions.retain(|server, _| {
            tools.iter().any(|(tool, _)| tool.server == *server)
                || settings.servers.get(server).is_some_and(|it| it.resources)
                    && policy(&Tool::for_resources_of(server, settings)).is_some()
        });
        let offer = Offer::new(&mut tools, &instructions, settings);
        let tools = tools.into_iter().map(|(tool, _)| tool).collect();
        let allowed = Catalogue { tools, servers: all.servers.clone(), instructions };
        Self { allowed, offer, index, is_findable }
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Arc<Tool>> {
        self.allowed.find(name)
    }

    /// The servers' tools that fit `query` best, the best first.
    pub(crate) async fn search(&self, query: &str, memory: &MemoryBudget) -> Vec<Arc<Tool>> {
        self.index.search(query, MAX_HITS, |number| self.is_findable[number], memory).await
    }
}

/// The toolsets that have been made of the current catalogues.
#[derive(Default)]
pub(crate) struct Toolsets(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    sources: Vec<Arc<Catalogue>>,
    all: Arc<Catalogue>,
    index: Arc<LazyIndex>,
    sets: Vec<(Audience, Weak<Settings>, Arc<Toolset>)>,
}

impl Toolsets {
    /// The tools of all `sources`, whoever may use them.
    pub(crate) fn all(&self, sources: Vec<Arc<Catalogue>>) -> Arc<Catalogue> {
        Arc::clone(&self.0.lock().of(sources).all)
    }

    /// `policy` must depend on nothing but `audience` and `settings`.
    pub(crate) fn get(
        &self,
        sources: Vec<Arc<Catalogue>>,
        audience: Audience,
        settings: &Arc<Settings>,
        policy: impl Fn(&Tool) -> Option<ToolPolicy>,
    ) -> Arc<Toolset> {
        let mut kept = self.0.lock();
        let Kept { all, index, sets, .. } = kept.of(sources);
        let settings_at = Arc::downgrade(settings);
        if let Some((.., set)) =
            sets.iter().find(|it| it.0 == audience && it.1.ptr_eq(&settings_at))
        {
            return Arc::clone(set);
        }
        if sets.len() >= MAX_KEPT {
            sets.clear();
        }
        let set = Arc::new(Toolset::new(all, Arc::clone(index), settings, policy));
        sets.push((audience, settings_at, Arc::clone(&set)));
        set
    }
}

impl Kept {
    fn of(&mut self, sources: Vec<Arc<Catalogue>>) -> &mut Self {
        if !are_same(&self.sources, &sources) {
            let mut all = Catalogue::default();
            for source in &sources {
                all.tools.extend_from_slice(&source.tools);
                all.servers.extend_from_slice(&source.servers);
                all.instructions.extend(source.instructions.clone());
            }
            // A change of a server's health leaves the index as it is.
            let index = if are_same(&all.tools, &self.all.tools) {
                Arc::clone(&self.index)
            } else {
                Arc::new(LazyIndex::new(all.tools.clone()))
            };
            *self = Self { sources, all: all.into(), index, sets: Vec::new() };
        }
        self
    }
}

fn are_same<T>(one: &[Arc<T>], other: &[Arc<T>]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(a, b)| Arc::ptr_eq(a, b))
}
