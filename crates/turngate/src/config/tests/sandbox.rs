//! A server's `sandbox`.

use std::path::PathBuf;

use turngate_mcp::Sandbox;

use super::{complete, good, load_at, refused, server, warnings_of};
use crate::config::Purpose;

fn sandbox(written: &str) -> Option<Sandbox> {
    let config = good(&server(&format!("command: c, sandbox: {written}")));
    config.servers[0].transport.sandbox().cloned()
}

#[test]
fn a_sandbox_without_keys_has_the_network_and_no_paths() {
    for written in ["true", "{}", "null"] {
        let sandbox = sandbox(written).unwrap();
        assert!(sandbox.network && sandbox.read.is_empty() && sandbox.write.is_empty());
    }
    assert_eq!(sandbox("false"), None);
}

#[test]
fn paths_are_relative_to_the_file() {
    let sandbox = sandbox("{ read: [docs, '/a,b'], write: /srv/notes, network: no }").unwrap();
    assert_eq!(sandbox.read, ["/srv/bot/docs", "/a,b"].map(PathBuf::from));
    assert_eq!((sandbox.write, sandbox.network), (vec!["/srv/notes".into()], false));
}

#[test]
fn a_mistake_never_widens_a_sandbox() {
    for (keys, words) in [
        ("url: 'http://h', sandbox: true", "s.sandbox: confines a `command`"),
        ("command: c, sandbox: '${UNSET:-}'", "s.sandbox: is a single value"),
        ("command: c, sandbox: { reads: [/a] }", "did you mean `read`"),
        ("command: c, sandbox: { read: ['${UNSET:-}'] }", "sandbox.read: has an empty path"),
        ("command: c, sandbox: { write: [~] }", "a bare ~"),
        ("command: c, sandbox: { network: }", "should be true or false"),
        ("command: c, network: false", "under a server's `sandbox`"),
    ] {
        refused(&server(keys), &[], &[words]);
    }
}

#[test]
fn what_a_sandbox_cannot_grant_or_hide_is_warned_of() {
    let text = "mcp_servers: { a: { command: c, sandbox: { write: [.], read: [/no/such] } }, \
                b: { command: c, args: [--token, 5e1f09c2a7b3] } }";
    let warnings = warnings_of(&good(text)).join("\n");
    assert!(
        warnings.contains("a: sandbox.write has /srv/bot, which holds the config"),
        "{warnings}"
    );
    assert!(warnings.contains("/no/such, which cannot be opened"), "{warnings}");
    assert!(warnings.contains("b: has a secret in its args"), "{warnings}");
}

#[test]
fn the_systems_file_may_not_name_a_home() {
    let text = complete(&server("command: c, sandbox: { read: [~/docs] }"));
    let loaded =
        load_at("/etc/turngate/config.yaml".as_ref(), &text, Purpose::Serve, &[("HOME", "/root")]);
    assert!(loaded.is_err_and(|error| error.contains("write the full path")));
}

#[test]
fn a_linked_secret_is_protected_where_it_lies_when_the_file_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let real = folder.path().canonicalize().unwrap().join("elsewhere");
    std::fs::write(&real, "").unwrap();
    std::os::unix::fs::symlink(&real, folder.path().join("secrets.env")).unwrap();
    let text = complete(&server("command: c, sandbox: true"));
    let config = load_at(&folder.path().join("config.yaml"), &text, Purpose::Serve, &[]).unwrap();
    assert!(config.servers[0].transport.sandbox().unwrap().protected.secrets.contains(&real));
}
