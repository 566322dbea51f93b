//! One server's part of the catalogue. It outlasts the server's connections and restarts.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use turngate_gateway::types::{Catalogue, Health, Tool};

use crate::listing::ToolList;
use crate::pins::{self, PinKeeper, Pins, ServerDifferences, ToolChange, key_of, withholds};
use crate::selection::ToolSelection;

pub(crate) struct CatalogueEntry {
    server: String,
    state: Mutex<State>,
    /// Held from reading or writing the file until `State::pins` agrees with it.
    keeper: tokio::sync::Mutex<PinKeeper>,
    catalogue: watch::Sender<Arc<Catalogue>>,
}

struct State {
    selection: ToolSelection,
    /// None until the server has listed its tools, and once it has been removed.
    last_listed: Option<Arc<ServerTools>>,
    pins: Pins,
    /// Where `last_listed` differs from `pins`.
    changes: Vec<ToolChange>,
}

/// What a connected server has, before any filter.
#[derive(PartialEq)]
pub(crate) struct ServerTools {
    pub list: ToolList,
    pub instructions: Option<String>,
}

impl ServerTools {
    pub(crate) fn offered_instructions(&self, changes: &[ToolChange]) -> Option<String> {
        self.instructions.clone().filter(|_| !withholds(changes, pins::INSTRUCTIONS))
    }
}

impl CatalogueEntry {
    pub(crate) fn new(
        server: String,
        selection: ToolSelection,
        keeper: PinKeeper,
        catalogue: watch::Sender<Arc<Catalogue>>,
    ) -> Self {
        let state =
            State { selection, last_listed: None, pins: Pins::default(), changes: Vec::new() };
        Self { server, state: Mutex::new(state), keeper: keeper.into(), catalogue }
    }

    pub(crate) fn set_health(&self, health: Health) {
        self.edit(|catalogue| {
            catalogue.servers.retain(|(server, _)| *server != self.server);
            catalogue.servers.push((self.server.clone(), health));
            catalogue.servers.sort_by(|a, b| a.0.cmp(&b.0));
        });
    }

    /// Loads the pins, or pins `listed` at first sight. This must come before [`Self::set_tools`].
    pub(crate) async fn prepare_pins(&self, listed: &Arc<ServerTools>) {
        let mut keeper = self.keeper.lock().await;
        let is_pinned = self.state.lock().selection.pin;
        if let Some(pins) = keeper.load(listed, is_pinned).await {
            self.state.lock().pins = pins;
        }
    }

    /// False if the list has not changed.
    pub(crate) fn set_tools(&self, listed: Arc<ServerTools>) -> bool {
        let state = &mut *self.state.lock();
        let has_changed = state.last_listed.as_ref() != Some(&listed);
        if has_changed {
            state.last_listed = Some(listed);
        }
        // Pins that could not be read before may have been now.
        if has_changed || !state.changes.is_empty() {
            self.publish(state);
        }
        has_changed
    }

    pub(crate) fn changes(&self) -> Vec<ToolChange> {
        self.state.lock().changes.clone()
    }

    /// With `pin`, also a tool that a turn still has, and that the server no longer lists as it was.
    pub(crate) fn withholds(&self, tool: &Tool) -> bool {
        let state = self.state.lock();
        let is_same = |it: &Tool| {
            (&it.remote_name, &it.description, it.hint, &it.schema)
                == (&tool.remote_name, &tool.description, tool.hint, &tool.schema)
        };
        let listed = state.last_listed.as_ref().filter(|_| state.selection.pin);
        withholds(&state.changes, &key_of(tool))
            || listed.is_some_and(|listed| !listed.list.tools.iter().any(is_same))
    }

    /// None if nothing differs from the pins.
    pub(crate) async fn differences(&self) -> Result<Option<ServerDifferences>, String> {
        let keeper = self.keeper.lock().await;
        let Some((listed, changes)) = self.unaccepted() else { return Ok(None) };
        keeper.differences(listed, changes).await.map(Some)
    }

    /// Accepts the changes, provided that they are still those of `version`.
    pub(crate) async fn accept(&self, version: &str) -> Result<(), String> {
        let mut keeper = self.keeper.lock().await;
        let Some((listed, changes)) = self.unaccepted() else { return Ok(()) };
        if pins::version(&changes) != version {
            return Err(format!(
                "the tools of {} have changed again since they were shown, so they were not \
                 accepted. Run this again",
                self.server
            ));
        }
        let pins = self.state.lock().pins.clone().accepting(&changes, &listed);
        keeper.accept(&pins, listed).await?;
        let state = &mut *self.state.lock();
        state.pins = pins;
        self.publish(state);
        Ok(())
    }

    fn unaccepted(&self) -> Option<(Arc<ServerTools>, Vec<ToolChange>)> {
        let state = self.state.lock();
        let listed = state.last_listed.clone().filter(|_| !state.changes.is_empty())?;
        Some((listed, state.changes.clone()))
    }

    pub(crate) fn tool_count(&self) -> usize {
        self.catalogue.borrow().tools.iter().filter(|tool| tool.server == self.server).count()
    }

    /// Selects again among the tools last listed, so it needs no server.
    pub(crate) fn set_selection(&self, new: ToolSelection) {
        let state = &mut *self.state.lock();
        if state.selection != new {
            state.selection = new;
            self.publish(state);
        }
    }

    pub(crate) fn remove(&self) {
        // An acceptance that is under way must not publish the tools again.
        self.state.lock().last_listed = None;
        self.edit(|catalogue| {
            self.clear(catalogue);
            catalogue.servers.retain(|(server, _)| *server != self.server);
        });
    }

    fn publish(&self, state: &mut State) {
        let Some(listed) = &state.last_listed else { return };
        let changes = state.pins.changes(&self.server, listed, &state.selection);
        if changes != state.changes {
            pins::log(&changes);
        }
        let tools = state.selection.apply(&listed.list.tools, &self.server, &changes);
        let instructions = listed.offered_instructions(&changes);
        state.changes = changes;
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
