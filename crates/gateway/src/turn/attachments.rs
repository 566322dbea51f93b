//! Fetching and reading the files that came with a message.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::timeout;
use tracing::warn;

use super::TurnContext;
use crate::delivery::Platform;
use crate::policy::AgentModel;
use crate::ports::Transcription;
use crate::runtime::Phase;
use crate::state::History;
use crate::types::{Attachment, Event, Media, Reading, is_viewable, sniff_type};
use crate::util::text::first_bytes;

const MAX_BYTES: usize = 20 << 20;
/// Every provider takes pictures and PDFs of these sizes.
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_PDF_BYTES: usize = 10 << 20;
const MAX_PER_TURN: usize = 10;
const DOWNLOAD_TIME: Duration = Duration::from_mins(1);
/// For a recording whose length the provider does not tell: Opus at 32 kbit/s.
const VOICE_BYTES_PER_SECOND: f64 = 4000.0;
const TOO_LARGE: &str = "it is too large";
const NO_ROOM: &str = "I was too busy with other large files; send it again";
const UNKNOWN_KIND: &str = "I read text, images, PDFs and voice notes only";

/// Reads what came with the turn's input, and with the inputs that it took over.
pub(super) async fn read_all(turn: &TurnContext<'_>, platform: &Platform, model: &AgentModel) {
    let unread = turn.history(History::unread);
    // Text files share about a third of the context.
    let max_text_bytes = model.settings.context_tokens / unread.len().clamp(1, MAX_PER_TURN);
    let reader = Reader { turn, platform, max_text_bytes };
    for (number, (of, attachment)) in unread.into_iter().enumerate() {
        turn.progress.enter(Phase::Reading);
        let result = if number < MAX_PER_TURN {
            reader.read(&attachment).await
        } else {
            Err("there are too many files")
        };
        let reading = result.unwrap_or_else(|why| Reading::Unreadable(why.into()));
        turn.record(Event::Read { of, name: attachment.name, reading });
    }
}

/// Each of its errors is the reason that the person is given.
struct Reader<'a> {
    turn: &'a TurnContext<'a>,
    platform: &'a Platform,
    max_text_bytes: usize,
}

impl Reader<'_> {
    async fn read(&self, attachment: &Attachment) -> Result<Reading, &'static str> {
        let mut transcriber = None;
        if attachment.mime.starts_with("audio/") {
            let configured = self.turn.agent.transcriber.as_ref();
            transcriber = Some(configured.ok_or_else(|| {
                warn!("a voice note cannot be heard, since `transcription` is not set up");
                "I am not set up to hear voice notes"
            })?);
        }
        if attachment.source.is_empty() {
            return Err(UNKNOWN_KIND);
        }
        let bytes = self.download(attachment).await?;
        let Some(transcriber) = transcriber else {
            return self.interpret(&attachment.name, bytes).await;
        };
        let size = bytes.len();
        let words = transcriber.transcribe(&attachment.name, &attachment.mime, bytes);
        let words = timeout(self.turn.deadline.time_left() / 2, words).await;
        let words = words.map_err(|_| "its transcription took too long")?;
        match words.map(|heard| self.charge(heard, size)) {
            Ok(text) if text.trim().is_empty() => Err("I heard no words in it"),
            Ok(text) => Ok(Reading::Speech(cut(text.trim(), self.max_text_bytes))),
            Err(failure) => {
                warn!("a voice note could not be transcribed: {failure}");
                Err("its transcription failed")
            }
        }
    }

    /// Charges for the recording of `size` bytes, and returns its words.
    fn charge(&self, Transcription { text, seconds, cost }: Transcription, size: usize) -> String {
        let estimate = f64::from(u32::try_from(size).unwrap_or(u32::MAX)) / VOICE_BYTES_PER_SECOND;
        let minutes = seconds.unwrap_or(estimate) / 60.0;
        let cost =
            cost.unwrap_or(f64::from(self.turn.agent.settings.transcription_price) * minutes);
        self.turn.budgets.charge(self.turn.id, &self.turn.payer, cost.max(0.0).into());
        text
    }

    /// Takes room for the declared size, and for the largest allowed only where that is missing or false.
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
        let room = timeout(self.turn.deadline.time_left() / 2, self.turn.reserve(max_bytes)).await;
        let mut room = room.map_err(|_| NO_ROOM)?;
        let limit = DOWNLOAD_TIME.min(self.turn.deadline.time_left() / 2);
        let download = timeout(limit, self.platform.download(attachment, max_bytes));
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

    async fn interpret(&self, name: &str, bytes: Bytes) -> Result<Reading, &'static str> {
        if let Some((mime, _)) = sniff_type(&bytes).filter(|(mime, _)| is_viewable(mime)) {
            let max = if mime.starts_with("image/") { MAX_IMAGE_BYTES } else { MAX_PDF_BYTES };
            if bytes.len() > max {
                return Err(TOO_LARGE);
            }
            return Ok(Reading::Media(
                self.turn.log.store_file(Media::new(name, mime, bytes)).await,
            ));
        }
        let size = bytes.len();
        let max_bytes = self.max_text_bytes;
        let read = move || match str::from_utf8(&bytes) {
            Ok(text) if !text.contains('\0') => {
                Ok(Reading::Text(cut(text.trim_start_matches('\u{feff}'), max_bytes)))
            }
            _ => Err("it is not UTF-8 text, an image or a PDF"),
        };
        self.turn.memory.off_thread_if_large(size, read).await
    }
}

fn cut(text: &str, max_bytes: usize) -> String {
    let kept = first_bytes(text, max_bytes);
    if kept.len() == text.len() {
        return text.into();
    }
    format!("{kept}\n[Cut: these are the first {} of {} bytes.]", kept.len(), text.len())
}
