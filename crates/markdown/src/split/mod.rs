//! Cuts a document into parts that fit, whatever the dialect.

use unicode_segmentation::UnicodeSegmentation;

use crate::styled::{Kind, Line, Slice, Styled, is_visible};

/// The first length tried for a part. Most answers are shorter, and so need no search.
const FIRST_GUESS_BYTES: usize = 2048;

/// `render` gives a range of the document as a message, or `None` if that would be too long.
///
/// `None` if there would be more than `max_parts`.
pub(crate) fn split(
    document: &Styled,
    max_parts: usize,
    render: impl Fn(Slice) -> Option<String>,
) -> Option<Vec<String>> {
    let mut parts = Vec::new();
    let mut rest = skip_blank(document.all());
    while let Some(first) = rest.text.chars().next() {
        if parts.len() == max_parts {
            return None;
        }
        let render = |len| render(rest.get(0..len).trim_end());
        // Under a limit too small for any markup, a character goes bare.
        let (mut len, mut part) =
            longest_fit(rest.text, render).unwrap_or_else(|| (first.len_utf8(), first.into()));
        if len < rest.text.len() && is_visible(&rest.text[..len]) {
            let cut = best_cut(rest, len);
            if let Some(shorter) = render(cut) {
                len = cut;
                part = shorter;
            }
        }
        if is_visible(&rest.text[..len]) {
            parts.push(part);
        }
        rest = skip_blank(rest.skip(len));
    }
    Some(parts)
}

/// Skips whitespace, but for the indentation of a line of code.
fn skip_blank(rest: Slice) -> Slice {
    let blank = rest.text.len() - rest.text.trim_start().len();
    match rest.styles.get(blank) {
        Some(style) if style.kind == Kind::CodeBlock => {
            rest.skip(rest.text[..blank].rfind('\n').map_or(0, |at| at + 1))
        }
        _ => rest.skip(blank),
    }
}

/// Doubles and then halves its way to the longest prefix that fits, so that the work for a part
/// does not depend on how much text follows it.
fn longest_fit(text: &str, render: impl Fn(usize) -> Option<String>) -> Option<(usize, String)> {
    let mut best = None;
    let mut fits = 0;
    let mut too_long = None;
    loop {
        let guess = too_long.map_or(FIRST_GUESS_BYTES.max(fits * 2), |len| fits.midpoint(len));
        let len = text.floor_char_boundary(guess).max(text.ceil_char_boundary(fits + 1));
        if fits == text.len() || too_long == Some(len) {
            return best;
        }
        match render(len) {
            Some(part) => {
                fits = len;
                best = Some((len, part));
            }
            None => too_long = Some(len),
        }
    }
}

/// The best place to end a part that has room for `room` bytes of `rest`.
fn best_cut(rest: Slice, room: usize) -> usize {
    // Whitespace just past the room is a boundary too.
    let window = &rest.text[..rest.text.ceil_char_boundary(room + 1)];
    let text_start = window.len() - window.trim_start().len();
    let last = |pattern: &'static str, from: usize| {
        let places = window.rmatch_indices(pattern).map(|(at, _)| at);
        places.take_while(move |&at| at > text_start.max(from))
    };
    let ends_no_heading = |&at: &usize| !matches!(rest.styles[at - 1].line, Line::Heading(_));
    let kind = |at: usize| rest.styles[at].kind;

    // A better boundary is worth half a part; a whole line of code is worth any amount.
    let half = room / 2;
    last("\n\n", half)
        .find(ends_no_heading)
        .or_else(|| last("\n", if kind(room) == Kind::CodeBlock { 0 } else { half }).next())
        .or_else(|| last(" ", half).find(|&at| kind(at) != Kind::Margin))
        .or_else(|| last("。", half).map(|at| at + "。".len()).find(|&end| end <= room))
        .or_else(|| {
            let starts = window.grapheme_indices(true).rev().map(|(at, _)| at);
            let mut starts = starts.take_while(|&at| at > text_start).peekable();
            let latest = starts.peek().copied();
            starts.find(|&at| kind(at - 1) != Kind::Atom || kind(at) != Kind::Atom).or(latest)
        })
        .unwrap_or(room)
}

#[cfg(test)]
mod tests;
