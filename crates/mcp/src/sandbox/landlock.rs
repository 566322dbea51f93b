//! Restricts the calling thread, and all that it starts, to its grants.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, LandlockStatus, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags};

use super::grants::Grants;
use crate::reason::Reason;

/// The newest version whose rights are used.
pub(super) const NEWEST: ABI = ABI::V9;

/// Uses as much of version `wanted` as the kernel has, and says which version that was.
pub(super) fn restrict(grants: &Grants, wanted: ABI) -> Result<ABI, Reason> {
    let status = apply(grants, wanted).map_err(|error| {
        Reason::new(format!("the kernel refused its sandbox: {error}"), super::helper::ALLOW_CALLS)
    })?;
    match status.landlock {
        LandlockStatus::Available { effective_abi, .. }
            if status.ruleset != RulesetStatus::NotEnforced =>
        {
            Ok(effective_abi.min(wanted))
        }
        LandlockStatus::NotEnabled => Err(Reason::new(
            "its sandbox needs Landlock, which this kernel has switched off",
            "add landlock to the kernel's `lsm=` boot parameter, or remove `sandbox`",
        )),
        _ => Err(Reason::new(
            "its sandbox needs Landlock, which this kernel lacks or a filter of system calls hides",
            format!("use Linux 5.13 or later; {}", super::helper::ALLOW_CALLS),
        )),
    }
}

fn apply(grants: &Grants, abi: ABI) -> Result<landlock::RestrictionStatus, RulesetError> {
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let mut ruleset = ruleset.create()?;
    // A device file in a server's own folder would open the whole disk.
    let write = AccessFs::from_all(abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    for (paths, rights) in [(&grants.read, AccessFs::from_read(abi)), (&grants.write, write)] {
        for path in paths {
            let Some(file) = open(path) else { continue };
            let rights = if path.is_dir() { rights } else { rights & AccessFs::from_file(abi) };
            ruleset = ruleset.add_rule(PathBeneath::new(file, rights))?;
        }
    }
    ruleset.restrict_self()
}

/// None if `real` is gone, or has come to lead elsewhere since it was judged. `openat2` could refuse
/// links itself, but the unit's `RestrictSUIDSGID` forbids that call.
fn open(real: &Path) -> Option<OwnedFd> {
    let file = rustix::fs::open(real, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let opened = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    (opened == real).then_some(file)
}
