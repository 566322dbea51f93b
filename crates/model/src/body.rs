//! The body of a successful response, read within bounds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt, future};
use sse_stream::{Sse, SseByteStream};
use turngate_gateway::types::Failure;

use crate::failure;

/// Each token comes wrapped in a few hundred bytes, so this leaves room for 128,000 of them.
const MAX_STREAM_BYTES: usize = 64 << 20;
/// For one event, or for a response that is not streamed.
pub(crate) const MAX_EVENT_BYTES: usize = 4 << 20;
/// How long a reusable connection is worth waiting for, once the reply is complete.
const DRAIN_WAIT: Duration = Duration::from_millis(50);

type Chunks = BoxStream<'static, Result<Bytes, Failure>>;

pub(crate) enum Body {
    Events(Box<Events>),
    /// The server did not stream.
    Whole(Vec<u8>),
}

impl Body {
    /// Tells the two kinds apart by their first byte, since servers mislabel both.
    pub(crate) async fn open(
        chunks: impl Stream<Item = Result<Bytes, Failure>> + Send + 'static,
    ) -> Result<Self, Failure> {
        let mut chunks = chunks.fuse().boxed();
        let mut head = Vec::new();
        let mut is_whole = false;
        while let Some(chunk) = chunks.try_next().await? {
            append(&mut head, &chunk)?;
            if let Some(first) = chunk.trim_ascii_start().first() {
                is_whole = b"{[<".contains(first);
                break;
            }
        }
        if !is_whole {
            return Ok(Self::Events(Box::new(Events::new(head.into(), chunks))));
        }
        while let Some(chunk) = chunks.try_next().await? {
            append(&mut head, &chunk)?;
        }
        Ok(Self::Whole(head))
    }
}

fn append(body: &mut Vec<u8>, chunk: &[u8]) -> Result<(), Failure> {
    if body.len() + chunk.len() > MAX_EVENT_BYTES {
        return Err(failure::too_large("the response", MAX_EVENT_BYTES));
    }
    body.extend_from_slice(chunk);
    Ok(())
}

/// llama.cpp has reported errors in a field `error`, which the decoder would skip.
fn with_error_event(chunk: Bytes, begins_line: bool) -> Bytes {
    const FIELD: &[u8] = b"error:";
    let mut at = 0;
    for line in chunk.split_inclusive(|byte| *byte == b'\n') {
        if line.starts_with(FIELD) && (at > 0 || begins_line) {
            return [&chunk[..at], b"event: error\ndata:", &chunk[at + FIELD.len()..]]
                .concat()
                .into();
        }
        at += line.len();
    }
    chunk
}

pub(crate) struct Events {
    decoder: SseByteStream<Chunks>,
    /// Bytes since the last event. The decoder buffers them, and has no bound of its own.
    buffered: Arc<AtomicUsize>,
}

impl Events {
    fn new(head: Bytes, rest: Chunks) -> Self {
        let buffered = Arc::new(AtomicUsize::new(0));
        let since_event = Arc::clone(&buffered);
        let mut total = 0;
        let count = move |chunk: Bytes| {
            total += chunk.len();
            future::ready(if total > MAX_STREAM_BYTES {
                Err(failure::too_large("the stream", MAX_STREAM_BYTES))
            } else if since_event.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_EVENT_BYTES {
                Err(failure::too_large("one event of the stream", MAX_EVENT_BYTES))
            } else {
                Ok(chunk)
            })
        };
        // Some servers leave out the blank line after their last event, which would lose it.
        let blank_line = stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
        let mut is_at_line_start = true;
        let name_errors = move |chunk: Bytes| {
            let begins_line = std::mem::replace(&mut is_at_line_start, chunk.ends_with(b"\n"));
            with_error_event(chunk, begins_line)
        };
        let chunks = stream::iter([Ok(head)])
            .chain(rest)
            .and_then(count)
            .map_ok(name_errors)
            .chain(blank_line);
        Self { decoder: SseByteStream::new(chunks.boxed()), buffered }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Sse>, Failure> {
        let event = self.decoder.try_next().await;
        self.buffered.store(0, Ordering::Relaxed);
        event.map_err(|error| match error {
            sse_stream::Error::Body(cause) => match cause.downcast() {
                Ok(failure) => *failure,
                Err(cause) => failure::broken(cause),
            },
            error => failure::broken(error),
        })
    }

    /// Reads to the end if that is near, because only then does the connection return to the pool.
    pub(crate) async fn drain(&mut self) {
        let to_end = async { while let Ok(Some(_)) = self.next().await {} };
        let _ = tokio::time::timeout(DRAIN_WAIT, to_end).await;
    }
}
