//! Loads and stores one server's pins, off the runtime's thread.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::task::spawn_blocking;
use tracing::{info, warn};

use super::difference::{differences, version};
use super::{PinAccess, PinFile, Pins, ServerDifferences, ToolChange};
use crate::catalogue::ServerTools;

pub(crate) struct PinKeeper {
    server: String,
    file: PinFile,
    access: PinAccess,
    progress: Progress,
}

enum Progress {
    Unread,
    /// Taken at first sight, and not yet on disk.
    Unsaved(Pins),
    Settled,
}

impl PinKeeper {
    pub(crate) fn new(data_dir: &Path, server: &str, access: PinAccess) -> Self {
        let file = PinFile::new(data_dir, server);
        Self { server: server.into(), file, access, progress: Progress::Unread }
    }

    /// The pins to go by from now on, or None to keep those in use. A file that cannot be read gives
    /// none, so that every tool counts as new. Whatever fails is tried again at the next listing.
    pub(crate) async fn load(
        &mut self,
        listed: &Arc<ServerTools>,
        is_pinned: bool,
    ) -> Option<Pins> {
        let pins = match &self.progress {
            Progress::Settled => return None,
            Progress::Unsaved(pins) => pins.clone(),
            Progress::Unread => match self.with_file(PinFile::load).await {
                Ok(Some(pins)) => {
                    self.progress = Progress::Settled;
                    return Some(pins);
                }
                Ok(None) => Pins::of(listed),
                // Another user's `chat` cannot open the folder, and here has no need to.
                Err(_) if self.access == PinAccess::ReadOnly && !is_pinned => {
                    return Some(Pins::of(listed));
                }
                Err(error) => {
                    let (server, path) = (&self.server, self.file.path.display());
                    warn!(
                        server,
                        "cannot read {path}, so all of the server's tools count as new: {error}"
                    );
                    return Some(Pins::default());
                }
            },
        };
        self.progress = Progress::Unsaved(pins.clone());
        if self.access == PinAccess::ReadOnly {
            self.progress = Progress::Settled;
        } else if let Err(error) = self.save(&pins, Arc::clone(listed)).await {
            warn!(server = self.server, "the pins last only until a restart: {error}");
        }
        Some(pins)
    }

    pub(crate) async fn accept(
        &mut self,
        pins: &Pins,
        listed: Arc<ServerTools>,
    ) -> Result<(), String> {
        self.save(pins, listed).await.map_err(|error| format!("nothing was accepted: {error}"))?;
        info!(server = self.server, "the operator has accepted an MCP server's changed tools");
        Ok(())
    }

    pub(crate) async fn differences(
        &self,
        listed: Arc<ServerTools>,
        changes: Vec<ToolChange>,
    ) -> Result<ServerDifferences, String> {
        let version = version(&changes);
        let differences = self.with_file(move |file| Ok(differences(file, &listed, changes))).await;
        let differences = differences.map_err(|error| error.to_string())?;
        Ok(ServerDifferences { server: self.server.clone(), version, differences })
    }

    async fn save(&mut self, pins: &Pins, listed: Arc<ServerTools>) -> Result<(), String> {
        let pins = pins.clone();
        self.with_file(move |file| file.save(&pins, &listed)).await.map_err(|error| {
            let path = self.file.path.display();
            format!("cannot write {path}: {error}; `turngate doctor` checks the data folder")
        })?;
        self.progress = Progress::Settled;
        Ok(())
    }

    async fn with_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&PinFile) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let file = self.file.clone();
        spawn_blocking(move || work(&file)).await?
    }
}
