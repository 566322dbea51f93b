//! Has people's files converted by `turngate convert`, in a process for each. A parser that crashes,
//! loops or takes all memory then costs only that file.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::warn;
use turngate_gateway::ports::{DocumentText, Documents, NotConverted, Obstacle};

pub(crate) const COMMAND: &str = "convert";
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(8);
const AT_ONCE: usize = 2;
/// Room for a refusal's words, however little output was asked for.
const MAX_REFUSAL_BYTES: usize = 1024;
/// This still names the running program after an upgrade has replaced its file.
const OWN_PROGRAM: &str = "/proc/self/exe";
const GAVE_UP: &str = "it is damaged, or too large once unpacked; send a smaller one";
const NOT_STARTED: &str = "my converter did not start; my operator's log says why";

/// The exit codes of `turngate convert`. Its output is the result, or the reason for a refusal.
pub(crate) mod exit {
    pub(crate) const WHOLE: u8 = 0;
    pub(crate) const CUT: u8 = 10;
    pub(crate) const ENCRYPTED: u8 = 11;
    pub(crate) const SCANNED: u8 = 12;
    pub(crate) const REFUSED: u8 = 13;
}

pub(crate) struct Converter {
    slots: Semaphore,
}

impl Default for Converter {
    fn default() -> Self {
        Self { slots: Semaphore::new(AT_ONCE) }
    }
}

#[async_trait]
impl Documents for Converter {
    async fn text(&self, file: Bytes, max_bytes: usize) -> Result<DocumentText, NotConverted> {
        let (text, is_cut) = self.convert(file, max_bytes, None).await?;
        let text = String::from_utf8(text).map_err(|_| NotConverted::because(GAVE_UP))?;
        Ok(DocumentText { text, is_cut })
    }

    async fn picture(
        &self,
        file: Bytes,
        max_side: u32,
        max_bytes: usize,
    ) -> Result<Vec<u8>, NotConverted> {
        Ok(self.convert(file, max_bytes, Some(max_side)).await?.0)
    }

    async fn save(&self, path: &Path, file: Bytes) -> io::Result<()> {
        let path = path.to_owned();
        let write = move || {
            // The group may read, for a server that runs as another user.
            DirBuilder::new().recursive(true).mode(0o750).create(path.parent().unwrap_or(&path))?;
            File::options().write(true).create_new(true).mode(0o640).open(path)?.write_all(&file)
        };
        spawn_blocking(write).await?
    }
}

impl Converter {
    /// Gives the output, and whether it is cut.
    async fn convert(
        &self,
        file: Bytes,
        max_bytes: usize,
        max_side: Option<u32>,
    ) -> Result<(Vec<u8>, bool), NotConverted> {
        let _slot = self.slots.acquire().await;
        let (code, output) = match timeout(TIME_LIMIT, run(file, max_bytes, max_side)).await {
            Ok(Ok(ended)) => ended,
            Ok(Err(error)) => {
                warn!("cannot run {OWN_PROGRAM} to convert a file: {error}");
                return Err(NotConverted::because(NOT_STARTED));
            }
            Err(_) => {
                return Err(NotConverted::because("reading it took too long; send a smaller one"));
            }
        };
        let obstacle = match code {
            Some(exit::WHOLE | exit::CUT) if output.len() <= max_bytes => {
                return Ok((output, code == Some(exit::CUT)));
            }
            Some(exit::ENCRYPTED) => Obstacle::Encrypted,
            Some(exit::SCANNED) => Obstacle::Scanned,
            Some(exit::REFUSED) => Obstacle::Other,
            _ => {
                warn!(
                    code,
                    "the converter gave up on a file, which may need more memory than it gets"
                );
                return Err(NotConverted::because(GAVE_UP));
            }
        };
        Err(NotConverted { obstacle, why: String::from_utf8_lossy(&output).into_owned() })
    }
}

/// Gives the exit code, if there is one, and the output. Dropping the future kills the process.
async fn run(
    file: Bytes,
    max_bytes: usize,
    max_side: Option<u32>,
) -> io::Result<(Option<u8>, Vec<u8>)> {
    let mut child = Command::new(OWN_PROGRAM)
        .arg0("turngate")
        .args([COMMAND, &max_bytes.to_string()])
        .args(max_side.map(|side| side.to_string()))
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let (mut input, pipe) =
        child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    // The process reads all before it writes. If it dies first, its exit code says so.
    _ = input.write_all(&file).await;
    drop((input, file));
    let mut output = Vec::new();
    pipe.take((max_bytes + MAX_REFUSAL_BYTES) as u64).read_to_end(&mut output).await?;
    Ok((child.wait().await?.code().and_then(|code| code.try_into().ok()), output))
}
