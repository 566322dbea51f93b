//! The settings as the last reload left them.

use std::sync::Arc;

use tokio::sync::watch;

use crate::types::Settings;

/// Clones share one value. A running turn keeps its own snapshot, in its agent.
#[derive(Clone)]
pub(crate) struct CurrentSettings(watch::Sender<Arc<Settings>>);

impl CurrentSettings {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        Self(watch::Sender::new(settings))
    }

    pub(crate) fn get(&self) -> Arc<Settings> {
        Arc::clone(&self.0.borrow())
    }

    pub(crate) fn replace(&self, settings: Arc<Settings>) {
        self.0.send_replace(settings);
    }

    pub(crate) fn reloads(&self) -> watch::Receiver<Arc<Settings>> {
        self.0.subscribe()
    }
}
