//! Fetching a file from its platform, with room in the memory budget.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::Reader;
use crate::types::Attachment;

const MAX_BYTES: usize = 20 << 20;
const TOO_LARGE: &str = "it is too large; I take up to 20 MB";
const DOWNLOAD_TIME: Duration = Duration::from_mins(1);
const BEFORE_SECOND_TRY: Duration = Duration::from_millis(400);
const NO_ROOM: &str = "I was too busy with other large files; send it again";

impl Reader<'_> {
    /// Takes room for the declared size, and for the largest allowed only where that is missing or false.
    pub(super) async fn download(&self, attachment: &Attachment) -> Result<Bytes, &'static str> {
        let declared = usize::try_from(attachment.size).unwrap_or(usize::MAX);
        if declared > MAX_BYTES {
            return Err(TOO_LARGE);
        }
        if (1..MAX_BYTES).contains(&declared)
            && let Some(bytes) = self.download_within(attachment, declared).await?
        {
            return Ok(bytes);
        }
        self.download_within(attachment, MAX_BYTES).await?.ok_or(TOO_LARGE)
    }

    /// None if the file has more than `max_bytes`.
    async fn download_within(
        &self,
        attachment: &Attachment,
        max_bytes: usize,
    ) -> Result<Option<Bytes>, &'static str> {
        // A wait or a download that hangs must leave the time to say so.
        let room = timeout(self.turn.deadline.time_left() / 2, self.turn.reserve(max_bytes)).await;
        let mut room = room.map_err(|_| NO_ROOM)?;
        let limit = DOWNLOAD_TIME.min(self.turn.deadline.time_left() / 2);
        let download = timeout(limit, self.fetch(attachment, max_bytes));
        let mut bytes =
            download.await.map_err(|_| "its download took too long")?.map_err(|reason| {
                warn!("a file could not be downloaded: {reason}");
                "its download failed"
            })?;
        if bytes.len() > max_bytes {
            return Ok(None);
        }
        bytes.shrink_to_fit();
        Ok(Some(room.split(bytes.len()).hold(bytes)))
    }

    /// A dropped connection is common enough to be worth a second try.
    async fn fetch(&self, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, String> {
        if let Ok(bytes) = self.platform.download(attachment, max_bytes).await {
            return Ok(bytes);
        }
        sleep(BEFORE_SECOND_TRY).await;
        self.platform.download(attachment, max_bytes).await
    }
}
