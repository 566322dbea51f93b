use std::fs;

use super::{Purpose, complete, good, load, load_at, server};

#[test]
fn credentials_are_collected_wherever_they_are_written() {
    const SECRET: &str = "s3cr3t-0123456789";
    let command = |keys: &str| server(&format!("command: c, {keys}"));
    let files = [
        "discord: { token: '#' }".to_owned(),
        "model: { name: m, api_key: '#' }".to_owned(),
        "model: { name: m, base_url: 'http://user:#@h/v1' }".to_owned(),
        "model: { name: m, params: { extra: { api_key: '#' } } }".to_owned(),
        server("url: 'http://#@h/mcp'"),
        server("url: 'http://h/mcp?a=b&apiKey=#'"),
        server("url: 'http://u:s3cr3t%2D0123456789@h/mcp'"),
        server("url: 'http://h/${SERVICE_TOKEN}/mcp'"),
        server("url: 'http://h', headers: { Authorization: 'Bearer #' }"),
        server("url: 'http://h', headers: { Authorization: 'Basic #' }"),
        server("url: 'http://h', headers: { X-Api-Key: '#' }"),
        server("url: 'http://h', headers: { X-Odd: '${SERVICE_TOKEN}' }"),
        command("env: { GITHUB_PERSONAL_ACCESS_TOKEN: '#' }"),
        command("env: { PGPASSWORD: '#' }"),
        command("env: { DATABASE_URL: 'postgres://app:#@db/app' }"),
        command(r#"env: { HEADERS: '{"Authorization": "Bearer #"}' }"#),
        command("args: [--api-key, '#']"),
        command("args: ['--token=#']"),
        command("args: [-e, 'API_SECRET=#']"),
        command("args: [--header, 'Authorization: Bearer #']"),
        command("args: ['--dsn=postgres://app:#@db/app']"),
    ];
    for file in files {
        let config = load(&file.replace('#', SECRET), &[("SERVICE_TOKEN", SECRET)]).unwrap();
        assert_eq!(config.settings.secrets.redact(SECRET), "[redacted]", "{file}");
    }
}

#[test]
fn harmless_values_are_left_in_chat_text() {
    let cases = [
        ("env: { DATA_DIR: '#' }", "/srv/shared/notes"),
        ("env: { TOKEN_FILE: '#' }", "token-file"),
        ("env: { GOOGLE_APPLICATION_CREDENTIALS: '#' }", "/etc/bot/account.json"),
        ("env: { AWS_ACCESS_KEY_ID: '#' }", "an-account"),
        ("env: { PROJECT_KEY: '#' }", "PLATFORM"),
        ("env: { MAX_TOKENS: '#' }", "100000000"),
        ("env: { KEYBOARD_AUTHOR: '#' }", "somebody"),
        ("env: { AUTH_URL: '#' }", "https://example.com/login"),
        ("env: { DATABASE_URL: 'postgres://#@db/app' }", "postgres"),
        ("args: [--no-auth, '#']", "documents"),
        ("args: [--auth, '#']", "--read-only"),
        ("args: [--token=abc, '#']", "documents"),
        ("args: ['https://example.com/?topic=#']", "gardening"),
    ];
    for (keys, value) in cases {
        let config = good(&server(&format!("command: c, {}", keys.replace('#', value))));
        assert_eq!(config.settings.secrets.redact(value), value, "{keys}");
    }
}

#[test]
fn a_file_holds_a_secret_if_it_is_handed_to_a_server() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["argument", "variable", "the prompt"] {
        fs::write(folder.path().join(name), format!("{name}\n")).unwrap();
    }
    let server = server("command: c, args: ['-x${file:argument}'], env: { A: '${file:variable}' }");
    let text = complete(&format!("system_prompt: ${{file:the prompt}}\n{server}"));
    let config = load_at(&folder.path().join("c.yaml"), &text, Purpose::Serve, &[]).unwrap();
    let redacted = config.settings.secrets.redact("argument, variable, the prompt");
    assert_eq!(redacted, "[redacted], [redacted], the prompt");
}
