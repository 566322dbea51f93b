//! `turngate confine`, which only turngate runs: confines itself, and then becomes the server. Doing
//! that between `fork` and `exec` would take unsafe code.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use landlock::ABI;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::grants::Grants;
use super::{Sandbox, home, needed, seccomp};
use crate::child;
use crate::environment::{self, Variables};
use crate::reason::Reason;
use crate::server_file::make_folder;

pub const COMMAND: &str = "confine";
/// This still names the running program after an upgrade has replaced its file.
const OWN_PROGRAM: &str = "/proc/self/exe";
/// The variable that holds the [`Sandbox`], and whether the server has a `cwd`, as JSON.
const PLAN: &str = "TURNGATE_SANDBOX";
/// The server's variables pass under this prefix. `LD_PRELOAD`, for one, would otherwise load what
/// the server has written into a process that is not confined yet.
const PREFIX: &str = "SERVER_";
/// A helper that gives up exits with this, after one line: the mark, the cause, a tab and the fix.
const REFUSED: u8 = 125;
const MARK: &str = "not started: ";
pub(super) const ALLOW_CALLS: &str = "under systemd or in a container, allow the system calls \
    landlock_create_ruleset, landlock_add_rule, landlock_restrict_self and seccomp, as the unit \
    from `turngate service install` does; or remove `sandbox`";

/// Runs `program` in `sandbox`, with `env` and the arguments that the caller adds.
pub(crate) fn command(
    sandbox: &Sandbox,
    program: &OsStr,
    env: &Variables,
    has_cwd: bool,
) -> Result<Command, Reason> {
    let plan = serde_json::to_string(&(sandbox, has_cwd)).map_err(|error| {
        Reason::new(format!("its sandbox is unusable: {error}"), "rename that path")
    })?;
    let prefixed =
        |name: &OsString| [PREFIX.as_ref(), name.as_os_str()].into_iter().collect::<OsString>();
    let mut command = Command::new(OWN_PROGRAM);
    command.arg0("turngate").arg(COMMAND).arg(program).env_clear().env(PLAN, plan);
    command.envs(env.iter().map(|(name, value)| (prefixed(name), value)));
    Ok(command)
}

/// Why the helper gave up, if that is how the process ended.
pub(crate) fn refusal(status: ExitStatus, stderr: &str) -> Option<Reason> {
    let line = stderr.strip_prefix(MARK).filter(|_| status.code() == Some(REFUSED.into()))?;
    Some(line.split_once('\t').map_or_else(|| line.into(), |(cause, fix)| Reason::new(cause, fix)))
}

/// `words` are the server's program and arguments. Returns only if the server was not started.
pub fn run(words: impl Iterator<Item = OsString>) -> ExitCode {
    let Err(Reason { cause, fix }) = become_server(words);
    _ = writeln!(io::stderr(), "{MARK}{cause}\t{}", fix.unwrap_or_default());
    REFUSED.into()
}

fn become_server(mut words: impl Iterator<Item = OsString>) -> Result<Infallible, Reason> {
    let plan = std::env::var(PLAN).ok().and_then(|plan| serde_json::from_str(&plan).ok());
    let ((sandbox, has_cwd), command): ((Sandbox, bool), _) =
        plan.zip(words.next()).ok_or_else(|| {
            Reason::new(
                "this command is for turngate itself",
                "write `sandbox` in the server's entry",
            )
        })?;
    let mut env: Variables = std::env::vars_os()
        .filter_map(|(name, value)| {
            Some((
                OsStr::from_bytes(name.as_bytes().strip_prefix(PREFIX.as_bytes())?).into(),
                value,
            ))
        })
        .collect();
    let shown = command.to_string_lossy();
    let program = environment::find_program(&command, &env, Path::new(""))
        .or_else(|| shown.contains('/').then(|| command.clone().into()))
        .and_then(|program| std::path::absolute(program).ok())
        .ok_or_else(|| child::explain(&io::ErrorKind::NotFound.into(), &shown, &env, None))?;

    let home = home::make(&sandbox)?;
    home::set_variables(&mut env, &sandbox, &home);
    let needed = needed::paths(&program, &env);
    confine(&Grants::of(&sandbox, &home, &needed)?, sandbox.network, super::landlock::NEWEST)?;

    // Only now, since the server may have left a link there. A server that needs it says so itself.
    _ = make_folder(&home.join(home::TEMPORARY));
    let mut server = Command::new(&program);
    server.args(words).env_clear().envs(&env);
    if !has_cwd {
        server.current_dir(&home);
    }
    let error = server.exec();
    Err(match error.kind() {
        io::ErrorKind::PermissionDenied => Reason::new(
            format!("`{shown}`, or the interpreter that it names, may not be run in its sandbox"),
            "make it executable, and add the folder that it is installed in to sandbox.read",
        ),
        _ => child::explain(&error, &program.to_string_lossy(), &env, None),
    })
}

/// Confines the calling thread, with at most the `wanted` version of Landlock.
pub(super) fn confine(grants: &Grants, network: bool, wanted: ABI) -> Result<(), Reason> {
    let landlock = super::landlock::restrict(grants, wanted)?;
    if let Some(socket) = grants.socket.as_ref().filter(|_| landlock < seccomp::SOCKET_PATHS) {
        return Err(Reason::new(
            format!(
                "sandbox.write has the socket {}, and this kernel can only close all sockets or none",
                socket.display()
            ),
            "use Linux 7.1 or later, reach that service over TCP, or remove `sandbox`",
        ));
    }
    seccomp::restrict(network, landlock).map_err(|error| {
        Reason::new(format!("its sandbox cannot filter system calls: {error}"), ALLOW_CALLS)
    })?;
    drop_capabilities().map_err(|error| {
        Reason::new(
            format!("its sandbox cannot give up root's capabilities: {error}"),
            "allow the system call capset, or run turngate as another user",
        )
    })
}

/// Root's capabilities lead around Landlock, as to another process's environment. The one that is
/// kept only lets root use granted files that others own. `no_new_privs` keeps the rest from returning.
fn drop_capabilities() -> io::Result<()> {
    let held = capabilities(None)?;
    let kept = held.permitted & CapabilitySet::DAC_OVERRIDE;
    if held.permitted != kept {
        let inheritable = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?;
    }
    Ok(())
}
