//! Text files, in whatever encoding.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

use crate::{Refusal, Text};

/// No encoding takes more bytes than this for one byte of UTF-8.
const MAX_SHRINKING: usize = 4;
/// Read beyond what is kept, so that a small limit does not starve the detector.
const EXTRA_BYTES: usize = 64 << 10;

pub(crate) fn read(bytes: &[u8], max_bytes: usize) -> Result<Text, Refusal> {
    let needed = max_bytes.saturating_mul(MAX_SHRINKING).saturating_add(EXTRA_BYTES);
    let start = bytes.get(..needed).unwrap_or(bytes);
    let is_whole = start.len() == bytes.len();
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    detector.feed(start, is_whole);
    let (text, ..) = detector.guess(None, Utf8Detection::Allow).decode(start);
    if text.contains('\0') {
        return Err(Refusal::UnknownKind);
    }
    if is_whole && text.trim().is_empty() {
        return Err(Refusal::Empty);
    }
    let end = text.floor_char_boundary(max_bytes);
    Ok(Text { text: text[..end].to_owned(), is_cut: end < text.len() || !is_whole })
}
