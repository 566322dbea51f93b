//! The files in one result: which of them are kept, and under what names.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use turngate_gateway::model::Media;

const MAX_FILES: usize = 8;
const MAX_FILE_MIB: usize = 5;
const MAX_STEM_CHARS: usize = 60;

#[derive(Default)]
pub(crate) struct Files(pub(crate) Vec<Media>);

impl Files {
    /// Returns the file as it is kept, or why it is not.
    pub(crate) fn keep(&mut self, base64: &str, uri: Option<&str>) -> Result<Media, String> {
        let bytes = decode(base64).ok_or("its data is not base64")?;
        let (mime, extension) = viewable(&bytes).ok_or("it is no PNG, JPEG, GIF, WebP or PDF")?;
        if bytes.len() > MAX_FILE_MIB << 20 {
            return Err(format!("it is over {MAX_FILE_MIB} MiB"));
        }
        if self.0.len() == MAX_FILES {
            return Err(format!("only {MAX_FILES} files of a result are kept"));
        }
        let name = self.name(uri, extension);
        let file = Media { name, mime: mime.into(), base64: STANDARD.encode(bytes).into() };
        self.0.push(file.clone());
        Ok(file)
    }

    /// After the end of its URI, if that is a name and is still free; else numbered.
    fn name(&self, uri: Option<&str>, extension: &str) -> String {
        let path = uri.and_then(|uri| uri.split(['?', '#']).next()).unwrap_or_default();
        let last = path.rsplit('/').next().unwrap_or_default();
        let stem = last.rsplit_once('.').map_or(last, |(stem, _)| stem);
        let plain = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
        let stem: String = stem.chars().map(plain).take(MAX_STEM_CHARS).collect();
        let mut name = format!("{}.{extension}", if stem.is_empty() { "file" } else { &stem });
        while self.0.iter().any(|file| file.name == name) {
            name = format!("{}-{name}", self.0.len() + 1);
        }
        name
    }
}

/// The kinds that a model can look at. They are told by their first bytes, because servers mislabel
/// files, and providers refuse a whole request for one wrong label.
fn viewable(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some(("image/png", "png")),
        [0xff, 0xd8, 0xff, ..] => Some(("image/jpeg", "jpg")),
        [b'G', b'I', b'F', b'8', ..] => Some(("image/gif", "gif")),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => {
            Some(("image/webp", "webp"))
        }
        [b'%', b'P', b'D', b'F', ..] => Some(("application/pdf", "pdf")),
        _ => None,
    }
}

/// Servers also send `data:` URLs, wrapped lines and no padding, none of which providers take.
fn decode(base64: &str) -> Option<Vec<u8>> {
    let data = base64.split_once(";base64,").map_or(base64, |(_, data)| data);
    let data: String = data.split_ascii_whitespace().collect();
    STANDARD_NO_PAD.decode(data.trim_end_matches('=')).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PNG: &str = "iVBORw0KGgo=";

    #[test]
    fn loose_base64_is_made_strict() {
        for loose in
            [PNG, "iVBORw0KGgo", "iVBO\r\nRw0KGgo=\n", "data:image/gif;base64,iVBORw0KGgo="]
        {
            let file = Files::default().keep(loose, None).unwrap();
            assert_eq!((&*file.base64, &*file.mime), (PNG, "image/png"));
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
    fn what_is_left_out_has_a_reason_and_takes_no_place() {
        let mut files = Files::default();
        let large = STANDARD.encode([b"%PDF".as_slice(), &vec![0; MAX_FILE_MIB << 20]].concat());
        for (data, reason) in [("!", "not base64"), ("", "no PNG"), (&large, "over 5 MiB")] {
            assert!(files.keep(data, None).unwrap_err().contains(reason));
        }
        let kept = (0..20).filter(|_| files.keep(PNG, None).is_ok()).count();
        assert_eq!((kept, files.0.len()), (MAX_FILES, MAX_FILES));
    }
}
