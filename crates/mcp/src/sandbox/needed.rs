//! What a server may read without its being listed, wherever that lies: what it needs to start.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::real_path::RealPath;
use crate::environment::{Variables, find_program};

/// Those by which the usual runtimes are told whom to trust.
pub const CERTIFICATE_VARIABLES: &[&str] = &[
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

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
