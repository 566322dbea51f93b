//! What travels on the socket. The bodies of the replies are also what `--json` prints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use turngate_gateway::types::{Cost, Effect, EpisodeReport, Millis, Place, RunOutcome, TurnId};

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Request {
    Status,
    Tools,
    SearchTools {
        query: String,
    },
    /// Of one server, or of all.
    ToolChanges {
        server: Option<String>,
    },
    /// Refused unless the server's changes still have this [`ServerChanges::version`].
    AcceptTools {
        server: String,
        version: String,
    },
    Sessions,
    Episode {
        session: String,
    },
    Reset {
        session: String,
    },
    Pair {
        code: String,
    },
    Pairings,
    Revoke {
        who: String,
    },
    Reload,
    Forget {
        session: String,
    },
    /// One page: the jobs whose names sort after this one.
    Jobs {
        after: String,
    },
    Job {
        name: String,
        action: JobAction,
    },
    Send {
        to: Place,
        text: String,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobAction {
    Run,
    Pause,
    Resume,
    Remove,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Status(Status),
    Tools(Vec<Tool>),
    ToolChanges(Vec<ServerChanges>),
    /// The server's name.
    ToolsAccepted(String),
    /// The most recent first, and then the configured clients that are not among them.
    Sessions(Vec<ListedSession>),
    Episode(Episode),
    Reset(Reset),
    Paired(PairedUser),
    Pairings(Pairings),
    Revoked(Vec<PairedUser>),
    Reloaded(Reloaded),
    /// Why the file was refused.
    NotReloaded(String),
    Forgotten(Forgotten),
    Jobs(Vec<Job>),
    JobChanged(JobChanged),
    /// The turn that posts the text.
    Stored(TurnId),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BackgroundCall {
    pub session: String,
    pub tool: String,
    pub age_ms: Millis,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    /// The journal and every platform are up. An MCP server that is down costs only its own tools.
    pub healthy: bool,
    pub version: String,
    pub uptime_ms: Millis,
    pub model: String,
    /// Down while nothing can be stored, and so no message is taken in.
    pub journal: Connection,
    pub platforms: Vec<Connection>,
    pub servers: Vec<Connection>,
    /// Sessions with work of any kind: a turn, a direct call, an ending to deliver.
    pub busy_sessions: usize,
    /// The running turns, oldest first.
    pub turns: Vec<Turn>,
    /// Those that go on without a turn, and that a restart would cut off.
    #[serde(default)]
    pub background_calls: Vec<BackgroundCall>,
    pub spent_today: Cost,
    /// Sessions that have failed and not worked since. They leave the rest, and `healthy`, alone.
    #[serde(default)]
    pub failed_sessions: Vec<FailedSession>,
    /// How far this machine's clock seems to be ahead of a platform's, if by over a minute.
    #[serde(default)]
    pub clock_ahead_ms: Option<Millis>,
    #[serde(default)]
    pub paused_jobs: usize,
    #[serde(default)]
    pub refused_tools: Vec<RefusedTools>,
    #[serde(default)]
    pub changed_tools: Vec<ChangedTool>,
}

/// A tool that is not as it was first seen, or last accepted.
#[derive(Debug, Serialize, Deserialize)]
pub struct ChangedTool {
    pub server: String,
    /// The server's own name for it. None stands for the server's instructions.
    pub tool: Option<String>,
    pub new: bool,
    pub withheld: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerChanges {
    pub server: String,
    /// Names exactly these changes.
    pub version: String,
    pub tools: Vec<ToolDifference>,
}

/// Each line is a `path: value` of the definition.
#[derive(Debug, Serialize, Deserialize)]
pub struct ToolDifference {
    #[serde(flatten)]
    pub changed: ChangedTool,
    /// None if the earlier definition was not stored. `added` then has all of the new one.
    pub removed: Option<Vec<String>>,
    pub added: Vec<String>,
    /// The definition is too long to show whole.
    pub cut: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RefusedTools {
    pub model: String,
    /// What was simplified or left out, and the provider's words.
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FailedSession {
    pub session: String,
    pub cause: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Connection {
    pub name: String,
    pub state: ConnectionState,
    /// Why it is down.
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConnectionState {
    Connecting,
    Up,
    Down,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Turn {
    pub session: String,
    pub id: String,
    pub phase: String,
    pub age_ms: Millis,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub effect: Effect,
    /// None if the configuration sets no timeout for the tool.
    pub timeout_ms: Option<Millis>,
    pub needs_approval: bool,
    pub admins_only: bool,
    /// Whom a built-in tool is for: `everyone`, `trusted`, `admins`, or `runs` and hooks alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callers: Option<String>,
    pub description: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedSession {
    pub session: String,
    /// None if the session cannot be opened, as when its platform is off.
    pub report: Option<EpisodeReport>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Episode {
    pub session: String,
    pub report: EpisodeReport,
    pub limits: Limits,
    /// The report of the episode before the last reset.
    pub previous: Option<EpisodeReport>,
}

/// An episode's limits. None means unlimited.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    pub steps: Option<u64>,
    pub time_ms: Option<Millis>,
    pub tokens: Option<u64>,
    pub cost: Option<Cost>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reset {
    pub session: String,
    /// The report of the episode that the reset ended. None if none had begun.
    pub report: Option<EpisodeReport>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PairedUser {
    pub platform: String,
    pub user: String,
    /// The person chooses this name, so it proves nothing.
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pairings {
    pub paired: Vec<PairedUser>,
    pub waiting: Vec<PairingRequest>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PairingRequest {
    pub code: String,
    #[serde(flatten)]
    pub person: PairedUser,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reloaded {
    pub file: String,
    /// `added`, `removed` and `restarted` hold the names of MCP servers.
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub restarted: Vec<String>,
    /// Keys whose new values are not in force.
    pub needs_restart: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Forgotten {
    pub session: String,
    /// How many of the journal's entries were erased.
    pub entries: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    /// Where its runs are, for `turngate turns`.
    pub session: String,
    /// `<platform>:<user>`. None for a job in the file.
    pub maker: Option<String>,
    pub to: String,
    pub schedule: String,
    pub zone: String,
    pub asks_model: bool,
    pub paused: bool,
    /// None if it is paused, or has had its last run.
    pub next: Option<Timestamp>,
    pub last: Option<LastRun>,
    pub failures_in_a_row: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LastRun {
    pub turn: String,
    pub ended_at: Timestamp,
    pub outcome: RunOutcome,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobChanged {
    pub name: String,
    pub action: JobAction,
    /// The turn that `run` has opened.
    pub turn: Option<String>,
}
