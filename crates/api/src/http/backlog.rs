//! Large results on their way to clients. rmcp would hold each as a tree, and print it on the
//! sessions' thread; so it sends a placeholder, which is replaced in the response's body.
//!
//! A result is kept, and counts against the memory budget, from `add` until its last part is sent
//! or it expires. Only that entry holds its bytes, so removing it frees them at once. A placeholder
//! whose result has expired goes out as it is, and reads as an error. Expiry in the middle of a
//! response breaks that response off.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tracing::warn;
use turngate_gateway::util::memory::MemoryBudget;

/// Where in a placeholder's `_meta` its result's number goes.
pub(super) const NUMBER_KEY: &str = "turngate/result";
/// A result of which the client takes nothing is kept as long as its stream can be resumed.
const MAX_IDLE: Duration = Duration::from_mins(1);
/// A result that is older than this is dropped as soon as someone waits for memory.
const MAX_CONTENDED: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_secs(1);
const PIECE_BYTES: usize = 64 << 10;

pub(super) struct Backlog {
    pub(super) memory: MemoryBudget,
    next_number: AtomicU64,
    kept: Mutex<HashMap<u64, Kept>>,
    added: Notify,
}

/// A result's JSON, and where in it lies what the client gets.
pub(super) struct LargeResult {
    pub(super) json: Bytes,
    pub(super) content: Option<Range<usize>>,
    pub(super) structured: Option<Range<usize>>,
    /// The runs of `_meta`'s members that are passed on.
    pub(super) meta: Vec<Range<usize>>,
}

struct Kept {
    result: LargeResult,
    since: Instant,
    last_taken: Instant,
}

enum Part {
    Text(String),
    Kept(Range<usize>),
}

impl Backlog {
    pub(super) fn new(memory: MemoryBudget) -> Self {
        Self {
            memory,
            next_number: AtomicU64::new(0),
            kept: Mutex::default(),
            added: Notify::new(),
        }
    }

    /// Keeps `result`, and returns the number for its placeholder.
    pub(super) fn add(&self, result: LargeResult) -> u64 {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let now = Instant::now();
        self.kept.lock().insert(number, Kept { result, since: now, last_taken: now });
        self.added.notify_one();
        number
    }

    /// Drops the results that clients are too slow to take.
    pub(super) async fn expire(&self) -> Infallible {
        loop {
            if self.kept.lock().is_empty() {
                self.added.notified().await;
            }
            sleep(CHECK_EVERY).await;
            let is_contended = self.memory.has_waiters();
            let is_due = |_: &u64, kept: &mut Kept| {
                kept.last_taken.elapsed() >= MAX_IDLE
                    || (is_contended && kept.since.elapsed() >= MAX_CONTENDED)
            };
            let count = self.kept.lock().extract_if(is_due).count();
            if count > 0 {
                warn!(count, "dropped large results that /mcp clients did not take in time");
            }
        }
    }

    /// `body` with each placeholder replaced. rmcp writes a message in one piece.
    pub(super) fn fill_in(self: Arc<Self>, body: Body) -> Body {
        Body::from_stream(body.into_data_stream().flat_map(move |piece| {
            match piece.as_ref().ok().and_then(|piece| self.parts(piece)) {
                Some((number, parts)) => Arc::clone(&self).send(number, parts),
                None => stream::iter([piece.map_err(io::Error::other)]).boxed(),
            }
        }))
    }

    /// What replaces `piece`, if that holds the placeholder of a result that is still kept.
    fn parts(&self, piece: &[u8]) -> Option<(u64, Vec<Part>)> {
        let kept = self.kept.lock();
        if kept.is_empty() {
            return None;
        }
        let piece = str::from_utf8(piece).ok()?;
        if !piece.contains(NUMBER_KEY) {
            return None;
        }
        let start = piece.find('{')?;
        let end = piece.rfind('}')? + 1;
        let mut message: Value = serde_json::from_str(piece.get(start..end)?).ok()?;
        let id = message.get("id")?.to_string();
        let placeholder = message.get_mut("result")?.as_object_mut()?;
        let Value::Object(mut meta) = placeholder.remove("_meta")? else { return None };
        let mark = meta.remove(NUMBER_KEY)?;
        let number = mark["number"].as_u64()?;
        let result = &kept.get(&number)?.result;

        let text = |text: &str| Part::Text(text.into());
        let before = &piece[..start];
        let mut parts = vec![Part::Text(format!(
            r#"{before}{{"jsonrpc":"2.0","id":{id},"result":{{"content":"#
        ))];
        parts.push(result.content.clone().map_or(text("[]"), Part::Kept));
        if let Some(structured) = result.structured.clone() {
            parts.extend([text(r#","structuredContent":"#), Part::Kept(structured)]);
        }
        let member = |(key, value): (&String, &Value)| format!("{}:{value}", Value::from(&**key));
        let own_meta = meta.iter().map(member).map(Part::Text);
        let all_meta = own_meta.chain(result.meta.iter().cloned().map(Part::Kept));
        for (index, run) in all_meta.enumerate() {
            parts.extend([text(if index == 0 { r#","_meta":{"# } else { "," }), run]);
        }
        if !meta.is_empty() || !result.meta.is_empty() {
            parts.push(text("}"));
        }
        placeholder.remove("content");
        placeholder.insert("isError".into(), mark["isError"].clone());
        parts.extend(placeholder.iter().map(|it| Part::Text(format!(",{}", member(it)))));
        parts.push(Part::Text(format!("}}}}{}", &piece[end..])));
        Some((number, parts))
    }

    fn send(
        self: Arc<Self>,
        number: u64,
        parts: Vec<Part>,
    ) -> BoxStream<'static, io::Result<Bytes>> {
        let last = parts.len() - 1;
        let pieces = stream::iter(parts).enumerate().flat_map(move |(index, part)| {
            if index == last {
                self.kept.lock().remove(&number);
            }
            let range = match part {
                Part::Text(text) => return stream::iter([Ok(text.into())]).boxed(),
                Part::Kept(range) => range,
            };
            let backlog = Arc::clone(&self);
            let end = range.end;
            let copy = move |start| backlog.copy(number, start..end.min(start + PIECE_BYTES));
            stream::iter(range.step_by(PIECE_BYTES).map(copy)).boxed()
        });
        // A socket that is always ready would not let other tasks run.
        let pieces = pieces.then(async |piece| {
            tokio::task::yield_now().await;
            piece
        });
        pieces.boxed()
    }

    /// Copies part of a result. A slice would keep all of it in memory while a slow client reads.
    fn copy(&self, number: u64, range: Range<usize>) -> io::Result<Bytes> {
        let mut kept = self.kept.lock();
        let kept = kept.get_mut(&number).ok_or(io::ErrorKind::TimedOut)?;
        kept.last_taken = Instant::now();
        let mut piece = kept.result.json[range].to_vec();
        // JSON has line breaks only where a space does as well, and they would end an event.
        for at in memchr::memchr2_iter(b'\r', b'\n', &piece).collect::<Vec<_>>() {
            piece[at] = b' ';
        }
        Ok(piece.into())
    }
}
