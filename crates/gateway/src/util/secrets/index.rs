//! Finds any of many byte strings in one pass, whole or cut short.
//!
//! An automaton would take a state for each byte of each stretch of a key. This takes twelve bytes
//! for a stretch, and one look at a bit for nearly every byte of the text.

use std::ops::Range;

use super::parts::Part;
use super::randomness::random_stretches;

/// Needles are looked up by this many of their first bytes, so no shorter beginning is found.
pub(super) const KEY_BYTES: usize = 4;
/// Over all secrets. Those beyond it are found whole, by the line, and before a cut.
const MAX_STRETCHES: usize = 16_384;
const FILTER_BITS_PER_NEEDLE: usize = 64;
/// What follows a text that we, or others, have cut. One dot of three may pass for the secret's.
const CUT_MARKS: [&str; 4] = ["…", "..", "\n[Cut", " [Cut"];
/// The most that a cut leaves of an escape, as in `\ud83d\ude0`.
const MAX_BROKEN_ESCAPE_BYTES: usize = 11;

/// How a text ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Whole,
    Cut,
    /// More is to come.
    Unfinished,
}

#[derive(Default)]
pub(super) struct Index {
    /// The bytes of all parts, end to end.
    pool: Vec<u8>,
    /// In the order of their bytes.
    needles: Vec<Needle>,
    /// A bit for the hash of each needle's key. Its length is a power of two.
    filter: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Needle {
    start: u32,
    len: u32,
    /// As [`Part::telling_beginning`].
    telling_beginning: Option<u8>,
}

impl Needle {
    fn new(place: Range<usize>, telling_beginning: Option<u8>) -> Option<Self> {
        let start = place.start.try_into().ok()?;
        Some(Self { start, len: place.len().try_into().ok()?, telling_beginning })
    }

    fn bytes(self, pool: &[u8]) -> &[u8] {
        &pool[self.start as usize..][..self.len as usize]
    }
}

impl Index {
    pub(super) fn new(parts: impl Iterator<Item = Part>) -> Self {
        let mut pool = Vec::new();
        let mut needles = Vec::new();
        let mut room = MAX_STRETCHES;
        for part in parts {
            let start = pool.len();
            pool.extend(&part.bytes);
            needles.extend(Needle::new(start..pool.len(), part.telling_beginning));
            let Some(len) = part.stretch else { continue };
            for offset in random_stretches(&part.bytes, len).take(room) {
                needles.extend(Needle::new(start + offset..start + offset + len, None));
                room -= 1;
            }
        }
        let identity = |needle: &Needle| (needle.bytes(&pool), needle.telling_beginning);
        needles.sort_unstable_by_key(identity);
        needles.dedup_by_key(|needle| identity(needle));
        needles.shrink_to_fit();
        pool.shrink_to_fit();

        let mut filter = vec![0; (needles.len() * FILTER_BITS_PER_NEEDLE / 64).next_power_of_two()];
        for key in needles.iter().filter_map(|needle| needle.bytes(&pool).first_chunk()) {
            let (word, bit) = slot(*key, filter.len());
            filter[word] |= bit;
        }
        Self { pool, needles, filter }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.needles.is_empty()
    }

    /// In order, and without overlaps.
    pub(super) fn find(&self, text: &[u8], end: End) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        for (start, key) in text.array_windows().enumerate() {
            let (word, bit) = slot(*key, self.filter.len());
            if self.filter[word] & bit == 0 {
                continue;
            }
            let Some(len) = self.longest_match(*key, &text[start..], end) else { continue };
            match found.last_mut() {
                Some(last) if start < last.end => last.end = last.end.max(start + len),
                _ => found.push(start..start + len),
            }
        }
        found
    }

    fn longest_match(&self, key: [u8; KEY_BYTES], text: &[u8], end: End) -> Option<usize> {
        let key_of = |needle: &Needle| needle.bytes(&self.pool).first_chunk().copied();
        let first = self.needles.partition_point(|needle| key_of(needle) < Some(key));
        let candidates = self.needles[first..].iter().take_while(|it| key_of(it) == Some(key));
        candidates.filter_map(|needle| self.match_len(*needle, text, end)).max()
    }

    fn match_len(&self, needle: Needle, text: &[u8], end: End) -> Option<usize> {
        let bytes = needle.bytes(&self.pool);
        if text.starts_with(bytes) {
            return Some(bytes.len());
        }
        let telling = usize::from(needle.telling_beginning?);
        let shared = bytes.iter().zip(text).take_while(|(ours, theirs)| ours == theirs).count();
        match end_at(&text[shared..], end) {
            End::Cut if shared >= telling => Some(shared),
            End::Cut | End::Whole => None,
            End::Unfinished => Some(shared),
        }
    }
}

/// How the text before `rest` ends, where `rest` itself has this `end`.
pub(super) fn end_at(rest: &[u8], end: End) -> End {
    let in_escape = |byte: &&u8| byte.is_ascii_alphanumeric() || b"\\%&#{".contains(byte);
    let broken_escape = match rest.first() {
        Some(b'\\' | b'%' | b'&') => {
            rest.iter().take(MAX_BROKEN_ESCAPE_BYTES).take_while(in_escape).count()
        }
        _ => 0,
    };
    let rest = &rest[broken_escape..];
    if rest.is_empty() {
        end
    } else if CUT_MARKS.iter().any(|mark| rest.starts_with(mark.as_bytes())) {
        End::Cut
    } else {
        End::Whole
    }
}

/// The word and the bit of a key in a filter of this many words.
fn slot(key: [u8; KEY_BYTES], words: usize) -> (usize, u64) {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let hash = u64::from(u32::from_le_bytes(key)).wrapping_mul(GOLDEN_RATIO);
    ((hash >> 32) as usize & (words - 1), 1 << (hash >> 58))
}
