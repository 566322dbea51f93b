//! `turngate check`, run as an operator would.

#![cfg(test)]

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

const EXAMPLE: &str = include_str!("../../../config.example.yaml");
const MANUAL: &str = concat!(
    include_str!("../../../docs/configuration.md"),
    include_str!("../../../docs/agents.md"),
    include_str!("../../../docs/jobs.md"),
    include_str!("../../../docs/memory.md"),
    include_str!("../../../docs/models.md"),
    include_str!("../../../docs/security.md"),
    include_str!("../../../docs/tools.md")
);
const BAD_CONFIGURATION: Option<i32> = Some(78);

const FULL: &str = r"data_dir: data
system_prompt: |
  Be brief.
  Sei höflich.
model:
  base_url: http://127.0.0.1:1/v1
  api_key: model-key-0123456789
  name: small
  context_tokens: 8000
  price: { input: 0.15, output: 3 }
  params: { top_p: 0.5, max_tokens: 100 }
transcription: { name: ears }
discord:
  token: discord.token.0123456789
  allow:
    - users: &staff [1234567890123456789, 2]
    - { roles: [3], channels: [4], guilds: [5] }
  deny: { users: [6] }
  admins: { users: *staff }
telegram:
  token: 7:telegram-token-0123456789
  allow: { chats: [-100] }
  pairing: true
session: { scope: chat, catch_up: 30m, retention: 90d }
turn: { timeout: 6m, max_rounds: 3, on_new_message: queue, approval_timeout: 2m, stream: false }
episode: { max_steps: 9, max_duration: 1h, max_tokens: 5000, max_cost: 2.50 }
spend: { per_user_per_day: 1, per_day: 20 }
log: { level: debug, format: json }
timezone: Europe/Berlin
schedules: { who: admins, per_person: 5 }
jobs: { toast: { at: 2099-07-01 09:00, to: 'telegram:-100', say: Cheers. } }
http:
  listen: 127.0.0.1:4
  hooks: { alerts: { token: hook-token-0123456789, to: 'telegram:-100', prompt: Explain. } }
mcp_servers:
  local:
    command: server
    args: [--port, 8080, two words, --password, short]
    env: { PLAIN: unnamed-0123456789 }
    cwd: work
    exclude: [delete_*]
    timeout: 90s
    repeatable: true
    cost: 0.01
    approval: writes
    tools: { slow: { timeout: 4m, read_only: false, interruptible: false, access: admins } }
  remote:
    url: http://ann:pw@127.0.0.1:2/mcp?k=0123456789
    headers: { Authorization: Bearer b-0123456789 }
";

const FULL_SUMMARY: &str = "\
Timeouts for server local:
  approval  2m   turn.approval_timeout, unless the tool reads; then it is denied. The wait extends the turn
  connect   30s  the default of connect_timeout
  call      90s  the server's timeout; then, unless it reads, it is left running for 90s more
  turn      6m   turn.timeout; a late call extends it to at most 8m (+ connect + call)
  shutdown  5s   fixed; then the call is cancelled
Timeouts for server local, tool slow:
  approval  2m   turn.approval_timeout; then it is denied. The wait extends the turn
  connect   30s  the default of connect_timeout
  call      4m   the tool's timeout; then it is left running for 4m more
  turn      6m   turn.timeout; a late call extends it to at most 630s (+ connect + call)
  shutdown  5s   fixed; then the call is cancelled
Timeouts for server remote:
  connect   30s  the default of connect_timeout
  call      1m   the default; progress renews it until 288s into the turn
  turn      6m   turn.timeout
  shutdown  5s   fixed; then the call is cancelled
Next runs of job toast:
  Wed 2099-07-01 09:00 Europe/Berlin
