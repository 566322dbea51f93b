//! A sandboxed server's own folder, and the variables that lead programs to it.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use super::Sandbox;
use crate::environment::Variables;
use crate::reason::Reason;
use crate::server_file::{escaped, make_folder};

/// Within the home.
pub(super) const TEMPORARY: &str = "tmp";
/// Inherited, these name the gateway's own folders. Without them, programs use `HOME`.
const FOLDER_VARIABLES: &[&str] = &[
    "NPM_CONFIG_CACHE",
    "NPM_CONFIG_PREFIX",
    "NPM_CONFIG_USERCONFIG",
    "UV_CACHE_DIR",
    "UV_CONFIG_FILE",
    "UV_PYTHON_INSTALL_DIR",
    "UV_TOOL_DIR",
];
/// `npx` and `uvx` then start from their caches, without asking for a newer release.
const OFFLINE: [&str; 2] = ["NPM_CONFIG_OFFLINE", "UV_OFFLINE"];

/// The home's real path. It lies in the data folder, the one place where the unit may write.
pub(super) fn make(sandbox: &Sandbox) -> Result<PathBuf, Reason> {
    let data_dir = &sandbox.protected.data_dir;
    make_in(data_dir, &sandbox.server).map_err(|error| {
        Reason::new(
            format!("its sandbox's home cannot be made in {}: {error}", data_dir.display()),
            "run turngate as the data folder's owner, or set data_dir to a folder of your own",
        )
    })
}

fn make_in(data_dir: &Path, server: &str) -> io::Result<PathBuf> {
    make_folder(data_dir)?;
    let user = geteuid().as_raw();
    let name = escaped(server);
    // `sudo turngate chat` must not leave root's files in the home that the service uses.
    let suffix =
        if data_dir.metadata()?.uid() == user { String::new() } else { format!("@{user}") };
    let home = data_dir.canonicalize()?.join(format!("sandbox-{name}{suffix}"));
    make_folder(&home)?;
    if home.is_symlink() {
        return Err(io::Error::other(format!("{} is a link, and must be removed", home.display())));
    }
    Ok(home)
}

pub(super) fn set_variables(env: &mut Variables, sandbox: &Sandbox, home: &Path) {
    let written = &sandbox.written_variables;
    env.retain(|name, _| {
        let name = name.to_string_lossy();
        let names_folder = name.starts_with("XDG_")
            || FOLDER_VARIABLES.iter().any(|it| it.eq_ignore_ascii_case(&name));
        !names_folder || written.iter().any(|it| *it == name)
    });
    let mut own: Vec<(_, OsString)> =
        vec![("HOME", home.into()), ("TMPDIR", home.join(TEMPORARY).into())];
    if !sandbox.network {
        own.extend(OFFLINE.map(|name| (name, "true".into())));
    }
    own.retain(|(name, _)| !written.iter().any(|it| it == name));
    env.extend(own.into_iter().map(|(name, value)| (name.into(), value)));
}
