//! Text files, and files that must not pass for them.

use turngate_documents::{Refusal, text_of};

use crate::build::{compound_file, zip};
use crate::{read, refusal};

#[test]
fn encodings_are_detected() {
    let text = "item;price\r\nCafé crème;3,50 €\r\n";
    let marked = format!("\u{feff}{text}");
    assert_eq!(read(b"item;price\r\nCaf\xe9 cr\xe8me;3,50 \x80\r\n"), text);
    assert_eq!(read(text.as_bytes()), text);
    assert_eq!(read(marked.as_bytes()), text);
    for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(read(&marked.encode_utf16().flat_map(bytes_of).collect::<Vec<_>>()), text);
    }
}

#[test]
fn text_may_begin_like_a_binary_file() {
    for start in
        ["BM", "GIF89a", "MZ", "PK", "ID3", "<html>", "<?xml", "<svg>", "#!/bin/sh", "a %PDF-"]
    {
        let text = format!("{start} and so on");
        assert_eq!(read(text.as_bytes()), text);
    }
}

#[test]
fn a_long_file_is_cut_between_characters() {
    let text = text_of("€".repeat(100_000).as_bytes(), 7).unwrap();
    assert_eq!((text.text.as_str(), text.is_cut), ("€€", true));
}

#[test]
fn other_files_are_refused() {
    assert_eq!(refusal(b" \n"), Refusal::Empty);
    assert_eq!(refusal(b"\x7fELF\x02\x01\x01\0\0"), Refusal::UnknownKind);
    assert_eq!(refusal(&zip(&[("mimetype", "application/epub+zip")])), Refusal::UnknownKind);
    assert_eq!(refusal(br"{\rtf1\ansi words}"), Refusal::OldFormat);
    assert_eq!(refusal(&compound_file("WordDocument")), Refusal::OldFormat);
    assert_eq!(refusal(&compound_file("EncryptedPackage")), Refusal::Encrypted);
    assert_eq!(refusal(&compound_file("Other")), Refusal::UnknownKind);
}
