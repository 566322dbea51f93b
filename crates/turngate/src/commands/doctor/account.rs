//! Who the checks run as.
//!
//! Root can read the service's secrets, but would pass checks that the service fails, run MCP
//! servers with all rights and leave files that the service cannot open.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use uzers::os::unix::UserExt;

#[derive(Default)]
pub(super) struct Account {
    /// Root has become the data folder's owner.
    pub is_switched: bool,
    /// The variables that differ for that owner.
    pub env: BTreeMap<String, String>,
}

/// If run as root, permanently becomes the owner of `data_dir`. Call this before any thread is
/// started, since it changes only this thread and those that it starts.
pub(super) fn become_owner(data_dir: &Path) -> Result<Account> {
    let Ok(folder) = data_dir.metadata() else { return Ok(Account::default()) };
    if !geteuid().is_root() || folder.uid() == 0 {
        return Ok(Account::default());
    }
    let user = uzers::get_user_by_uid(folder.uid());
    let gid = Gid::from_raw(user.as_ref().map_or(folder.gid(), uzers::User::primary_group_id));
    let groups: Vec<_> = user.iter().flat_map(memberships).collect();
    let uid = Uid::from_raw(folder.uid());
    let name = name_of(folder.uid());
    set_thread_groups(&groups)
        .and_then(|()| set_thread_res_gid(gid, gid, gid))
        .and_then(|()| set_thread_res_uid(uid, uid, uid))
        .with_context(|| {
            format!("cannot become {name}, who owns the data folder; run this as them")
        })?;

    // `data_dir/home` is the unit's HOME and working directory.
    let candidates = [data_dir.join("home")].into_iter().chain(user.map(|it| it.home_dir().into()));
    let mut home = String::from("/");
    for candidate in candidates {
        if std::env::set_current_dir(&candidate).is_ok() {
            home = candidate.display().to_string();
            break;
        }
    }
    let env = [("HOME", home), ("USER", name.clone()), ("LOGNAME", name)];
    Ok(Account { is_switched: true, env: env.map(|(key, value)| (key.into(), value)).into() })
}

/// The user's groups. Root's group is left out, since the lookup pads its answer with it.
fn memberships(user: &uzers::User) -> impl Iterator<Item = Gid> {
    let groups = user.groups().into_iter().flatten();
    groups.map(|group| Gid::from_raw(group.gid())).filter(|gid| !gid.is_root())
}

pub(super) fn name_of(uid: u32) -> String {
    let user = uzers::get_user_by_uid(uid);
    user.map_or_else(|| uid.to_string(), |user| user.name().display().to_string())
}
