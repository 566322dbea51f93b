//! `turngate doctor`, on its own and beside a running service.

mod agents;
mod beside;
mod faults;
mod guard;

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use turngate_tests::discord::Greeting;
use turngate_tests::log::PATIENCE;
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::process::{binary, is_alive};
use turngate_tests::{ALICE, Answer, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Room, Signal};

/// A configuration on which no gateway runs.
struct Patient {
    folder: TempDir,
    config: Value,
}

impl Patient {
    /// Its only way in is an `/mcp` client, so that no test waits on a platform that it is not about.
    fn new(model: &FakeModel) -> Self {
        let folder = tempfile::tempdir().expect("a folder");
        let clients = json!({ "agent": { "token": "5f1d0c8e7b3a49f2a6c4d9e1b7f30a58" } });
        let config = json!({
            "data_dir": folder.path().join("data"),
            "model": model.config(),
            "http": { "listen": "127.0.0.1:0", "mcp_clients": clients },
        });
        Self { folder, config }
    }

    fn with(mut self, key: &str, value: Value) -> Self {
        self.config[key] = value;
        self
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    fn command(&self) -> Command {
        let path = self.folder.path().join("config.yaml");
        fs::write(&path, self.config.to_string()).expect("a file");
        let mut command = Command::new(binary());
        command.args(["doctor", "--config"]).arg(path).kill_on_drop(true);
        command.env_clear().env("PATH", "/usr/bin:/bin").stdin(Stdio::null());
        command
    }

    async fn examine(&self) -> Report {
        Report::of(&mut self.command()).await
    }
}

struct Report {
    code: Option<i32>,
    json: Value,
}

impl Report {
    /// Also holds every report to what all of them promise.
    async fn of(command: &mut Command) -> Self {
        let (code, text) = output(command.arg("--json")).await;
        let report = Self { code, json: serde_json::from_str(&text).expect("JSON") };
        assert_eq!(report.json["ok"], code == Some(0), "{text}");
        for (_, finding) in report.findings() {
            let has_fix = finding["cure"].as_str().is_some_and(|fix| !fix.is_empty());
            assert_eq!(has_fix, finding["level"] != "ok", "{finding}");
        }
        report
    }

    fn findings(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.json["checks"].as_array().expect("checks").iter().flat_map(|check| {
            let name = check["name"].as_str().expect("a name");
            check["findings"].as_array().expect("findings").iter().map(move |it| (name, it))
        })
    }

    #[track_caller]
    fn says(&self, check: &str, level: &str, words: &[&str]) {
        let found = self.findings().any(|(name, finding)| {
            let text = format!("{} {}", finding["text"], finding["cure"]);
            name == check && finding["level"] == level && words.iter().all(|it| text.contains(it))
        });
        assert!(found, "no {level} for {check} with {words:?} in {:#}", self.json);
    }

