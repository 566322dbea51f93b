//! Placeholders for JSON that no test wants to hold. They travel as short strings, and a fake
//! expands them as it writes.

use std::iter::{once, repeat_n};

use axum::body::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use serde_json::Value;

const PIECE: usize = 64 << 10;
/// What [`small_values`] repeats, before a last `0`.
pub const SMALL_VALUE: &str = r#"{"a":1,"b":"x"},"#;

/// Becomes a string of this many MiB.
pub fn mebibytes(count: usize) -> Value {
    format!("<<long {count}>>").into()
}

/// Becomes this many arrays, one inside the other.
pub fn levels(count: usize) -> Value {
    format!("<<deep {count}>>").into()
}

/// Becomes an array of small objects that takes about this many bytes.
pub fn small_values(bytes: usize) -> Value {
    format!("<<many {bytes}>>").into()
}

/// Becomes the base64 of a zip file of about this many bytes.
pub fn zip(bytes: usize) -> Value {
    format!("<<zip {bytes}>>").into()
}

/// `json` in pieces, each made when it is asked for.
pub fn expand(json: &str) -> BoxStream<'static, Bytes> {
    let copy = |text: &str| Bytes::copy_from_slice(text.as_bytes());
    let Some((before, kind, count, after)) = placeholder(json) else {
        return stream::iter([copy(json)]).boxed();
    };
    let (opening, unit, units, closing) = match kind {
        "long" => ("\"".into(), "x", count << 20, "\"".into()),
        "many" => ("[".into(), SMALL_VALUE, count / SMALL_VALUE.len(), "0]".into()),
        "zip" => ("\"UEsDBAAA".into(), "AAAA", count / 3, "\"".into()),
        _ => ("[".repeat(count), "]", count, String::new()),
    };
    let per_piece = PIECE / unit.len();
    let filler = repeat_n(copy(&unit.repeat(per_piece)), units / per_piece);
    let end = copy(&(unit.repeat(units % per_piece) + &closing));
    let head = stream::iter(once(copy(&format!("{before}{opening}"))).chain(filler).chain([end]));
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
