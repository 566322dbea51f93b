//! Sifts a server's messages from whatever else it prints on stdout. Left alone, rmcp would answer
//! a JSON log line with an error, and lose a reply that follows noise or holds half a character.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use memchr::memchr;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::AsyncRead;
use tokio_util::bytes::{Bytes, BytesMut};
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::io::StreamReader;

use crate::output::{ServerLog, readable};
use crate::wire::Signals;
use crate::{ENDLESS_LINE_BYTES, unreadable};

/// At how many of a noisy line's opening braces a reply is looked for.
const MAX_STARTS: usize = 16;

pub(crate) fn messages<R: AsyncRead + Unpin>(
    stdout: R,
    log: Arc<ServerLog>,
    signals: Arc<Signals>,
) -> impl AsyncRead + Unpin {
    StreamReader::new(FramedRead::new(stdout, Sieve { log, signals, searched: 0 }))
}

struct Sieve {
    log: Arc<ServerLog>,
    signals: Arc<Signals>,
    /// How much of the buffer is known to hold no newline.
    searched: usize,
}

impl Decoder for Sieve {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        while let Some(offset) = memchr(b'\n', &buffer[self.searched..]) {
            let line = buffer.split_to(std::mem::take(&mut self.searched) + offset + 1);
            if buffer.is_empty() {
                // Or one large reply would keep its memory for good.
                *buffer = BytesMut::new();
            }
            let line = String::from_utf8_lossy(&line);
            let (noise, message) = split(&line);
            self.log.print("stdout", &readable(noise.as_bytes()));
            if !message.is_empty() {
                let message = mend_surrogates(message);
                return Ok(Some(
                    unreadable::stand_in(&message).unwrap_or_else(|| message.into()).into(),
                ));
            }
        }
        self.searched = buffer.len();
        if buffer.len() >= ENDLESS_LINE_BYTES {
            let _ = self.signals.flooded.set(());
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(None)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        if !buffer.is_empty() && !buffer.ends_with(b"\n") {
            buffer.extend_from_slice(b"\n");
        }
        self.decode(buffer)
    }
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
    method: Option<IgnoredAny>,
}

/// A line's noise and its message; either may be empty. Only a reply counts after noise, since a
/// server that logs the requests it receives is not making them.
fn split(line: &str) -> (&str, &str) {
    let line = line.trim_start_matches('\u{feff}');
    let mut splits = line.match_indices('{').take(MAX_STARTS).map(|(at, _)| line.split_at(at));
    let found = splits.find(|(noise, rest)| {
        serde_json::from_str::<Envelope>(rest)
            .is_ok_and(|message| message.method.is_none() || noise.trim().is_empty())
    });
    found.unwrap_or((line, ""))
}

/// JavaScript cuts strings in the middle of an emoji, and writes an escape that is no character.
fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut mended = Cow::Borrowed(json);
    let mut next = 0;
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = match unit(at) {
            Some(0xD800..0xDC00) if matches!(unit(at + 6), Some(0xDC00..0xE000)) => at + 12,
            Some(0xD800..0xE000) => {
                mended.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &str = "{\"id\":1,\"result\":{\"text\":\"é {\"},\"jsonrpc\":\"2.0\"}\n";
    const NOTE: &str = "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\"}\n";

    fn sift(chunks: &mut dyn Iterator<Item = &[u8]>) -> String {
        let log = Arc::new(ServerLog::new("kit".into()));
        let mut sieve = Sieve { log, signals: Arc::default(), searched: 0 };
        let (mut buffer, mut passed) = (BytesMut::new(), Vec::new());
        for chunk in chunks {
            buffer.extend_from_slice(chunk);
            while let Some(message) = sieve.decode(&mut buffer).unwrap() {
                passed.extend(message);
            }
        }
        passed.extend(sieve.decode_eof(&mut buffer).unwrap().unwrap_or_default());
        String::from_utf8(passed).unwrap()
    }

    #[test]
    fn messages_survive_any_noise_however_the_bytes_are_split() {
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
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut noise = || random.choice(noises).unwrap();
            let printed = [noise(), noise(), REPLY.as_bytes(), NOTE.as_bytes(), noise()].concat();
            let printed = [&printed, REPLY.trim_end().as_bytes()].concat();
            let passed = sift(&mut printed.chunks(random.usize(1..80)));
            assert_eq!(passed, [REPLY, NOTE, REPLY].concat());
        }
    }

    #[test]
    fn half_a_character_costs_only_that_character() {
        let line = r#"{"jsonrpc":"2.0","result":"\ud83d\ude00 \ud83d \ude00 \\ud83d \ud83d"}"#;
        let passed = sift(&mut [line.as_bytes()].into_iter());
        let message: serde_json::Value = serde_json::from_str(&passed).unwrap();
        assert_eq!(message["result"], "😀 \u{fffd} \u{fffd} \\ud83d \u{fffd}");
    }
}
