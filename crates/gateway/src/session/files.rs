//! A session's files, on their way into the journal and out of it.

use super::Session;
use crate::ports::Unreadable;
use crate::types::{FileId, Media, StoredFile};

/// An upload holds the file, and the platform's SDK up to two copies of it.
const UPLOAD_COPIES: usize = 3;

impl Session {
    /// Returns once the file is stored, and so may be named in an event.
    pub(crate) async fn store(&self, Media { name, mime, bytes }: Media) -> StoredFile {
        // A tool's file is named after its URI, which may hold a key.
        let name = self.shared.settings().secrets.redact(&name).into_owned();
        let file = StoredFile { name, mime, id: FileId::random(), size: bytes.len() };
        self.shared.journal.store_file(&self.id, file.id, bytes).await;
        file
    }

    /// The file without its secrets, once there is room to upload it.
    pub(super) async fn read_for_upload(&self, file: &StoredFile) -> Result<Media, Unreadable> {
        let room = self.shared.memory.reserve(file.size * UPLOAD_COPIES).await;
        let mut bytes = Vec::with_capacity(file.size);
        for number in 0..file.parts() {
            bytes.extend_from_slice(&self.shared.journal.read_part(file.id, number).await?);
        }
        let settings = self.shared.settings();
        let redact = move || room.hold(settings.secrets.redact_file(&bytes).unwrap_or(bytes));
        let bytes = self.shared.memory.off_thread_if_large(file.size, redact).await;
        Ok(Media::new(&file.name, &file.mime, bytes))
    }
}
