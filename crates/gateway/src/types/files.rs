//! Files. Each is stored once, apart from the events that name it, and read only to be sent.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::FileId;

/// Files are stored and read in parts of this size. It is a multiple of three, so that each part
/// can be put into base64 by itself.
pub const FILE_PART_BYTES: usize = 192 << 10;
/// The largest picture that every provider takes as it is. Anthropic counts its 5 MiB in base64.
pub const MAX_PICTURE_BYTES: usize = (5 << 20) / 4 * 3;

/// A file in memory, on its way from a tool or to a chat.
#[derive(Clone, Debug, PartialEq)]
pub struct Media {
    pub name: String,
    pub mime: String,
    pub bytes: Bytes,
}

/// A file in the journal. Only those that are [`is_viewable`] reach a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredFile {
    pub name: String,
    pub mime: String,
    pub id: FileId,
    /// In bytes.
    pub size: usize,
    /// A PDF's text, for a model that takes no PDFs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<Arc<str>>,
}

/// An answer, read aloud.
#[derive(Clone, Debug, PartialEq)]
pub struct VoiceNote {
    pub audio: Media,
    /// Known only of Opus in Ogg, which is what the platforms' own voice notes are.
    pub outline: Option<Outline>,
}

/// What a player shows of a voice note before it is played.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    pub duration: Duration,
    /// At most 256 levels, evenly spread over the duration.
    pub waveform: Vec<u8>,
}

impl VoiceNote {
    /// Whether it is in a format that platforms play in place.
    pub fn is_playable(&self) -> bool {
        self.outline.is_some() || self.audio.mime == "audio/mpeg"
    }
}

impl Media {
    pub fn new(name: &str, mime: &str, bytes: impl Into<Bytes>) -> Self {
        Self { name: name.into(), mime: mime.into(), bytes: bytes.into() }
    }
}

impl StoredFile {
    pub fn parts(&self) -> usize {
        self.size.div_ceil(FILE_PART_BYTES)
    }

    pub fn base64_len(&self) -> usize {
        self.size.div_ceil(3) * 4
    }
}

/// The type and usual extension that a file's first bytes give away. Names and declared types are
/// often wrong, and a provider refuses a whole request for one wrong label.
pub fn sniff_type(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    // `infer` takes any text that begins with "GIF" for one.
    let kind =
        infer::get(bytes).filter(|it| it.extension() != "gif" || bytes.starts_with(b"GIF8"))?;
    Some((kind.mime_type(), kind.extension()))
}

pub fn is_viewable(mime: &str) -> bool {
    matches!(mime, "image/png" | "image/jpeg" | "image/gif" | "image/webp" | "application/pdf")
}
