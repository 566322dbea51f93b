//! The limit on open files, which every connection counts against.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::warn;
use turngate_gateway::settings::Settings;

/// A connection to the model, and one to a tool or a platform.
const PER_TURN: usize = 2;
/// For the journal, the listeners, the platforms and the servers' pipes.
const RESERVE: usize = 256;

/// The usual soft limit of 1024 is there for programs that use `select`. We do not, but MCP servers
/// may, so they keep it.
pub(crate) fn raise_limit() {
    let inherited = getrlimit(Resource::Nofile);
    match setrlimit(Resource::Nofile, Rlimit { current: inherited.maximum, ..inherited }) {
        Ok(()) => turngate_mcp::limit_open_files(inherited),
        Err(error) => warn!("cannot raise the limit on open files: {error}"),
    }
}

pub(crate) fn warn_if_too_few(settings: &Settings) {
    let turns = settings.turn.max_concurrent;
    let needed = (turns * PER_TURN + RESERVE) as u64;
    if let Some(limit) = getrlimit(Resource::Nofile).current.filter(|limit| *limit < needed) {
        warn!(
            "turn.max_concurrent is {turns}, which can take {needed} open files, but the limit is \
             {limit}; raise LimitNOFILE in the systemd unit (in a shell, `ulimit -n`), or lower \
             turn.max_concurrent"
        );
    }
}
