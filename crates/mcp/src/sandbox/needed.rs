//! What a server may read without its being listed, wherever that lies: what it needs to start.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::real_path::RealPath;
use crate::environment::{CERTIFICATE_VARIABLES, Variables, find_program};

/// The program, the rest of `npx` or `uvx`, and the certificates that `env` names.
pub(super) fn paths(program: &Path, env: &Variables) -> Vec<PathBuf> {
    let certificates = CERTIFICATE_VARIABLES.iter().filter_map(|name| env.get(OsStr::new(name)));
    let mut paths: Vec<_> = certificates.map(PathBuf::from).collect();
    if program.is_file() {
        paths.push(program.into());
    }
    // These are often installed in a person's home. Each path starts from `program`, so that
    // the links on its way are judged too.
    let real = RealPath::of(program).path;
    if real.ends_with("uvx") {
        paths.push(program.join("../uv"));
    } else if real.ends_with("npm/bin/npx-cli.js") {
        paths.push(program.join("../.."));
        paths.extend(find_program("node".as_ref(), env, Path::new("")));
    }
    paths.retain(|path| path.is_absolute());
    paths
}
