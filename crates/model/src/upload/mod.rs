//! A request's JSON body. Its files are read from the journal as it goes out, a part at a time, so
//! that a request with many of them takes no more memory than one with a few.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{StreamExt, stream};
use memchr::memmem;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::Serialize;
use tokio::sync::SetOnce;
use turngate_gateway::ports::{FileReader, ModelRequest, Unreadable, Upload};
use turngate_gateway::types::{Failure, FailureKind, FileId, Item, StoredFile};
use url::Url;

use crate::body::Body;
use crate::http;

const PLACEHOLDER: &str = "turngate-file-";
/// As for the requests that the HTTP client can send again by itself.
const MAX_REDIRECTS: usize = 5;

/// What a format writes where the file's base64 is to go.
pub(crate) fn placeholder(file: &StoredFile) -> String {
    format!("{PLACEHOLDER}{}", file.id)
}

/// Sends `request`. `body` writes it with placeholders for its files.
pub(crate) async fn send<B: Serialize>(
    api: &http::Api,
    url: &Url,
    request: ModelRequest<'_>,
    mut body: impl FnMut() -> B,
) -> Result<Body, Failure> {
    let unreadable = Arc::new(SetOnce::new());
    let mut url = url.clone();
    let mut redirects = 0;
    loop {
        let json = serde_json::to_vec(&body()).map_err(|error| {
            Failure::new(FailureKind::Permanent, format!("the request cannot be written: {error}"))
        })?;
        let post = api.post(url).header(CONTENT_TYPE, "application/json");
        let (post, is_streamed) = with_body(post, json, request, &unreadable);
        let response = post.send().await;
        if let Some(cause) = unreadable.get() {
            let cause = format!("a file in the conversation cannot be sent: {cause}");
            return Err(Failure::new(FailureKind::Permanent, cause));
        }
        match response.as_ref().ok().and_then(redirect) {
            Some(next) if is_streamed && redirects < MAX_REDIRECTS => url = next,
            _ => return http::open(response).await,
        }
        redirects += 1;
    }
}

/// Also says whether the body is a stream, which is freed as it goes and cannot be sent again.
fn with_body(
    post: RequestBuilder,
    mut json: Vec<u8>,
    request: ModelRequest<'_>,
    unreadable: &Arc<SetOnce<String>>,
) -> (RequestBuilder, bool) {
    let contents = request.history.iter().filter_map(Item::content);
    let files: Vec<_> = contents.flat_map(|content| &content.media).collect();
    let room = request.upload.map(Upload::take_room).unwrap_or_default();
    json.shrink_to_fit();
    let Some(upload) = request.upload else { return (post.body(json), false) };
    let (pieces, length) = split(&room.hold(json), &files);
    let reader = Arc::clone(&upload.files);
    let unreadable = Arc::clone(unreadable);
    let chunks = stream::iter(pieces).then(move |piece| {
        let reader = Arc::clone(&reader);
        let unreadable = Arc::clone(&unreadable);
        async move {
            let chunk = piece.read(reader).await;
            if let Err(error) = &chunk {
                _ = unreadable.set(error.to_string());
            }
            chunk
        }
    });
    (post.header(CONTENT_LENGTH, length).body(reqwest::Body::wrap_stream(chunks)), true)
}

enum Piece {
    Json(Bytes),
    FilePart(FileId, usize),
}

impl Piece {
    async fn read(self, reader: Arc<dyn FileReader>) -> Result<Bytes, Unreadable> {
        match self {
            Self::Json(json) => Ok(json),
            Self::FilePart(file, number) => {
                Ok(BASE64_STANDARD.encode(reader.read_part(file, number).await?).into())
            }
        }
    }
}

/// The body's pieces in order, and its length once the files are in it.
fn split(json: &Bytes, files: &[&StoredFile]) -> (Vec<Piece>, usize) {
    let placeholders: Vec<_> = files.iter().map(|file| (placeholder(file), *file)).collect();
    let mut pieces = Vec::new();
    let mut length = json.len();
    let mut rest = 0;
    for at in memmem::find_iter(json, PLACEHOLDER) {
        let named = placeholders.iter().find(|(text, _)| json[at..].starts_with(text.as_bytes()));
        let Some((text, file)) = named else { continue };
        pieces.push(Piece::Json(json.slice(rest..at)));
        pieces.extend((0..file.parts()).map(|number| Piece::FilePart(file.id, number)));
        length = length - text.len() + file.base64_len();
        rest = at + text.len();
    }
    pieces.push(Piece::Json(json.slice(rest..)));
    (pieces, length)
}

/// Where the same request is to go instead. The key must not follow it to another host.
fn redirect(response: &Response) -> Option<Url> {
    if ![StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT]
        .contains(&response.status())
    {
        return None;
    }
    let next = response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()?;
    if next.origin() == response.url().origin() { Some(next) } else { None }
}

#[cfg(test)]
mod tests;
