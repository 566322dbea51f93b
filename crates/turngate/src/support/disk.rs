//! Writing an operator's files, so that none is ever half written or lost.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Writes a whole temporary file beside `path`. The caller puts it in place with `persist`.
pub(crate) fn stage(path: &Path, content: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// `path` with `extension` added as often as it takes to name no file.
pub(crate) fn free_name(path: &Path, extension: &str) -> PathBuf {
    let mut name = path.with_added_extension(extension);
    while is_present(&name) {
        name.add_extension(extension);
    }
    name
}

/// Whether anything has this path. A symbolic link counts, wherever it leads.
pub(crate) fn is_present(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
