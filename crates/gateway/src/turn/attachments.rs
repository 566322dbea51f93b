//! Fetching and reading the files that came with a message.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::timeout;
use tracing::warn;

use super::{Phase, Turn};
use crate::types::{Attachment, Event, Media, Reading, is_viewable, sniff_type};

const MAX_BYTES: usize = 20 << 20;
/// What every provider takes.
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_PDF_BYTES: usize = 10 << 20;
const MAX_PER_TURN: usize = 10;
const DOWNLOAD_TIME: Duration = Duration::from_mins(1);
const TOO_LARGE: &str = "it is too large";
const NO_ROOM: &str = "I was too busy with other large files; send it again";
const UNKNOWN_KIND: &str = "I read text, images, PDFs and voice notes only";

impl Turn<'_> {
    /// Reads what came with this message, and with those that it took over.
    pub(super) async fn read_attachments(&self) {
        let unread = self.session.read(|state| state.history.unread());
        // Text files share about a third of the context.
        let share = self.model().0.context_tokens / unread.len().clamp(1, MAX_PER_TURN);
        for (number, (of, attachment)) in unread.into_iter().enumerate() {
            self.control.enter(Phase::Reading);
            let result = if number < MAX_PER_TURN {
                self.read(&attachment, share).await
            } else {
                Err("there are too many files")
            };
            let reading = result.unwrap_or_else(|why| Reading::Unreadable(why.into()));
            self.session.record(self.id, Event::Read { of, name: attachment.name, reading });
        }
    }

    /// Text is cut to `share` bytes.
    async fn read(&self, attachment: &Attachment, share: usize) -> Result<Reading, &'static str> {
        let spoken = attachment.mime.starts_with("audio/");
        let transcriber = self.transcriber.filter(|_| spoken);
        if spoken && transcriber.is_none() {
            return Err("`transcription` is not set up");
        }
        if attachment.source.is_empty() {
            return Err(UNKNOWN_KIND);
        }
        let bytes = self.download(attachment).await?;
        let Some(transcriber) = transcriber else {
            return self.interpret(&attachment.name, bytes, share).await;
        };
        let words = transcriber.transcribe(&attachment.name, &attachment.mime, bytes);
        let words = timeout(self.control.time_left() / 2, words).await;
        match words.map_err(|_| "its transcription took too long")? {
            Ok(text) if text.trim().is_empty() => Err("I heard no words in it"),
            Ok(text) => Ok(Reading::Speech(cut(text.trim(), share))),
            Err(failure) => {
                warn!("a voice note could not be transcribed: {failure}");
                Err("its transcription failed")
            }
        }
    }

    /// Takes room for the declared size, and for the most only where that is missing or false.
    async fn download(&self, attachment: &Attachment) -> Result<Bytes, &'static str> {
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
        let room = timeout(self.control.time_left() / 2, self.reserve(max_bytes)).await;
        let mut room = room.map_err(|_| NO_ROOM)?;
        let limit = DOWNLOAD_TIME.min(self.control.time_left() / 2);
        let download = timeout(limit, self.session.platform.chat.download(attachment, max_bytes));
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

    async fn interpret(
        &self,
        name: &str,
        bytes: Bytes,
        share: usize,
    ) -> Result<Reading, &'static str> {
        if let Some((mime, _)) = sniff_type(&bytes).filter(|(mime, _)| is_viewable(mime)) {
            let most = if mime.starts_with("image/") { MAX_IMAGE_BYTES } else { MAX_PDF_BYTES };
            if bytes.len() > most {
                return Err(TOO_LARGE);
            }
            return Ok(Reading::Media(self.session.store(Media::new(name, mime, bytes)).await));
        }
        let size = bytes.len();
        let read = move || match str::from_utf8(&bytes) {
            Ok(text) if !text.contains('\0') => {
                Ok(Reading::Text(cut(text.trim_start_matches('\u{feff}'), share)))
            }
            _ => Err("it is not UTF-8 text, an image or a PDF"),
        };
        self.session.shared.memory.off_thread_if_large(size, read).await
    }
}

fn cut(text: &str, bytes: usize) -> String {
    let end = text.floor_char_boundary(bytes);
    let note = format!("\n[Cut: these are the first {end} of {} bytes.]", text.len());
    format!("{}{}", &text[..end], if end < text.len() { &note } else { "" })
}
