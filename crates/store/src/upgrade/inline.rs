//! Format 1's events, which hold each file inline as `{"name", "mime", "base64"}`. One can be far
//! larger than the memory that there is, so it is read as a stream, and its files are passed over.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use serde_json::Value;
use turngate_gateway::types::FileId;

use crate::tables::MAX_EVENT_BYTES;

/// Within a string a quote is escaped, so this is a key wherever it occurs.
pub(crate) const KEY: &str = r#","base64":""#;
const BUFFER_BYTES: usize = 64 << 10;

/// An event that has inline files.
pub(crate) struct Inline {
    /// Its JSON, with the value of each [`KEY`] replaced by its index in `gaps`.
    outline: Vec<u8>,
    gaps: Vec<Gap>,
}

struct Gap {
    in_outline: Range<usize>,
    in_source: Range<u64>,
    /// A tool's arguments may have such a key too.
    is_file: bool,
}

impl Inline {
    /// None for an event without files. An error is the source's, or else `InvalidData`.
    pub(crate) fn read(source: impl Read) -> io::Result<Option<Self>> {
        let mut inline = Self::outline(BufReader::with_capacity(BUFFER_BYTES, source))?;
        if inline.gaps.is_empty() {
            return Ok(None);
        }
        let event: Value = serde_json::from_slice(&inline.outline).map_err(invalid)?;
        for index in files_in(&event).filter_map(|it| it["base64"].as_str()?.parse::<usize>().ok())
        {
            if let Some(gap) = inline.gaps.get_mut(index) {
                gap.is_file = true;
            }
        }
        let has_files = inline.gaps.iter().any(|gap| gap.is_file);
        Ok(if has_files { Some(inline) } else { None })
    }

    fn outline(mut source: impl BufRead) -> io::Result<Self> {
        let mut outline = Vec::new();
        let mut gaps = Vec::new();
        let mut position = 0;
        loop {
            let room = MAX_EVENT_BYTES.saturating_sub(outline.len()) as u64;
            match source.by_ref().take(room).read_until(b'"', &mut outline)? {
                0 if room == 0 => return Err(invalid("it is too long")),
                0 => return Ok(Self { outline, gaps }),
                read => position += read as u64,
            }
            if outline.ends_with(KEY.as_bytes()) {
                let in_source = position..position + skip_plain_text(&mut source)?;
                position = in_source.end;
                let start = outline.len();
                outline.extend(gaps.len().to_string().bytes());
                gaps.push(Gap { in_outline: start..outline.len(), in_source, is_file: false });
            }
        }
    }

    /// Where each file's base64 lies in the source.
    pub(crate) fn files(&self) -> impl Iterator<Item = Range<u64>> {
        self.gaps.iter().filter(|gap| gap.is_file).map(|gap| gap.in_source.clone())
    }

    /// The event in format 2, with one of `ids` for each of [`Self::files`].
    pub(crate) fn rewrite(
        &self,
        mut source: impl Read + Seek,
        ids: impl IntoIterator<Item = FileId>,
    ) -> io::Result<String> {
        let mut ids = ids.into_iter();
        let mut json = Vec::new();
        let mut copied = 0;
        for Gap { in_outline, in_source, is_file } in &self.gaps {
            if *is_file && let Some(FileId(id)) = ids.next() {
                let before = self.outline.get(copied..in_outline.start - KEY.len());
                json.extend(before.ok_or_else(|| invalid("its files overlap"))?);
                let size = decoded_size(&mut source, in_source)?;
                json.extend(format!(r#","id":{id},"size":{size}"#).bytes());
                // The closing quote goes too.
                copied = in_outline.end + 1;
            } else {
                json.extend(self.outline.get(copied..in_outline.start).unwrap_or_default());
                section(&mut source, in_source)?.read_to_end(&mut json)?;
                copied = in_outline.end;
            }
        }
        json.extend(self.outline.get(copied..).unwrap_or_default());
        String::from_utf8(json).map_err(invalid)
    }
}

pub(super) fn section<S: Read + Seek>(mut source: S, range: &Range<u64>) -> io::Result<impl Read> {
    source.seek(SeekFrom::Start(range.start))?;
    Ok(source.take(range.end - range.start))
}

/// Passes over all before the next quote or backslash, and returns its length.
fn skip_plain_text(source: &mut impl BufRead) -> io::Result<u64> {
    let mut skipped = 0;
    loop {
        let buffer = source.fill_buf()?;
        let plain = memchr::memchr2(b'"', b'\\', buffer).unwrap_or(buffer.len());
        if plain == 0 {
            return Ok(skipped);
        }
        source.consume(plain);
        skipped += plain as u64;
    }
}

fn decoded_size(source: impl Read + Seek, base64: &Range<u64>) -> io::Result<u64> {
    let mut end = Vec::new();
    section(source, &(base64.end.saturating_sub(2).max(base64.start)..base64.end))?
        .read_to_end(&mut end)?;
    let padding = end.iter().rev().take_while(|byte| **byte == b'=').count() as u64;
    Ok((base64.end - base64.start - padding) * 3 / 4)
}

fn files_in(event: &Value) -> impl Iterator<Item = &Value> {
    let outcomes = [&event["call_ended"], &event["late_outcome"]]
        .into_iter()
        .chain(items(&event["rested"]["doubts"]))
        .map(|holder| &holder["outcome"]["media"]);
    let lists = outcomes.chain([&event["ended"]["parts"], &event["announced"]["parts"]]);
    lists.flat_map(items).chain([&event["read"]["reading"]["media"]])
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn invalid(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
