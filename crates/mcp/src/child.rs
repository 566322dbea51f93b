//! A server's process, and all that it starts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Weak};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{self, Command};
use tokio::task::JoinSet;
use tokio::time::timeout;
use turngate_gateway::util::text::with_causes;

use crate::decoder::Decoder;
use crate::pipes::Pipes;
use crate::reason::Reason;
use crate::sandbox::{Sandbox, helper};
use crate::server_log::{self, Tail};
use crate::signals::Signals;
use crate::stdin::Stdin;
use crate::{environment, stdout};

/// How long a server gets to leave after its input closes, after SIGTERM, and after SIGKILL.
const AFTER_EOF: Duration = Duration::from_millis(400);
const AFTER_TERM: Duration = Duration::from_millis(700);
const AFTER_KILL: Duration = Duration::from_millis(400);

/// The script of the warden: a shell that leads the server's process group and reads a pipe that
/// only we hold. However we end, `kill -9` included, the pipe closes and the warden ends the group.
/// Until we reap it, it also keeps the group's id from passing to another process.
const WARDEN: &str = "trap '' HUP INT TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

pub(crate) struct Child {
    warden: process::Child,
    server: process::Child,
    /// The transport owns the pipe, so that closing the transport closes it.
    pub(crate) stdin: Weak<Stdin>,
    stderr: JoinSet<()>,
    tail: Tail,
}

impl Child {
    pub(crate) fn spawn(
        program: &str,
        args: &[String],
        env: &BTreeMap<String, String>,
        cwd: Option<&Path>,
        sandbox: Option<&Sandbox>,
        decoder: &Decoder,
        signals: &Arc<Signals>,
    ) -> Result<(Self, Pipes), Reason> {
        let env = environment::for_child(std::env::vars_os(), env);
        let file = environment::with_home(program, &env);
        let mut command = if let Some(sandbox) = sandbox {
            Command::from(helper::command(sandbox, &file, &env, cwd.is_some())?)
        } else {
            let mut command = Command::new(file);
            command.env_clear().envs(&env);
            command
        };
        command.args(args.iter().map(|arg| environment::with_home(arg, &env)));
        let mut warden = spawn_warden()
            .map_err(|error| format!("cannot start /bin/sh: {}", with_causes(&error)))?;
        let group = pid(&warden).ok_or("/bin/sh ended at once")?;
        command.process_group(group.as_raw_pid());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(cwd) = cwd {
            command.current_dir(cwd);
        }
        let mut server = match command.spawn() {
            Ok(server) => server,
            Err(error) => {
                let _ = warden.start_kill();
                return Err(explain(&error, program, &env, cwd));
            }
        };
        let (Some(input), Some(replies), Some(errors)) =
            (server.stdin.take(), server.stdout.take(), server.stderr.take())
        else {
            return Err(format!("`{program}` started without its pipes").into());
        };
        let input = Stdin::of(input).map_err(|error| explain(&error, program, &env, cwd))?;
        let input = Arc::new(input);
        let stdin = Arc::downgrade(&input);
        let mut child =
            Self { warden, server, stdin, stderr: JoinSet::new(), tail: Tail::default() };
        child.stderr.spawn(server_log::drain(errors, decoder.log.clone(), child.tail.clone()));
        let messages = stdout::messages(replies, decoder.clone(), signals.clone());
        Ok((child, Pipes { stdin: Some(input), messages }))
    }

    pub(crate) async fn exited(&mut self) {
        let _ = self.server.wait().await;
    }

    /// Waits for the server, and for those of its descendants that share its stderr.
    pub(crate) async fn gone(&mut self) {
        self.exited().await;
        self.stderr.join_next().await;
    }

    pub(crate) fn status(&mut self) -> Option<ExitStatus> {
        self.server.try_wait().ok().flatten()
    }

    /// Why its sandbox did not let it start, if so.
    pub(crate) fn refusal(&mut self) -> Option<Reason> {
        helper::refusal(self.status()?, &self.last_lines())
    }

    pub(crate) fn last_lines(&self) -> String {
        self.tail.text()
    }

    /// Ends the whole group and reaps our part of it. The server's input must be closing already.
    pub(crate) async fn stop(&mut self) {
        let _ = timeout(AFTER_EOF, self.exited()).await;
        self.signal(Signal::TERM);
        let _ = timeout(AFTER_TERM, self.gone()).await;
        self.signal(Signal::KILL);
        // In case it has left the group.
        let _ = self.server.start_kill();
        let _ = timeout(AFTER_KILL, async {
            let _ = self.warden.wait().await;
            self.gone().await;
        })
        .await;
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = pid(&self.warden) {
            let _ = kill_process_group(group, signal);
        }
    }
}

fn spawn_warden() -> io::Result<process::Child> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", WARDEN, "turngate-warden"]).env_clear().process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// `None` once the process has been reaped.
fn pid(process: &process::Child) -> Option<Pid> {
    Pid::from_raw(process.id()?.try_into().ok()?)
}

pub(crate) fn explain(
    error: &io::Error,
    program: &str,
    env: &BTreeMap<OsString, OsString>,
    cwd: Option<&Path>,
) -> Reason {
    if let Some(cwd) = cwd.filter(|cwd| !cwd.is_dir()) {
        let cause = format!("its cwd, {}, is not a folder", cwd.display());
        return Reason::new(cause, "create it or correct it");
    }
    match error.kind() {
        io::ErrorKind::NotFound if program.contains(' ') => Reason::new(
            "its command was not found",
            "give the program alone, and put the rest in args",
        ),
        io::ErrorKind::NotFound if program.contains('/') => {
            format!("`{program}`, or the interpreter that it names, does not exist").into()
        }
        io::ErrorKind::NotFound => {
            let path = env.get(&OsString::from("PATH")).cloned().unwrap_or_default();
            let fix = format!(
                "install it, give its full path, or set PATH in its env. The PATH searched was {}",
                path.display()
            );
            Reason::new(format!("the command `{program}` was not found"), fix)
        }
        io::ErrorKind::PermissionDenied => Reason::new(
            format!("`{program}` may not be run"),
            "make it executable for the user that runs turngate",
        ),
        _ => format!("`{program}` cannot be started: {}", with_causes(error)).into(),
    }
}
