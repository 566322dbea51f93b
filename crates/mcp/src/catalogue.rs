//! One server's part of the catalogue. It outlasts the server's connections and restarts.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use turngate_gateway::types::{Catalogue, Health, Tool};

use crate::selection::ToolSelection;

pub(crate) struct CatalogueEntry {
    server: String,
    state: Mutex<State>,
    catalogue: watch::Sender<Arc<Catalogue>>,
}

struct State {
    selection: ToolSelection,
    /// None until the server has listed its tools.
    last_listed: Option<ServerTools>,
}

/// What a connected server has, before any filter.
#[derive(PartialEq)]
pub(crate) struct ServerTools {
    pub tools: Vec<Tool>,
    pub instructions: Option<String>,
}

impl CatalogueEntry {
    pub(crate) fn new(
        server: String,
        selection: ToolSelection,
        catalogue: watch::Sender<Arc<Catalogue>>,
    ) -> Self {
        Self { server, state: Mutex::new(State { selection, last_listed: None }), catalogue }
    }

    pub(crate) fn set_health(&self, health: Health) {
        self.edit(|catalogue| {
            catalogue.servers.retain(|(server, _)| *server != self.server);
            catalogue.servers.push((self.server.clone(), health));
            catalogue.servers.sort_by(|a, b| a.0.cmp(&b.0));
        });
    }

    /// False if nothing has changed.
    pub(crate) fn set_tools(&self, listed: ServerTools) -> bool {
        let State { selection, last_listed } = &mut *self.state.lock();
        let has_changed = last_listed.as_ref() != Some(&listed);
        if has_changed {
            self.publish(selection, last_listed.insert(listed));
        }
        has_changed
    }

    pub(crate) fn tool_count(&self) -> usize {
        self.catalogue.borrow().tools.iter().filter(|tool| tool.server == self.server).count()
    }

    /// Selects again among the tools last listed, so it needs no server.
    pub(crate) fn set_selection(&self, new: ToolSelection) {
        let State { selection, last_listed } = &mut *self.state.lock();
        if *selection != new {
            *selection = new;
            if let Some(listed) = last_listed {
                self.publish(selection, listed);
            }
        }
    }

    pub(crate) fn remove(&self) {
        self.edit(|catalogue| {
            self.clear(catalogue);
            catalogue.servers.retain(|(server, _)| *server != self.server);
        });
    }

    fn publish(&self, selection: &ToolSelection, listed: &ServerTools) {
        let tools = selection.apply(&listed.tools, &self.server);
        let instructions = listed.instructions.clone();
        self.edit(|catalogue| {
            self.clear(catalogue);
            catalogue.instructions.extend(instructions.map(|text| (self.server.clone(), text)));
            catalogue.tools.extend(tools.into_iter().map(Arc::new));
            catalogue.tools.sort_by(|a, b| a.server.cmp(&b.server));
        });
    }

    fn clear(&self, catalogue: &mut Catalogue) {
        catalogue.instructions.remove(&self.server);
        catalogue.tools.retain(|tool| tool.server != self.server);
    }

    fn edit(&self, change: impl FnOnce(&mut Catalogue)) {
        self.catalogue.send_if_modified(|current| {
            let mut next = Catalogue::clone(current);
            change(&mut next);
            let changed = next.servers != current.servers
                || next.tools != current.tools
                || next.instructions != current.instructions;
            if changed {
                *current = Arc::new(next);
            }
            changed
        });
    }
}
