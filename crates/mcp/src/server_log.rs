//! What a server prints for people to read, passed to our log within bounds.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::Instant;
use tracing::{info, warn};

const MAX_LINE_BYTES: usize = 2000;
/// A server may cause this many log lines in each window, over all of its restarts.
const LINES_PER_WINDOW: u32 = 200;
const WINDOW: Duration = Duration::from_mins(1);
/// How many lines of stderr are quoted when a server fails.
const TAIL_LINES: usize = 5;

/// One server's share of our log.
pub(crate) struct ServerLog {
    server: String,
    /// When the window began, and the lines that it has seen.
    window: Mutex<(Instant, u32)>,
}

impl ServerLog {
    pub(crate) fn new(server: String) -> Self {
        Self { server, window: Mutex::new((Instant::now(), 0)) }
    }

    pub(crate) fn server(&self) -> &str {
        &self.server
    }

    /// Counts a line, and says whether it may be logged.
    pub(crate) fn has_room(&self) -> bool {
        let (began, lines) = &mut *self.window.lock();
        if began.elapsed() >= WINDOW {
            *began = Instant::now();
            *lines = 0;
        }
        *lines = lines.saturating_add(1);
        if *lines == LINES_PER_WINDOW + 1 {
            warn!(
                server = self.server,
                "MCP server prints too much; skipping up to a minute of it"
            );
        }
        *lines <= LINES_PER_WINDOW
    }

    pub(crate) fn print(&self, stream: &str, line: &str) {
        if !line.is_empty() && self.has_room() {
            info!(server = self.server, stream, "{line}");
        }
    }
}

/// The last lines of a process's stderr, and the last before them that names an error.
#[derive(Clone, Default)]
pub(crate) struct Tail(Arc<Mutex<VecDeque<String>>>);

impl Tail {
    fn push(&self, line: String) {
        let mut lines = self.0.lock();
        if lines.len() == TAIL_LINES {
            // Node prints its error above a long trace.
            let is_cause = |line: &String| line.contains("Error:");
            let is_only_cause =
                is_cause(&lines[0]) && !lines.iter().skip(1).chain([&line]).any(is_cause);
            lines.remove(is_only_cause.into());
        }
        lines.push_back(line);
    }

    pub(crate) fn text(&self) -> String {
        self.0.lock().make_contiguous().join(" | ")
    }
}

/// Reads to the end, so that a server never blocks on a full stderr.
pub(crate) async fn drain(stderr: impl AsyncRead + Unpin, log: Arc<ServerLog>, tail: Tail) {
    let mut stderr = BufReader::new(stderr);
    let mut piece = Vec::new();
    let mut starts_line = true;
    loop {
        piece.clear();
        let mut limited = (&mut stderr).take(MAX_LINE_BYTES as u64 + 1);
        let Ok(1..) = limited.read_until(b'\n', &mut piece).await else { return };
        if starts_line && !piece.trim_ascii().is_empty() {
            let line = readable(&piece);
            log.print("stderr", &line);
            tail.push(line);
        }
        starts_line = piece.ends_with(b"\n");
        // Most lines come from the buffer, and would never yield to other tasks.
        tokio::task::coop::consume_budget().await;
    }
}

/// A long line is cut between words, because half a secret would escape redaction.
pub(crate) fn readable(line: &[u8]) -> String {
    if line.len() <= MAX_LINE_BYTES {
        return String::from_utf8_lossy(line.trim_ascii()).into_owned();
    }
    let end = line[..MAX_LINE_BYTES].iter().rposition(|byte| b" \t\"".contains(byte));
    readable(&line[..end.unwrap_or(0)]) + "…"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_tail_holds_the_last_lines_cut_between_words() {
        let long = format!("key {}", "s3cret".repeat(MAX_LINE_BYTES));
        let stderr = format!("{}{long}\n\nbold\r\nno newline", "early\n".repeat(50));
        let tail = Tail::default();
        drain(stderr.as_bytes(), Arc::new(ServerLog::new("kit".into())), tail.clone()).await;
        assert_eq!(tail.text(), "early | early | key… | bold | no newline");
    }

    #[tokio::test]
    async fn the_tail_keeps_the_last_error_above_a_long_trace() {
        let stderr = format!("Error: old\nError: no such module\n{}end", "at x\n".repeat(9));
        let tail = Tail::default();
        drain(stderr.as_bytes(), Arc::new(ServerLog::new("kit".into())), tail.clone()).await;
        assert_eq!(tail.text(), "Error: no such module | at x | at x | at x | end");
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_cut_off_until_the_next_window() {
        let log = ServerLog::new("kit".into());
        for _window in 0..2 {
            let logged = (0..10_000).filter(|_| log.has_room()).count();
            assert_eq!(logged, LINES_PER_WINDOW as usize);
            tokio::time::advance(WINDOW).await;
        }
    }
}
