//! The port to what converts and saves people's files.

use std::io;
use std::path::Path;

use async_trait::async_trait;
use bytes::Bytes;

/// A conversion has limits of its own, and may wait for others. Dropping its future ends it.
#[async_trait]
pub trait Documents: Send + Sync {
    /// What a person would read in a document or a text file, judged by its content.
    async fn text(&self, file: Bytes, max_bytes: usize) -> Result<DocumentText, NotConverted>;

    /// The picture as a JPEG or a PNG within these bounds.
    async fn picture(
        &self,
        file: Bytes,
        max_side: u32,
        max_bytes: usize,
    ) -> Result<Vec<u8>, NotConverted>;

    /// Writes a new file, and the folder that it lies in.
    async fn save(&self, path: &Path, file: Bytes) -> io::Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DocumentText {
    pub text: String,
    /// The document goes on.
    pub is_cut: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotConverted {
    pub obstacle: Obstacle,
    /// For the person, after "I could not read NAME: ".
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Encrypted,
    Scanned,
    Other,
}

impl NotConverted {
    pub fn because(why: impl Into<String>) -> Self {
        Self { obstacle: Obstacle::Other, why: why.into() }
    }
}
