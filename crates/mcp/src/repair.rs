//! Makes a server's bytes into text that a strict parser takes, in place where that can be done.

use memchr::memchr;

use crate::MAX_MESSAGE_BYTES;

pub(crate) fn text(mut bytes: Vec<u8>) -> String {
    escapes(&mut bytes);
    String::from_utf8(bytes).unwrap_or_else(|error| characters(error.into_bytes()))
}

/// Python writes `NaN` and `Infinity`, and JSON that is put together by hand has tabs in its strings.
/// None if the text has neither, or would grow past the bound.
pub(crate) fn strict_json(text: &str) -> Option<String> {
    let mut strict = String::with_capacity(text.len());
    let (mut rest, mut is_in_string) = (text, false);
    while let Some(next) = rest.chars().next() {
        let constant = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|it| !is_in_string && rest.starts_with(it));
        let (length, replacement) = match next {
            _ if let Some(constant) = constant => (constant.len(), Some("null")),
            '\\' if rest[1..].starts_with(['"', '\\']) => (2, None),
            '\n' if is_in_string => (1, Some("\\n")),
            '\t' if is_in_string => (1, Some("\\t")),
            ..' ' if is_in_string => (1, Some(" ")),
            _ => (next.len_utf8(), None),
        };
        is_in_string ^= next == '"';
        strict.push_str(replacement.unwrap_or(&rest[..length]));
        rest = &rest[length..];
        if strict.len() > MAX_MESSAGE_BYTES {
            return None;
        }
    }
    if strict == text { None } else { Some(strict) }
}

/// JavaScript cuts strings in the middle of an emoji, and writes an escape that is no character.
/// Others escape what needs none, such as the `/` and `=` of a token, which hides it from redaction.
fn escapes(json: &mut Vec<u8>) {
    let mut read = 0;
    let mut written = 0;
    while let Some(plain) = memchr(b'\\', &json[read..]) {
        let (length, replacement) = escape(&json[read + plain..]);
        let kept = if replacement.is_some() { plain } else { plain + length };
        json.copy_within(read..read + kept, written);
        written += kept;
        if let Some(character) = replacement {
            written += character.encode_utf8(&mut json[written..]).len();
        }
        read += plain + length;
    }
    json.drain(written..read);
}

/// The length of the escape that `json` begins with, and what should stand in its place.
fn escape(json: &[u8]) -> (usize, Option<char>) {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, digit| Some(unit * 16 + char::from(*digit).to_digit(16)?))
    };
    match unit(0) {
        Some(0xD800..0xDC00) if matches!(unit(6), Some(0xDC00..0xE000)) => (12, None),
        Some(0xD800..0xE000) => (6, Some(char::REPLACEMENT_CHARACTER)),
        Some(unit) => {
            (6, char::from_u32(unit).filter(|it| it.is_ascii_graphic() && !"\"\\".contains(*it)))
        }
        None if json.get(1) == Some(&b'/') => (2, Some('/')),
        None => (json.len().min(2), None),
    }
}

/// A replacement character takes three bytes, so a message that has no room for them gets `?`.
fn characters(mut bytes: Vec<u8>) -> String {
    if bytes.len() + 2 * bytes.utf8_chunks().count() <= MAX_MESSAGE_BYTES {
        return String::from_utf8_lossy(&bytes).into_owned();
    }
    let mut at = 0;
    while let Err(error) = str::from_utf8(&bytes[at..]) {
        at += error.valid_up_to();
        bytes[at] = b'?';
    }
    String::from_utf8(bytes).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_character_costs_only_that_character() {
        let json = text(br#""\ud83d\ude00 \ud83d \ude00 \\ud83d \ud83d""#.into());
        let said: String = serde_json::from_str(&json).unwrap();
        assert_eq!(said, "😀 \u{fffd} \u{fffd} \\ud83d \u{fffd}");
        assert_eq!(text(b"a\xffb\\".into()), "a\u{fffd}b\\");
    }

    #[test]
    fn only_needless_escapes_are_undone() {
        let json = text(br"a\/b\u003d\u002B \\/ \u0022\u005c\u000a\n\u00e9".into());
        assert_eq!(json, r"a/b=+ \\/ \u0022\u005c\u000a\n\u00e9");
    }

    #[test]
    fn bad_bytes_do_not_make_a_message_outgrow_its_bound() {
        let mut bytes = vec![b'a'; MAX_MESSAGE_BYTES];
        bytes[1..3].fill(0xff);
        let text = text(bytes);
        assert_eq!((text.len(), &text[..4]), (MAX_MESSAGE_BYTES, "a??a"));
    }
}
