//! The systemd that runs the service, reached through `systemctl`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

use super::unit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manager {
    System,
    User,
}

impl Manager {
    /// Fails, before anything is changed, if this manager cannot be told what to do.
    pub(super) fn ensure_reachable(self) -> Result<()> {
        ensure!(
            self == Self::User || rustix::process::geteuid().is_root(),
            "the system's service needs root. Run this with sudo, or add --user for one of your own"
        );
        let fix = match self {
            Self::System => {
                "systemd does not run here. Have another supervisor start `turngate run`, \
                 or add --print to see the unit"
            }
            Self::User => {
                "your own systemd does not answer. Log in directly, not through su or sudo, \
                 or leave out --user"
            }
        };
        self.systemctl(&["show", "--property=Version"]).map_err(|cause| anyhow!("{fix}\n{cause:#}"))
    }

    pub(super) fn config_folder(self) -> Result<PathBuf> {
        Ok(match self {
            Self::System => "/etc".into(),
            Self::User => Xdg::new().context("--user needs a home folder; set HOME")?.config_dir(),
        })
    }

    /// The flag that selects this manager, for commands that are shown to the operator.
    pub(super) fn flag(self) -> &'static str {
        if self == Self::User { "--user " } else { "" }
    }

    pub(super) fn systemctl(self, args: &[&str]) -> Result<()> {
        execute(self.command("systemctl").args(args)).map(drop)
    }

    /// Returns once the gateway is ready. Otherwise the error quotes its log.
    pub(super) fn restart(self) -> Result<()> {
        let since = format!("--since=@{:.6}", jiff::Timestamp::now().as_duration().as_secs_f64());
        let Err(error) = self.systemctl(&["restart", unit::NAME]) else { return Ok(()) };
        let query = ["--unit", unit::NAME, &since, "--lines=12", "--output=cat", "--quiet"];
        let cause = match execute(self.command("journalctl").args(query)) {
            Ok(log) if !log.is_empty() => log,
            _ => error.to_string(),
        };
        bail!(
            "the service is installed, but did not start:\n{cause}\n\
             Fix that, and run this command again"
        )
    }

    fn command(self, program: &str) -> Command {
        let mut command = Command::new(program);
        if self == Self::User {
            command.arg("--user");
        }
        command
    }
}

/// Returns what the command printed. A failure quotes its stderr.
pub(super) fn execute(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    ensure!(output.status.success(), "{program} says: {}", text(&output.stderr));
    Ok(text(&output.stdout))
}
