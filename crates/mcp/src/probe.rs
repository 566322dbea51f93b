//! Tries one server out, for `doctor`: it is started, asked for its tools and stopped.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use turngate_gateway::types::Tool;
use turngate_gateway::util::memory::MemoryBudget;
use turngate_gateway::util::text::shorten;

use crate::catalogue::ServerTools;
use crate::connection::Connection;
use crate::error::ConnectionError;
use crate::http::HttpContext;
use crate::oauth::Tokens;
use crate::pins::{PinAccess, PinKeeper, ToolChange};
use crate::reason::Reason;
use crate::selection::ToolSelection;
use crate::server_log::ServerLog;
use crate::{MAX_REASON_CHARS, ServerConfig, Transport, environment, names};

pub struct Probe<'a> {
    pub http: &'a reqwest::Client,
    pub data_dir: &'a Path,
    /// Variables in place of those that a child would inherit.
    pub env: &'a BTreeMap<String, String>,
    /// False beside a running gateway, whose refresh token may be good for one use only.
    pub may_renew_login: bool,
    /// Applies where it is less than the server's `connect_timeout`.
    pub limit: Duration,
}

pub struct Found {
    /// From the start of the process to the end of the handshake.
    pub handshake: Duration,
    /// The same with the listing, which `connect_timeout` covers too.
    pub ready: Duration,
    /// The server's own names for all of its tools.
    pub listed: Vec<String>,
    /// The tools that pass `include` and `exclude`, and are not withheld.
    pub offered: Vec<Tool>,
    /// What differs from the pins.
    pub changes: Vec<ToolChange>,
    pub instructions: Option<String>,
    /// The `include` patterns that match no tool.
    pub idle_patterns: Vec<String>,
}

pub enum ProbeFailure {
    Failed(Reason),
    Silent {
        waited: Duration,
        /// The end of its stderr as a clause to append, or nothing.
        stderr_clause: String,
    },
    /// Its login would have had to be renewed.
    LoginDue,
    Stopped,
}

/// Where a command is looked for, and with what result.
pub struct Lookup {
    pub program: Option<PathBuf>,
    /// `None` if the command is a path.
    pub searched: Option<OsString>,
}

impl Probe<'_> {
    /// Returns once the server's processes are gone, also after `stop`.
    pub async fn server(
        &self,
        config: &ServerConfig,
        stop: &CancellationToken,
    ) -> Result<Found, ProbeFailure> {
        let tokens = Tokens::of(config, self.data_dir, self.http);
        if let Some(tokens) = &tokens
            && !self.may_renew_login
        {
            tokens.never_renew().await;
        }
        let http = HttpContext { client: self.http.clone(), tokens };
        let log = Arc::new(ServerLog::new(config.name.clone()));
        let mut connection = Connection::new(MemoryBudget::default(), log);
        let waited = self.limit.min(config.connect_timeout);
        let discovery = timeout(waited, self.discover(config, &http, &mut connection));
        let secrets = config.transport.secrets();
        let outcome = match stop.run_until_cancelled(discovery).await {
            Some(Ok(Ok(found))) => Ok(found),
            Some(Ok(Err(error))) if error.renewal_declined => Err(ProbeFailure::LoginDue),
            Some(Ok(Err(error))) => {
                Err(ProbeFailure::Failed(error.reason.for_display(&secrets, MAX_REASON_CHARS)))
            }
            Some(Err(_)) => {
                let clause = connection.stderr_clause();
                let stderr_clause =
                    shorten(&secrets.redact(&clause), MAX_REASON_CHARS).into_owned();
                Err(ProbeFailure::Silent { waited, stderr_clause })
            }
            None => Err(ProbeFailure::Stopped),
        };
        connection.close().await;
        if let Some(tokens) = &http.tokens {
            tokens.finish_refreshes().await;
        }
        outcome
    }

    /// `None` for a remote server.
    pub fn look_up(&self, config: &ServerConfig) -> Option<Lookup> {
        let Transport::Stdio { command, env, cwd, .. } = &config.transport else { return None };
        let env = environment::for_child(std::env::vars_os(), &self.with_own(env));
        let path = env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        let searched = if command.contains('/') { None } else { Some(path) };
        let command = environment::with_home(command, &env);
        let program = environment::find_program(&command, &env, &cwd.clone().unwrap_or_default());
        Some(Lookup { program, searched })
    }

    fn with_own(&self, written: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        self.env.clone().into_iter().chain(written.clone()).collect()
    }

    async fn discover(
        &self,
        config: &ServerConfig,
        http: &HttpContext,
        connection: &mut Connection,
    ) -> Result<Found, ConnectionError> {
        let mut transport = config.transport.clone();
        if let Transport::Stdio { env, .. } = &mut transport {
            *env = self.with_own(env);
        }
        let began = Instant::now();
        let caller = connection.open(&transport, http).await?;
        let handshake = began.elapsed();
        let list = connection.list_tools(&caller, config.connect_timeout).await?;
        let ready = began.elapsed();

        let prefix = names::prefixes([config.name.as_str()].into_iter()).concat();
        let selection = ToolSelection::new(config, prefix);
        let instructions = caller.instructions(&config.transport.secrets());
        let listed = Arc::new(ServerTools { list, instructions });
        let mut keeper = PinKeeper::new(self.data_dir, &config.name, PinAccess::ReadOnly);
        let pins = keeper.load(&listed, config.pin).await.unwrap_or_default();
        let changes = pins.changes(&config.name, &listed, &selection);
        let tools = &listed.list.tools;
        Ok(Found {
            handshake,
            ready,
            instructions: listed.offered_instructions(&changes),
            offered: selection.apply(tools, &config.name, &changes),
            idle_patterns: selection.idle_patterns(tools).cloned().collect(),
            listed: tools.iter().map(|tool| tool.remote_name.clone()).collect(),
            changes,
        })
    }
}
