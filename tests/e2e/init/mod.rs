//! `turngate init`, as a script runs it.

mod asking;
mod moving_in;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use tempfile::TempDir;
use turngate_tests::process::binary;
use turngate_tests::telegram::Method;
use turngate_tests::{
    ALICE, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Room, Server, discord,
};

/// An empty home folder, and the servers that its owner has accounts on.
struct Home {
    folder: TempDir,
    model: FakeModel,
    telegram: FakeTelegram,
    discord: FakeDiscord,
}

struct Ran {
    code: Option<i32>,
    said: String,
}

/// Killed on drop.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Home {
    fn new() -> Self {
        let (telegram, discord) = (FakeTelegram::start(), FakeDiscord::start());
        Self {
            folder: tempfile::tempdir().expect("a temporary folder"),
            model: FakeModel::echo(),
            telegram,
            discord,
        }
    }

    /// In the folder where the gateway looks by itself.
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(".config/turngate").join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect("a written file")
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path("")).expect("a folder");
        fs::write(self.path(name), text).expect("a file");
    }

    fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.folder.path()).current_dir(self.folder.path());
        command.env("PATH", std::env::var_os("PATH").expect("a PATH")).stdin(Stdio::null());
        command
    }

    /// What keeps `init` in this folder and on loopback, even as root.
    fn confined(&self, base_url: &str) -> Vec<String> {
        vec![
            "init".into(),
            format!("--config={}", self.path("config.yaml").display()),
            format!("--base-url={base_url}"),
            format!("--telegram-api-url={}", self.telegram.url()),
            format!("--discord-api-url={}", self.discord.url()),
        ]
    }

    fn base_url(&self) -> String {
        self.model.config()["base_url"].as_str().expect("an address").into()
    }

    fn init_at(&self, base_url: &str, model: &str) -> Command {
        let mut command = self.program(binary());
        command.args(self.confined(base_url)).arg(format!("--model={model}"));
        command.env("MODEL_API_KEY", FakeModel::KEY).env("TELEGRAM_BOT_TOKEN", FakeTelegram::TOKEN);
        command.arg(format!("--telegram-users={}", ALICE.0));
        command
    }

    /// Works as it is, for Alice on Telegram.
    fn init(&self) -> Command {
        self.init_at(&self.base_url(), FakeModel::NAME)
    }

    /// Plain `turngate`, with no flag and no variable.
    fn start(&self) -> Running {
        Running(self.program(binary()).stderr(Stdio::null()).spawn().expect("a started process"))
    }
}

fn run(command: &mut Command) -> Ran {
    let output = command.output().expect("a finished process");
    let said = String::from_utf8([output.stdout, output.stderr].concat()).expect("UTF-8 output");
    for secret in [FakeModel::KEY, FakeTelegram::TOKEN, discord::TOKEN, "\x1b"] {
        assert!(!said.contains(secret), "{said}");
    }
    Ran { code: output.status.code(), said }
}

impl Ran {
    #[track_caller]
    fn ended(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.said);
        for part in parts {
            assert!(self.said.contains(part), "no {part:?} in:\n{}", self.said);
        }
    }
}

#[tokio::test]
async fn after_init_plain_turngate_answers_on_both_platforms() {
    let home = Home::new();
    let token = home.folder.path().join("token");
    fs::write(&token, format!("\u{feff} \"{}\"\r\n", discord::TOKEN)).unwrap();
    let mut init = home.init();
    init.arg("--discord-token-file").arg(token).arg(format!("--discord-users=1, {}", ALICE.0));
    let link = format!("authorize?client_id={}&", discord::BOT);
    run(&mut init).ended(0, &["@fake_bot", &link, "turngate doctor "]);

    let mode = |name| fs::metadata(home.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("config.yaml"), mode("secrets.env")), (0o644, 0o600));
    assert_eq!(fs::read_dir(home.path("")).unwrap().count(), 2);
    for secret in [FakeModel::KEY, FakeTelegram::TOKEN, discord::TOKEN] {
        assert!(!home.read("config.yaml").contains(secret));
    }
    assert_eq!(home.telegram.called(Method::GetUpdates, 0).await.len(), 0);

    let _gateway = home.start();
    home.discord.connected(1).await;
    assert_eq!(home.telegram.ask(ALICE, Room::Direct(ALICE), "one").await, "heard one");
    assert_eq!(home.discord.ask(ALICE, Room::Direct(ALICE), "two").await, "heard two");
}

#[tokio::test]
async fn a_failed_check_names_its_cause_and_writes_nothing() {
    let home = Home::new();
    let fails = |command: &mut Command, cause| {
        run(command).ended(1, &[cause]);
        assert!(!home.path("").exists());
    };
    fails(home.init().env("MODEL_API_KEY", "sk-wrong"), "check model.api_key");
    fails(home.init().env("TELEGRAM_BOT_TOKEN", "1:wrong"), "Telegram refused the token");
    fails(home.init().env("TELEGRAM_BOT_TOKEN", "1:a/b").arg("--no-check"), "no bot token has");
    fails(home.init().env("DISCORD_BOT_TOKEN", "wrong"), "Discord refused the token");
    fails(home.init().env_remove("TELEGRAM_BOT_TOKEN"), "set TELEGRAM_BOT_TOKEN");
    fails(home.init().arg("--discord-users=1"), "set DISCORD_BOT_TOKEN");
    fails(home.init().arg("--api-key-file=missing"), "cannot read missing");
    fails(&mut home.init_at("ftp://127.0.0.1", "m"), "not an HTTP address");
    home.telegram.set_webhook("https://bots.example.com/hook");
    fails(&mut home.init(), "a webhook at bots.example.com");
}

