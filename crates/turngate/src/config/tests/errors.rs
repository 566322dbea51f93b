use super::{good, refused, server};

#[test]
fn an_unknown_key_gets_a_guess() {
    let cases = [
        ("turn: { max_round: 3 }", "turn.max_round: unknown key; did you mean `max_rounds`?"),
        ("turn: { maxRounds: 3 }", "did you mean `max_rounds`?"),
        ("mcp-servers: {}", "did you mean `mcp_servers`?"),
        ("discord: { bot_token: t }", "did you mean `token`?"),
        ("max_rounds: 3", "did you mean to put it under `turn`?"),
        ("max_round: 3", "did you mean `max_rounds` under `turn`?"),
        ("model: { name: m, system_prompt: hi }", "did you mean to put it at the top level?"),
        ("timeout: 3s", "under `turn` or under a server's name in `mcp_servers`?"),
        ("log: { colour: true }", "remove it, or use one of `level`, `format`"),
        ("turn:\n\u{a0}\u{a0}timeout: 3s", "no-break space"),
        ("turn.timeout: 3s", "on an indented line"),
        ("log: { level:debug }", "with a space after the colon"),
        ("log: { level: warning }", "log.level: should be one of `off`"),
        ("turn: { on_new_message: qeue }", "did you mean `queue`?"),
        (
            &server("command: c, tools: { t: { timout: 1s } }"),
            "mcp_servers.s.tools.t.timout: unknown",
        ),
    ];
    for (text, expected) in cases {
        refused(text, &[], &[expected]);
    }
}

#[test]
fn a_guess_is_never_a_key_with_another_meaning() {
    let cases = [
        "discord: { blocked_users: [1] }",
        "discord: { disallow: [1] }",
        "discord: { token_file: a }",
        "discord: { allow: { not_users: [1] } }",
        "model: { name: m, api_key_env: A }",
        "model: { name: m, timeout: 1s }",
        "turn: { min_rounds: 1 }",
        "turn: { max_steps: 1 }",
        "schedules: { who: admins, max_interval: 1h }",
        "guard: { trusted: [a] }",
        &server("command: c, token: t"),
        &server("command: c, host: h"),
        &server("command: c, auto_approve: true"),
        &server("command: c, read_write: true"),
        &server("command: c, env_file: a"),
        &server("command: c, sandbox: { no_network: true }"),
    ];
    for text in cases {
        refused(text, &[], &["unknown key; remove it, or use one of"]);
    }
    refused("model: { name: m, max_tokens: 9 }", &[], &["put it under `model.params`"]);
}

#[test]
fn a_syntax_error_has_its_line_and_a_fix() {
    let cases = [
        ("turn:\n  timeout: 1s\n max_rounds: 2", "line 3", "indentation"),
        ("turn:\n\ttimeout: 1s", "line 2", "indent with spaces"),
        ("turn:\n  timeout:\u{a0}1s\n  max_rounds: 2", "line 2", "no-break space"),
        ("```yaml", "line 1", "code fence"),
        (&server("command: npx, args: [@scope/server]"), "line 1", "must be in quotes"),
        (&server("command: c, exclude: [*_all]"), "line 1", "must be in quotes"),
        ("system_prompt: Rule: be brief", "line 1", "quotes"),
        ("discord:\n  allow: { users: [${A}] }", "line 2", "put \"${…}\" in quotes"),
    ];
    for (text, line, fix) in cases {
        refused(text, &[], &[line, fix]);
    }
    refused("log: {}\n---", &[], &["several YAML documents"]);
    refused("log: {}\n\0", &[], &["save it as UTF-8"]);
}

#[test]
fn nothing_written_twice_is_lost() {
    refused("log: {}\nlog: {}", &[], &["line 2", "`log` is written twice"]);
    refused(&server("command: c, env: { A: a, A: b }"), &[], &["`A` is written twice"]);
    refused(&server("url: 'http://h', headers: { X-A: a, x-a: b }"), &[], &["x-a: is there twice"]);
    let one = server("command: c");
    refused(
        &format!("{one}\nmcpServers: {{ s: {{ command: d }} }}"),
        &[],
        &["also at mcp_servers.s"],
    );
    let both = good(&format!("{one}\nmcpServers: {{ a: {{ command: d }} }}"));
    assert_eq!(both.servers.iter().map(|server| &server.name).collect::<Vec<_>>(), ["a", "s"]);
}

