//! The variables that a server's process is given. Our own tokens are never among them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

pub(crate) type Variables = BTreeMap<OsString, OsString>;

/// What programs, and launchers such as `npx` and `uvx`, need in order to run and to download.
/// Case is ignored. Not all of `NPM_CONFIG_*` and `UV_*` pass, since some of those are tokens.
const INHERITED: &[&str] = &[
    "HOME",
    "LANG",
    "LANGUAGE",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TMPDIR",
    "TZ",
    "USER",
    "UV_NATIVE_TLS",
    // Proxies
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    // Caches and indexes
    "NPM_CONFIG_CACHE",
    "NPM_CONFIG_PREFIX",
    "NPM_CONFIG_REGISTRY",
    "NPM_CONFIG_USERCONFIG",
    "PIP_EXTRA_INDEX_URL",
    "PIP_INDEX_URL",
    "UV_CACHE_DIR",
    "UV_CONFIG_FILE",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_PYTHON_INSTALL_DIR",
    "UV_TOOL_DIR",
];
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
const INHERITED_PREFIXES: &[&str] = &["LC_", "XDG_"];

/// `word` with the child's own home folder for a leading `~`, as a shell would pass it.
pub(crate) fn with_home(word: &str, env: &Variables) -> OsString {
    let rest = word.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'));
    match (rest, env.get(OsStr::new("HOME"))) {
        (Some(rest), Some(home)) => [home.as_os_str(), rest.as_ref()].into_iter().collect(),
        _ => word.into(),
    }
}

/// The file that a child with `env` would run for `command`, if it started in `cwd`.
pub(crate) fn find_program(command: &OsStr, env: &Variables, cwd: &Path) -> Option<PathBuf> {
    let is_path = command.as_encoded_bytes().contains(&b'/');
    let searched = env.get(OsStr::new("PATH")).filter(|_| !is_path).cloned().unwrap_or_default();
    std::env::split_paths(&searched)
        .map(|folder| cwd.join(folder).join(command))
        .find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())
}

pub(crate) fn for_child(
    ours: impl Iterator<Item = (OsString, OsString)>,
    configured: &BTreeMap<String, String>,
) -> Variables {
    let configured = configured.iter().map(|(name, value)| (name.into(), value.into()));
    ours.filter(|(name, _)| name.to_str().is_some_and(is_inherited)).chain(configured).collect()
}

fn is_inherited(name: &str) -> bool {
    INHERITED
        .iter()
        .chain(CERTIFICATE_VARIABLES)
        .any(|inherited| inherited.eq_ignore_ascii_case(name))
        || INHERITED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launchers_get_their_settings_but_no_tokens_and_the_configuration_wins() {
        let passed = ["LC_ALL", "XDG_CACHE_HOME", "https_proxy", "npm_config_cache"];
        let kept = ["DISCORD_BOT_TOKEN", "NOTIFY_SOCKET", "UV_PUBLISH_TOKEN", "npm_config__auth"];
        let ours = passed.iter().chain(&kept).chain(&["PATH"]).map(|n| (n.into(), "ours".into()));
        let env = for_child(ours, &[("PATH".into(), "theirs".into())].into());
        let expected = passed.iter().map(|name| (name.into(), "ours".into()));
        assert_eq!(env, expected.chain([("PATH".into(), "theirs".into())]).collect());
    }
}
