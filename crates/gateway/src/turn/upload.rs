//! What one request takes of the memory budget, and the bound on its files.

use std::sync::Arc;

use super::Turn;
use crate::ports::Upload;
use crate::types::{FILE_PART_BYTES, Item};
use crate::util::memory::SMALL_RESERVATION;

/// As much as one message can bring. Older files beyond it are left out, and the model is told.
const MAX_FILE_BYTES: usize = 100 << 20;
/// A request holds one part of one file at a time: as it is stored, in base64, and in the socket's
/// buffer.
const FILE_BUFFER_BYTES: usize = 4 * FILE_PART_BYTES;

impl Turn<'_> {
    /// Waits for the room to send `history` with `fixed_bytes` more.
    pub(super) async fn prepare_upload(&self, history: &mut [Item], fixed_bytes: usize) -> Upload {
        let mut file_bytes = 0;
        for item in history.iter_mut().rev() {
            if let Item::User(content) | Item::Result { content, .. } = item {
                file_bytes += content.media.iter().map(|file| file.size).sum::<usize>();
                if file_bytes > MAX_FILE_BYTES {
                    content.drop_media();
                }
            }
        }
        let text_bytes = fixed_bytes + history.iter().map(Item::text_bytes).sum::<usize>();
        let bytes = text_bytes + FILE_BUFFER_BYTES.min(file_bytes);
        // An old picture must not put an ordinary request in the queue for large reservations.
        let room = self.reserve(bytes.min(text_bytes.max(SMALL_RESERVATION))).await;
        Upload::new(Arc::clone(&self.session.shared.journal) as _, room)
    }
}
