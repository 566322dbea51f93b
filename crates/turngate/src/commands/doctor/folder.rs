//! The data folder: whether the gateway's user could store its journal there.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Access, access, statvfs};
use rustix::process::geteuid;
use tokio::task::spawn_blocking;
use turngate_api::control::ConnectionState;

use super::DoctorContext;
use super::account::name_of;
use super::report::some_of;
use crate::support::finding::Finding;

const MIB: u64 = 1 << 20;
const MIN_FREE_BYTES: u64 = 100 * MIB;
const OTHER_FOLDER: &str = "set data_dir to a folder that the gateway's user can write to";

pub(super) async fn check(context: &DoctorContext<'_>) -> Vec<Finding> {
    let folder = context.config.data_dir.clone();
    let is_stopped = context.service.is_stopped();
    let mut findings = spawn_blocking(move || examine(&folder, is_stopped))
        .await
        .unwrap_or_else(|error| vec![Finding::fail(error.to_string(), "report this as a bug")]);
    if context.account.is_switched {
        let owner = name_of(geteuid().as_raw());
        findings.push(Finding::ok(format!("every check ran as its owner, {owner}, not as root")));
    } else if geteuid().is_root() && !context.config.servers.is_empty() {
        findings.push(Finding::ok("it has no other owner, so the MCP servers were tried as root"));
    }
    let journal = context.service.status().map(|status| &status.journal);
    if let Some(journal) = journal
        && matches!(journal.state, ConnectionState::Down)
    {
        let why = journal.cause.as_deref().unwrap_or_default();
        let text = format!("the service cannot store anything, and takes no messages: {why}");
        findings
            .push(Finding::fail(text, "make room on its disk; the service tries again by itself"));
    }
    findings
}

/// The folder of `attachments.save_to`.
pub(super) async fn attachments(folder: &Path) -> Vec<Finding> {
    const FIX: &str = "make it for the gateway's user; the system's service also needs \
                       `turngate service install --allow-path` for it";
    let owned = folder.to_owned();
    // The gateway makes what is missing of the path.
    let write = move || try_writing(owned.ancestors().find(|it| it.exists()).unwrap_or(&owned));
    let path = folder.display();
    vec![match spawn_blocking(write).await.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(()) => Finding::ok(format!("{path} is writable")),
        Err(error) => Finding::warn(format!("cannot write to {path}: {error}"), FIX),
    }]
}

fn examine(folder: &Path, is_stopped: bool) -> Vec<Finding> {
    let path = folder.display();
    let own_uid = geteuid().as_raw();
    let metadata = match folder.metadata() {
        Ok(metadata) if metadata.is_dir() => metadata,
        Ok(_) => return vec![Finding::fail(format!("{path} is not a folder"), OTHER_FOLDER)],
        Err(error) if error.kind() == ErrorKind::NotFound => return vec![missing_folder(folder)],
        Err(error) => {
            return vec![Finding::fail(format!("cannot open {path}: {error}"), OTHER_FOLDER)];
        }
    };
    if let Err(error) = try_writing(folder) {
        let fix = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "make room on its disk".into(),
            ErrorKind::PermissionDenied if metadata.uid() != own_uid => format!(
                "it belongs to {}: if the gateway runs as them, run this with sudo; otherwise \
                 {OTHER_FOLDER}",
                name_of(metadata.uid())
            ),
            _ => OTHER_FOLDER.into(),
        };
        return vec![Finding::fail(format!("cannot write to {path}: {error}"), fix)];
    }
    let free = statvfs(folder).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)).ok();
    let room = free.map(|free| format!(", with {} free", size(free))).unwrap_or_default();
    let mut findings = vec![Finding::ok(format!("{path} is writable{room}"))];
    let inaccessible = inaccessible_files(folder);
    if !inaccessible.is_empty() {
        let text = format!("its owner may not write to {}", some_of(inaccessible));
        let fix = format!(
            "run `sudo chown -R {0} {path} && sudo chmod -R u+rw {path}`",
            name_of(own_uid)
        );
        findings.push(Finding::fail(text, fix));
    } else if is_stopped {
        // A running gateway reports on its journal itself.
        findings.extend(journal(folder));
    }
    if free.is_some_and(|free| free < MIN_FREE_BYTES) {
        let text = "its disk is nearly full, and no message is taken in that cannot be stored";
        findings.push(Finding::warn(text, "make room, or set session.retention"));
    }
    if metadata.mode() & 0o022 != 0 {
        let text = "other users can write to it, and so replace the journal or the control socket";
        findings.push(Finding::warn(text, format!("run `chmod 700 {path}`")));
    }
    findings
}

fn missing_folder(folder: &Path) -> Finding {
    let parent = folder.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(folder);
    let path = folder.display();
    match access(parent, Access::WRITE_OK | Access::EXEC_OK) {
        Ok(()) => Finding::ok(format!("{path} will be made at the first start")),
        Err(error) => Finding::fail(
            format!("{path} does not exist, and cannot be made in {}: {error}", parent.display()),
            format!("for the system service, run this with sudo; otherwise {OTHER_FOLDER}"),
        ),
    }
}

/// Writes a file that has no name, so that nothing can be left behind.
fn try_writing(folder: &Path) -> io::Result<()> {
    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(&[0; 4096])?;
    file.sync_all()
}

/// Those of the gateway's own files that it could not open, as after a run as root.
fn inaccessible_files(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.file_name().display().to_string())
        .filter(|name| {
            ["journal.db", "gateway.lock", "oauth-"].iter().any(|it| name.starts_with(it))
        })
        .filter(|name| {
            let refusal = access(folder.join(name), Access::READ_OK | Access::WRITE_OK).err();
            refusal.is_some_and(|error| error.kind() == ErrorKind::PermissionDenied)
        })
        .collect();
    names.sort();
    names
}

fn journal(folder: &Path) -> Option<Finding> {
    match turngate_store::inspect(folder) {
        Ok(bytes) => Some(Finding::ok(format!("its journal of {} opens", size(bytes?)))),
        Err(error) => Some(Finding::fail(error.problem(), error.fix().unwrap_or(OTHER_FOLDER))),
    }
}

fn size(bytes: u64) -> String {
    match bytes / MIB {
        0..10 => format!("{} KiB", bytes >> 10),
        10..10_240 => format!("{} MiB", bytes >> 20),
        _ => format!("{} GiB", bytes >> 30),
    }
}
