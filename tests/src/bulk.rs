//! Placeholders for JSON that no test wants to hold. They travel as short strings, and a fake
//! expands them as it writes.

use std::iter::{once, repeat_n};

use axum::body::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use serde_json::Value;

const PIECE: usize = 64 << 10;

/// Becomes a string of this many MiB.
pub fn mebibytes(count: usize) -> Value {
    format!("<<long {count}>>").into()
}

/// Becomes this many arrays, one inside the other.
pub fn levels(count: usize) -> Value {
    format!("<<deep {count}>>").into()
}

/// `json` in pieces, each made when it is asked for.
pub fn expand(json: &str) -> BoxStream<'static, Bytes> {
    let copy = |text: &str| Bytes::copy_from_slice(text.as_bytes());
    let Some((before, kind, count, after)) = placeholder(json) else {
        return stream::iter([copy(json)]).boxed();
    };
    let head = if kind == "long" {
        let filler = repeat_n(copy(&"x".repeat(PIECE)), (count << 20) / PIECE);
        stream::iter(once(copy(&format!("{before}\""))).chain(filler).chain([copy("\"")])).boxed()
    } else {
        stream::iter([copy(&format!("{before}{}{}", "[".repeat(count), "]".repeat(count)))]).boxed()
    };
    head.chain(expand(after)).boxed()
}

/// The same, all at once.
pub async fn expanded(json: &Value) -> String {
    let pieces: Vec<_> = expand(&json.to_string()).collect().await;
    String::from_utf8(pieces.concat()).expect("text")
}

fn placeholder(json: &str) -> Option<(&str, &str, usize, &str)> {
    let (before, rest) = json.split_once("\"<<")?;
    let (inside, after) = rest.split_once(">>\"")?;
    let (kind, count) = inside.split_once(' ')?;
    Some((before, kind, count.parse().ok()?, after))
}
