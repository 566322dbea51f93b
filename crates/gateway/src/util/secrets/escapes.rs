//! One level of escapes undone: those of JSON, Rust, Markdown, URLs and XML.

use std::ops::Range;

/// Enough for `\u{10ffff}` and `&#x10ffff;`.
const MAX_NUMBER_BYTES: usize = 8;

/// What an escape stands for.
enum Meaning {
    Byte(u8),
    Char(char),
}

impl Meaning {
    fn len(&self) -> usize {
        match self {
            Self::Byte(_) => 1,
            Self::Char(c) => c.len_utf8(),
        }
    }
}

/// None if `text` has no escape.
pub(super) fn undo(text: &[u8]) -> Option<Vec<u8>> {
    let mut escapes = escapes(text).peekable();
    escapes.peek()?;
    let mut plain = Vec::with_capacity(text.len());
    let mut done = 0;
    for (place, meaning) in escapes {
        plain.extend(&text[done..place.start]);
        match meaning {
            Meaning::Byte(byte) => plain.push(byte),
            Meaning::Char(c) => plain.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
        done = place.end;
    }
    plain.extend(&text[done..]);
    Some(plain)
}

/// Turns offsets in what [`undo`] returned, given in rising order, into offsets in `text`.
pub(super) fn source_offsets(text: &[u8]) -> impl FnMut(usize) -> usize {
    let mut escapes = escapes(text).peekable();
    let mut saved = 0;
    move |offset| {
        while let Some((place, meaning)) = escapes.next_if(|(it, _)| it.start < offset + saved) {
            saved += place.len() - meaning.len();
        }
        offset + saved
    }
}

fn escapes(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Meaning)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        loop {
            let start = next + memchr::memchr3(b'\\', b'%', b'&', &text[next..])?;
            next = start + 1;
            if let Some((meaning, rest)) = read(&text[start..]) {
                next = text.len() - rest.len();
                return Some((start..next, meaning));
            }
        }
    })
}

/// The escape that `text` begins with, and what follows it.
fn read(text: &[u8]) -> Option<(Meaning, &[u8])> {
    match text {
        [b'%', rest @ ..] | [b'\\', b'x', rest @ ..] => {
            let (digits, rest) = rest.split_at_checked(2)?;
            Some((Meaning::Byte(number(digits, 16)?.try_into().ok()?), rest))
        }
        [b'\\', b'u', b'{', rest @ ..] => code_point(rest, 16, b'}'),
        [b'\\', b'u', ..] => utf16(text),
        [b'\\', letter, rest @ ..] => Some((Meaning::Byte(after_backslash(*letter)?), rest)),
        [b'&', b'#', b'x', rest @ ..] => code_point(rest, 16, b';'),
        [b'&', b'#', rest @ ..] => code_point(rest, 10, b';'),
        _ => [("&amp;", '&'), ("&lt;", '<'), ("&gt;", '>'), ("&quot;", '"'), ("&apos;", '\'')]
            .into_iter()
            .find_map(|(name, c)| Some((Meaning::Char(c), text.strip_prefix(name.as_bytes())?))),
    }
}

fn after_backslash(letter: u8) -> Option<u8> {
    match letter {
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        b'b' => Some(0x08),
        b'f' => Some(0x0c),
        // Any letter, since undoing `%41` first turns Markdown's `\%41` into `\A`.
        _ if letter.is_ascii_graphic() => Some(letter),
        _ => None,
    }
}

/// `\uXXXX`, or two of them that make a pair.
fn utf16(text: &[u8]) -> Option<(Meaning, &[u8])> {
    const ESCAPE_BYTES: usize = 6;
    let units = text.chunks_exact(ESCAPE_BYTES).take(2);
    let units = units.map_while(|it| number(it.strip_prefix(b"\\u")?, 16)?.try_into().ok());
    let c = char::decode_utf16(units).next()?.ok()?;
    Some((Meaning::Char(c), &text[c.len_utf16() * ESCAPE_BYTES..]))
}

fn code_point(text: &[u8], radix: u32, closer: u8) -> Option<(Meaning, &[u8])> {
    let end = text.iter().take(MAX_NUMBER_BYTES).position(|byte| *byte == closer)?;
    Some((Meaning::Char(char::from_u32(number(&text[..end], radix)?)?), &text[end + 1..]))
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    digits.iter().try_fold(0, |sum, digit| Some(sum * radix + char::from(*digit).to_digit(radix)?))
}
