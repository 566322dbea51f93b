//! What converts and saves files, and what speaks.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use turngate_gateway::ports::{
    AudioFormat, DocumentText, Documents, NotConverted, Obstacle, Speaker,
};
use turngate_gateway::types::{Failure, FailureKind, Media, Outline, VoiceNote};
use turngate_gateway::util::text::first_bytes;

use super::{Transcript, Wait, pass, secs};

pub(crate) const PNG: &str = "\u{89}PNG\r\n\u{1a}\n";

pub(crate) struct FakeDocuments {
    pub(super) seen: Transcript,
    pub(crate) saved: Mutex<Vec<(PathBuf, Vec<u8>)>>,
}

#[async_trait]
impl Documents for FakeDocuments {
    /// A PDF's text follows its header. One with `encrypted`, `scanned` or `endless` there is so.
    async fn text(&self, file: Bytes, max_bytes: usize) -> Result<DocumentText, NotConverted> {
        let text = str::from_utf8(&file).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| NotConverted::because("it is no text"))?;
        let text = text.trim_start_matches("%PDF-1.7").trim();
        let obstacle = match text {
            "encrypted" => Obstacle::Encrypted,
            "scanned" => Obstacle::Scanned,
            "" => Obstacle::Other,
            "endless" => {
                self.seen.wait(Wait::Conversion, secs(3600)).await;
                Obstacle::Other
            }
            _ => {
                let kept = first_bytes(text, max_bytes);
                return Ok(DocumentText { text: kept.into(), is_cut: kept.len() < text.len() });
            }
        };
        Err(NotConverted { obstacle, why: format!("it is {text}") })
    }

    async fn picture(&self, _: Bytes, _: u32, _: usize) -> Result<Vec<u8>, NotConverted> {
        Ok(b"\xff\xd8\xff scaled".into())
    }

    async fn save(&self, path: &Path, file: Bytes) -> io::Result<()> {
        self.saved.lock().push((path.into(), file.to_vec()));
        Ok(())
    }
}

/// Takes three seconds, and gives the text as its audio.
#[derive(Default)]
pub(crate) struct FakeSpeaker {
    pub(crate) refuses: Mutex<Vec<AudioFormat>>,
}

#[async_trait]
impl Speaker for FakeSpeaker {
    async fn speak(&self, text: &str, format: AudioFormat) -> Result<VoiceNote, Failure> {
        pass(3).await;
        if self.refuses.lock().contains(&format) {
            return Err(Failure {
                status: Some(400),
                ..Failure::new(FailureKind::Permanent, "not in that format")
            });
        }
        let outline = Outline { duration: secs(1), waveform: vec![1] };
        let outline = (format == AudioFormat::Opus).then_some(outline);
        Ok(VoiceNote { audio: Media::new("voice", "audio/mpeg", text.to_owned()), outline })
    }
}
