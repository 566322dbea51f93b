//! The limit on open files, which every connection counts against.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::warn;
use turngate_gateway::types::Settings;

/// A turn holds a connection to the model, and one to a tool or a platform.
const FILES_PER_TURN: usize = 2;
/// The files kept back for the journal, the listeners, the platforms and the servers' pipes.
const RESERVED_FILES: usize = 256;
/// The connections of an `/mcp` client, and those of its calls.
const FILES_PER_CLIENT: u64 = 4096;

/// Raises the soft limit no further than needed, since MCP servers inherit it.
pub(crate) fn raise_limit(settings: &Settings) {
    let turns = settings.turn.max_concurrent;
    let needed = turns.saturating_mul(FILES_PER_TURN).saturating_add(RESERVED_FILES) as u64;
    let wanted = needed.saturating_add(settings.clients.len() as u64 * FILES_PER_CLIENT);
    let limit = getrlimit(Resource::Nofile);
    let max = limit.maximum.unwrap_or(u64::MAX);
    if limit.current.is_some_and(|current| current < wanted)
        && let Err(error) =
            setrlimit(Resource::Nofile, Rlimit { current: Some(wanted.min(max)), ..limit })
    {
        warn!("cannot raise the limit on open files: {error}");
    }
    if max < needed {
        warn!(
            "turn.max_concurrent is {turns}, which can take {needed} open files, but the limit is \
             {max}; raise LimitNOFILE in the systemd unit (in a shell, `ulimit -n`), or lower \
             turn.max_concurrent"
        );
    }
}