OK: \
    discord at https://discord.com (allow users [1234567890123456789, 2] \
    or roles [3] in chats [4] and guilds [5], deny users [6], \
    admins users [1234567890123456789, 2]); \
    telegram at https://api.telegram.org (allow anyone in chats [-100], pairing); \
    model small at http://127.0.0.1:1/v1 (with a key, provider openai-chat, context_tokens 8000, price 0.15 in and 3 out, \
    params {\"max_tokens\":100,\"top_p\":0.5}); \
    transcription ears at http://127.0.0.1:1/v1 (with a key); \
    prompt \"Be brief.\\nSei höflich.\" (22 characters); \
    server local runs server --port 8080 \"two words\" --password [redacted] (env [PLAIN], \
    cwd work, exclude [delete_*], connect_timeout 30s, timeout 90s, repeatable true, approval writes, \
    cost 0.01, slow timeout 4m, slow read_only false, slow interruptible false, slow access admins); \
    server remote at http://127.0.0.1:2/mcp?… (headers [authorization], connect_timeout 30s); \
    http on 127.0.0.1:4; timezone Europe/Berlin; schedules (who admins, per_person 5, min_interval 5m); \
    job toast (at Wed 2099-07-01 09:00 Europe/Berlin, to telegram:-100, say \"Cheers.\"); \
    hook alerts (by token, to telegram:-100, prompt \"Explain.\", no tools); \
    session (scope chat, catch_up 30m, idle_reset group 1d and direct never, retention 90d); \
    turn (timeout 6m, max_rounds 3, max_tool_calls 40, max_attempts 3, max_concurrent 1024, \
    max_result_chars 8000, on_new_message queue, approval_timeout 2m, stream false); \
    episode (max_steps 9, max_duration 1h, max_tokens 5000, max_cost 2.5); \
    spend (per_user_per_day 1, per_day 20); data in data; log debug as json\n";

#[derive(Debug)]
struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn turngate(home: &Path, args: &[&str], env: &[(&str, &str)]) -> Outcome {
    let mut command = Command::new(env!("CARGO_BIN_EXE_turngate"));
    command.args(args).current_dir(home).env_clear().env("HOME", home).envs(env.iter().copied());
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Checks `content` as a file in a folder of its own.
fn check(content: impl AsRef<[u8]>, env: &[(&str, &str)]) -> Outcome {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("bot.yaml"), content).unwrap();
    turngate(home.path(), &["check", "--config", "bot.yaml"], env)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

#[test]
fn the_summary_has_every_setting_and_no_secret() {
    let outcome = check(FULL, &[]);
    assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (Some(0), FULL_SUMMARY, ""));
}

#[test]
fn a_timeout_from_80_percent_of_the_turns_is_warned_of() {
    assert_eq!(check(FULL.replace("6m", "301s"), &[]).stderr, "");
    let outcome = check(FULL.replace("6m", "5m"), &[]);
    assert_eq!((outcome.code, outcome.stderr.lines().count()), (Some(0), 1));
    assert_has(&outcome.stderr, &["tool slow: timeout 4m is 80% or more of turn.timeout (5m)"]);

    let outcome = check(FULL.replace("6m", "50s"), &[]);
    assert_has(&outcome.stderr, &["server local: timeout 90s", "tool slow: timeout 4m"]);
    assert_has(&outcome.stdout, &["40s  80% of turn.timeout, which cuts the default of 1m"]);
}

#[test]
fn the_summary_has_what_each_agent_has_of_its_own() {
    let file = r"model: { name: big, base_url: 'http://127.0.0.1:1/v1' }
discord: { token: t, allow: everyone, deny: { users: [1], guilds: [2] }, admins: { users: [3] } }
memory: { notes: true }
channel_history: { from: allowed, recent: 20 }
commands: { /model: admins }
spend: { turns_per_user_per_hour: 20, turns_per_user_per_day: 100 }
mcp_servers:
  docs: { command: x, identify: true, tools: { 'get*': { timeout: 50s }, get_all: { approval: always } } }
  mail: { command: x, timeout: 2m }
jobs: { digest: { every: 1h, to: 'discord:4', prompt: Sum up., agent: night } }
agents:
  support:
    where: { discord: { channels: [4] } }
    system_prompt: Help.
    model: { name: small, api_key: agent-key-0123456789, params: { token: agent-0123456789 } }
    tools: [docs__*]
    listen: all
    threads: true
    memory: off
    turn: { timeout: 1m }
  night: { commands: { new: trusted } }
";
    let outcome = check(file, &[]);
    let expected = [
        "(allow everyone, deny users [1], deny guilds [2], admins users [3])",
        "server docs runs x (identify, ",
        "; memory (notes, max_chars 2000); channel_history (from allowed, recent 20); \
         commands (model admins); agent support (where discord anyone in chats [4], model small at",
        "prompt \"Help.\" (5 characters), tools docs__*, listen all, threads true, memory off, \
         turn (timeout 1m, ",
        "agent night (for jobs and hooks, commands (model admins, new trusted));",
        "to discord:4, agent night, prompt",
        "spend (turns_per_user_per_hour 20, turns_per_user_per_day 100)",
        "50s  a pattern's timeout",
        "Timeouts for server docs, under agents.support:",
    ];
    assert_has(&outcome.stdout, &expected);
    assert!(!outcome.stdout.contains("0123456789") && !outcome.stdout.contains("mail, under"));
    assert_has(&outcome.stderr, &["tool get*, under agents.support: timeout 50s is 80%"]);
    assert!(outcome.stderr.lines().all(|line| line.contains("raise agents.support.turn.timeout")));
}

#[test]
fn the_systems_service_can_read_the_skills_and_files_that_its_sandbox_would_hide() {
    let home = tempfile::tempdir_in("/tmp").unwrap();
    let root = home.path().canonicalize().unwrap();
    for skill in ["bot/skills/own", "shared/rules", "linked"] {
        fs::create_dir_all(root.join(skill)).unwrap();
        fs::write(root.join(skill).join("SKILL.md"), "---\ndescription: It.\n---\n").unwrap();
    }
    std::os::unix::fs::symlink(root.join("linked"), root.join("bot/skills/link")).unwrap();
    let print = |folder: &str| {
        let file = format!(
            "data_dir: /var/lib/turngate\nmodel: {{ name: '${{UNSET}}' }}\nskills: [skills]\n\
             mcp_files: [own.json, ../other.json]\nagents: {{ a: {{ skills: ['{folder}'] }} }}"
        );
        fs::write(root.join("bot/c.yaml"), file).unwrap();
        turngate(&root, &["service", "install", "--print", "--config", "bot/c.yaml"], &[])
    };
    let unit = print("../shared").stdout.replace(root.to_str().unwrap(), "ROOT");
    let bound = unit.lines().filter_map(|line| line.strip_prefix("BindReadOnlyPaths="));
    let bound: Vec<_> = bound.filter(|path| path.contains("ROOT")).collect();
    assert_eq!(bound, ["ROOT/bot", "-ROOT/linked", "-ROOT/shared", "-ROOT/other.json"]);
    assert_has(&print("~/shared").stderr, &["agents.a.skills: depends on your home folder"]);
}

#[test]
fn equivalent_files_print_the_same() {
    let (rest, servers) = FULL.split_once("mcp_servers:").unwrap();
    let pasted = r#""mcpServers": {
      "remote": { "type": "streamable-http", "url": "http://ann:pw@127.0.0.1:2/mcp?k=0123456789",
        "headers": { "authorization": "Bearer b-0123456789" }, "disabled": false },
      "old": { "type": "sse", "url": "http://127.0.0.1:3/sse", "enabled": false },
      "local": { "type": "stdio", "command": "server", "cwd": "work", "timeout": 90,
        "args": ["--port", "8080", "two words", "--password", "short"], "exclude": ["delete_*"],
        "env": { "PLAIN": "unnamed-0123456789" }, "repeatable": true, "cost": 1e-2,
        "approval": "writes",
        "tools": { "slow": { "interruptible": false, "read_only": false, "timeout": "240s",
          "access": "admins" } } }
    }"#;
    let files = [
        format!("\u{feff}{FULL}"),
        FULL.replace('\n', "\r\n"),
        format!("# A comment.\n---\n{}", FULL.trim_end()),
        format!("mcp_servers:{servers}{rest}"),
        format!("{rest}{pasted}"),
        FULL.replace("[1234567890123456789, 2]", "'2, 1234567890123456789'"),
        FULL.replace("6m", "360")
            .replace("top_p: 0.5, max_tokens: 100", "max_tokens: 100, top_p: 0.5"),
        FULL.replace("max_rounds: 3", "max_rounds: '${ROUNDS}', max_attempts: 3"),
    ];
    for file in files {
        let outcome = check(&file, &[("ROUNDS", "3")]);
        assert_eq!(outcome.stdout, FULL_SUMMARY, "{file}\n{}", outcome.stderr);
    }
}

