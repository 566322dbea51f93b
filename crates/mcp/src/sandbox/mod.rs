//! Confines a stdio server. The gateway starts its own program as a `helper`, which works out the
//! `grants`, restricts itself with `landlock` and `seccomp`, and then becomes the server.

mod grants;
pub(crate) mod helper;
mod home;
mod landlock;
mod needed;
mod real_path;
mod seccomp;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a server may reach besides the system's folders and its home. All paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    /// The server's name, which names its home.
    pub server: String,
    /// The names in the server's `env`. The sandbox leaves those variables as they are written.
    pub written_variables: Vec<String>,
    pub protected: Protected,
}

/// What is the same for every sandbox of one configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Protected {
    pub data_dir: PathBuf,
    pub config_file: PathBuf,
    /// The files and folders that hold secrets. They need not exist.
    pub secrets: Vec<PathBuf>,
    /// The `write` paths of all sandboxes. A link in there may be a server's work.
    pub writable: Vec<PathBuf>,
}
