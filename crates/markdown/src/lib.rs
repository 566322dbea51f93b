//! Markdown, rendered and split for each chat platform.
//!
//! What only looks like markup is escaped first. One parse then turns Markdown into flat, styled
//! text. One splitter picks ranges of that text, and a dialect renders each range alone, so
//! whatever crosses a cut is closed and reopened.
//!
//! The crate never fails, never recurses on its input and never talks to a platform.

mod discord;
mod emphasis;
mod escape;
mod inline;
mod literal;
mod nesting;
mod parse;
mod spans;
mod speech;
mod split;
mod styled;
mod table;
mod telegram;

use crate::styled::{Slice, Styled};

/// The UTF-16 length of the longest character, and so the least limit that can be kept.
const MIN_LIMIT: usize = 2;
/// The parts times their limit. Markup can make each line of a text fill a message, as when it
/// reopens a long link, and each part takes a search.
const MAX_ROOM: usize = 1 << 19;

/// Renders `markdown` in Discord's subset, as parts of at most `limit` UTF-16 units.
///
/// Each part is valid alone and shows something; text that shows nothing gives no parts.
pub fn for_discord(markdown: &str, limit: usize) -> Vec<String> {
    let limit = limit.max(MIN_LIMIT);
    // An address counts against the limit, and encoding can triple it.
    parts(markdown, limit, limit / 4, |part| discord::render(part, limit))
}

/// Renders `markdown` as Telegram HTML, as parts that show at most `limit` UTF-16 units and keep
/// to Telegram's caps on raw bytes and entities.
///
/// Each part is valid alone and shows something; text that shows nothing gives no parts.
pub fn for_telegram(markdown: &str, limit: usize) -> Vec<String> {
    let limit = limit.max(MIN_LIMIT);
    parts(markdown, limit, telegram::MAX_ADDRESS_BYTES, |part| telegram::render(part, limit))
}

/// The text that a part from [`for_telegram`] shows, to send when Telegram refuses its markup.
///
/// A link leaves its label only, so the text keeps to the limit that the part was made for.
pub fn telegram_plain(html: &str) -> String {
    telegram::plain(html)
}

/// The words of `markdown` that are worth reading aloud: without markup, emoji, addresses or blocks of code.
pub fn for_speech(markdown: &str) -> String {
    speech::words(
        parse::parse(markdown, usize::MAX).unwrap_or_else(|| Styled::plain(markdown)).all(),
    )
}

/// Markdown that would take too much time or memory is shown as written.
fn parts(
    markdown: &str,
    limit: usize,
    max_address: usize,
    render: impl Fn(Slice) -> Option<String>,
) -> Vec<String> {
    parse::parse(markdown, max_address)
        .and_then(|document| split::split(&document, MAX_ROOM.div_ceil(limit), &render))
        .or_else(|| split::split(&Styled::plain(markdown), usize::MAX, &render))
        .unwrap_or_default()
}
