//! Servers as other programs write them, in their own files and pasted into ours.

use std::fs;
use std::time::Duration;

use turngate_mcp::Transport;

use super::{Variables, complete, good, load_at, refused, server, warnings_of};
use crate::config::{Config, Purpose};

const ENV: Variables = &[("TOKEN", "made-up-value"), ("HOME", "/home/sam")];

/// `ours` with `theirs` as the file `name`.
fn with_file(name: &str, theirs: impl AsRef<[u8]>, ours: &str) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, theirs).unwrap();
    let text = complete(&format!("mcp_files: [{name}]\n{ours}"));
    load_at(&folder.path().join("config.yaml"), &text, Purpose::Serve, ENV)
}

fn block(keys: &str) -> String {
    format!("{{\n\t// mine\n\t\"mcpServers\": {{\n\t\t\"s\": {{ {keys}, }},\n\t}}\n}}")
}

/// One server's keys as a file, and as a block in each way that people paste one.
fn each_way(keys: &str) -> Vec<Config> {
    let block = block(keys);
    let inner = &block[2..block.len() - 2];
    let pasted = [
        format!("{block}\n{}", complete("")),
        format!("{}{block}", complete("")),
        format!("{}{}", complete(""), block.replace('\n', "\r\n")),
        format!("{}{}", complete(""), inner.replace("\t// mine\n", "")),
        complete(&format!("mcp_servers: {{ \"mcpServers\": {{ \"s\": {{ {keys} }} }} }}")),
        complete(&format!("\"servers\": {{ \"s\": {{ {keys} }} }}")),
    ];
    let load = |text: String| {
        load_at(super::FILE.as_ref(), &text, Purpose::Serve, ENV)
            .unwrap_or_else(|it| panic!("{text}\n{it}"))
    };
    pasted.into_iter().map(load).chain([with_file("mcp.json", block, "").unwrap()]).collect()
}

/// All that the keys can say of the servers.
fn meaning(config: &Config) -> String {
    let describe = |server: &turngate_mcp::ServerConfig| {
        let transport = match &server.transport {
            Transport::Stdio { command, args, env, cwd, .. } => {
                format!("{command} {args:?} {env:?} {cwd:?}")
            }
            Transport::Http { url, headers } => {
                let values: Vec<_> = headers.values().map(|it| it.to_str().unwrap()).collect();
                format!("{url} {values:?}")
            }
        };
        format!(
            "{transport} {:?} {:?} {:?}",
            server.include, server.exclude, config.settings.servers[&server.name]
        )
    };
    config.servers.iter().map(describe).collect()
}