#[test]
fn a_bad_file_exits_78_with_its_name_and_the_cause() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let cases = [
        (FULL.replace("  name: small", " name: small").into_bytes(), "line 8"),
        (FULL.replace("  name: small", "\tname: small").into_bytes(), "tab"),
        (FULL.replace("  name: small\n", "").into_bytes(), "model.name: is missing"),
        (
            FULL.replace("  deny:", "deny:")
                .replace("  admins: { users: *staff }\n", "")
                .into_bytes(),
            "deny: unknown key",
        ),
        (utf16(&format!("\u{feff}{FULL}")), "UTF-16"),
        (utf16("model: {}"), "UTF-16"),
        (b"TOKEN=0123456789".to_vec(), "should hold keys"),
        (Vec::new(), "no platform has a token"),
    ];
    for (file, cause) in cases {
        let outcome = check(file, &[]);
        assert_eq!((outcome.code, &*outcome.stdout), (BAD_CONFIGURATION, ""), "{cause}");
        assert_has(&outcome.stderr, &["bot.yaml: ", cause]);
        assert!(!outcome.stderr.contains("0123456789"), "{}", outcome.stderr);
    }
}

#[test]
fn the_example_runs_from_the_environment() {
    let bare = check(EXAMPLE, &[]);
    assert_eq!(bare.code, BAD_CONFIGURATION);
    assert_has(&bare.stderr, &["MODEL_NAME", "DISCORD_BOT_TOKEN", "TELEGRAM_BOT_TOKEN"]);

    let mut env = vec![("MODEL_NAME", "m"), ("TELEGRAM_BOT_TOKEN", "1:a")];
    let closed = check(EXAMPLE, &env);
    assert_eq!(closed.code, Some(0));
    assert_has(&closed.stdout, &["discord off", "(allow nobody)", "https://api.openai.com/v1"]);
    assert_has(&closed.stderr, &["admits nobody", "TELEGRAM_ALLOWED_USERS", "model.api_key"]);

    let anthropic = check(EXAMPLE, &[&env[..], &[("MODEL_PROVIDER", "anthropic")]].concat());
    assert_has(&anthropic.stdout, &["https://api.anthropic.com/v1 (no key, provider anthropic"]);

    env.extend([
        ("MODEL_BASE_URL", "http://127.0.0.1:1/v1"),
        ("MODEL_API_KEY", "key"),
        ("TELEGRAM_ALLOWED_USERS", "1,2"),
        ("TELEGRAM_API_URL", "http://127.0.0.1:2"),
        ("DISCORD_BOT_TOKEN", "a.b.c"),
        ("DISCORD_ALLOWED_USERS", "3"),
        ("DISCORD_API_URL", "http://127.0.0.1:3"),
        ("REMOTE_TOKEN", "t"),
    ]);
    let (settings, commented) = EXAMPLE.split_once("# jobs:").unwrap();
    let home = tempfile::tempdir().unwrap();
    let skill = home.path().join("skills/refunds");
    fs::create_dir_all(&skill).unwrap();
    fs::write(skill.join("SKILL.md"), "---\ndescription: Refunds.\n---\n").unwrap();
    fs::create_dir(home.path().join(".cursor")).unwrap();
    let theirs = r#"{ "mcpServers": { "theirs": { "url": "http://127.0.0.1:4/mcp" } } }"#;
    fs::write(home.path().join(".cursor/mcp.json"), theirs).unwrap();
    let file = format!("{settings}jobs:{}", commented.replace("\n# ", "\n"));
    // The sandbox's folders have to exist.
    let served = tempfile::tempdir().unwrap();
    for name in ["docs", "notes"] {
        fs::create_dir(served.path().join(name)).unwrap();
    }
    let file = file.replace("/srv", served.path().to_str().unwrap());
    fs::write(home.path().join("bot.yaml"), file).unwrap();
    let open = turngate(home.path(), &["check", "--config", "bot.yaml"], &env);
    assert_eq!(open.stderr, "");
    let expected = [
        "discord at http://127.0.0.1:3 (allow users [3])",
        "telegram at http://127.0.0.1:2 (allow users [1, 2])",
        "model m at http://127.0.0.1:1/v1 (with a key",
        "server time runs uvx mcp-server-time",
        "memory (notes, max_chars 2000, search); skills [refunds]",
        "agent support (where discord anyone in chats [444], model small-model at",
        "episode (max_steps 200",
        "job digest (cron 0 9 * * 1-5",
    ];
    assert_has(&open.stdout, &expected);
}

