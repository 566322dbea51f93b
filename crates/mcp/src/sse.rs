//! Reads a server's event stream. An SSE crate would collect each event whole before we saw it, and
//! so could not wait for room.

use std::collections::VecDeque;
use std::mem::take;

use futures::stream::{self, BoxStream, Stream, StreamExt};
use memchr::{memchr2, memchr3};
use rmcp::model::RequestId;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use sse_stream02::{Error, Sse};
use tokio_util::bytes::{Buf, Bytes};
use turngate_gateway::util::secrets::Secrets;

use crate::buffer::MessageBuffer;
use crate::decoder::{Decoder, Source};
use crate::fault::Fault;
use crate::{MAX_MESSAGE_BYTES, unreadable};

/// A field other than `data` is ignored if its name or value is longer.
const MAX_FIELD_BYTES: usize = 8 << 10;

/// `request` is the one that these events answer, if that is known.
pub(crate) fn read(
    body: impl Stream<Item = reqwest::Result<Bytes>> + Send + 'static,
    decoder: Decoder,
    request: Option<RequestId>,
    secrets: Option<Secrets>,
) -> BoxedSseResponse {
    let events = Events {
        body: body.boxed(),
        unread: Bytes::new(),
        data: decoder.quota.buffer(MAX_MESSAGE_BYTES),
        decoder,
        request,
        secrets,
        ready: VecDeque::new(),
        has_ended: false,
        event: Sse::default(),
        has_data: false,
        skips_data: false,
        position: LinePosition::Name,
        name: Vec::new(),
        value: Vec::new(),
    };
    stream::unfold(events, async |mut events| Some((events.next().await?, events))).fuse().boxed()
}

struct Events {
    body: BoxStream<'static, reqwest::Result<Bytes>>,
    unread: Bytes,
    decoder: Decoder,
    request: Option<RequestId>,
    secrets: Option<Secrets>,
    /// The further messages of an event that held several.
    ready: VecDeque<String>,
    has_ended: bool,
    /// The present event, but for its data.
    event: Sse,
    data: MessageBuffer,
    has_data: bool,
    /// The rest of the present event's data is skipped.
    skips_data: bool,
    /// Where in the present line the next byte falls.
    position: LinePosition,
    name: Vec<u8>,
    value: Vec<u8>,
}

/// A line goes from `Name` through `AfterColon`, which skips one space, to `Value`. Its end leads
/// back to `Name`, by way of `AfterReturn` if a `\n` may still follow. An empty line ends the
/// event.
/// The position survives between chunks, so a chunk may end at any byte.
#[derive(Clone, Copy, PartialEq)]
enum LinePosition {
    AfterReturn,
    Name,
    AfterColon,
    Value,
}

impl Events {
    async fn next(&mut self) -> Option<Result<Sse, Error>> {
        loop {
            if let Some(message) = self.ready.pop_front() {
                return Some(Ok(Sse::default().data(message)));
            }
            if self.has_ended {
                return None;
            }
            let step = if self.unread.is_empty() {
                // An empty view would still keep the last piece's memory.
                self.unread = Bytes::new();
                match self.data.next(self.body.next()).await {
                    // Some servers leave out the blank line after their reply.
                    Ok(None) => {
                        self.has_ended = true;
                        let is_whole = self.data.bytes().trim_ascii_end().ends_with(b"}")
                            && self.event.id.is_none();
                        Ok(if is_whole { self.end_event().await } else { None })
                    }
                    Ok(Some(Err(error))) => {
                        self.data.take();
                        return Some(Err(Error::Body(error.without_url().into())));
                    }
                    Ok(Some(Ok(piece))) => {
                        self.unread = piece;
                        Ok(None)
                    }
                    Err(fault) => Err(fault),
                }
            } else {
                self.advance().await
            };
            match step {
                Ok(None) => {}
                Ok(Some(event)) => return Some(Ok(event)),
                // Even without an id, an error ends the call whose stream this is.
                Err(fault) => {
                    self.data.take();
                    self.skips_data = true;
                    let error = unreadable::placeholder(self.request.clone(), &fault);
                    return Some(Ok(Sse::default().data(error)));
                }
            }
        }
    }

    /// Takes in some of what is unread, and returns the event that it ends.
    async fn advance(&mut self) -> Result<Option<Sse>, Fault> {
        match (self.position, self.unread[0]) {
            (LinePosition::AfterReturn, first) => {
                self.unread.advance(usize::from(first == b'\n'));
                self.position = LinePosition::Name;
            }
            (position, end @ (b'\r' | b'\n')) => {
                self.unread.advance(1);
                self.position =
                    if end == b'\r' { LinePosition::AfterReturn } else { LinePosition::Name };
                if position == LinePosition::Name && self.name.is_empty() {
                    return Ok(self.end_event().await);
                }
                self.end_line();
            }
            (LinePosition::Name, b':') => {
                self.unread.advance(1);
                self.position = LinePosition::AfterColon;
                if let Some(name) = self.name.strip_prefix("\u{feff}".as_bytes()) {
                    self.name = name.into();
                }
                if self.name == b"data" {
                    if self.has_data {
                        self.push_data(b"\n").await?;
                    }
                    self.has_data = true;
                }
            }
            (LinePosition::Name, _) => {
                let end = memchr3(b':', b'\r', b'\n', &self.unread).unwrap_or(self.unread.len());
                append(&mut self.name, &self.unread.split_to(end));
            }
            (LinePosition::AfterColon, first) => {
                self.unread.advance(usize::from(first == b' '));
                self.position = LinePosition::Value;
            }
            (LinePosition::Value, _) => {
                let end = memchr2(b'\r', b'\n', &self.unread).unwrap_or(self.unread.len());
                let piece = self.unread.split_to(end);
                if self.name == b"data" {
                    self.push_data(&piece).await?;
                } else {
                    append(&mut self.value, &piece);
                }
            }
        }
        tokio::task::coop::consume_budget().await;
        Ok(None)
    }

