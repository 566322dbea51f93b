//! `turngate service`, completions and the man page.
//!
//! `PATH` leads only to stand-ins for systemd's commands, so no real service is touched.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use turngate_tests::process::binary;

const UNIT: &str = ".config/systemd/user/turngate.service";
const CONFIG: &str = ".config/turngate/config.yaml";
const INSTALL: &[&str] = &["service", "install", "--user"];
const UNINSTALL: &[&str] = &["service", "uninstall", "--user"];

/// A home folder with a configuration, and a `systemctl` that notes what it is told.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().expect("a temporary folder"));
        home.write(CONFIG, "model: { name: '${UNSET}' }\n");
        home.script("systemctl", r#"echo "$*" >>"$HOME/told""#);
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().expect("a real path").join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect("a file")
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().expect("a parent")).expect("a folder");
        fs::write(self.path(name), text).expect("a written file");
    }

    fn script(&self, name: &str, body: &str) {
        let name = format!("bin/{name}");
        self.write(&name, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(&name), Permissions::from_mode(0o755)).expect("a mode");
    }

    /// What `systemctl` was told to change since the last look.
    fn told(&self) -> Vec<String> {
        let told = fs::read_to_string(self.path("told")).unwrap_or_default();
        self.write("told", "");
        told.lines().filter(|line| !line.contains("show")).map(String::from).collect()
    }

    /// Stdout on success, and stderr on failure.
    fn run(&self, args: &[&str]) -> Result<String, String> {
        let mut command = Command::new(binary());
        command.args(args).current_dir(self.path("")).env_clear();
        let ran = command
            .env("HOME", self.path(""))
            .env("PATH", self.path("bin"))
            .output()
            .expect("a finished process");
        let text = |bytes| String::from_utf8(bytes).expect("text");
        if ran.status.success() { Ok(text(ran.stdout)) } else { Err(text(ran.stderr)) }
    }

    #[track_caller]
    fn refuses(&self, args: &[&str], words: &str) {
        let error = self.run(args).expect_err("a refusal");
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_users_service_is_installed_started_and_removed_without_its_configuration() {
    let home = Home::new();
    for _ in 0..2 {
        home.run(INSTALL).unwrap();
        let steps = ["daemon-reload", "enable turngate.service", "restart turngate.service"];
        assert_eq!(home.told(), steps.map(|step| format!("--user {step}")));
    }
    let unit = home.read(UNIT);
    let (config, bin) = (home.path(CONFIG), home.path("bin"));
    for present in [
        &format!(" run --config {}\n", config.display()),
        &format!("EnvironmentFile=-{}\n", config.with_file_name("secrets.env").display()),
        &format!("Environment=\"PATH={}\"\n", bin.display()),
        "WantedBy=default.target\n",
        "WatchdogSec=",
    ] {
        assert!(unit.contains(present), "{present} is not in\n{unit}");
    }
    for absent in ["User=", "/var/lib", "Capability", "network-online"] {
        assert!(!unit.contains(absent), "{absent} is in\n{unit}");
    }

    home.run(UNINSTALL).unwrap();
    assert_eq!(home.told(), ["--user disable --now turngate.service", "--user daemon-reload"]);
    assert!(!home.path(UNIT).exists() && config.exists());
    home.run(UNINSTALL).unwrap();
    assert_eq!(home.told(), [""; 0]);
}

#[test]
fn a_unit_written_or_changed_by_hand_is_never_lost() {
    let home = Home::new();
    home.run(INSTALL).unwrap();
    let edited = home.read(UNIT).replace("RestartSec=2s", "RestartSec=9s");
    let own = [(INSTALL, edited.as_str(), ".bak"), (UNINSTALL, "[Service]\n", ".bak.bak")];
    for (command, text, backup) in own {
        home.write(UNIT, text);
        home.told();
        home.refuses(command, "--force");
        assert_eq!((home.read(UNIT).as_str(), home.told().len()), (text, 0));
        home.run(&[command, &["--force"]].concat()).unwrap();
        assert_eq!(home.read(&format!("{UNIT}{backup}")), text);
    }
    assert_eq!(home.read(&format!("{UNIT}.bak")), edited);
    // A masked unit.
    symlink("/dev/null", home.path(UNIT)).unwrap();
    home.refuses(INSTALL, "--force");
}

#[test]
fn an_install_that_cannot_work_names_the_fix_and_changes_nothing() {
    let home = Home::new();
    home.refuses(&[INSTALL, &["--config", "missing.yaml"]].concat(), "turngate init");
    for path in ["missing", CONFIG] {
        home.refuses(&[INSTALL, &["--allow-path", path]].concat(), "must be a folder");
    }
    home.write(CONFIG, "model: [");
    home.refuses(INSTALL, "config.yaml");
    assert_eq!(home.told(), [""; 0]);

    home.script("systemctl", "echo no bus >&2; exit 1");
    home.refuses(INSTALL, "Log in directly");
    let fix = if rustix::process::geteuid().is_root() { "--print" } else { "sudo" };
    home.refuses(&["service", "install"], fix);
    assert!(!home.path(UNIT).exists());
}

#[test]
fn a_service_that_does_not_start_has_its_log_quoted() {
    let home = Home::new();
    home.script("systemctl", r#"[ "$2" != restart ]"#);
    home.script("journalctl", "echo model.name: UNSET is not set");
    home.refuses(INSTALL, "did not start:\nmodel.name: UNSET is not set");
}

#[test]
fn a_printed_unit_has_absolute_paths_and_opens_the_data_folder() {
    let home = Home::new();
    home.write("bot/c.yaml", "data_dir: ../data\n");
    home.write("notes/today", "");
    let args = ["service", "install", "--print", "--config", "notes/../bot/c.yaml"];
    let unit = home.run(&[&args[..], &["--allow-path", "notes"]].concat()).unwrap();
    for present in [
        binary().canonicalize().unwrap().display().to_string(),
        format!(" reload --config {}\n", home.path("bot/c.yaml").display()),
        format!("Paths=-{}\n", home.path("data").display()),
        format!("Paths=-{}\n", home.path("notes").display()),
    ] {
        assert!(unit.contains(&present), "{present} is not in\n{unit}");
    }
    assert!(home.told().is_empty() && !home.path("data").exists());
}

#[test]
fn what_the_systems_service_would_read_otherwise_is_refused() {
    let home = Home::new();
    let system = ["service", "install", "--print", "--config", CONFIG];
    for (data_dir, secrets, fix) in [
        ("~/x", "", "write the full path"),
        ("${HOME}/x", "", "write the full path"),
        ("${HOME:-/srv}/x", "", "write the full path"),
        ("/srv/x", "export A=b", "remove that word"),
        ("/srv/x", "\u{feff}A=b", "without a BOM"),
    ] {
        home.write(CONFIG, &format!("data_dir: '{data_dir}'"));
        home.write(".config/turngate/secrets.env", secrets);
        home.refuses(&system, fix);
        home.run(INSTALL).unwrap();
    }
}

#[test]
fn completions_and_man_pages_cover_nested_commands() {
    let home = Home::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = home.run(&["completions", shell]).unwrap();
        assert!(script.contains("allow-path") && !script.contains("convert"), "{shell}");
    }
    home.run(&["man", "--into", "man1"]).unwrap();
    assert!(home.read("man1/turngate-service-install.1").contains(r"allow\-path"));
    let page = home.run(&["man"]).unwrap();
    assert!(page.contains(r"turngate\-service(1)") && page.contains("EXIT STATUS"), "{page}");
    assert_eq!(page, home.read("man1/turngate.1"));
}
