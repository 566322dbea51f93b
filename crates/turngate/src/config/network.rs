//! The variables that name a proxy and the certificates to trust.
//!
//! The HTTP clients read them from the environment by themselves. So a command begins by making its
//! environment what systemd would make it, with the values that `secrets.env` has.

use std::collections::BTreeMap;
use std::path::Path;

use turngate_mcp::CERTIFICATE_VARIABLES;
use url::Url;

use super::expand::Environment;
use super::{EnvFile, Warning};

/// Of two spellings, the clients take the first that is set.
const PROXIES: [[&str; 2]; 3] =
    [["HTTPS_PROXY", "https_proxy"], ["HTTP_PROXY", "http_proxy"], ["ALL_PROXY", "all_proxy"]];
const EXCEPTIONS: [&str; 2] = ["NO_PROXY", "no_proxy"];
const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
/// To a proxy, these would be its own machine.
const LOOPBACK: [&str; 4] = ["localhost", "127.0.0.1", "127.0.0.0/8", "::1"];

/// A proxy that the environment names.
pub(crate) struct Proxy {
    pub variable: &'static str,
    /// May hold a password.
    pub written: String,
}

impl Proxy {
    /// None for what the clients cannot use, and so pass by.
    pub(crate) fn url(&self) -> Option<Url> {
        let scheme = if self.written.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{}", self.written)).ok()?;
        (SCHEMES.contains(&url.scheme()) && url.has_host()).then_some(url)
    }
}

pub(super) fn proxies(env: Environment) -> Vec<Proxy> {
    let set = |variable: &'static str| Some(Proxy { variable, written: env(variable).ok()? });
    let proxies = PROXIES.into_iter().filter_map(|spellings| spellings.into_iter().find_map(set));
    proxies.filter(|proxy| !proxy.written.is_empty()).collect()
}

/// The variables to set, for the configuration at `file`. With those set, there are none.
pub(crate) fn missing_variables(file: &Path, env: Environment) -> Vec<(&'static str, String)> {
    let env_file = EnvFile::in_folder(file.parent().unwrap_or(file));
    let mut missing: Vec<_> =
        in_file(&env_file).into_iter().filter(|(name, _)| env(name).is_err()).collect();
    let merged = |name: &str| match missing.iter().find(|(key, _)| *key == name) {
        Some((_, value)) => Ok(value.clone()),
        None => env(name),
    };
    let exceptions = EXCEPTIONS.iter().find_map(|name| merged(name).ok()).unwrap_or_default();
    let mut hosts: Vec<_> =
        exceptions.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
    let lacking: Vec<_> = LOOPBACK.into_iter().filter(|host| !hosts.contains(host)).collect();
    if !lacking.is_empty() && !hosts.contains(&"*") && !proxies(&merged).is_empty() {
        hosts.extend(lacking);
        missing.retain(|(name, _)| !EXCEPTIONS.contains(name));
        missing.extend(EXCEPTIONS.map(|name| (name, hosts.join(","))));
    }
    missing
}

/// Those that `secrets.env` sets. A running process keeps the values that it began with.
pub(super) fn in_file(env_file: &EnvFile) -> BTreeMap<&'static str, String> {
    names().filter_map(|name| Some((name, env_file.get(name).ok()??))).collect()
}

pub(super) fn review(proxies: &[Proxy], env_file: &EnvFile, warnings: &mut Vec<Warning>) {
    for Proxy { variable, .. } in proxies.iter().filter(|proxy| proxy.url().is_none()) {
        warnings.push(Warning::new(
            format!("{variable}: is no proxy's address, so connections go round it"),
            "write it as http://HOST:PORT or socks5h://HOST:PORT, with any password percent-encoded",
        ));
    }
    for fault in names().filter_map(|name| env_file.get(name).err()) {
        warnings.push(Warning::new(fault, "until then only the system's service has that value"));
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    PROXIES.into_iter().chain([EXCEPTIONS]).flatten().chain(CERTIFICATE_VARIABLES.iter().copied())
}

#[cfg(test)]
mod tests {
    use std::env::VarError;

    use super::*;

    /// The environment once what is missing has been set. Nothing is missing then.
    fn completed(env: &[(&'static str, &str)], secrets: &str) -> BTreeMap<&'static str, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("secrets.env"), secrets).unwrap();
        let missing = |env: &BTreeMap<&str, String>| {
            let get = |name: &str| env.get(name).cloned().ok_or(VarError::NotPresent);
            missing_variables(&folder.path().join("config.yaml"), &get)
        };
        let mut env: BTreeMap<_, _> =
            env.iter().map(|(name, value)| (*name, (*value).into())).collect();
        env.extend(missing(&env));
        assert_eq!(missing(&env), []);
        env
    }

    #[test]
    fn the_file_supplies_what_the_environment_lacks_and_nothing_else() {
        let env =
            completed(&[("SSL_CERT_FILE", "/a")], "SSL_CERT_FILE=/b\nSSL_CERT_DIR='/c'\nTOKEN=x\n");
        assert_eq!(env, [("SSL_CERT_DIR", "/c".into()), ("SSL_CERT_FILE", "/a".into())].into());
    }

    #[test]
    fn loopback_is_added_to_the_exceptions_wherever_a_proxy_is_named() {
        let loopback = LOOPBACK.join(",");
        let with_own = format!(".corp,{loopback}");
        for (env, secrets, expected) in [
            (&[("https_proxy", "p:1")][..], "", Some(&*loopback)),
            (&[], "ALL_PROXY=socks5h://p:1\nno_proxy=.corp", Some(&with_own)),
            (&[("HTTP_PROXY", "p:1"), ("NO_PROXY", "*")], "", Some("*")),
            (&[("HTTP_PROXY", "")], "", None),
        ] {
            assert_eq!(completed(env, secrets).get("NO_PROXY").map(String::as_str), expected);
        }
    }

    #[test]
    fn an_address_that_the_clients_would_pass_by_is_known() {
        for (written, is_usable) in [
            ("proxy.corp:3128", true),
            ("socks5h://al:p%40ss@proxy:1080", true),
            ("socks://proxy:1080", false),
            ("http://al:p#ss@proxy:3128", false),
        ] {
            let proxy = Proxy { variable: "ALL_PROXY", written: written.into() };
            assert_eq!(proxy.url().is_some(), is_usable, "{written}");
        }
    }
}