#[test]
fn a_merge_key_is_refused_even_where_any_key_goes() {
    let text = server("command: c, env: { <<: { A: a } }");
    refused(&text, &[], &["mcp_servers.s.env.<<: merge keys are not supported"]);
}

#[test]
fn a_server_that_cannot_work_is_refused() {
    let cases = [
        ("", "s: needs a `command`"),
        ("command: c, url: 'http://h'", "both `command` and `url`"),
        ("type: sse, url: 'http://h/sse'", "s.type: the legacy HTTP+SSE transport"),
        ("type: http, command: c", "s.type: is for a `url`"),
        ("type: stdio, url: 'http://h'", "s.type: is for a `command`"),
        ("command: c, headers: { A: b }", "s.headers: are for a `url`"),
        ("url: 'http://h', env: { A: b }", "are for a `command`"),
        ("command: npx -y server", "put the rest in `args`"),
        ("command: c, args: -y server", "s.args: should be a list"),
        ("command: c, args: [-v, 1.10]", "s.args[1]: is a fraction"),
        ("command: c, args: [~]", "s.args[0]: has no value"),
        ("command: c, args: [\"a\\0\"]", "NUL"),
        ("command: c, env: [A=b]", "s.env: is a list"),
        ("command: c, enabled: true, disabled: true", "contradict"),
        ("command: c, disabled: perhaps", "s.disabled: should be true or false"),
        ("url: 'localhost:80/mcp'", "s.url: is not an HTTP address"),
        ("url: 'http://h:99999'", "invalid port"),
        ("url: 'http://h', headers: { A: \"b\\nc\" }", "s.headers.A: holds a line break"),
        ("url: 'http://h', headers: { 'A B': c }", "is not a header's name"),
        ("url: 'http://h', headers: { Mcp-Session-Id: c }", "set by turngate"),
    ];
    for (keys, expected) in cases {
        refused(&server(keys), &[], &[expected]);
    }
}

#[test]
fn a_model_or_token_that_cannot_work_is_refused() {
    let cases = [
        ("model:", "model.name: is missing"),
        ("model: gpt", "model: is a single value"),
        ("model: { name: m, provider: other }", "should be one of `openai`, `openai-chat`"),
        ("model: { name: m, base_url: '' }", "model.base_url: is not an HTTP address"),
        ("model: { name: m, base_url: 'http://h/v1/chat/completions' }", "leave that part off"),
        ("model: { name: m, api_key: \"a\\nb\" }", "model.api_key: holds a line break"),
        ("discord: { token: '“abc”' }", "discord.token: holds"),
        ("telegram: { token: '1:a/b' }", "telegram.token: holds"),
        ("telegram: { token: ' ' }", "set discord.token or telegram.token"),
    ];
    for (text, expected) in cases {
        refused(text, &[], &[expected]);
    }
}

#[test]
fn no_error_quotes_a_misplaced_secret() {
    const SECRET: &str = "sk-0123456789abcdefghijklmnopqrstuvwxyz";
    let files = [
        "turn: @",
        "turn: { timeout: @ }",
        "turn: { max_rounds: @ }",
        "log: { level: @ }",
        "discord: @",
        "discord: { @ }",
        "discord: { token:@ }",
        "discord: { token: @ x }",
        "discord: { token: [@] }",
        "discord: { allow: @ }",
        "discord: { allow: { users: @ } }",
        "discord: { api_url: @ }",
        "discord: { token: '${@}' }",
        "discord: { token: '${A:-@' }",
        "discord: { token: { [@]: 1 } }",
        "discord:\n  token: '@",
        "model: { name: m, params: @ }",
        &server("command: c, env: { A=@ }"),
        &server("command: c, disabled: @"),
        &server("command: c @"),
        &server("url: 'ftp://u:@'"),
        &server("url: 'http://h', headers: { Authorization Bearer @ }"),
    ];
    for file in files {
        let error = refused(&file.replace('@', SECRET), &[], &[]);
        assert!(!error.contains("456789"), "{error}");
    }
}
