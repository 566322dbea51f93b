//! Fetching and reading the files that came with a message.

use std::time::Duration;

use tokio::time::timeout;
use tracing::warn;

use super::{Phase, Turn};
use crate::chat::Attachment;
use crate::event::{Event, Reading};
use crate::model::Media;

const MOST_BYTES: usize = 20 << 20;
/// What every provider takes.
const MOST_IMAGE_BYTES: usize = 5 << 20;
const MOST_PDF_BYTES: usize = 10 << 20;
const MOST_PER_TURN: usize = 10;
const DOWNLOAD_TIME: Duration = Duration::from_mins(1);
const TOO_LARGE: &str = "it is too large";
const UNKNOWN_KIND: &str = "I read text, images, PDFs and voice notes only";

impl Turn<'_> {
    /// Reads what came with this message, and with those that it took over.
    pub(super) async fn read_attachments(&self) {
        let unread = self.session.read(|state| state.history.unread());
        // Text files share about a third of the context.
        let share = self.model().0.context_tokens / unread.len().clamp(1, MOST_PER_TURN);
        for (number, (of, attachment)) in unread.into_iter().enumerate() {
            self.control.enter(Phase::Reading);
            let result = if number < MOST_PER_TURN {
                self.read(&attachment).await
            } else {
                Err("there are too many files")
            };
            let reading = match result {
                Ok(Reading::Text(text)) => Reading::Text(cut(&text, share)),
                Ok(Reading::Speech(text)) => Reading::Speech(cut(&text, share)),
                Ok(reading) => reading,
                Err(why) => Reading::Unreadable(why.into()),
            };
            self.session.record(self.id, Event::Read { of, name: attachment.name, reading });
        }
    }

    async fn read(&self, attachment: &Attachment) -> Result<Reading, &'static str> {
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
            return interpret(&attachment.name, &bytes);
        };
        let words = transcriber.transcribe(&attachment.name, &attachment.mime, bytes);
        let words = timeout(self.control.time_left() / 2, words).await;
        match words.map_err(|_| "its transcription took too long")? {
            Ok(text) if text.trim().is_empty() => Err("I heard no words in it"),
            Ok(text) => Ok(Reading::Speech(text.trim().into())),
            Err(failure) => {
                warn!("a voice note could not be transcribed: {failure}");
                Err("its transcription failed")
            }
        }
    }

    async fn download(&self, attachment: &Attachment) -> Result<Vec<u8>, &'static str> {
        if attachment.size > MOST_BYTES as u64 {
            return Err(TOO_LARGE);
        }
        // A download that hangs must leave the time to say so.
        let limit = DOWNLOAD_TIME.min(self.control.time_left() / 2);
        let download = timeout(limit, self.session.platform.chat.download(attachment, MOST_BYTES));
        let bytes =
            download.await.map_err(|_| "its download took too long")?.map_err(|reason| {
                warn!("a file could not be downloaded: {reason}");
                "its download failed"
            })?;
        if bytes.len() > MOST_BYTES { Err(TOO_LARGE) } else { Ok(bytes) }
    }
}

fn interpret(name: &str, bytes: &[u8]) -> Result<Reading, &'static str> {
    if let Some((mime, _)) = Media::sniff(bytes).filter(|(mime, _)| Media::is_viewable(mime)) {
        let most = if mime.starts_with("image/") { MOST_IMAGE_BYTES } else { MOST_PDF_BYTES };
        return (bytes.len() <= most)
            .then(|| Reading::Media(Media::new(name, mime, bytes)))
            .ok_or(TOO_LARGE);
    }
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => {
            Ok(Reading::Text(text.trim_start_matches('\u{feff}').into()))
        }
        _ => Err("it is not UTF-8 text, an image or a PDF"),
    }
}

fn cut(text: &str, bytes: usize) -> String {
    let end = text.floor_char_boundary(bytes);
    let note = format!("\n[Cut: these are the first {end} of {} bytes.]", text.len());
    format!("{}{}", &text[..end], if end < text.len() { &note } else { "" })
}
