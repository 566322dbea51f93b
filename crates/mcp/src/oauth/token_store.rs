//! One server's grant on disk, which the gateway, `chat` and `login` share.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use url::Url;
use url::form_urlencoded::byte_serialize;

use super::grant::Grant;

/// A longer file is read only this far, so it counts as damaged and its login is not taken up.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Longer than another process can take over a refresh.
const LOCK_WAIT: Duration = Duration::from_secs(25);
const LOCK_RETRY: Duration = Duration::from_millis(50);

/// Its files lie in `data_dir` itself: a subfolder could be swapped for a link while root writes.
#[derive(Clone)]
pub(super) struct TokenStore {
    folder: PathBuf,
    pub path: PathBuf,
    pub url: String,
}

impl TokenStore {
    pub(super) fn new(data_dir: &Path, server: &str, url: &Url) -> Self {
        let name: String = byte_serialize(server.as_bytes()).collect();
        let path = data_dir.join(format!("oauth-{name}.json"));
        Self { folder: data_dir.to_owned(), path, url: url.to_string() }
    }

    /// A grant for another URL counts as none.
    pub(super) async fn load(&self) -> io::Result<Option<Grant>> {
        let token_store = self.clone();
        spawn_blocking(move || token_store.read()).await?
    }

    pub(super) async fn save(&self, grant: &Grant) -> io::Result<()> {
        let token_store = self.clone();
        let bytes = serde_json::to_vec(grant)?;
        spawn_blocking(move || token_store.write(&bytes)).await?
    }

    /// Keeps other processes out until the file is dropped. A refresh token that is spent twice
    /// can cost the whole login.
    pub(super) async fn lock(&self) -> io::Result<File> {
        let token_store = self.clone();
        let file = spawn_blocking(move || token_store.lock_file()).await??;
        let give_up = Instant::now() + LOCK_WAIT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if Instant::now() < give_up => {
                    sleep(LOCK_RETRY).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn read(&self) -> io::Result<Option<Grant>> {
        let mut bytes = Vec::new();
        match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?,
        };
        // serde's own words could quote a token.
        let damaged = |_| io::Error::other("it is damaged");
        let grant: Grant = serde_json::from_slice(&bytes).map_err(damaged)?;
        Ok(if grant.url == self.url { Some(grant) } else { None })
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let mut file = tempfile::Builder::new().prefix(".oauth-").tempfile_in(&self.folder)?;
        self.chown_to_service(file.as_file())?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        File::open(&self.folder)?.sync_all()
    }

    fn lock_file(&self) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let path = self.path.with_extension("lock");
        match File::options().write(true).create_new(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => File::open(&path),
            made => {
                let file = made?;
                self.chown_to_service(&file)?;
                Ok(file)
            }
        }
    }

    /// What root makes must be of use to the service, which owns the folder.
    fn chown_to_service(&self, file: &File) -> io::Result<()> {
        if !rustix::process::geteuid().is_root() {
            return Ok(());
        }
        let folder = fs::metadata(&self.folder)?;
        fchown(file, Some(folder.uid()), Some(folder.gid()))
    }
}