#[test]
fn the_manual_shows_only_files_that_load() {
    let blocks = MANUAL.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let blocks: Vec<_> = blocks.collect();
    assert!(!blocks.is_empty());
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("notes-secret"), "x").unwrap();
    for block in blocks {
        let required = [
            ("model:", " { name: m }\n"),
            ("telegram:", " { token: t }\n"),
            ("discord:", " { token: t }\n"),
        ];
        let lacking = required
            .into_iter()
            .filter(|(key, _)| !block.lines().any(|line| line.starts_with(key)));
        let file = lacking.fold(block.to_owned(), |file, (key, value)| file + key + value);
        let env = [
            "MODEL_API_KEY",
            "DISCORD_BOT_TOKEN",
            "TELEGRAM_BOT_TOKEN",
            "WIKI_TOKEN",
            "HOOK_TOKEN",
            "GITHUB_HOOK_SECRET",
            "AGENT_TOKEN",
        ];
        fs::write(home.path().join("bot.yaml"), &file).unwrap();
        let env = env.map(|name| (name, "x"));
        let outcome = turngate(home.path(), &["check", "--config", "bot.yaml"], &env);
        assert_eq!(outcome.code, Some(0), "{file}\n{}", outcome.stderr);
    }
}

#[test]
fn without_an_option_the_file_is_in_the_xdg_folder() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join(".config/turngate");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("config.yaml"), FULL.replace("data_dir: data", "")).unwrap();
    let found = turngate(home.path(), &["check"], &[("XDG_STATE_HOME", "/state")]);
    assert_has(&found.stdout, &["data in /state/turngate;"]);
    assert_has(&found.stderr, &[".config/turngate/config.yaml"]);

    let named = turngate(home.path(), &["--config", "absent.yaml", "check"], &[]);
    assert_eq!(named.code, BAD_CONFIGURATION);
    assert_has(&named.stderr, &["absent.yaml: cannot be read"]);
}

#[test]
fn nothing_is_contacted_started_or_created() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let file = format!(
        "data_dir: data\nmodel: {{ name: m, base_url: '{url}' }}\n\
         discord: {{ token: t, api_url: '{url}' }}\ntelegram: {{ token: t, api_url: '{url}' }}\n\
         mcp_servers: {{ a: {{ url: '{url}' }}, b: {{ command: /bin/sh, args: [-c, ': > ran'] }} }}"
    );
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("bot.yaml"), file).unwrap();
    assert_eq!(turngate(home.path(), &["check", "--config", "bot.yaml"], &[]).code, Some(0));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);
}
