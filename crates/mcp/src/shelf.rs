//! One server's part of the catalogue. It outlasts the server's connections and restarts.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use turngate_gateway::types::{Catalogue, Health, Tool};

use crate::listing::Choice;

pub(crate) struct Shelf {
    server: String,
    stock: Mutex<(Choice, Option<Offer>)>,
    catalogue: watch::Sender<Arc<Catalogue>>,
}

/// What a connected server has, before any filter.
pub(crate) struct Offer {
    pub tools: Vec<Tool>,
    pub instructions: Option<String>,
}

impl Shelf {
    pub(crate) fn new(
        server: String,
        choice: Choice,
        catalogue: watch::Sender<Arc<Catalogue>>,
    ) -> Self {
        Self { server, stock: Mutex::new((choice, None)), catalogue }
    }

    pub(crate) fn set_link(&self, link: Health) {
        self.edit(|catalogue| {
            catalogue.servers.retain(|(server, _)| *server != self.server);
            catalogue.servers.push((self.server.clone(), link));
            catalogue.servers.sort_by(|a, b| a.0.cmp(&b.0));
        });
    }

    /// Returns how many of the tools pass the filters.
    pub(crate) fn fill(&self, offer: Offer) -> usize {
        let (choice, held) = &mut *self.stock.lock();
        self.show(choice, held.insert(offer))
    }

    /// Chooses again among the tools last listed, so it needs no server.
    pub(crate) fn choose(&self, new: Choice) {
        let (choice, held) = &mut *self.stock.lock();
        if *choice != new {
            *choice = new;
            if let Some(offer) = held {
                self.show(choice, offer);
            }
        }
    }

    pub(crate) fn remove(&self) {
        self.edit(|catalogue| {
            self.clear(catalogue);
            catalogue.servers.retain(|(server, _)| *server != self.server);
        });
    }

    fn show(&self, choice: &Choice, offer: &Offer) -> usize {
        let tools = choice.among(&offer.tools, &self.server);
        let (count, instructions) = (tools.len(), offer.instructions.clone());
        self.edit(|catalogue| {
            self.clear(catalogue);
            catalogue.instructions.extend(instructions.map(|text| (self.server.clone(), text)));
            catalogue.tools.extend(tools.into_iter().map(Arc::new));
            catalogue.tools.sort_by(|a, b| a.server.cmp(&b.server));
        });
        count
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
