//! `init --from`, on folders that are laid out as Hermes 0.19 and OpenClaw 2026.9 lay out theirs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::process::binary;
use turngate_tests::telegram::{Fault, Method};
use turngate_tests::{ALICE, BOB, FakeChat, FakeModel, FakeTelegram, Room, STRANGER};

use super::{Home, run};

const SKILL: &str = "---\nname: brew\ndescription: When tea is wanted.\n---\nBoil water.";

impl Home {
    fn give(&self, files: &[(&str, String)]) {
        for (name, text) in files {
            let path = self.folder.path().join(name);
            fs::create_dir_all(path.parent().expect("a folder")).expect("a folder");
            fs::write(path, text).expect("a file");
        }
    }

    fn move_from(&self, peer: &str) -> Command {
        let mut command = self.program(binary());
        command.args(["init", "--from", peer, "--config"]).arg(self.path("config.yaml"));
        command
    }

    fn ask_gateway(&self, command: &str) -> Value {
        let output = self.program(binary()).args([command, "--json"]).output().expect("a process");
        serde_json::from_slice(&output.stdout).expect("JSON")
    }
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths =
        fs::read_dir(folder).expect("a folder").map(|entry| entry.expect("an entry").path());
    let read = |path: PathBuf| match fs::read(&path) {
        Ok(bytes) => BTreeMap::from([(path, bytes)]),
        Err(_) => contents(&path),
    };
    paths.flat_map(read).collect()
}

/// What both gateways' folders below are meant to say. Alice is the owner, and Bob has paired.
async fn assert_moved_in(home: &Home, peer: &str) {
    let theirs = home.folder.path().join(format!(".{peer}"));
    let before = contents(&theirs);
    let counts = "1 server, 1 prompt, 2 notes, 1 skill, 1 job";
    let ran = run(&mut home.move_from(peer));
    ran.ended(0, &[counts, "Left behind", "The job backup: ", "browser", "is still running"]);
    assert!(contents(&theirs) == before);
    for secret in [FakeModel::KEY, FakeTelegram::TOKEN, FakeMcp::TOKEN] {
        assert!(!home.read("config.yaml").contains(secret) && !ran.said.contains(secret));
    }

    let _gateway = home.start();
    home.telegram.say(STRANGER, Room::Direct(STRANGER), "let me in");
    for (person, has_notes) in [(ALICE, true), (BOB, false)] {
        assert_eq!(home.telegram.ask(person, Room::Direct(person), "hi").await, "heard hi");
        let asked = home.model.requests.all().pop().expect("a request");
        let prompt = asked.texts("system").concat();
        assert!(
            prompt.contains("Talk of ${money}: \"plainly\".") && prompt.contains("tea is wanted"),
            "{prompt}"
        );
        assert_eq!(
            prompt.contains("- Likes green tea.\n- The boat is blue."),
            has_notes,
            "{prompt}"
        );
        let tools = asked.tools();
        assert!(tools.contains(&"kit__search") && !tools.contains(&"kit__write"), "{tools:?}");
    }
    assert!(!home.model.requests.all().iter().any(|it| it.mentions("let me in")));
    let jobs = home.ask_gateway("jobs").to_string();
    assert!(jobs.contains("morning-news") && jobs.contains("\"paused\":true"), "{jobs}");
}

#[tokio::test]
async fn hermess_bot_goes_on_here() {
    let (home, kit) = (Home::new(), FakeMcp::start(Mode::default()));
    let settings = json!({
        "model": { "provider": "custom", "base_url": home.base_url(), "default": FakeModel::NAME, "api_key": "${KEY}" },
        "telegram": { "extra": { "base_url": format!("{}/bot", home.telegram.url()) } },
        "TELEGRAM_ALLOWED_USERS": ALICE.0,
        "mcp_servers": { "kit": {
            "url": kit.config(Over::Http)["url"],
            "headers": { "Authorization": "Bearer ${MCP_KIT_API_KEY}" },
            "tools": { "exclude": ["write"] },
        } },
        "browser": { "headless": true },
    });
    let env = format!(
        "KEY='{}'\r\nexport TELEGRAM_BOT_TOKEN={} # mine\nMCP_KIT_API_KEY={}\nTELEGRAM_HOME_CHANNEL={}",
        FakeModel::KEY,
        FakeTelegram::TOKEN,
        FakeMcp::TOKEN,
        ALICE.0
    );
    let schedule = json!({ "kind": "cron", "expr": "* * * * *" });
    let jobs = json!({ "jobs": [
        { "name": "Morning news!", "prompt": "Sum up.", "schedule": schedule, "deliver": "telegram" },
        { "name": "backup", "script": "backup.sh", "schedule": schedule, "deliver": "telegram" },
    ] });
    home.give(&[
        (".hermes/config.yaml", settings.to_string()),
        (".hermes/.env", env),
        (".hermes/SOUL.md", "# Me\r\n\r\nTalk of ${money}: \"plainly\".\r\n".into()),
        (".hermes/memories/USER.md", "Likes green\ntea.\n§\nThe boat is blue.".into()),
        (".hermes/skills/kitchen/brew/SKILL.md", SKILL.into()),
        (".hermes/skills/demo/shipped/SKILL.md", SKILL.into()),
        (".hermes/skills/.bundled_manifest", "shipped:0123".into()),
        (
            ".hermes/platforms/pairing/telegram-approved.json",
            json!({ BOB.0.to_string(): {} }).to_string(),
        ),
        (
            ".hermes/platforms/pairing/telegram-pending.json",
            json!({ STRANGER.0.to_string(): {} }).to_string(),
        ),
        (".hermes/cron/jobs.json", jobs.to_string()),
        (".hermes/gateway.pid", json!({ "pid": std::process::id() }).to_string()),
    ]);
    assert_moved_in(&home, "hermes").await;
}

