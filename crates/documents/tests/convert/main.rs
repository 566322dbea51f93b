//! Conversions of files that the tests build.

mod build;
mod office;
mod open_document;
mod pdf;
mod pictures;
mod plain;

use turngate_documents::{Refusal, text_of};

const ROOM: usize = 10_000;

/// The whole text, after checking that a smaller limit gives its beginning.
fn read(bytes: &[u8]) -> String {
    let whole = text_of(bytes, ROOM).unwrap_or_else(|refusal| panic!("refused: {refusal}"));
    assert!(!whole.is_cut);
    for limit in [0, 1, whole.text.len() - 1] {
        let is_beginning = |text: &str| text.len() <= limit && whole.text.starts_with(text);
        assert!(text_of(bytes, limit).is_ok_and(|part| part.is_cut && is_beginning(&part.text)));
    }
    whole.text
}

fn refusal(bytes: &[u8]) -> Refusal {
    text_of(bytes, ROOM).expect_err("the file was read")
}
