//! What a person is told of the parts of their message that the model did not get.

use super::NAME_CHARS;
use crate::state::{InputNotes, Tally};
use crate::types::{Caveat, Withheld};
use crate::util::text::{literal, shorten};

const NO_TEXT: &str = "I found no text in that message. Write me a question, or `/help`.";
const TEXT_WITHHELD: &str = "I was not shown the text of your message. Send it again, and mention \
                             me by name in it, not by my role.";
const QUOTE_WITHHELD: &str =
    "I was not shown the message that you replied to. Paste its text for me to read it.";
const PDFS_AS_TEXT: &str = "The model could not take a PDF, and read as much of its text as fits.";

/// The reply to a message that has nothing for a model.
pub(crate) fn nothing_to_read(withheld: Option<Withheld>) -> &'static str {
    match withheld {
        None => NO_TEXT,
        Some(Withheld::Text) => TEXT_WITHHELD,
        Some(Withheld::Quote) => QUOTE_WITHHELD,
    }
}

/// The sentences that stand below an answer.
pub(super) fn notes(tally: &Tally) -> Vec<String> {
    let input = &tally.input;
    let files_with = |wanted: Caveat| {
        let names = input.caveats.iter().filter(|(_, caveat)| *caveat == wanted);
        some_of(names.map(|(name, _)| name))
    };
    let scans = files_with(Caveat::Scanned).filter(|_| tally.dropped_media);
    [
        input.lacks_quote.then(|| QUOTE_WITHHELD.into()),
        // Where pictures had to go too, the PDFs may not have been the cause.
        (tally.spelled_out_pdfs && !tally.dropped_media).then(|| PDFS_AS_TEXT.into()),
        scans.map(|names| format!("I found no text in {names}, only scanned pages.")),
        files_with(Caveat::Cut).map(|names| format!("I read only the beginning of {names}.")),
        files_with(Caveat::NotSaved).map(|names| format!("I could not save a copy of {names}.")),
        (!input.unreadable.is_empty()).then(|| unreadable(input)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub(super) fn unreadable(InputNotes { unreadable, .. }: &InputNotes) -> String {
    match some_of(unreadable.iter().map(|(name, _)| name)).zip(unreadable.first()) {
        Some((names, (_, why))) => format!("I could not read {names}: {why}."),
        None => NO_TEXT.into(),
    }
}

/// The first name, and how many follow it.
fn some_of<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<String> {
    let first = literal(&shorten(names.next()?, NAME_CHARS));
    Some(match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    })
}