    async fn push_data(&mut self, piece: &[u8]) -> Result<(), Fault> {
        if self.skips_data { Ok(()) } else { self.data.push(piece).await }
    }

    fn end_line(&mut self) {
        let name = take(&mut self.name);
        let value = String::from_utf8(take(&mut self.value)).ok();
        let Some(value) = value.filter(|value| value.len() <= MAX_FIELD_BYTES) else { return };
        match &name[..] {
            b"event" => self.event.event = Some(value),
            b"id" if !value.contains('\0') => self.event.id = Some(value),
            b"retry" => self.event.retry = value.trim().parse().ok().or(self.event.retry),
            _ => {}
        }
    }

    async fn end_event(&mut self) -> Option<Sse> {
        let mut event = take(&mut self.event);
        let data = self.data.take();
        self.has_data = false;
        self.skips_data = false;
        let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
        if is_message && !data.bytes.is_empty() {
            let source =
                Source::Http { answers: self.request.clone(), secrets: self.secrets.clone() };
            self.ready = self.decoder.decode(data, source).await.into();
            event.data = self.ready.pop_front();
        }
        if event == Sse::default() { None } else { Some(event) }
    }
}

/// Keeps one byte more than a field may have, to tell that it had more.
fn append(field: &mut Vec<u8>, piece: &[u8]) {
    field.extend(piece.iter().take(MAX_FIELD_BYTES + 1 - field.len()));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use turngate_gateway::util::memory::MemoryBudget;

    use super::*;
    use crate::server_log::ServerLog;

    const NEXT: &str = r#"{"jsonrpc":"2.0","method":"ping"}"#;

    fn events(memory: &MemoryBudget, body: BoxStream<'static, Bytes>) -> BoxedSseResponse {
        let decoder = Decoder::new(memory.clone(), Arc::new(ServerLog::new("kit".into())));
        read(body.map(Ok), decoder, Some(RequestId::Number(7)), None)
    }

    async fn all(sent: &str, at_once: usize) -> Vec<Sse> {
        let pieces: Vec<_> = sent.as_bytes().chunks(at_once).map(Bytes::copy_from_slice).collect();
        let events = events(&MemoryBudget::default(), stream::iter(pieces).boxed());
        events.map(Result::unwrap).collect().await
    }

    #[tokio::test]
    async fn events_are_the_same_whatever_ends_their_lines_and_wherever_they_are_split() {
        let sent = "\u{feff}id: 1\nretry: 500\ndata:\n\n: ping\n\nevent: message\ndata: {\"jsonrpc\": 2,\n\
                    odd\ndata:  \"method\":1}\n\nevent: other\ndata: d\n\ndata: unfinished\n";
        let expected = [
            Sse::default().id("1").retry(500),
            Sse::default().event("message").data("{\"jsonrpc\": 2,\n \"method\":1}"),
            Sse::default().event("other"),
        ];
        for end in ["\n", "\r", "\r\n"] {
            for at_once in 1..40 {
                assert_eq!(all(&sent.replace('\n', end), at_once).await, expected);
            }
        }
    }

    #[tokio::test]
    async fn an_event_that_is_too_large_fails_its_request_and_spares_the_next() {
        let sent = format!("data: {}\ndata: x\n\ndata: {NEXT}\n\n", "x".repeat(MAX_MESSAGE_BYTES));
        let error = unreadable::placeholder(Some(RequestId::Number(7)), &Fault::TooLarge);
        let expected = [Sse::default().data(error), Sse::default().data(NEXT)];
        assert_eq!(all(&sent, 1 << 20).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_that_stops_half_way_fails_its_request_once_its_room_is_needed() {
        let memory = MemoryBudget::default();
        let half = stream::iter([format!("data: {}", "x".repeat(1 << 20)).into()]);
        let mut events = events(&memory, half.chain(stream::pending()).boxed());
        let error = unreadable::placeholder(Some(RequestId::Number(7)), &Fault::TooSlow);
        let (event, other) = tokio::join!(biased; events.next(), async {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            memory.reserve(usize::MAX).await
        });
        assert_eq!(event.unwrap().unwrap().data, Some(error));
        drop(other);
        assert_eq!(memory.in_use(), 0);
    }
}
