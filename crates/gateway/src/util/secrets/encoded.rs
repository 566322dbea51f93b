//! Looks for secrets in a text, and in what it reads as once escapes and base64 are undone.

use std::ops::Range;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};

use super::MIN_SECRET_BYTES;
use super::escapes;
use super::index::{End, Index, KEY_BYTES, end_at};

/// Escapes within escapes, as when a tool's JSON is quoted in JSON, and that in a log's field.
pub(super) const MAX_ESCAPE_DEPTH: usize = 4;
/// As in a Kubernetes secret that holds a Docker login.
const MAX_BASE64_DEPTH: usize = 2;
/// A run may be cut anywhere.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));
/// How much of what base64 held decides whether it may hold further encodings.
const SAMPLE_BYTES: usize = 256;

/// Each decoding copies what it searches, so a long text is searched a window at a time.
pub(super) const WINDOW_BYTES: usize = 1 << 20;
/// More than a private key takes, however it is encoded.
const OVERLAP_BYTES: usize = 64 << 10;

/// How many more encodings are undone.
#[derive(Clone, Copy, Default)]
struct Depth {
    escapes: usize,
    base64: usize,
}

/// Where secrets stand in `text`: in order, and without overlaps.
pub(super) fn find(index: &Index, text: &[u8], end: End) -> Vec<Range<usize>> {
    let depth = Depth { escapes: MAX_ESCAPE_DEPTH, base64: MAX_BASE64_DEPTH };
    if index.is_empty() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for start in (0..text.len()).step_by(WINDOW_BYTES) {
        let stop = text.len().min(start + WINDOW_BYTES + OVERLAP_BYTES);
        let end = if stop == text.len() { end } else { End::Whole };
        let inner = search(index, &text[start..stop], end, depth);
        found.extend(inner.into_iter().map(|it| start + it.start..start + it.end));
    }
    merged(found)
}

fn search(index: &Index, text: &[u8], end: End, depth: Depth) -> Vec<Range<usize>> {
    let mut found = index.find(text, end);
    if depth.escapes > 0
        && let Some(plain) = escapes::undo(text)
    {
        let mut source = escapes::source_offsets(text);
        let inner = search(index, &plain, end, Depth { escapes: depth.escapes - 1, ..depth });
        found.extend(inner.into_iter().map(|range| source(range.start)..source(range.end)));
    } else if depth.base64 > 0 {
        let depth = Depth { escapes: MAX_ESCAPE_DEPTH, base64: depth.base64 - 1 };
        for run in base64_runs(text) {
            let end = end_at(&text[run.end..], end);
            let inner = search_base64(index, &text[run.clone()], end, depth);
            found.extend(inner.into_iter().map(|it| run.start + it.start..run.start + it.end));
        }
    }
    merged(found)
}

/// Other text may be joined to a run's beginning, so each of its first four digits is tried as that.
fn search_base64(index: &Index, run: &[u8], end: End, depth: Depth) -> Vec<Range<usize>> {
    let shortest = if end == End::Whole { MIN_SECRET_BYTES } else { KEY_BYTES };
    if run.len() * 3 / 4 < shortest {
        return Vec::new();
    }
    let digits: Vec<_> = run.iter().copied().filter_map(standard_digit).collect();
    let mut found = Vec::new();
    for skipped in 0..4 {
        let digits = digits.get(skipped..).unwrap_or_default();
        // One digit alone holds no byte.
        let digits = &digits[..digits.len() - usize::from(digits.len() % 4 == 1)];
        let Ok(bytes) = BASE64.decode(digits) else { continue };
        let inner =
            search(index, &bytes, end, if is_text(&bytes) { depth } else { Depth::default() });
        let in_digits =
            |it: Range<usize>| skipped + it.start * 4 / 3..skipped + (it.end * 4).div_ceil(3);
        found.extend(inner.into_iter().map(in_digits));
    }
    let places = (0..run.len()).filter(|place| is_digit(run[*place]));
    let mut places = places.enumerate().peekable();
    let mut place_of = |digit: usize| {
        while places.next_if(|(number, _)| *number < digit).is_some() {}
        places.peek().map_or(run.len() - 1, |(_, place)| *place)
    };
    merged(found).into_iter().map(|it| place_of(it.start)..place_of(it.end - 1) + 1).collect()
}

/// A run goes on over a line's end and the next line's indent.
fn base64_runs(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next + text[next..].iter().position(|byte| is_digit(*byte))?;
        next = start;
        loop {
            next += text[next..].iter().take_while(|byte| is_digit(**byte)).count();
            let rest = &text[next..];
            let Some(b'\r' | b'\n') = rest.first() else { break };
            let line = rest.trim_ascii_start();
            if !line.first().is_some_and(|byte| is_digit(*byte)) {
                break;
            }
            next = text.len() - line.len();
        }
        Some(start..next)
    })
}

/// Of either alphabet.
fn is_digit(byte: u8) -> bool {
    DIGITS[usize::from(byte)] != 0
}

fn standard_digit(byte: u8) -> Option<u8> {
    if is_digit(byte) { Some(DIGITS[usize::from(byte)]) } else { None }
}

/// Each digit as the standard alphabet has it, and zero for other bytes. Tests of ranges would
/// mispredict on nearly every digit.
const DIGITS: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0_u8;
    while byte.is_ascii() {
        table[byte as usize] = match byte {
            b'-' | b'+' => b'+',
            b'_' | b'/' => b'/',
            _ if byte.is_ascii_alphanumeric() => byte,
            _ => 0,
        };
        byte += 1;
    }
    table
};

/// Of random bytes, three in eight are printable.
fn is_text(bytes: &[u8]) -> bool {
    let sample = &bytes[..bytes.len().min(SAMPLE_BYTES)];
    let printable = sample.iter().filter(|it| it.is_ascii_graphic() || it.is_ascii_whitespace());
    printable.count() * 4 >= sample.len() * 3
}

fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}
