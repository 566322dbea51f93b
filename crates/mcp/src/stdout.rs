//! Reads a server's messages from its stdout, line by line, among whatever else it prints there.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use memchr::memchr;
use rmcp::model::ServerJsonRpcMessage;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tracing::debug;

use crate::ENDLESS_LINE_BYTES;
use crate::buffer::{MessageBuffer, RawMessage};
use crate::decoder::{Decoder, Source};
use crate::fault::Fault;
use crate::signals::Signals;

const READ_BYTES: usize = 32 << 10;

pub(crate) fn messages(
    stdout: impl AsyncRead + Unpin + Send + 'static,
    decoder: Decoder,
    signals: Arc<Signals>,
) -> BoxStream<'static, ServerJsonRpcMessage> {
    let stdout = BufReader::with_capacity(READ_BYTES, stdout);
    let lines = Lines { stdout, decoder, signals };
    let each = stream::unfold(lines, async |mut lines| {
        Some((stream::iter(lines.messages().await?), lines))
    });
    each.flatten().fuse().boxed()
}

struct Lines<R> {
    stdout: BufReader<R>,
    decoder: Decoder,
    signals: Arc<Signals>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// Those of the next line.
    async fn messages(&mut self) -> Option<Vec<ServerJsonRpcMessage>> {
        let line = match self.line().await {
            Ok(line) => line?,
            // No other reply can pass this line.
            Err(fault) => {
                let fault = if fault == Fault::TooLarge { Fault::EndlessLine } else { fault };
                let _ = self.signals.read_fault.set(fault);
                return None;
            }
        };
        let parse = |message: &String| {
            let parsed = serde_json::from_str(message);
            parsed
                .inspect_err(|error| debug!(server = self.decoder.log.server(), %error, "not MCP"))
                .ok()
        };
        Some(self.decoder.decode(line, Source::Stdout).await.iter().filter_map(parse).collect())
    }

    /// A line with only `{` on it begins indented JSON, which counts as one line up to its `}`.
    async fn line(&mut self) -> Result<Option<RawMessage>, Fault> {
        let mut line = self.decoder.quota.buffer(ENDLESS_LINE_BYTES);
        self.read_line(&mut line).await?;
        let mut goes_on = line.bytes().trim_ascii_end() == b"{";
        while goes_on {
            let first =
                line.next(self.stdout.fill_buf()).await?.unwrap_or_default().first().copied();
            goes_on = matches!(first, Some(b' ' | b'\t'));
            if goes_on || first == Some(b'}') {
                self.read_line(&mut line).await?;
            }
        }
        if line.bytes().is_empty() {
            return Ok(None);
        }
        let mut line = line.take();
        line.bytes.pop_if(|last| *last == b'\n');
        Ok(Some(line))
    }

    /// Appends up to and with the next line break, or up to the end of the output.
    async fn read_line(&mut self, line: &mut MessageBuffer) -> Result<(), Fault> {
        loop {
            let read = line.next(self.stdout.fill_buf()).await?.unwrap_or_default();
            let end = memchr(b'\n', read);
            let used = end.map_or(read.len(), |end| end + 1);
            line.push(&read[..used]).await?;
            self.stdout.consume(used);
            if end.is_some() || used == 0 {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tokio::io::{AsyncWriteExt, duplex};
    use turngate_gateway::util::memory::MemoryBudget;

    use super::*;
    use crate::server_log::ServerLog;

    const REPLY: &str = "{\"id\":1,\"result\":{\"text\":\"é {\"},\"jsonrpc\":\"2.0\"}\n";
    const NOTE: &str = "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n";

    fn decoder() -> Decoder {
        Decoder::new(MemoryBudget::default(), Arc::new(ServerLog::new("kit".into())))
    }

    async fn read_all(printed: &[u8], at_once: usize) -> Vec<Value> {
        let (mut server, stdout) = duplex(at_once);
        let printing = async move { server.write_all(printed).await.unwrap() };
        let passed = messages(stdout, decoder(), Arc::default()).map(|it| json!(it)).collect();
        tokio::join!(passed, printing).0
    }

    #[tokio::test]
    async fn messages_survive_any_noise_however_the_bytes_are_split() {
        let echo = format!("received {NOTE}");
        let noises: [&[u8]; 8] = [
            b"",
            b"INFO ready\r\n\n",
            b"loading... ",
            b"{\"level\":\"info\",\"id\":1}\n",
            b"{\"level\":\"info\"}",
            b"\xff\xfe {{ ",
            b"\xef\xbb\xbf",
            echo.as_bytes(),
        ];
        let expected = [REPLY, NOTE, REPLY].map(|it| serde_json::from_str::<Value>(it).unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut noise = || random.choice(noises).unwrap();
            let printed = [noise(), noise(), REPLY.as_bytes(), NOTE.as_bytes(), noise()].concat();
            let printed = [&printed, REPLY.trim_end().as_bytes()].concat();
            assert_eq!(read_all(&printed, random.usize(1..80)).await, expected);
        }
    }

    #[tokio::test]
    async fn of_every_kind_of_large_message_rmcp_gets_only_the_outline() {
        let messages = |bulk: Value| {
            let progress = json!({ "progressToken": 3, "progress": 1.0, "_meta": { "a": bulk } });
            [
                json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": progress }),
                json!({ "jsonrpc": "2.0", "id": 1, "method": "odd", "params": { "a": bulk } }),
                json!({ "jsonrpc": "2.0", "id": 2, "result": { "a": bulk } }),
                json!({ "jsonrpc": "2.0", "id": 3, "error": { "code": 1, "message": "no", "data": bulk } }),
            ]
        };
        let printed = messages(json!(vec![0; 50_000])).map(|it| format!("{it}\n")).concat();
        assert_eq!(read_all(printed.as_bytes(), READ_BYTES).await, messages(json!([])));
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_stops_in_a_large_line_is_given_up_once_its_room_is_needed() {
        let (mut server, stdout) = duplex(1 << 20);
        server.write_all(&vec![b'x'; 1 << 20]).await.unwrap();
        let signals = Arc::<Signals>::default();
        let memory = MemoryBudget::default();
        let decoder = Decoder::new(memory.clone(), ServerLog::new("kit".into()).into());
        let mut messages = messages(stdout, decoder, signals.clone());
        let (message, _) = tokio::join!(messages.next(), async {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            memory.reserve(usize::MAX).await
        });
        assert!(message.is_none());
        assert_eq!(signals.read_fault.get(), Some(&Fault::TooSlow));
    }
}
