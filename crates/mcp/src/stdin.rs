//! Writes to a server's stdin, and notices when the server takes none of it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rmcp::model::ClientJsonRpcMessage;
use rustix::io::ioctl_fionread;
use tokio::net::unix::pipe;
use tokio::process::ChildStdin;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, sleep};

use crate::call_state::CallState;
use crate::decoder::Decoder;

/// How long a server may take none of the input that waits for it.
pub(crate) const MAX_UNREAD: Duration = Duration::from_secs(30);
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Dropping it closes the pipe.
///
/// The server is stalled once input has waited for [`MAX_UNREAD`] and none of it was read. While it
/// is, new calls wait and other messages pass. Any read ends the stall. A stall with no call under
/// way is final, and the server is restarted.
pub(crate) struct Stdin {
    pipe: pipe::Sender,
    /// Held while one message is written. Messages get it in the order in which they came.
    writing: Mutex<()>,
    written: AtomicU64,
    wrote: Notify,
    stalled: watch::Sender<bool>,
}

impl Stdin {
    pub(crate) fn of(stdin: ChildStdin) -> io::Result<Self> {
        pipe::Sender::from_owned_fd(stdin.into_owned_fd()?).map(Self::new)
    }

    fn new(pipe: pipe::Sender) -> Self {
        Self {
            pipe,
            writing: Mutex::new(()),
            written: AtomicU64::new(0),
            wrote: Notify::new(),
            stalled: watch::Sender::new(false),
        }
    }

    /// A call is withdrawn if it is abandoned before its first byte, and written whole after that.
    pub(crate) async fn send(self: Arc<Self>, message: ClientJsonRpcMessage) -> io::Result<()> {
        let call_state = CallState::of(&message);
        let beginning = async {
            let writing = self.writing.lock().await;
            if call_state.is_some() {
                // A call waits out a stall; otherwise new calls could delay the restart for ever.
                let _ = self.stalled.subscribe().wait_for(|stalled| !stalled).await;
            }
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let written = self.write(&line).await?;
            if let Some(call_state) = &call_state {
                call_state.begin();
            }
            io::Result::Ok((writing, line, written))
        };
        let (_writing, line, mut written) = tokio::select! {
            biased;
            () = CallState::wait_abandoned(call_state.as_deref()) => Err(io::ErrorKind::Interrupted.into()),
            begun = beginning => begun,
        }?;
        while written < line.len() {
            written += self.write(&line[written..]).await?;
        }
        Ok(())
    }

    async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            self.pipe.writable().await?;
            match self.pipe.try_write(bytes) {
                Ok(count) => {
                    self.written.fetch_add(count as u64, Ordering::Relaxed);
                    self.wrote.notify_one();
                    return Ok(count);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Tells `show` when the server has stalled, and when it reads again. Returns once it has
    /// stalled with no call under way: one with a single thread does not read while it works.
    pub(crate) async fn watch(&self, decoder: &Decoder, show: impl Fn(bool)) {
        let mut bytes_read = self.bytes_read();
        let mut since = Instant::now();
        loop {
            if !self.has_unread() && !*self.stalled.borrow() {
                self.wrote.notified().await;
                since = Instant::now();
            }
            sleep(CHECK_EVERY).await;
            // A server cannot be expected to read while we keep it from writing.
            if self.bytes_read() != bytes_read || !self.has_unread() || decoder.quota.is_waiting() {
                bytes_read = self.bytes_read();
                since = Instant::now();
            }
            let is_stalled = since.elapsed() >= MAX_UNREAD;
            if is_stalled && !decoder.pending.lock().has_call_under_way() {
                self.stalled.send_replace(true);
                return;
            }
            if self.stalled.send_replace(is_stalled) != is_stalled {
                show(is_stalled);
            }
        }
    }

    fn in_pipe(&self) -> u64 {
        ioctl_fionread(&self.pipe).unwrap_or(0)
    }

    fn bytes_read(&self) -> u64 {
        self.written.load(Ordering::Relaxed).saturating_sub(self.in_pipe())
    }

    /// Not every system tells the writer what a pipe holds, so a write that waits counts too.
    fn has_unread(&self) -> bool {
        self.in_pipe() > 0 || self.writing.try_lock().is_err()
    }
}
