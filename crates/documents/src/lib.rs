//! The text of a document, and a picture scaled for a model.
//!
//! A file's kind is decided by its content. Readers stream into one bounded output and stop when
//! it is full.
//!
//! The crate never touches a file, a clock or the network. The parsers beneath it can panic, loop
//! or exhaust memory on a crafted file, so call it in a process with limits.

mod binary_office;
mod cell;
mod numbering;
mod office;
mod open_document;
mod output;
mod package;
mod pdf;
mod picture;
mod plain;
mod xml;

use crate::output::{Output, Step};
use crate::package::Package;

pub use crate::picture::{Picture, scaled};

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
const RTF_MAGIC: &[u8] = b"{\\rtf1";

/// What a person sees in a document. Remarks about it, such as `[Picture]`, are in brackets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Text {
    pub text: String,
    /// The document goes on after `text`.
    pub is_cut: bool,
}

/// Why a file was not read. It displays as the clause after "I could not read lease.docx: ".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is protected by a password; send it without one")]
    Encrypted,
    #[error("it holds pictures but no text that I can read; send the pages as pictures")]
    Scanned,
    #[error("it is damaged or incomplete; save it again and send the new copy")]
    Damaged,
    #[error("it has nothing in it; check that it is the right file")]
    Empty,
    #[error("it is in an old format; save it as .docx, .xlsx, .pptx or PDF")]
    OldFormat,
    #[error("it is too large once unpacked; send a smaller one")]
    TooLarge,
    #[error("I do not read this kind of file; send text, a PDF or an Office document")]
    UnknownKind,
    #[error("I do not read this kind of picture; send it as JPEG or PNG")]
    UnknownPicture,
}

/// The first `max_bytes` of the text of an Office, OpenDocument, PDF or text file.
pub fn text_of(bytes: &[u8], max_bytes: usize) -> Result<Text, Refusal> {
    let mut out = Output::new(max_bytes);
    let ending = if bytes.starts_with(ZIP_MAGIC) {
        read_package(bytes, &mut out)
    } else if bytes.starts_with(binary_office::MAGIC) {
        binary_office::read(bytes, &mut out)
    } else if pdf::is_pdf(bytes) {
        pdf::read(bytes, &mut out)
    } else if bytes.starts_with(RTF_MAGIC) {
        return Err(Refusal::OldFormat);
    } else {
        return plain::read(bytes, max_bytes);
    };
    out.finish(ending)
}

fn read_package(bytes: &[u8], out: &mut Output) -> Step {
    let mut package = Package::new(bytes)?;
    if package.has("xl/workbook.bin") {
        package.check_size()?;
        binary_office::read_xlsb(bytes, out)
    } else if package.has("_rels/.rels") {
        office::read(&mut package, out)
    } else {
        open_document::read(&mut package, out)
    }
}
