//! What a running gateway sees, from inside its sandbox.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::Path;

use turngate_api::control::{self, AskError, Connection, Reply, Request, Status, Tool};
use turngate_api::http::Listener;

use crate::config::Config;
use crate::support::finding::{Finding, Level};
use crate::support::text::{counted, elapsed};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) enum ServiceState {
    Stopped,
    Running(Box<Status>, Vec<Tool>),
    /// The service cannot be asked. The checks assume that it is running.
    Unknown {
        level: Level,
        why: String,
        fix: &'static str,
    },
}

impl ServiceState {
    pub(super) async fn ask(data_dir: &Path) -> Self {
        const RESTART: &str = "read its log, and restart it";
        let (level, why, fix) = match control::status(data_dir).await {
            Ok(status) => return Self::Running(status.into(), tools(data_dir).await),
            Err(AskError::NotRunning(_)) => return Self::Stopped,
            Err(AskError::Broken(_, error)) if error.kind() == ErrorKind::NotADirectory => {
                return Self::Stopped;
            }
            Err(AskError::NotAllowed(socket)) => (
                Level::Warn,
                format!("you may not open {}", socket.display()),
                "run this with sudo",
            ),
            // A gateway that does not answer here answers no message either.
            Err(error @ (AskError::Frozen | AskError::Broken(..))) => {
                (Level::Fail, error.to_string(), RESTART)
            }
            Err(error) => (Level::Warn, error.to_string(), RESTART),
        };
        Self::Unknown { level, why, fix }
    }

    pub(super) fn is_stopped(&self) -> bool {
        matches!(self, Self::Stopped)
    }

    pub(super) fn status(&self) -> Option<&Status> {
        if let Self::Running(status, _) = self { Some(status) } else { None }
    }

    pub(super) fn platform(&self, name: &str) -> Option<&Connection> {
        self.status()?.platforms.iter().find(|platform| platform.name == name)
    }

    pub(super) fn server(&self, name: &str) -> Option<&Connection> {
        self.status()?.servers.iter().find(|server| server.name == name)
    }

    pub(super) fn tool(&self, name: &str) -> Option<&Tool> {
        let Self::Running(_, tools) = self else { return None };
        tools.iter().find(|tool| tool.name == name)
    }

    pub(super) fn check(&self, config: &Config) -> Vec<Finding> {
        let status = match self {
            Self::Running(status, _) => status,
            Self::Stopped => return vec![Finding::ok("not running")],
            Self::Unknown { level, why, fix } => {
                return vec![Finding::new(*level, format!("cannot be asked: {why}"), *fix)];
            }
        };
        let uptime = elapsed(status.uptime_ms);
        let turns = counted(status.turns.len(), "turn");
        let mut findings =
            vec![Finding::ok(format!("running for {uptime}, with {turns} under way"))];
        if status.version != VERSION {
            let text = format!("it is release {}, and this command is {VERSION}", status.version);
            findings.push(Finding::warn(text, "restart it"));
        }
        let names =
            |connections: &[Connection]| connections.iter().map(|it| it.name.clone()).collect();
        let servers = config.servers.iter().map(|server| server.name.clone()).collect();
        let platforms = config.settings.access.keys().cloned().collect();
        let model = config.settings.model.name.clone();
        let reload = "run `turngate reload`";
        let compared: [(_, Vec<_>, Vec<_>, _); 3] = [
            ("model", vec![status.model.clone()], vec![model], reload),
            ("MCP servers", names(&status.servers), servers, reload),
            ("platforms", names(&status.platforms), platforms, "restart it"),
        ];
        for (what, theirs, ours, fix) in compared {
            if theirs == ours {
                continue;
            }
            let theirs = theirs.join(", ");
            let ours = ours.join(", ");
            let text = format!("it runs with the {what} [{theirs}], but the file has [{ours}]");
            findings.push(Finding::warn(text, fix));
        }
        findings
    }
}

/// Whether a service that is stopped could listen at its next start.
pub(super) async fn listen(address: SocketAddr) -> Vec<Finding> {
    vec![match Listener::bind(address).await {
        Ok(_) => Finding::ok(format!("{address} is free")),
        Err(error) => Finding::warn(error.cause(), error.fix()),
    }]
}

async fn tools(data_dir: &Path) -> Vec<Tool> {
    match control::ask_briefly(data_dir, &Request::Tools).await {
        Ok(Reply::Tools(tools)) => tools,
        _ => Vec::new(),
    }
}
