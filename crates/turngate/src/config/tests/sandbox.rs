//! A server's `sandbox`.

use std::path::PathBuf;

use turngate_mcp::Sandbox;

use super::{good, refused, server, warnings_of};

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
        ("command: c, sandbox: { network: }", "should be true or false"),
        ("command: c, network: false", "under a server's `sandbox`"),
    ] {
        refused(&server(keys), &[], &[words]);
    }
}

#[test]
fn what_a_sandbox_cannot_grant_or_hide_is_warned_of() {
    let text = "mcp_servers: { a: { command: c, sandbox: { write: [.] } }, \
                b: { command: c, args: [--token, 5e1f09c2a7b3] } }";
    let warnings = warnings_of(&good(text)).join("\n");
    assert!(
        warnings.contains("a: sandbox.write has /srv/bot, which holds the config"),
        "{warnings}"
    );
    assert!(warnings.contains("b: has a secret in its args"), "{warnings}");
}
