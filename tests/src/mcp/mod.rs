//! An MCP server whose tools are steered by their arguments, over stdio and Streamable HTTP at once.

mod http;
mod protocol;
mod stdio;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use self::protocol::Core;
use crate::{Log, Server};

/// Every tool takes a `query`, and its result is `found <query>`.
///
/// | Tool | Hint | Other arguments |
/// |---|---|---|
/// | `search` | reads | |
/// | `slow` | reads | `seconds` (for ever if absent), `progress`, `late` (reply though cancelled) |
/// | `slow` | | `messages`: the `message` of each of the first progress notifications |
/// | `write` | writes | as `slow`, but at once if `seconds` is absent |
/// | `run` | none | as `write`; `reply` is sent in place of the result, and may set `id` or `error` |
/// | `run` | | `raw`: this text is the whole reply, with the request's id for `$ID` |
/// | any | | `form`: the parameters of an elicitation, whose result becomes the call's text |
/// | any | | `put_off`: this many replies hold only a state to come back with |
/// | any | | `zip`: the result has a file of this many bytes; `values`: structured content of this many |
/// | `crash` | writes | |
/// | `huge` | reads | `size`, in bytes |
///
/// Its one resource is `note://plan`. The placeholders of [`crate::bulk`] are expanded in all that it sends.
pub struct FakeMcp {
    pub seen: Log<Seen>,
    core: Arc<Core>,
    http: Option<Server>,
    port: u16,
    folder: TempDir,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Over {
    Stdio,
    Http,
}

#[derive(Clone, Debug, Default)]
pub struct Mode {
    pub dialect: Dialect,
    /// A method that gets no answer until the token is cancelled: a mute server, or a slow start.
    pub stall: Option<(&'static str, CancellationToken)>,
    /// Prints log lines on stdout, between its messages and in front of them.
    pub noisy: bool,
    /// Outlasts its input, ignores SIGTERM, and has a child that does too and holds its pipes.
    pub lingering: bool,
    /// Lists this many tools on a page, and ends with an empty cursor.
    pub page: Option<usize>,
    pub instructions: Option<String>,
    /// Announces no change to its list, and says that a list is old at once.
    pub quiet: bool,
    /// Stands in its handshake.
    pub capabilities: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// 2025-11-25.
    #[default]
    Sessions,
    /// The same, but over HTTP it answers in plain JSON, and a forgotten session gets 400.
    Plain,
    /// 2026-07-28 and nothing else.
    Stateless,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Started(Process),
    Handshake,
    /// A request for the first page.
    List,
    /// A client is ready to hear of changes over HTTP, or has subscribed to them.
    Listening,
    Call {
        tool: String,
        query: String,
    },
    Cancelled {
        query: String,
    },
    /// A message that made no sense, such as the cancellation of a call that has not come.
    Stray(Value),
}

/// One run of the stdio server.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    /// Its own, and its child's if it has one.
    pub pids: Vec<u32>,
    pub env: BTreeMap<String, String>,
    /// How many descriptors it inherited.
    pub descriptors: usize,
}

impl FakeMcp {
    /// What the HTTP server demands as a bearer token.
    pub const TOKEN: &str = "mcp-token-81c5d07e";

    /// Must be called within a runtime.
    pub fn start(mode: Mode) -> Self {
        let core = Arc::new(Core::new(mode));
        let folder = tempfile::tempdir().expect("a temporary folder");
        stdio::serve(&core, folder.path());
        let http = Server::start(http::router(core.clone()));
        Self { seen: core.seen.clone(), core, port: http.port(), http: Some(http), folder }
    }

    /// An entry for `mcp_servers`.
    pub fn config(&self, over: Over) -> Value {
        match over {
            Over::Stdio => stdio::config(self.folder.path(), self.core.mode.lingering),
            Over::Http => json!({
                "url": format!("http://127.0.0.1:{}/mcp", self.port),
                "headers": { "Authorization": format!("Bearer {}", Self::TOKEN) },
            }),
        }
    }

    /// Replaces the list, and tells the clients. An unfamiliar tool behaves as `search` does.
    pub fn set_tools(&self, tools: Vec<Value>) {
        self.core.tools.send_replace(tools);
    }

    /// The `_meta` of each call.
    pub fn metas(&self) -> &Log<Value> {
        &self.core.metas
    }

    pub fn forget_sessions(&self) {
        self.core.sessions.lock().clear();
    }

    /// Closes the HTTP port and its connections.
    pub fn switch_off(&mut self) {
        self.http = None;
        self.forget_sessions();
    }

    pub fn switch_on(&mut self) {
        self.http = Some(Server::on_port(self.port, http::router(self.core.clone())));
    }

    pub fn count(&self, wanted: &Seen) -> usize {
        self.seen.all().iter().filter(|seen| *seen == wanted).count()
    }

    /// Waits until `wanted` has been seen at least `times` times.
    pub async fn saw(&self, times: usize, wanted: &Seen) {
        let enough = |seen: &[Seen]| seen.iter().filter(|it| *it == wanted).count() >= times;
        self.seen.until(&format!("{times} of {wanted:?}"), |seen| enough(seen).then_some(())).await;
    }

    /// Waits for the first run of the stdio server.
    pub async fn process(&self) -> Process {
        let started =
            |seen: &Seen| if let Seen::Started(it) = seen { Some(it.clone()) } else { None };
        self.seen.until("a process", |seen| seen.iter().find_map(started)).await
    }
}

impl Drop for FakeMcp {
    fn drop(&mut self) {
        self.core.stop.cancel();
    }
}

impl Seen {
    pub fn call(tool: &str, query: &str) -> Self {
        Self::Call { tool: tool.into(), query: query.into() }
    }

    pub fn cancelled(query: &str) -> Self {
        Self::Cancelled { query: query.into() }
    }
}
