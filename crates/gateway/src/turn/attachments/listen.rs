//! Having a recording transcribed, and paying for that.

use bytes::Bytes;
use tokio::time::timeout;
use tracing::warn;

use super::{Read, Reader, marked_if_cut};
use crate::ports::{Transcriber, Transcription};
use crate::types::{Attachment, Reading};
use crate::util::text::first_bytes;

/// For a recording whose length the provider does not tell: Opus at 32 kbit/s.
const VOICE_BYTES_PER_SECOND: f64 = 4000.0;

impl Reader<'_> {
    pub(super) async fn listen(
        &self,
        transcriber: &dyn Transcriber,
        attachment: &Attachment,
        audio: Bytes,
    ) -> Read {
        let size = audio.len();
        let heard = transcriber.transcribe(&attachment.name, &attachment.mime, audio);
        let heard = timeout(self.turn.deadline.time_left() / 2, heard).await;
        let heard = heard.map_err(|_| "its transcription took too long")?.map_err(|failure| {
            warn!("a voice note could not be transcribed: {failure}");
            "its transcription failed"
        })?;
        self.charge(&heard, size);
        let words = heard.text.trim();
        if words.is_empty() {
            return Err("I heard no words in it".into());
        }
        let kept = first_bytes(words, self.max_text_bytes);
        let (text, caveat) = marked_if_cut(kept.into(), kept.len() < words.len());
        Ok((Reading::Speech(text), caveat))
    }

    /// Charges for the recording of `size` bytes.
    fn charge(&self, Transcription { seconds, cost, .. }: &Transcription, size: usize) {
        let estimate = f64::from(u32::try_from(size).unwrap_or(u32::MAX)) / VOICE_BYTES_PER_SECOND;
        let minutes = seconds.unwrap_or(estimate) / 60.0;
        let cost =
            cost.unwrap_or(f64::from(self.turn.agent.settings.transcription_price) * minutes);
        self.turn.budgets.charge(self.turn.id, &self.turn.payer, cost.max(0.0).into());
    }
}
