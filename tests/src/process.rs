//! The real binary, in a folder of its own.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::Value;
use tempfile::TempDir;

use crate::log::{Log, PATIENCE};

/// Names another binary to run, such as an installed one.
pub const BINARY_VARIABLE: &str = "TURNGATE_BIN";
const CONFIG_FILE: &str = "config.yaml";

/// `turngate run`. It is killed on drop, and a failing test prints its log.
pub struct Turngate {
    /// The lines of its stderr, over all restarts.
    pub log: Log<String>,
    folder: TempDir,
    env: Vec<(String, String)>,
    child: Child,
    reader: Option<JoinHandle<()>>,
}

impl Turngate {
    /// `config` is the whole file, but for `data_dir`. Previews are off unless it says otherwise.
    pub fn start(config: Value) -> Self {
        Self::with_env(config, &[])
    }

    pub fn with_env(config: Value, env: &[(&str, &str)]) -> Self {
        Self::with_files(config, env, &[])
    }

    /// Each file is written beside the configuration first.
    pub fn with_files(mut config: Value, env: &[(&str, &str)], files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).expect("a file");
        }
        config["data_dir"] = folder.path().join("data").to_string_lossy().into();
        if config["turn"]["stream"].is_null() {
            config["turn"]["stream"] = false.into();
        }
        // JSON is YAML too.
        std::fs::write(folder.path().join(CONFIG_FILE), format!("{config:#}")).expect("a file");
        Self::in_folder(folder, env)
    }

    /// Runs a file of `deploy/examples` as it is. Its data folder is the default one.
    pub fn example(name: &str, env: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("deploy/examples");
        std::fs::copy(examples.join(name), folder.path().join(CONFIG_FILE)).expect("the example");
        std::os::unix::fs::symlink(examples.join("skills"), folder.path().join("skills"))
            .expect("a link");
        Self::in_folder(folder, env)
    }

    fn in_folder(folder: TempDir, env: &[(&str, &str)]) -> Self {
        let env: Vec<_> = env.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let log = Log::default();
        let (child, reader) = run(command(folder.path(), &env, "run"), log.clone());
        Self { log, folder, env, child, reader: Some(reader) }
    }

    /// Holds `config.yaml` and `data/`, and is the process's home.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Another `turngate` command with the same configuration and environment, yet to be run.
    pub fn command(&self, line: &str) -> Command {
        command(self.folder(), &self.env, line)
    }

    /// Runs a command, such as `episode show`, to its end.
    pub async fn output(&self, line: &str) -> Output {
        tokio::process::Command::from(self.command(line)).output().await.expect("a process")
    }

    /// What a command printed before it succeeded.
    pub async fn shown(&self, line: &str) -> String {
        let output = self.output(line).await;
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).expect("text")
    }

    /// The same with `--json`.
    pub async fn data(&self, line: &str) -> Value {
        serde_json::from_str(&self.shown(&format!("{line} --json")).await).expect("JSON")
    }

    /// All that a command printed before it exited with 1.
    pub async fn refusal(&self, line: &str) -> String {
        let output = self.output(line).await;
        assert_eq!(output.status.code(), Some(1), "{line}: {output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).expect("text")
    }

    pub fn config(&self) -> Value {
        let file = std::fs::read(self.folder().join(CONFIG_FILE)).expect("a file");
        serde_json::from_slice(&file).expect("JSON")
    }

    pub fn write_config(&self, config: &Value) {
        std::fs::write(self.folder().join(CONFIG_FILE), format!("{config:#}")).expect("a file");
    }

    pub fn edit_config(&self, edit: impl FnOnce(&mut Value)) {
        let mut config = self.config();
        edit(&mut config);
        self.write_config(&config);
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits for a log line that holds all of `words`.
    pub async fn logged(&self, words: &[&str]) -> String {
        let what = format!("a log line with {words:?}");
        self.log.find(&what, |line| words.iter().all(|word| line.contains(word))).await
    }

    /// Changes a limit of the running process, and of the children that it starts from now on.
    pub fn limit(&self, resource: Resource, soft: u64, hard: u64) {
        let limit = Rlimit { current: Some(soft), maximum: Some(hard) };
        prlimit(Some(Pid::from_child(&self.child)), resource, limit).expect("a changed limit");
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("the process's state").is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once it has been reaped, its id may be someone else's.
        assert!(self.is_running(), "turngate has already exited");
        kill_process(Pid::from_child(&self.child), signal).expect("a delivered signal");
    }

    /// Waits until the process has ended and all of its log has been read.
    pub async fn exited(&mut self) -> ExitStatus {
        let began = Instant::now();
        while self.is_running() || self.reader.as_ref().is_some_and(|it| !it.is_finished()) {
            assert!(began.elapsed() < PATIENCE, "turngate did not exit");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.reader = None;
        self.child.wait().expect("an exit status")
    }

    /// Ends it as systemd would.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    /// Ends it with `signal`, and starts it again on the same folder.
    pub async fn restart(&mut self, signal: Signal) {
        self.signal(signal);
        self.exited().await;
        self.start_again();
    }

    pub fn start_again(&mut self) {
        self.start_as(self.command("run"));
    }

    /// From a shell that has first run `script`.
    pub fn start_again_after(&mut self, script: &str) {
        let (run, mut shell) = (self.command("run"), Command::new("/bin/sh"));
        shell.args(["-c", &format!(r#"{script} && exec "$0" "$@""#)]);
        shell.arg(run.get_program()).args(run.get_args()).current_dir(self.folder());
        shell.env_clear().envs(run.get_envs().filter_map(|(key, value)| Some((key, value?))));
        shell.stdin(Stdio::null());
        self.start_as(shell);
    }

    fn start_as(&mut self, command: Command) {
        assert!(!self.is_running(), "turngate is still running");
        let (child, reader) = run(command, self.log.clone());
        (self.child, self.reader) = (child, Some(reader));
    }
}

impl Drop for Turngate {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("turngate's log:\n{}", self.log.all().join("\n"));
        }
    }
}

pub fn binary() -> PathBuf {
    std::env::var_os(BINARY_VARIABLE).map_or_else(|| built("turngate"), PathBuf::from)
}

/// A program that Cargo built beside the running test.
pub fn built(name: &str) -> PathBuf {
    let test = std::env::current_exe().expect("the test's own path");
    let mut places = test.ancestors().skip(1).map(|folder| folder.join(name));
    places.find(|path| path.is_file()).expect(
        "a binary is missing beside the tests: run `cargo build` first, \
         or plain `cargo test` at the workspace root",
    )
}

/// An orphan that has ended is for init to reap, and does not count.
pub fn is_alive(pid: u32) -> bool {
    state(pid).is_some_and(|state| state != 'Z')
}

/// As `ps` shows it. None once the process has been reaped.
pub fn state(pid: u32) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

/// Whether a command's output has `part`, whatever the width of its columns.
pub fn has(output: &str, part: &str) -> bool {
    output.split_whitespace().collect::<Vec<_>>().join(" ").contains(part)
}

fn command(folder: &Path, env: &[(String, String)], line: &str) -> Command {
    let mut command = Command::new(binary());
    command.args(line.split(' ')).arg("--config").arg(folder.join(CONFIG_FILE)).current_dir(folder);
    command
        .env_clear()
        .env("HOME", folder)
        .env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.envs(env.iter().cloned()).stdin(Stdio::null());
    command
}

fn run(mut command: Command, log: Log<String>) -> (Child, JoinHandle<()>) {
    let mut child = command.stderr(Stdio::piped()).spawn().expect("a started process");
    let stderr = BufReader::new(child.stderr.take().expect("a piped stderr"));
    let reader = std::thread::spawn(move || {
        for line in stderr.split(b'\n').map_while(Result::ok) {
            log.push(String::from_utf8_lossy(&line).into_owned());
        }
    });
    (child, reader)
}
