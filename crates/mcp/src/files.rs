//! The files in one result: which of them are kept, and under what names.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use turngate_gateway::types::{Media, is_viewable, sniff_type};
use turngate_gateway::util::memory::Reservation;

const MAX_FILES: usize = 8;
const MAX_FILE_MIB: usize = 5;
const MAX_STEM_CHARS: usize = 60;
const MAX_EXTENSION_CHARS: usize = 10;

#[derive(Default)]
pub(crate) struct Files {
    pub(crate) kept: Vec<Media>,
    memory: Reservation,
}

impl Files {
    /// Each file that is kept holds its part of `memory`.
    pub(crate) fn new(memory: Reservation) -> Self {
        Self { kept: Vec::new(), memory }
    }

    /// Returns the file as it is kept, or why it is not.
    pub(crate) fn keep(&mut self, base64: &str, uri: Option<&str>) -> Result<Media, String> {
        let bytes = decode(base64).ok_or("its data is not base64")?;
        if bytes.is_empty() {
            return Err("it is empty".into());
        }
        if bytes.len() > MAX_FILE_MIB << 20 {
            return Err(format!("it is over {MAX_FILE_MIB} MiB"));
        }
        if self.kept.len() == MAX_FILES {
            return Err(format!("only {MAX_FILES} files of a result are kept"));
        }
        let (stem, extension) = name_in(uri.unwrap_or_default());
        let (mime, extension) = kind(&bytes, extension);
        let name = self.name(stem, extension);
        let file = Media::new(&name, mime, self.memory.split(bytes.len()).hold(bytes));
        self.kept.push(file.clone());
        Ok(file)
    }

    /// A file name in plain characters, and numbered if it is taken.
    fn name(&self, stem: &str, extension: &str) -> String {
        let plain = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
        let stem: String = stem.chars().map(plain).take(MAX_STEM_CHARS).collect();
        let mut name = format!("{}.{extension}", if stem.is_empty() { "file" } else { &stem });
        while self.kept.iter().any(|file| file.name == name) {
            name = format!("{}-{name}", self.kept.len() + 1);
        }
        name
    }
}

/// The type, which the bytes alone decide, and the extension.
fn kind<'a>(bytes: &[u8], extension: Option<&'a str>) -> (&'static str, &'a str) {
    let (mime, usual) = match sniff_type(bytes) {
        Some(known) => known,
        None if !bytes.contains(&0) && str::from_utf8(bytes).is_ok() => ("text/plain", "txt"),
        None => ("application/octet-stream", "bin"),
    };
    // A name can say more than the bytes do: that a text is CSV, or an archive a JAR.
    if is_viewable(mime) { (mime, usual) } else { (mime, extension.unwrap_or(usual)) }
}

/// The stem and any plausible extension at the end of a URI.
fn name_in(uri: &str) -> (&str, Option<&str>) {
    let path = uri.split(['?', '#']).next().unwrap_or_default();
    let last = path.rsplit('/').next().unwrap_or_default();
    let (stem, extension) = last.rsplit_once('.').unwrap_or((last, ""));
    let plausible = (1..=MAX_EXTENSION_CHARS).contains(&extension.len())
        && extension.chars().all(|c| c.is_ascii_alphanumeric());
    if plausible { (stem, Some(extension)) } else { (stem, None) }
}

/// Servers also send `data:` URLs, wrapped lines and no padding, none of which providers take.
fn decode(base64: &str) -> Option<Vec<u8>> {
    let data = base64.split_once(";base64,").map_or(base64, |(_, data)| data);
    let strict = |data: &str| STANDARD_NO_PAD.decode(data.trim_end_matches('=')).ok();
    strict(data).or_else(|| strict(&data.split_ascii_whitespace().collect::<String>()))
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    const PNG: &str = "iVBORw0KGgo=";

    #[test]
    fn loose_base64_is_made_strict() {
        for loose in
            [PNG, "iVBORw0KGgo", "iVBO\r\nRw0KGgo=\n", "data:image/gif;base64,iVBORw0KGgo="]
        {
            let file = Files::default().keep(loose, None).unwrap();
            assert_eq!((&*STANDARD.encode(&file.bytes), &*file.mime), (PNG, "image/png"));
        }
    }

    #[test]
    fn names_are_plain_and_distinct() {
        let mut files = Files::default();
        for (uri, name) in [
            (None, "file.png"),
            (Some("demo://folder/"), "2-file.png"),
            (Some("https://example.com/a/chart.exe?key=b/c"), "chart.png"),
            (Some("file:///..\\a\"\nb.png"), "___a__b.png"),
        ] {
            assert_eq!(files.keep(PNG, uri).unwrap().name, name);
        }
    }

    #[test]
    fn every_kind_is_kept_and_only_its_bytes_make_it_viewable() {
        for (bytes, uri, name, mime) in [
            (b"RIFF\0\0\0\0WEBPVP8 ".as_slice(), "", "file.webp", "image/webp"),
            (b"GIF89a", "file:///a.pdf", "a.gif", "image/gif"),
            (b"RIFF\0\0\0\0WAVEfmt ", "", "file.wav", "audio/x-wav"),
            (b"GIFT,b", "file:///a.csv", "a.csv", "text/plain"),
            (b"a,b", "file:///a.c\"v", "a.txt", "text/plain"),
            (b"\x01\0", "file:///a.png", "a.png", "application/octet-stream"),
            (b"\x01\0", "", "file.bin", "application/octet-stream"),
        ] {
            let file = Files::default().keep(&STANDARD.encode(bytes), Some(uri)).unwrap();
            assert_eq!(file, Media::new(name, mime, bytes));
        }
    }

    #[test]
    fn what_is_left_out_has_a_reason_and_takes_no_place() {
        let mut files = Files::default();
        let large = STANDARD.encode([b"%PDF".as_slice(), &vec![0; MAX_FILE_MIB << 20]].concat());
        for (data, reason) in [("!", "not base64"), ("", "empty"), (&large, "over 5 MiB")] {
            assert!(files.keep(data, None).unwrap_err().contains(reason));
        }
        let kept = (0..20).filter(|_| files.keep(PNG, None).is_ok()).count();
        assert_eq!((kept, files.kept.len()), (MAX_FILES, MAX_FILES));
    }
}
