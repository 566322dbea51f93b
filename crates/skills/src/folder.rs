//! One skill's folder, and the only way to what it holds.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags};

/// The file that makes a folder a skill.
pub const INSTRUCTIONS: &str = "SKILL.md";
pub const MAX_FILE_BYTES: u64 = 256 << 10;
/// How many entries are looked at in one folder, or in listing one skill's files.
pub(crate) const MAX_ENTRIES: usize = 2000;

/// Each reads on from a file's name, and none names a path of the host.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("does not exist")]
    Missing,
    #[error("lies outside the skill's folder")]
    Outside,
    #[error("is hidden, as is every name that begins with a dot")]
    Hidden,
    #[error("is not a plain file")]
    NotAFile,
    #[error("is over {} KiB", MAX_FILE_BYTES >> 10)]
    TooLarge,
    #[error("is not UTF-8 text")]
    NotText,
    #[error("cannot be read: {0}")]
    Unreadable(ErrorKind),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::Missing,
            kind => Self::Unreadable(kind),
        }
    }
}

pub(crate) struct Folder {
    /// With no symbolic link in it.
    root: PathBuf,
}

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Self, Refusal> {
        Ok(Self { root: path.canonicalize()? })
    }

    /// The name of its `SKILL.md`, which some write in another case.
    pub(crate) fn instructions(&self) -> Result<PathBuf, Refusal> {
        if self.root.join(INSTRUCTIONS).symlink_metadata().is_ok() {
            return Ok(INSTRUCTIONS.into());
        }
        let mut names = visible_names(&self.root)?.0.into_iter();
        names
            .find(|name| name.as_os_str().eq_ignore_ascii_case(INSTRUCTIONS))
            .ok_or(Refusal::Missing)
    }

    pub(crate) fn read(&self, file: &Path) -> Result<String, Refusal> {
        // The flags matter only if the file is swapped for a link or a pipe after it was checked.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let opened = rustix::fs::open(self.resolve(file)?, flags, Mode::empty());
        let mut bytes = Vec::new();
        File::from(opened.map_err(io::Error::from)?)
            .take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Refusal::TooLarge);
        }
        match String::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => {
                Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
            }
            _ => Err(Refusal::NotText),
        }
    }

    /// Up to `limit` of its files, the shallowest first, and whether there may be more.
    pub(crate) fn files(&self, limit: usize) -> (Vec<PathBuf>, bool) {
        let mut files = Vec::new();
        let mut folders = VecDeque::from([PathBuf::new()]);
        let mut seen = 0;
        while let Some(folder) = folders.pop_front() {
            for name in visible_names(&self.root.join(&folder)).unwrap_or_default().0 {
                seen += 1;
                if files.len() == limit || seen == MAX_ENTRIES {
                    return (files, true);
                }
                let path = folder.join(name);
                // A link to a folder is not followed, since it may lead in a circle.
                if self.root.join(&path).symlink_metadata().is_ok_and(|it| it.is_dir()) {
                    folders.push_back(path);
                } else if self.resolve(&path).is_ok() {
                    files.push(path);
                }
            }
        }
        (files, false)
    }

    /// The path is checked as written, so that nothing is learnt of what lies outside, and again
    /// once its links are followed.
    fn resolve(&self, file: &Path) -> Result<PathBuf, Refusal> {
        check_is_inside(file)?;
        let path = self.root.join(file).canonicalize()?;
        check_is_inside(path.strip_prefix(&self.root).map_err(|_| Refusal::Outside)?)?;
        if path.metadata()?.is_file() { Ok(path) } else { Err(Refusal::NotAFile) }
    }
}

fn check_is_inside(path: &Path) -> Result<(), Refusal> {
    path.components().try_for_each(|part| match part {
        Component::Normal(name) if is_hidden(name) => Err(Refusal::Hidden),
        Component::Normal(_) | Component::CurDir => Ok(()),
        Component::ParentDir | Component::RootDir | Component::Prefix(_) => Err(Refusal::Outside),
    })
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// The names in a folder, sorted, and whether it has more than [`MAX_ENTRIES`].
pub(crate) fn visible_names(folder: &Path) -> io::Result<(Vec<PathBuf>, bool)> {
    let mut entries = fs::read_dir(folder)?;
    let mut names = Vec::new();
    for entry in entries.by_ref().take(MAX_ENTRIES) {
        let name = entry?.file_name();
        if !is_hidden(&name) {
            names.push(name.into());
        }
    }
    names.sort();
    Ok((names, entries.next().is_some()))
}
