//! One server's grant on disk, which the gateway, `chat` and `login` share.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use url::Url;

use super::grant::Grant;
use crate::server_file;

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
        let name = server_file::escaped(server);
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
        let grant: Option<Grant> = server_file::read_json(&self.path, MAX_FILE_BYTES)?;
        Ok(grant.filter(|grant| grant.url == self.url))
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        server_file::replace(&self.path, ".oauth-", |file| {
            self.chown_to_service(file.as_file())?;
            file.write_all(bytes)
        })
    }

    fn lock_file(&self) -> io::Result<File> {
        server_file::make_folder(&self.folder)?;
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