    /// These checks fail and no others, and the exit code says so.
    #[track_caller]
    fn fails(&self, checks: &[&str]) {
        let failed = self.findings().filter(|(_, finding)| finding["level"] == "fail");
        let mut failed: Vec<_> = failed.map(|(name, _)| name).collect();
        failed.dedup();
        let code = Some(i32::from(!checks.is_empty()));
        assert_eq!((&failed[..], self.code), (checks, code), "{:#}", self.json);
    }
}

/// The exit code and stdout. Away from a terminal there is no progress and no colour.
async fn output(command: &mut Command) -> (Option<i32>, String) {
    let output = timeout(PATIENCE, command.output()).await.expect("an exit").expect("output");
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let text = String::from_utf8(output.stdout).expect("text");
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    for secret in
        [FakeModel::KEY, FakeMcp::TOKEN, FakeTelegram::TOKEN, turngate_tests::discord::TOKEN]
    {
        assert!(!text.contains(secret), "{text}");
    }
    (output.status.code(), text)
}

/// Calls the first tool that it is offered.
fn able_model() -> FakeModel {
    FakeModel::start(|asked| match asked.tools().first() {
        Some(tool) if asked.last_said().contains(tool) => Answer::call(tool, json!({})),
        _ => Answer::text(format!("heard {}", asked.last_said())),
    })
}

fn mute(lingering: bool) -> FakeMcp {
    let stall = Some(("initialize", CancellationToken::new()));
    FakeMcp::start(Mode { stall, lingering, ..Mode::default() })
}

fn with(mut entry: Value, key: &str, value: impl Into<Value>) -> Value {
    entry[key] = value.into();
    entry
}

#[tokio::test]
async fn a_sound_setup_passes_and_nothing_is_changed() {
    let (model, kit) = (able_model(), FakeMcp::start(Mode::default()));
    let (discord, telegram) = (FakeDiscord::start(), FakeTelegram::start());
    telegram.say(ALICE, Room::Direct(ALICE), "anyone there?");
    let local = with(kit.config(Over::Stdio), "exclude", json!(["huge"]));
    let patient = Patient::new(&model)
        .with("discord", discord.config())
        .with("telegram", telegram.config())
        .with("transcription", model.config())
        .with("mcp_servers", json!({ "kit": local, "far": kit.config(Over::Http) }));
    let report = patient.examine().await;
    report.fails(&[]);
    report.says("service", "ok", &["not running"]);
    report.says("data folder", "ok", &["will be made"]);
    report.says("discord", "ok", &["gateway"]);
    report.says("telegram", "ok", &["@fake_bot"]);
    report.says("model", "ok", &["calls tools"]);
    report.says("transcription", "ok", &["takes a recording"]);
    report.says("mcp kit", "ok", &["handshake in", "5 tools", "tokens", "1 left out"]);
    report.says("mcp far", "warn", &["undeclared", ": run\"", "read_only"]);
    report.says("prompt", "ok", &["of 128000 tokens"]);

    assert!(!patient.data().exists());
    assert_eq!(telegram.unconfirmed(), 1);
    assert_eq!(discord.greetings().all(), [Greeting::Connect]);
    assert!(!kit.seen.all().iter().any(|seen| matches!(seen, Seen::Call { .. })));
    assert!(model.recordings.nth(0).await.bytes.starts_with(b"RIFF"));
    let (code, text) = output(&mut patient.command()).await;
    assert!(code == Some(0) && text.ends_with("works; 2 warnings.\n"), "{text}");
}

#[tokio::test]
async fn a_taken_port_and_a_secret_that_systemd_ignores_are_warned_of() {
    let (model, taken) = (able_model(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let mut patient = Patient::new(&model);
    patient.config["http"]["listen"] = taken.local_addr().unwrap().to_string().into();
    fs::write(patient.folder.path().join("secrets.env"), "export A=b").unwrap();
    let report = patient.examine().await;
    report.fails(&[]);
    report.says("http", "warn", &["in use", "change http.listen"]);
    report.says("configuration", "warn", &["secrets.env, line 1", "`export`"]);
}

#[tokio::test]
async fn a_bad_file_exits_with_78() {
    let patient = Patient::new(&able_model()).with("modle", json!({}));
    let output = patient.command().output().await.unwrap();
    assert_eq!(output.status.code(), Some(78));
    assert!(String::from_utf8_lossy(&output.stderr).contains("modle"));
}

#[tokio::test]
async fn all_checks_run_at_once_and_a_signal_leaves_no_process() {
    for signal in [Signal::INT, Signal::TERM] {
        let (model, servers) = (FakeModel::start(|_| Answer::hang()), [mute(true), mute(true)]);
        let [one, two] =
            servers.each_ref().map(|it| with(it.config(Over::Stdio), "connect_timeout", "1h"));
        let patient = Patient::new(&model).with("mcp_servers", json!({ "one": one, "two": two }));
        let doctor =
            patient.command().args(["--timeout", "1h"]).stdout(Stdio::piped()).spawn().unwrap();
        model.requests.nth(0).await;
        let pids = [servers[0].process().await.pids, servers[1].process().await.pids].concat();
        let pid = rustix::process::Pid::from_raw(doctor.id().unwrap().cast_signed()).unwrap();
        rustix::process::kill_process(pid, signal).unwrap();
        let output = timeout(PATIENCE, doctor.wait_with_output()).await.unwrap().unwrap();
        assert_eq!(output.status.code(), Some(130));
        assert!(String::from_utf8_lossy(&output.stdout).contains("Interrupted"));
        assert!(!pids.iter().any(|pid| is_alive(*pid)), "{pids:?}");
    }
}

#[tokio::test]
async fn what_servers_say_shows_no_secret_and_steers_no_terminal() {
    const EVIL: &str = "\u{1b}[2J\u{9b}31m\r\nok    forged";
    let model = FakeModel::start(|_| Answer::Error(400, format!("{} {EVIL}", FakeModel::KEY)));
    let kit = FakeMcp::start(Mode::default());
    kit.set_tools(vec![json!({ "name": format!("{EVIL} {}", FakeMcp::TOKEN) })]);
    let script = r#"printf '\033]0;title\007 %s; run `this`' "$SETTING" >&2; exit 3"#;
    let loud = json!({
        "command": "sh",
        "args": ["-c", script, "--password", "hunter2", "https://mcp.example/key-in-the-path"],
        "env": { "SETTING": "value-of-setting" },
    });
    let servers = json!({ "kit": kit.config(Over::Http), "loud": loud });
    let patient = Patient::new(&model).with("mcp_servers", servers);
    patient.examine().await.says("mcp loud", "fail", &["exit status: 3", "title", "by hand"]);
    let (_, text) = output(&mut patient.command()).await;
    assert!(text.contains("forged") && !text.contains("\nok    forged"), "{text}");
    for secret in ["hunter2", "value-of-setting", "key-in-the-path"] {
        assert!(!text.contains(secret), "{text}");
    }
}
