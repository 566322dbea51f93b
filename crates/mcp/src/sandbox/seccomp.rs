//! Refuses the system calls that Landlock does not govern, or not on this kernel.

use std::collections::BTreeMap;

use landlock::ABI;
use libc::{c_int, c_long};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, Error, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// The first versions of Landlock that govern truncation, and connecting to a socket's path.
const TRUNCATION: ABI = ABI::V3;
pub(super) const SOCKET_PATHS: ABI = ABI::V9;
/// The part of a socket's type that is no flag.
const SOCKET_TYPE: u64 = 0xf;
/// On x86-64, a call is also known by its number with this bit.
const X32: i64 = 0x4000_0000;

/// A call is refused if one of its rules matches, or if it has none.
type Calls = Vec<(c_long, Vec<SeccompRule>)>;

/// Restricts the calling thread, and all that it starts. `landlock` is the version in force.
pub(super) fn restrict(network: bool, landlock: ABI) -> Result<(), Error> {
    // io_uring makes sockets and opens files out of a filter's sight.
    let mut absent: Calls = vec![(libc::SYS_io_uring_setup, vec![])];
    let mut denied = sockets(network, landlock)?;
    if landlock < TRUNCATION {
        // Its flags lie behind a pointer, which a filter cannot follow.
        absent.push((libc::SYS_openat2, vec![]));
        denied.push((libc::SYS_truncate, vec![]));
        denied.push((libc::SYS_openat, truncating_without_writing(2)?));
        #[cfg(target_arch = "x86_64")]
        denied.push((libc::SYS_open, truncating_without_writing(1)?));
    }
    refuse(absent, libc::ENOSYS)?;
    refuse(denied, libc::EACCES)
}

/// Refusing the socket itself covers every protocol, on every kernel.
fn sockets(network: bool, landlock: ABI) -> Result<Calls, Error> {
    let (mut single, mut pair) = (Vec::new(), Vec::new());
    if !network {
        // Runtimes list the machine's addresses through netlink.
        single.push(rule([(0, Ne, libc::AF_UNIX), (0, Ne, libc::AF_NETLINK)])?);
        pair.push(rule([(0, Ne, libc::AF_UNIX)])?);
    }
    if landlock < SOCKET_PATHS {
        single.push(rule([(0, Eq, libc::AF_UNIX)])?);
        // Unlike a pair of streams, these can be pointed at another socket.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            pair.push(rule([(1, MaskedEq(SOCKET_TYPE), kind)])?);
        }
    }
    let calls = [(libc::SYS_socket, single), (libc::SYS_socketpair, pair)];
    Ok(calls.into_iter().filter(|(_, rules)| !rules.is_empty()).collect())
}

/// `O_TRUNC` empties a file even in the two modes that ask for no right to write.
fn truncating_without_writing(flags: u8) -> Result<Vec<SeccompRule>, Error> {
    let both = libc::O_WRONLY | libc::O_RDWR;
    let mask = MaskedEq((both | libc::O_TRUNC).cast_unsigned().into());
    [libc::O_RDONLY, both]
        .map(|mode| rule([(flags, mask.clone(), mode | libc::O_TRUNC)]))
        .into_iter()
        .collect()
}

/// Matches if each argument compares so with its value.
fn rule<const N: usize>(all: [(u8, SeccompCmpOp, c_int); N]) -> Result<SeccompRule, Error> {
    let conditions = all.into_iter().map(|(argument, comparison, value)| {
        let value = value.cast_unsigned().into();
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)
    });
    Ok(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?)
}

fn refuse(calls: Calls, errno: c_int) -> Result<(), Error> {
    if calls.is_empty() {
        return Ok(());
    }
    let mut rules = BTreeMap::new();
    for (call, matching) in calls {
        #[allow(clippy::useless_conversion, reason = "a long has 32 bits on some machines")]
        let call = i64::from(call);
        if cfg!(target_arch = "x86_64") {
            rules.insert(call | X32, matching.clone());
        }
        rules.insert(call, matching);
    }
    let refusal = SeccompAction::Errno(errno.cast_unsigned());
    let machine = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, machine)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
