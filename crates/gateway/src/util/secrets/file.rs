//! Secrets in a file, which keeps its encoding.

use std::borrow::Cow;

use infer::MatcherType;

use super::Secrets;

/// How much of a file's beginning decides whether it is text.
const SAMPLE_BYTES: usize = 8192;
/// Text has at most one control character in this many. Compressed data has one in ten.
const CHARS_PER_CONTROL: usize = 16;

pub(super) fn redact(secrets: &Secrets, bytes: &[u8]) -> Option<Vec<u8>> {
    let sample = &bytes[..bytes.len().min(SAMPLE_BYTES)];
    if let Some(order) = ByteOrder::of_utf16(sample) {
        return redact_utf16(secrets, bytes, order);
    }
    if !is_text(sample) {
        return None;
    }
    if let Ok(text) = str::from_utf8(bytes) {
        return changed(secrets, text).map(String::into_bytes);
    }
    // A secret that is not ASCII may stand in either encoding.
    let as_utf8 = redact_valid_utf8(secrets, bytes);
    redact_latin1(secrets, as_utf8.as_deref().unwrap_or(bytes)).or(as_utf8)
}

fn changed(secrets: &Secrets, text: &str) -> Option<String> {
    match secrets.redact(text) {
        Cow::Borrowed(_) => None,
        Cow::Owned(text) => Some(text),
    }
}

fn redact_valid_utf8(secrets: &Secrets, bytes: &[u8]) -> Option<Vec<u8>> {
    let mut clean = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        clean.extend(secrets.redact(chunk.valid()).as_bytes());
        clean.extend(chunk.invalid());
    }
    if clean == bytes { None } else { Some(clean) }
}

fn redact_latin1(secrets: &Secrets, bytes: &[u8]) -> Option<Vec<u8>> {
    let text: String = bytes.iter().copied().map(char::from).collect();
    Some(changed(secrets, &text)?.chars().filter_map(|c| u8::try_from(c).ok()).collect())
}

fn redact_utf16(secrets: &Secrets, bytes: &[u8], order: ByteOrder) -> Option<Vec<u8>> {
    let text: String = char::decode_utf16(order.units(bytes))
        .map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect();
    Some(changed(secrets, &text)?.encode_utf16().flat_map(|unit| order.bytes(unit)).collect())
}

#[derive(Clone, Copy)]
enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// By the byte order mark, or else by which order reads as mostly ASCII.
    fn of_utf16(sample: &[u8]) -> Option<Self> {
        const MARK: u16 = 0xfeff;
        [Self::Little, Self::Big].into_iter().find(|order| {
            let units = || order.units(sample);
            let ascii = units().filter(|unit| (1..0x80).contains(unit)).count();
            let controls = units().filter(|unit| u8::try_from(*unit).is_ok_and(is_control)).count();
            let is_marked = units().next() == Some(MARK);
            (is_marked || ascii * 4 > sample.len() && !has_binary_signature(sample))
                && controls * CHARS_PER_CONTROL <= units().count()
        })
    }

    fn units(self, bytes: &[u8]) -> impl Iterator<Item = u16> {
        bytes.as_chunks().0.iter().map(move |pair| match self {
            Self::Little => u16::from_le_bytes(*pair),
            Self::Big => u16::from_be_bytes(*pair),
        })
    }

    fn bytes(self, unit: u16) -> [u8; 2] {
        match self {
            Self::Little => unit.to_le_bytes(),
            Self::Big => unit.to_be_bytes(),
        }
    }
}

fn is_text(sample: &[u8]) -> bool {
    // A PDF may be all ASCII, yet it holds offsets into itself.
    if infer::archive::is_pdf(sample) {
        return false;
    }
    // A signature alone proves little: `BM` and `MZ` also begin texts.
    let controls = sample.iter().filter(|byte| is_control(**byte)).count();
    controls == 0 || controls * CHARS_PER_CONTROL <= sample.len() && !has_binary_signature(sample)
}

fn has_binary_signature(sample: &[u8]) -> bool {
    infer::get(sample).is_some_and(|kind| kind.matcher_type() != MatcherType::Text)
}

/// Not white space, nor the escape that colours a log.
fn is_control(byte: u8) -> bool {
    byte < b' ' && !matches!(byte, b'\t'..=b'\r' | 0x1b)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "geheimes-Paßwort";

    fn redact(bytes: &[u8]) -> Option<Vec<u8>> {
        Secrets::new([SECRET.to_owned()]).redact_file(bytes)
    }

    #[test]
    fn a_text_file_loses_its_secrets_and_keeps_its_encoding() {
        let encodings: [fn(&str) -> Vec<u8>; 7] = [
            |text| text.into(),
            |text| [text.as_bytes(), b"\xff\0"].concat(),
            |text| text.chars().map(|c| u8::try_from(c).unwrap()).collect(),
            |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for (index, encode) in encodings.into_iter().enumerate() {
            let file = |value: &str| encode(&format!("café;clé\r\n1;{value}\r\n"));
            assert_eq!(redact(&file(SECRET)), Some(file("[redacted]")), "encoding {index}");
            assert_eq!(redact(&file("nothing")), None, "encoding {index}");
        }
    }

    #[test]
    fn text_that_begins_like_a_binary_format_is_text() {
        for start in ["BMW", "MZ", "ID3", "-----BEGIN CERTIFICATE-----", "{\\rtf1"] {
            assert!(redact(format!("{start} {SECRET}").as_bytes()).is_some(), "{start}");
        }
    }

    #[test]
    fn a_binary_file_is_left_intact() {
        let starts: [&[u8]; 4] =
            [b"PK\x03\x04", b"\x89PNG\r\n\x1a\n", b"%PDF-1.4\n", &[0, 1, 2, 3, 4, 5, 6, 7]];
        for start in starts {
            assert_eq!(redact(&[start, SECRET.repeat(5).as_bytes()].concat()), None, "{start:?}");
        }
        assert_eq!(redact(b""), None);
    }
}