#[tokio::test]
async fn openclaws_bot_goes_on_here() {
    let (home, kit) = (Home::new(), FakeMcp::start(Mode::default()));
    let mut server = kit.config(Over::Http);
    server["transport"] = "streamable-http".into();
    let settings = json!({
        "agents": { "defaults": { "model": { "primary": format!("local/{}", FakeModel::NAME) } } },
        "models": { "providers": { "local": { "baseUrl": home.base_url(), "api": "openai-completions" } } },
        "channels": { "telegram": { "botToken": FakeTelegram::TOKEN, "apiRoot": home.telegram.url(), "allowFrom": [ALICE.0] } },
        "commands": { "ownerAllowFrom": [format!("telegram:{}", ALICE.0)] },
        "mcp": { "servers": { "kit": server } },
        "tools": { "profile": "full", "deny": ["kit__write"] },
        "browser": { "headless": true },
    });
    let entries = "<!-- observed: 2026-05-01 | status: superseded -->\n- Likes coffee.\n\
                   <!-- observed: 2026-06-01 | status: active -->\n\n- Likes green tea.\n";
    home.give(&[
        (".openclaw/openclaw.json", settings.to_string()),
        (".openclaw/workspace/SOUL.md", "Talk of ${money}: \"plainly\".".into()),
        (".openclaw/workspace/USER.md", entries.into()),
        (".openclaw/workspace/MEMORY.md", "# Memory\n\n- The boat is blue.\n".into()),
        (".openclaw/workspace/skills/brew/SKILL.md", SKILL.into()),
        (
            ".openclaw/tmp/openclaw-1/gateway.state.lock",
            format!("{{\"pid\":{}}}\n \t", std::process::id()),
        ),
        (".openclaw/state/README", String::new()),
    ]);
    // It stays open, so that all of this is in its log alone.
    let db = rusqlite::Connection::open(home.folder.path().join(".openclaw/state/openclaw.sqlite"))
        .unwrap();
    let keys = json!({ "profiles": { "a": { "type": "api_key", "provider": "local", "key": FakeModel::KEY } } });
    let job = |name, kind| {
        let schedule = json!({ "kind": "every", "everyMs": 60_000 });
        json!({ "name": name, "schedule": schedule, "payload": { "kind": kind, "message": "Sum up." } })
    };
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE config_machine_state AS SELECT 'authProfiles.store' state_key, '{keys}' value_json;
         CREATE TABLE channel_pairing_allow_entries AS SELECT 'telegram' channel_key, 'default' account_id, '{}' entry
             UNION SELECT 'telegram', 'other', '{}';
         CREATE TABLE cron_jobs AS SELECT 0 sort_order, '{}' job_json UNION SELECT 1, '{}';",
        BOB.0, STRANGER.0, job("morning news", "agentTurn"), job("backup", "command"),
    ))
    .unwrap();
    assert_moved_in(&home, "openclaw").await;
}

#[tokio::test]
async fn flags_win_and_a_gateway_on_another_machine_is_noticed() {
    let home = Home::new();
    run(&mut home.move_from("hermes")).ended(1, &[".hermes has no config.yaml", "--from-dir"]);
    let settings =
        "model: { default: m, base_url: 'http://127.0.0.1:1/v1', api_key: for-the-old-server }";
    let env =
        format!("TELEGRAM_BOT_TOKEN={}\nTELEGRAM_ALLOWED_USERS={}", FakeTelegram::TOKEN, BOB.0);
    // A record of another process with this id.
    let stale = json!({ "pid": std::process::id(), "start_time": 1 });
    home.give(&[
        ("old/config.yaml", settings.into()),
        ("old/.env", env),
        ("old/gateway.pid", stale.to_string()),
    ]);
    home.telegram.fail(Method::GetUpdates, Fault::rival());
    let ran =
        run(home.init().env_remove("TELEGRAM_BOT_TOKEN").args(["--from=hermes", "--from-dir=old"]));
    ran.ended(0, &["Another program is still polling"]);
    assert!(!ran.said.contains("is still running"), "{}", ran.said);
    assert!(!home.read("secrets.env").contains("for-the-old-server"));
    assert!(!home.read("config.yaml").contains(&BOB.0.to_string()));
}
