//! How the work grows, counted in bytes, since a clock would be flaky.

use std::cell::Cell;

use super::*;
use crate::{parse, telegram};

const LONG_ANSWER_BYTES: usize = 20_000;

/// What is repeated before a middle, the middle, and what is repeated after it.
const SHAPES: [(&str, &str, &str); 9] = [
    ("# Title\n\nSome **bold** and `code`.\n\n- a\n  - b\n\n```sh\nls -l\n```\n\n", "", ""),
    ("x", "", ""),
    ("> ", "", "text\n"),
    ("- ", "", "text\n"),
    ("> 1. ", "", "text "),
    ("**a *b ", "text", " b* a**"),
    ("![a ", "text", "](https://a.io)"),
    ("[<b>`*_||", "", ""),
    ("head ", "|b|\n|-|-|\n", "|a cell|another|\n"),
];

#[test]
fn ten_times_a_long_answer_is_about_ten_times_the_work() {
    for (open, middle, close) in SHAPES {
        let times = LONG_ANSWER_BYTES / (open.len() + close.len());
        let [once, tenfold] = [times, times * 10]
            .map(|times| work(&[&open.repeat(times), middle, &close.repeat(times)].concat()));
        assert!(tenfold < once * 15, "{open:?}: {once} bytes, then {tenfold}");
    }
}

/// The bytes that are laid out, and those that a dialect is asked to render in the search for cuts.
fn work(markdown: &str) -> usize {
    let document = parse::parse(markdown, telegram::MAX_ADDRESS_BYTES);
    let document = document.unwrap_or_else(|| Styled::plain(markdown));
    let bytes = Cell::new(document.text.len());
    split(&document, usize::MAX, |offered| {
        bytes.update(|bytes| bytes + offered.text.len());
        (offered.text.len() <= 2000).then(String::new)
    });
    bytes.get()
}
