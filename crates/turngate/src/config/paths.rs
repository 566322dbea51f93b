//! Where the file is, and what the paths in it mean.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

use super::EnvFile;
use super::error::{Error, Problem};

pub(crate) const SYSTEM_FILE: &str = "/etc/turngate/config.yaml";
/// The unit's `StateDirectory`.
pub(crate) const SYSTEM_DATA: &str = "/var/lib/turngate";

/// The absolute path of the file to read.
pub(crate) fn locate(given: Option<&Path>) -> Result<PathBuf, Error> {
    if let Some(path) = given {
        return std::path::absolute(path)
            .map_err(|error| Error::new(path, vec![format!("cannot be read: {error}").into()]));
    }
    let system = Path::new(SYSTEM_FILE);
    match own_file() {
        Some(own) if own.exists() => Ok(own),
        Some(own) if matches!(system.try_exists(), Ok(false)) => {
            let message = format!(
                "does not exist, nor does {SYSTEM_FILE}; run `turngate init`, \
                 copy config.example.yaml to either, or name a file with --config"
            );
            Err(Error::new(&own, vec![message.into()]))
        }
        _ => Ok(system.to_owned()),
    }
}

/// Where a new file belongs. For root, that is the system's file.
pub(crate) fn place_for_new(given: Option<&Path>) -> Result<PathBuf, Error> {
    if given.is_some() {
        return locate(given);
    }
    if rustix::process::geteuid().is_root() {
        return Ok(SYSTEM_FILE.into());
    }
    Ok(own_file().unwrap_or_else(|| SYSTEM_FILE.into()))
}

fn own_file() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.config_dir().join("turngate/config.yaml"))
}

#[derive(Debug, thiserror::Error)]
#[error("begins with ~, but HOME is not set; write the full path")]
pub(super) struct NoHome;

impl From<NoHome> for Problem {
    fn from(error: NoHome) -> Self {
        Self { lacks_variable: true, ..Self::new(error.to_string()) }
    }
}

/// Makes paths relative to the file, not to wherever the process happened to start.
#[derive(Debug)]
pub(crate) struct Paths {
    folder: PathBuf,
    home: Option<PathBuf>,
    written: BTreeMap<PathBuf, PathBuf>,
}

impl Paths {
    pub(super) fn new(file: &Path, home: Option<String>) -> Self {
        let folder = file.parent().unwrap_or(file).to_owned();
        Self { folder, home: home.map(PathBuf::from), written: BTreeMap::new() }
    }

    pub(super) fn env_file(&self) -> EnvFile {
        EnvFile::in_folder(&self.folder)
    }

    pub(super) fn resolve(&self, written: &str) -> Result<PathBuf, NoHome> {
        let path = match (Path::new(written).strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            (Ok(_), None) => return Err(NoHome),
            (Err(_), _) => self.folder.join(written),
        };
        Ok(path.components().collect())
    }

    /// Whether the file, and so its secrets, lie anywhere within `folder`.
    pub(super) fn lie_within(&self, folder: &Path) -> bool {
        let (own, folder) = (self.folder.canonicalize(), folder.canonicalize());
        own.is_ok_and(|own| folder.is_ok_and(|folder| own.starts_with(folder)))
    }

    /// Resolves a folder, and remembers it for [`Self::as_written`].
    pub(super) fn folder(&mut self, written: &str) -> Result<PathBuf, NoHome> {
        let path = self.resolve(written)?;
        self.written.insert(path.clone(), written.into());
        Ok(path)
    }

    /// Whether the file is one for the system's service.
    fn are_the_systems(&self) -> bool {
        self.folder.starts_with("/etc")
    }

    pub(super) fn refuse_systems_home(&self, written: &str) -> Result<(), &'static str> {
        if self.are_the_systems() && Path::new(written).starts_with("~") {
            return Err("has ~, which for the service is in its data folder; write the full path");
        }
        Ok(())
    }

    pub(super) fn data_dir(&mut self, written: Option<String>) -> Result<PathBuf, Problem> {
        match written {
            Some(written) => Ok(self.folder(&written)?),
            None if self.are_the_systems() => Ok(SYSTEM_DATA.into()),
            None => match Xdg::new().ok().and_then(|xdg| xdg.state_dir()) {
                Some(state) => Ok(state.join("turngate")),
                None => Err("has no default without a home folder; name a folder".into()),
            },
        }
    }

    /// The form of a folder's path that does not depend on where the file lies.
    pub(crate) fn as_written<'a>(&'a self, path: &'a Path) -> &'a Path {
        self.written.get(path).map_or(path, PathBuf::as_path)
    }
}
