//! Where the socket lies, and the lines that it carries.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

const NAME: &str = "control.sock";

pub(super) fn path(data_dir: &Path) -> PathBuf {
    data_dir.join(NAME)
}

/// A name for the socket that fits a socket address, which holds only 107 bytes.
pub(super) struct Address {
    pub(super) name: PathBuf,
    /// Keeps the folder open while `name` refers to its descriptor.
    _folder: Option<File>,
}

impl Address {
    pub(super) fn of(data_dir: &Path) -> io::Result<Self> {
        let name = path(data_dir);
        if SocketAddr::from_pathname(&name).is_ok() {
            return Ok(Self { name, _folder: None });
        }
        let folder = File::open(data_dir)?;
        let name = format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd()).into();
        Ok(Self { name, _folder: Some(folder) })
    }
}

/// Fails with `InvalidData` on a longer line, and with `UnexpectedEof` if nothing comes.
pub(super) async fn read_line(stream: &mut UnixStream, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    BufReader::new(stream.take(max_bytes + 1)).read_until(b'\n', &mut line).await?;
    match line.len() as u64 {
        0 => Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")),
        length if length > max_bytes => {
            Err(io::Error::new(ErrorKind::InvalidData, format!("it is over {max_bytes} bytes")))
        }
        _ => Ok(line),
    }
}

pub(super) async fn write_line(stream: &mut UnixStream, message: impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(&message)?;
    line.push(b'\n');
    stream.write_all(&line).await
}
