//! Finding the other gateway's skills, and copying them to a folder of ours.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use turngate_skills::{INSTRUCTIONS, MAX_FILE_BYTES};

const MAX_DEPTH: usize = 6;
const MAX_FILES: usize = 1000;
/// What a skill's scripts have installed.
const SKIPPED: [&str; 3] = ["__pycache__", "node_modules", "venv"];

/// The skills' folders below `root`, however they are grouped.
pub(super) fn find(root: &Path) -> Vec<PathBuf> {
    fn below(folder: &Path, depth: usize) -> Vec<PathBuf> {
        if folder.join(INSTRUCTIONS).is_file() {
            return vec![folder.into()];
        }
        let inner = contents(folder).unwrap_or_default().into_iter().filter(|_| depth < MAX_DEPTH);
        inner.filter(|it| it.is_dir()).flat_map(|it| below(&it, depth + 1)).collect()
    }
    below(root, 0)
}

pub(super) fn name(skill: &Path) -> String {
    skill.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Copies `skill` into `folder`, whole or not at all. Returns what is to be said of any files left out.
pub(super) fn copy(skill: &Path, folder: &Path) -> io::Result<Option<String>> {
    let target = folder.join(name(skill));
    if target.exists() {
        return Ok(Some(format!(
            "The skill {}: {} exists already",
            skill.display(),
            target.display()
        )));
    }
    if !folder.exists() {
        make_folder(folder)?;
    }
    let instructions = skill.join(INSTRUCTIONS);
    let readers = |found: &fs::Metadata| found.permissions().mode() & 0o044;
    let usual_readers = readers(&instructions.metadata()?);
    let staged = tempfile::tempdir_in(folder)?;
    let (mut copied, mut left) = (0, 0);
    let mut folders = vec![(skill.to_owned(), staged.path().to_owned())];
    while let Some((from, to)) = folders.pop() {
        make_folder(&to)?;
        for path in contents(&from)? {
            let found =
                if path == instructions { path.metadata()? } else { path.symlink_metadata()? };
            let to = to.join(name(&path));
            // A file that was kept more private than the skill may hold its keys.
            let is_wanted = found.len() <= MAX_FILE_BYTES && readers(&found) >= usual_readers;
            if found.is_dir() {
                folders.push((path, to));
            } else if found.is_file() && is_wanted && copied < MAX_FILES {
                fs::copy(&path, &to)?;
                fs::set_permissions(&to, Permissions::from_mode(0o644))?;
                copied += 1;
            } else {
                left += 1;
            }
        }
    }
    fs::rename(staged.keep(), target)?;
    Ok((left > 0).then(|| {
        format!("Of the skill {}: links, and large or private files ({left})", name(skill))
    }))
}

/// The service's user has to read it.
fn make_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))
}

/// Hidden files may hold secrets, and the model could not read them anyway.
fn contents(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !name(path).starts_with('.') && !SKIPPED.contains(&&*name(path)));
    paths.sort();
    Ok(paths)
}
