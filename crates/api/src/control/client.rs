//! A command's end of the socket.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::time::timeout;
use turngate_gateway::util::text::HumanDuration;

use super::socket::{self, Address};
use super::{Reply, Request, Status};

/// A longer reply is dropped, and the command gets an error.
const MAX_REPLY_BYTES: u64 = 64 << 20;
const REPLY_TIME: Duration = Duration::from_secs(30);
/// The limit for a request that a gateway answers from memory. A slower gateway counts as frozen.
const BRIEF_REPLY_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum AskError {
    #[error("no gateway is running on {0}. Start it, or name the file that it runs with --config")]
    NotRunning(PathBuf),
    #[error("only the gateway's own user and root may open {0}. Run this with sudo")]
    NotAllowed(PathBuf),
    #[error(
        "the gateway gave no reply in {}, and may yet act on the request. Its log may say why",
        HumanDuration(REPLY_TIME)
    )]
    TimedOut,
    #[error("it gave no reply within {}, and may be frozen", HumanDuration(BRIEF_REPLY_TIME))]
    Frozen,
    #[error("the gateway replied to something else")]
    UnexpectedReply,
    #[error("no reply came from {0}: {1}")]
    Broken(PathBuf, io::Error),
    #[error("the gateway's reply cannot be read ({0}); after an upgrade, restart it")]
    Unreadable(serde_json::Error),
    #[error("{0}")]
    Refused(String),
}

/// Asks the gateway that runs on `data_dir`.
pub async fn ask(data_dir: &Path, request: &Request) -> Result<Reply, AskError> {
    timeout(REPLY_TIME, ask_without_limit(data_dir, request))
        .await
        .map_err(|_| AskError::TimedOut)?
}

/// Asks without a time limit, for work that grows with the data. The caller must bound the wait.
pub async fn ask_without_limit(data_dir: &Path, request: &Request) -> Result<Reply, AskError> {
    let exchange = async {
        let address = Address::of(data_dir)?;
        let mut stream = UnixStream::connect(&address.name).await?;
        socket::write_line(&mut stream, request).await?;
        socket::read_line(&mut stream, MAX_REPLY_BYTES).await
    };
    let line = exchange.await.map_err(|error| match error.kind() {
        // A socket that refuses was left behind by a crash.
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => AskError::NotRunning(data_dir.into()),
        ErrorKind::PermissionDenied => AskError::NotAllowed(socket::path(data_dir)),
        _ => AskError::Broken(socket::path(data_dir), error),
    })?;
    let reply: Result<_, _> = serde_json::from_slice(&line).map_err(AskError::Unreadable)?;
    reply.map_err(AskError::Refused)
}

/// Asks with a short limit, so that a frozen gateway does not hold the command up. The request
/// must change nothing.
pub async fn ask_briefly(data_dir: &Path, request: &Request) -> Result<Reply, AskError> {
    timeout(BRIEF_REPLY_TIME, ask(data_dir, request)).await.map_err(|_| AskError::Frozen)?
}

/// The status of the gateway that runs on `data_dir`.
pub async fn status(data_dir: &Path) -> Result<Status, AskError> {
    match ask_briefly(data_dir, &Request::Status).await? {
        Reply::Status(status) => Ok(status),
        _ => Err(AskError::UnexpectedReply),
    }
}