#[test]
fn their_keys_and_forms_mean_what_ours_do() {
    let cases = [
        (r#""httpUrl": "http://h/mcp", "url": "http://h/sse""#, "url: 'http://h/mcp'"),
        (r#""serverUrl": "http://h/mcp", "transport": "http""#, "url: 'http://h/mcp'"),
        (
            r#""transport": { "type": "streamableHttp", "url": "http://h/mcp" }"#,
            "url: 'http://h/mcp'",
        ),
        (r#""httpUrl": "http://h/", "timeout": 900"#, "url: 'http://h/', timeout: 900ms"),
        (r#""command": "c", "timeout": 30000"#, "command: c, timeout: 30s"),
        (r#""command": "c", "timeout": 900, "autoApprove": ["a"]"#, "command: c, timeout: 15m"),
        (r#""command": "c", "requestTimeoutMs": 20"#, "command: c, timeout: 20ms"),
        (r#""command": "c", "disabledTools": ["a"]"#, "command: c, exclude: a"),
        (r#""command": "c", "includeTools": ["a"], "excludeTools": []"#, "command: c, include: a"),
        (r#""command": "c", "tools": ["a"], "type": "local""#, "command: c, include: a"),
        (
            r#""command": "c", "toolFilter": { "include": [], "exclude": ["a*"] }"#,
            "command: c, exclude: a*",
        ),
        (r#""command": "npx -y s", "args": ["a b"]"#, "command: npx, args: [-y, s, a b]"),
        (
            r#""command": "c", "env": { "A": "${env:TOKEN}", "B": "$TOKEN", "C": "pa$TOKEN" }"#,
            "command: c, env: { A: made-up-value, B: made-up-value, C: pa$TOKEN }",
        ),
        (
            r#""command": "c", "trust": true, "args": ["--key=$TOKEN", "$1 $UNSET"]"#,
            "command: c, args: [--key=made-up-value, $1 $UNSET]",
        ),
        (
            r#""command": "c", "args": ["${userHome}${/}a${pathSeparator}b"]"#,
            "command: c, args: [/home/sam/a/b]",
        ),
        (
            r#""url": "http://h/", "headers": { "A": "Bearer $TOKEN" }, "env": { "B": "b" }"#,
            "url: 'http://h/', headers: { A: Bearer made-up-value }",
        ),
        (r#""url": "http://h/", "auth": { "CLIENT_ID": "i", "port": 1 }"#, "url: 'http://h/'"),
        (
            r#""command": "c", "disabled": true, "env": { "A": "${input:a}" }"#,
            "command: c, enabled: no",
        ),
    ];
    for (theirs, ours) in cases {
        for config in each_way(theirs) {
            assert_eq!(meaning(&config), meaning(&good(&server(ours))), "{theirs}");
        }
    }
}

#[test]
fn hermess_section_works_as_a_file_and_pasted() {
    let theirs = "mcp_servers:\n  s:\n    url: http://h/\n    auth: oauth\n    \
                  supports_parallel_tool_calls: false\n    \
                  tools: { include: [a], exclude: [a], resources: true, prompts: false }\n";
    let ours = good(&server("url: 'http://h/', include: a, resources: true"));
    for config in [good(theirs), with_file("hermes.yaml", theirs, "").unwrap()] {
        assert_eq!(meaning(&config), meaning(&ours));
        let [warning] = &warnings_of(&config)[..] else { panic!() };
        assert!(warning.contains("`supports_parallel_tool_calls` means nothing here"), "{warning}");
    }
    let named = good(&server("command: c, tools: { include: { timeout: 1s } }"));
    assert_eq!(named.servers[0].include, ["*"]);
}

#[test]
fn a_file_says_by_its_place_or_kind_what_a_timeout_counts() {
    let json = r#"{ "mcpServers": { "s": { "command": "c", "timeout": 3000 } } }"#;
    for (name, text, seconds) in [
        (".gemini/settings.json", json, 3),
        ("cline.json", json, 3000),
        ("config.yml", "mcp_servers: { s: { command: c, timeout: 7200 } }", 7200),
    ] {
        let config = with_file(name, text, "").unwrap();
        assert_eq!(config.settings.servers["s"].rules.timeout, Some(Duration::from_secs(seconds)));
    }
}

#[test]
fn a_key_without_meaning_is_named_and_grants_nothing() {
    for key in ["autoApprove", "alwaysAllow", "trust", "description", "envFile", "someNewKey"] {
        for config in each_way(&format!(r#""command": "c", "approval": "always", "{key}": true"#)) {
            assert_eq!(meaning(&config), meaning(&good(&server("command: c, approval: always"))));
            assert!(warnings_of(&config).concat().contains(&format!("`{key}` means nothing")));
        }
    }
    let beside =
        good("{ \"preferences\": {},\n \"mcpServers\": { \"s\": { \"command\": \"c\" } } }");
    assert!(warnings_of(&beside).concat().contains("`preferences` means nothing"));
}

#[test]
fn a_typo_in_a_key_of_ours_is_an_error_in_our_file_alone() {
    let keys = r#""command": "c", "aproval": "always""#;
    refused(&block(keys), &[], &["mcpServers.s.aproval: unknown key; did you mean `approval`?"]);
    refused(&server("command: c, anything: 1"), &[], &["unknown key"]);
    let config = with_file("mcp.json", block(keys), "").unwrap();
    assert!(warnings_of(&config).concat().contains("did you mean `approval`?"));
}

#[test]
fn what_cannot_work_here_names_its_cause_its_file_and_a_way_round() {
    for (keys, cause) in [
        (r#""command": "c", "env": { "A": "${input:a}" }"#, "s.env.A: has a `${input:…}`"),
        (r#""command": "c", "args": ["${workspaceFolder}"]"#, "s.args[0]: has ${workspaceFolder}"),
        (r#""command": "c", "args": ["${env:UNSET}"]"#, "variable UNSET is not set"),
        (r#""command": "sh -c 'a b'""#, "put the rest in `args`"),
    ] {
        let error = with_file("mcp.json", block(keys), "").err().unwrap();
        for part in ["mcp.json: mcpServers.s", cause, "under mcp_servers.s"] {
            assert!(error.contains(part), "{error}");
        }
        assert!(
            with_file("mcp.json", block(keys), &server("disabled: true"))
                .unwrap()
                .servers
                .is_empty()
        );
    }
    for (keys, servers) in
        [(r#""url": "http://h/mcp/sse""#, 1), (r#""url": "http://h/", "type": "sse""#, 0)]
    {
        let config = with_file("mcp.json", block(keys), "").unwrap();
        assert_eq!(config.servers.len(), servers);
        assert!(warnings_of(&config).concat().contains("mcp-remote"));
    }
    let unset = with_file("mcp.json", block(r#""command": "c", "env": { "A": "$UNSET" }"#), "");
    assert!(warnings_of(&unset.unwrap()).concat().contains("env.A: looks like a variable"));
}

#[test]
fn our_file_adds_keys_to_a_files_server_or_replaces_it() {
    let theirs = block(r#""command": "c", "env": { "A": "${input:a}" }, "disabled": true"#);
    for (ours, meant) in [
        (
            "enabled: true, env: { A: a }, approval: writes",
            "command: c, env: { A: a }, approval: writes",
        ),
        ("url: 'http://h/'", "url: 'http://h/'"),
        ("approval: writes", "command: c, disabled: true"),
    ] {
        let config = with_file("mcp.json", &theirs, &server(ours)).unwrap();
        assert_eq!(meaning(&config), meaning(&good(&server(meant))), "{ours}");
    }
    let error =
        with_file("mcp.json", block(r#""command": "c""#), &server("approval: no")).err().unwrap();
    assert!(error.contains("config.yaml: mcp_servers.s.approval: "), "{error}");
}

#[test]
fn no_key_of_ours_brings_back_a_tool_that_the_file_kept_out() {
    let theirs = block(r#""command": "c", "env": { "A": "a" }, "disabledTools": ["x"]"#);
    for (ours, meant) in [
        ("exclude: y, env: { B: b }", "command: c, env: { A: a, B: b }, exclude: [x, y]"),
        ("command: d", "command: d, exclude: x"),
    ] {
        let config = with_file("mcp.json", &theirs, &server(ours)).unwrap();
        assert_eq!(meaning(&config), meaning(&good(&server(meant))), "{ours}");
    }
    let none = with_file("mcp.json", block(r#""command": "c", "tools": []"#), "").unwrap();
    assert!(none.servers[0].include.is_empty());
    let error = with_file(
        "mcp.json",
        r#"{ servers: { files: { command: "c" } } }"#,
        "mcp_servers: { file: { pin: true } }",
    );
    assert!(error.err().unwrap().contains("did you mean `files`?"));
    let unreadable = r#"{ "mcpServers": { "s": "a comment" } }"#;
    assert!(with_file("mcp.json", unreadable, &server("disabled: true")).is_ok());
}

#[test]
fn a_block_is_found_in_each_shape_and_never_within_a_text() {
    let example = "\"mcpServers\": { \"example\": { \"command\": \"c\" } }";
    for pasted in [
        "{ \"mcp\": { \"servers\": { \"s\": { \"command\": \"c\" } } } }",
        "\"inputs\": [{ \"id\": \"a\" }],\n\"servers\": { \"s\": { \"command\": \"c\" } }",
    ] {
        let config = good(&format!("system_prompt: |\n  As in:\n\n  {example}\n{pasted}"));
        assert_eq!(config.servers.iter().map(|it| &it.name).collect::<Vec<_>>(), ["s"]);
        assert!(config.settings.system_prompt.ends_with(example));
    }
    let mixed =
        good("mcpServers: { a: { httpUrl: 'http://h/' }, s: { command: c, timeout: 120 } }");
    assert_eq!(mixed.settings.servers["s"].rules.timeout, Some(Duration::from_mins(2)));
}

#[test]
fn a_file_is_read_however_it_was_saved_and_wherever_it_keeps_its_servers() {
    let plain = block(r#""command": "ü""#);
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; 4] = [
        format!("\u{feff}{plain}").into(),
        utf16,
        r#"{ mcp: { servers: { s: { command: 'ü' } } }, "editor.tabSize": 2 }"#.into(),
        r#"{ "mcp": { "excluded": ["t"] }, "mcpServers": { "s": { "command": "ü" }, "t": {} } }"#
            .into(),
    ];
    for file in files {
        let config = with_file("mcp.json", file, "").unwrap();
        assert_eq!(meaning(&config), meaning(&good(&server("command: ü"))));
        assert_eq!(warnings_of(&config), [""; 0]);
    }
    assert!(
        warnings_of(&with_file("mcp.json", "", "").unwrap()).concat().contains("has no servers")
    );
}

#[test]
fn a_broken_file_is_named_and_not_quoted() {
    for (name, text, cause) in [
        ("mcp.json", "{\n \"a\": \"secret\" \"b\": 1 }", "line 2, column 16: is not JSON"),
        ("mcp.json", "\"secret\"", "expected opening brace"),
        ("mcp.json", &"[".repeat(100_000), "nested"),
        ("config.toml", "", "is TOML"),
    ] {
        let error = with_file(name, text, "").err().unwrap();
        assert!(
            error.contains(name) && error.contains(cause) && !error.contains("secret"),
            "{error}"
        );
    }
    refused("mcp_files: /no/such.json", &[], &["/no/such.json: cannot be read"]);
}

#[test]
fn a_sandbox_is_kept_from_the_files() {
    let config =
        with_file("mcp.json", block(r#""command": "c""#), &server("sandbox: true")).unwrap();
    let protected = &config.servers[0].transport.sandbox().unwrap().protected;
    assert!(protected.secrets.iter().any(|path| path.ends_with("mcp.json")));
}
