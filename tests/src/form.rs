//! A `multipart/form-data` body.

use std::collections::HashMap;

use axum::http::{HeaderMap, header};

#[derive(Debug, Default)]
pub struct Form {
    pub fields: HashMap<String, String>,
    pub files: HashMap<String, Upload>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upload {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Form {
    /// `None` if the request is not a well-made form.
    pub fn read(headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let kind = headers.get(header::CONTENT_TYPE)?.to_str().ok()?;
        let boundary = format!("--{}", kind.strip_prefix("multipart/form-data; boundary=")?);
        let (mut form, mut rest) = (Self::default(), body.strip_prefix(boundary.as_bytes())?);
        while !rest.starts_with(b"--") {
            let (part, after) = split(rest, &format!("\r\n{boundary}"))?;
            let (head, bytes) = split(part, "\r\n\r\n")?;
            let head = str::from_utf8(head).ok()?;
            let attribute = |name: &str| {
                Some(head.split_once(&format!("; {name}=\""))?.1.split_once('"')?.0.to_owned())
            };
            if let Some(name) = attribute("filename") {
                form.files.insert(attribute("name")?, Upload { name, bytes: bytes.into() });
            } else {
                form.fields.insert(attribute("name")?, str::from_utf8(bytes).ok()?.into());
            }
            rest = after;
        }
        Some(form)
    }
}

fn split<'a>(bytes: &'a [u8], mark: &str) -> Option<(&'a [u8], &'a [u8])> {
    let at = bytes.windows(mark.len()).position(|window| window == mark.as_bytes())?;
    Some((&bytes[..at], &bytes[at + mark.len()..]))
}
