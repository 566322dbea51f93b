//! The user that the system's service runs as, and what it can reach.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::manager::execute;
use super::unit::{self, ServiceSpec};
use crate::support::output;

const USER: &str = "turngate";
const SYSUSERS: &str = include_str!("../../../../../deploy/turngate.sysusers");

/// Creates the user and its data folder. What exists keeps its owner, and may earn a warning.
pub(super) fn prepare(service: &ServiceSpec) -> Result<()> {
    execute(Command::new("systemd-sysusers").arg("--inline").args(SYSUSERS.lines()))
        .context("cannot create the user turngate")?;
    if let Some(folder) = &service.data_dir
        && !folder.exists()
    {
        execute(Command::new("install").args(["-d", "-m700", "-o", USER, "-g", USER]).arg(folder))
            .context("cannot create data_dir")?;
    }
    for folder in service.writable().filter(|folder| is_denied("-w", folder)) {
        output::note(&format!(
            "warning: the user {USER} may not write to {}. To let it, run there: \
             sudo setfacl -R -m u:{USER}:rwX,d:u:{USER}:rwX,d:u:$USER:rwX .",
            folder.display()
        ));
    }
    for folder in service.skills.iter().filter(|it| it.exists() && is_denied("-r", it)) {
        output::note(&format!(
            "warning: the user {USER} may not read the skills in {}. To let it, run there: \
             sudo setfacl -R -m u:{USER}:rX,d:u:{USER}:rX .",
            folder.display()
        ));
    }
    // The gateway would not start, so one that runs is left running.
    if let Some(file) = service.mcp_files.iter().find(|it| it.exists() && is_file_denied(it)) {
        bail!(
            "the user {USER} may not read {0}, which mcp_files names. To let it: \
             sudo setfacl -m u:{USER}:r {0}",
            file.display()
        );
    }
    if is_denied("-r", &service.config) {
        output::note(&format!(
            "warning: the user {USER} may not read {}. Give the file and its folder to the \
             group {USER} with chgrp, and open them with chmod g+rX",
            service.config.display()
        ));
    }
    Ok(())
}

fn is_denied(permission: &str, path: &Path) -> bool {
    let mut test = test_as_user(permission);
    // A hidden folder is mounted into the sandbox, so those above it are not in the way.
    match path.ancestors().find(|it| it.is_dir()).filter(|it| unit::is_hidden(it)) {
        Some(folder) => test
            .current_dir(folder)
            .arg(Path::new(".").join(path.strip_prefix(folder).unwrap_or(path))),
        None => test.arg(path),
    };
    says_no(&mut test)
}

/// A hidden file is mounted alone, so only its own permissions count.
fn is_file_denied(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) if unit::is_hidden(path) => {
            says_no(test_as_user("-r").stdin(file).arg("/dev/stdin"))
        }
        _ => is_denied("-r", path),
    }
}

/// `test` is asked as the user, so that groups and ACLs count.
fn test_as_user(permission: &str) -> Command {
    let mut test = Command::new("setpriv");
    test.args(["--reuid", USER, "--regid", USER, "--init-groups", "test", permission]);
    test
}

fn says_no(test: &mut Command) -> bool {
    test.output().is_ok_and(|output| output.status.code() == Some(1))
}
