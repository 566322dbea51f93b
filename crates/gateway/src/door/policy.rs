//! The rules for one tool: what is written for it, else for its server, else the default.

use std::time::Duration;

use crate::settings::{ServerSettings, Settings};
use crate::tools::{Effect, Tool};

/// A call's allowance where no timeout is written. Progress renews it.
pub const DEFAULT_ALLOWANCE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) effect: Effect,
    pub(crate) timeout: Option<Duration>,
    pub(crate) connect_timeout: Duration,
}

impl Policy {
    pub(crate) fn of(tool: &Tool, settings: &Settings) -> Self {
        let default = ServerSettings::default();
        let server = settings.servers.get(&tool.server).unwrap_or(&default);
        let own = server.tools.get(&tool.remote_name).copied().unwrap_or_default();
        Self {
            effect: tool.hint,
            timeout: own.timeout.or(server.rules.timeout),
            connect_timeout: server.connect_timeout,
        }
    }
}
