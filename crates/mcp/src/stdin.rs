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

use crate::intake::Intake;
use crate::wire::Ticket;

/// How long a server may take none of the input that waits for it.
pub(crate) const MAX_UNREAD: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Dropping it closes the pipe.
pub(crate) struct Stdin {
    pipe: pipe::Sender,
    /// Held while one message is written. Messages get it in the order in which they came.
    turn: Mutex<()>,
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
            turn: Mutex::new(()),
            written: AtomicU64::new(0),
            wrote: Notify::new(),
            stalled: watch::Sender::new(false),
        }
    }

    /// A call is withdrawn if it is abandoned before its first byte, and written whole after that.
    pub(crate) async fn send(self: Arc<Self>, message: ClientJsonRpcMessage) -> io::Result<()> {
        let ticket = Ticket::of(&message);
        let beginning = async {
            let turn = self.turn.lock().await;
            if ticket.is_some() {
                // Or new calls could put a restart off for ever.
                let _ = self.stalled.subscribe().wait_for(|stalled| !stalled).await;
            }
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let written = self.write(&line).await?;
            if let Some(ticket) = &ticket {
                ticket.begin();
            }
            io::Result::Ok((turn, line, written))
        };
        let (_turn, line, mut written) = tokio::select! {
            biased;
            () = Ticket::abandonment(ticket.as_deref()) => Err(io::ErrorKind::Interrupted.into()),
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
    pub(crate) async fn watch(&self, intake: &Intake, show: impl Fn(bool)) {
        let mut taken = self.taken();
        let mut since = Instant::now();
        loop {
            if !self.has_unread() && !*self.stalled.borrow() {
                self.wrote.notified().await;
                since = Instant::now();
            }
            sleep(LOOK_EVERY).await;
            // A server cannot be expected to read while we keep it from writing.
            if self.taken() != taken || !self.has_unread() || intake.quota.is_waiting() {
                taken = self.taken();
                since = Instant::now();
            }
            let is_stalled = since.elapsed() >= MAX_UNREAD;
            if is_stalled && !intake.ledger.lock().has_call_under_way() {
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

    fn taken(&self) -> u64 {
        self.written.load(Ordering::Relaxed).saturating_sub(self.in_pipe())
    }

    /// Not every system tells the writer what a pipe holds, so a write that waits counts too.
    fn has_unread(&self) -> bool {
        self.in_pipe() > 0 || self.turn.try_lock().is_err()
    }
}