#[tokio::test]
async fn nothing_is_replaced_without_force_and_other_secrets_stay() {
    let (home, secrets) = (Home::new(), "# mine\nWIKI_TOKEN='a b'\nMODEL_API_KEY=older");
    home.write("secrets.env", secrets);
    run(&mut home.init()).ended(1, &["another MODEL_API_KEY", "--force"]);
    assert!(!home.path("config.yaml").exists());
    home.write("config.yaml", "# by hand\n");
    run(&mut home.init()).ended(1, &["config.yaml exists already", "--force"]);
    assert_eq!([home.read("config.yaml"), home.read("secrets.env")], ["# by hand\n", secrets]);

    run(home.init().arg("--force")).ended(0, &[]);
    assert_eq!(home.read("config.yaml.old"), "# by hand\n");
    let (key, token) = (FakeModel::KEY, FakeTelegram::TOKEN);
    assert_eq!(
        home.read("secrets.env"),
        format!("# mine\nWIKI_TOKEN='a b'\nMODEL_API_KEY={key}\nTELEGRAM_BOT_TOKEN={token}\n")
    );

    let second = home.read("config.yaml");
    run(home.init().arg("--force")).ended(0, &["config.yaml.old.old"]);
    assert_eq!(home.read("config.yaml.old"), "# by hand\n");
    assert_eq!(home.read("config.yaml.old.old"), second);
}

#[tokio::test]
async fn the_old_data_dir_stays_as_it_was_written_unless_another_is_given() {
    let home = Home::new();
    let again = |flags: &[&str]| run(home.init().args(["--force", "--no-check"]).args(flags));
    for written in ["/srv/bot", "data", "~/bot", "${HOME}/$${x}"] {
        home.write("config.yaml", &format!("data_dir: {written}\nmodle: {{}}"));
        again(&[]).ended(0, &[]);
        assert!(home.read("config.yaml").contains(&format!("\ndata_dir: \"{written}\"\n")));
    }
    again(&["--data-dir=/srv/new"]).ended(0, &[]);
    assert!(home.read("config.yaml").contains("\ndata_dir: \"/srv/new\"\n"));
    home.write("config.yaml", "data_dir: /srv/bot\nmodel: [");
    again(&[]).ended(0, &["add --data-dir"]);
}

#[tokio::test]
async fn links_are_written_through_and_files_keep_their_owner() {
    let home = Home::new();
    home.write("../kept", "MINE=1\n");
    if rustix::process::geteuid().is_root() {
        chown(home.path("../kept"), Some(4242), Some(4243)).unwrap();
    }
    let owner = || fs::metadata(home.path("../kept")).map(|it| (it.uid(), it.gid())).unwrap();
    let before = owner();
    symlink("../kept", home.path("secrets.env")).unwrap();
    symlink("../yet-to-come", home.path("config.yaml")).unwrap();
    run(home.init().arg("--force")).ended(0, &[]);
    assert!(home.path("secrets.env").is_symlink() && home.path("config.yaml").is_symlink());
    assert!(home.read("../kept").starts_with("MINE=1\nMODEL_API_KEY="));
    assert!(home.read("../yet-to-come").contains("\nmodel:"));
    assert_eq!(owner(), before);
}

#[tokio::test]
async fn a_name_stays_text_whatever_it_holds() {
    for name in ["1.10", "a: b # c", "${HOME} $${x}", "it's \"x\" \\n\nlog: 1", "[ü]"] {
        let home = Home::new();
        run(home.init_at(&home.base_url(), name).arg("--no-check")).ended(0, &[]);
        assert_eq!((home.model.requests.count(), home.telegram.calls().count()), (0, 0));
        let _gateway = home.start();
        home.telegram.say(ALICE, Room::Direct(ALICE), "hi");
        assert_eq!(home.model.requests.nth(0).await.body["model"], name);
    }
}

#[tokio::test]
async fn a_password_in_an_address_is_kept_with_the_secrets() {
    let home = Home::new();
    run(home.init_at("http://me:hunter2$x@127.0.0.1:1/v1", "m").arg("--no-check")).ended(0, &[]);
    assert!(!home.read("config.yaml").contains("hunter2"));
    assert!(home.read("secrets.env").contains("'http://me:hunter2$x@127.0.0.1:1/v1'"));
}

#[tokio::test]
async fn a_bare_ollama_address_gains_its_v1_and_gives_its_small_window() {
    let reply = json!({ "choices": [{ "message": { "content": "OK" }, "finish_reason": "stop" }] });
    let loaded = json!({ "models": [{ "name": "small:latest", "context_length": 4096 }] });
    let ollama = Server::start(
        Router::new()
            .route("/v1/chat/completions", post(async move || Json(reply)))
            .route("/api/ps", get(async move || Json(loaded))),
    );
    let home = Home::new();
    let mut init = home.init_at(&format!("127.0.0.1:{}", ollama.port()), "small");
    run(&mut init).ended(0, &["4096 tokens", "OLLAMA_CONTEXT_LENGTH"]);
    let written = home.read("config.yaml");
    assert!(written.contains(&format!("base_url: \"{}/v1\"", ollama.url())), "{written}");
    assert!(written.contains("\n  context_tokens: 4096"), "{written}");
}

#[tokio::test]
async fn a_window_of_a_million_tokens_does_not_become_the_size_of_each_request() {
    let home = Home::new();
    home.model.list(json!({ "id": FakeModel::NAME, "context_length": 1_000_000 }));
    run(&mut home.init()).ended(0, &[]);
    let written = home.read("config.yaml");
    assert!(written.contains("context_tokens: 128000  # its window is 1000000"), "{written}");
}
