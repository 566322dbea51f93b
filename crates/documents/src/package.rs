//! The zip archive around Office and OpenDocument files.

use std::io::{self, Cursor, Read};

use zip::ZipArchive;
use zip::result::ZipError;

use crate::Refusal;
use crate::output::Step;
use crate::xml::Xml;

/// What all parts together may unpack to. It bounds both memory and time.
const MAX_UNPACKED_BYTES: usize = 128 << 20;
/// What opening a part counts for, since a file can name one tiny part without end.
const MIN_PART_BYTES: usize = 4 << 10;
/// What a tag counts for beyond its length, since tags take most of the time.
const TAG_BYTES: usize = 24;

pub(crate) struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    bytes_left: usize,
}

impl<'a> Package<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Step<Self> {
        let archive = ZipArchive::new(Cursor::new(bytes)).map_err(|_| Refusal::Damaged)?;
        Ok(Self { archive, bytes_left: MAX_UNPACKED_BYTES })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.archive.index_for_name(name).is_some()
    }

    /// For a reader that unpacks the archive itself.
    pub(crate) fn check_size(&self) -> Step {
        match self.archive.decompressed_size() {
            Some(size) if size > MAX_UNPACKED_BYTES as u128 => Err(Refusal::TooLarge.into()),
            _ => Ok(()),
        }
    }

    pub(crate) fn open(&mut self, name: &str) -> Step<Xml<'_>> {
        self.bytes_left = self.bytes_left.checked_sub(MIN_PART_BYTES).ok_or(Refusal::TooLarge)?;
        let part = self.archive.by_name(name).map_err(|error| match error {
            ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => Refusal::Encrypted,
            _ => Refusal::Damaged,
        })?;
        Ok(Xml::new(Box::new(Metered { part, bytes_left: &mut self.bytes_left })))
    }
}

/// Counts what is really unpacked, since the sizes that an archive states can be false.
struct Metered<'a, R> {
    part: R,
    bytes_left: &'a mut usize,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.part.read(buffer)?;
        let cost = count + TAG_BYTES * memchr::memchr_iter(b'<', &buffer[..count]).count();
        *self.bytes_left = self.bytes_left.checked_sub(cost).ok_or(io::ErrorKind::FileTooLarge)?;
        Ok(count)
    }
}
