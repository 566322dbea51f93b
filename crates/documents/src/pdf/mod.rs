//! PDF files, a page at a time.

mod glyphs;
mod lines;

use hayro_interpret::InterpreterCache;
use hayro_interpret::hayro_syntax::object::{Array, Dict, Name, String as PdfString};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use memchr::memmem;

use crate::Refusal;
use crate::output::{Output, Step};

/// How far from each end of the file its marks may be. Some programs put other bytes around them.
const MAX_MARK_DISTANCE: usize = 4 << 10;
/// An annotation's flags "hidden" and "no view".
const HIDDEN_FLAGS: u32 = 0b10_0010;

pub(crate) fn is_pdf(bytes: &[u8]) -> bool {
    let start = bytes.get(..MAX_MARK_DISTANCE).unwrap_or(bytes);
    bytes.starts_with(b"%PDF-")
        || (memmem::find(start, b"%PDF-").is_some() && bytes.trim_ascii_end().ends_with(b"%%EOF"))
}

pub(crate) fn read(bytes: &[u8], out: &mut Output) -> Step {
    // The parser would mend a file that is cut off, and silently lose its pages or fonts.
    let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    if memmem::find(&bytes[end.saturating_sub(MAX_MARK_DISTANCE)..end], b"%%EOF").is_none() {
        return Err(Refusal::Damaged.into());
    }
    let pdf = Pdf::new(bytes.to_vec()).map_err(|error| match error {
        LoadPdfError::Decryption(_) => Refusal::Encrypted,
        LoadPdfError::Invalid => Refusal::Damaged,
    })?;
    let cache = InterpreterCache::new();
    // Pages without text wait for one with it, so that a long scan is refused rather than cut.
    let mut first_unwritten = 1;
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        let glyphs = glyphs::of(page, &cache);
        if glyphs.is_empty() {
            continue;
        }
        without_text(first_unwritten, number - 1, out)?;
        first_unwritten = number + 1;
        out.title(&format!("Page {number}"))?;
        lines::write(glyphs, out)?;
        annotations(page, out)?;
    }
    if first_unwritten == 1 {
        return Err(Refusal::Scanned.into());
    }
    without_text(first_unwritten, pdf.pages().len(), out)
}

fn without_text(first: usize, last: usize, out: &mut Output) -> Step {
    match last.checked_sub(first) {
        None => Ok(()),
        Some(0) => out.title(&format!("Page {first} has no text.")),
        Some(_) => out.title(&format!("Pages {first} to {last} have no text.")),
    }
}

/// Writes links, a form's fields and comments.
fn annotations(page: &Page, out: &mut Output) -> Step {
    let Some(all) = page.raw().get::<Array>(b"Annots") else { return Ok(()) };
    let mut last_address = None;
    for annotation in all.filter_iter::<Dict>() {
        let address = annotation.get::<Dict>(b"A").and_then(|action| string(&action, b"URI"));
        let kind = annotation.get::<Name>(b"Subtype");
        if let Some(address) = address {
            // A link that wraps has an annotation for each line.
            if last_address.as_ref() != Some(&address) {
                out.title(&format!("Link: {address}"))?;
            }
            last_address = Some(address);
        } else if kind.as_deref() == Some(b"Widget") {
            field(&annotation, out)?;
        } else if !matches!(kind.as_deref(), Some(b"Link" | b"Popup" | b"FreeText"))
            && let Some(comment) = string(&annotation, b"Contents")
            && !comment.is_empty()
        {
            out.aside("Comment", |out| out.words(&comment.replace('\r', " ")))?;
            out.end_line();
        }
    }
    Ok(())
}

/// A field's value is not always drawn, and when it is, it comes far from its label.
fn field(widget: &Dict, out: &mut Output) -> Step {
    let parent = widget.get::<Dict>(b"Parent");
    let inherited = |key: &[u8]| string(widget, key).or_else(|| string(parent.as_ref()?, key));
    let state = widget.get::<Name>(b"AS");
    let value = match state.as_deref() {
        None | Some(b"Off") => inherited(b"V").unwrap_or_default(),
        Some(state) => format!("ticked ({})", String::from_utf8_lossy(state)),
    };
    let is_hidden = widget.get::<u32>(b"F").is_some_and(|flags| flags & HIDDEN_FLAGS != 0);
    if is_hidden || value.trim().is_empty() {
        return Ok(());
    }
    let name = inherited(b"TU").or_else(|| inherited(b"T")).unwrap_or_default();
    out.aside(&format!("Field {name}"), |out| out.words(&value.replace('\r', " ")))?;
    out.end_line();
    Ok(())
}

/// A string is Unicode with a byte order mark, or else close to Windows-1252.
fn string(dict: &Dict, key: &[u8]) -> Option<String> {
    let string = dict.get::<PdfString>(key)?;
    Some(encoding_rs::WINDOWS_1252.decode(string.as_bytes()).0.into_owned())
}
