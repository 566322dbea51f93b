//! The MCP client: discovery, supervision and calls, over stdio and Streamable HTTP.
//!
//! This crate never repeats a call that may have run, never puts a time limit on one, never lets one
//! server wait for another, and never leaves a server's processes behind.

mod call;
mod child;
mod config;
mod connection;
mod environment;
mod fault;
mod files;
mod http;
mod listing;
mod names;
mod oauth;
mod output;
mod render;
mod server;
mod stdout;
mod wire;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use turngate_gateway::chat::Link;
use turngate_gateway::tools::{Admitted, Called, Catalogue, Tool, Tools};

pub use crate::config::{ServerConfig, Transport};
use crate::http::Web;
use crate::oauth::Tokens;
pub use crate::oauth::{Login, LoginError, OAuthSettings};
use crate::server::Server;

/// The most that one message from a server may hold. It is rmcp's limit on both transports.
const MAX_MESSAGE_BYTES: usize = rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
/// The most calls that one server may have open, counting those still being cancelled.
const MAX_OPEN_CALLS: usize = 8192;

/// Every configured server.
pub struct Servers {
    servers: BTreeMap<String, Server>,
    catalogue: watch::Sender<Arc<Catalogue>>,
}

impl Servers {
    /// Connects to nothing. `http` must have no time limit of its own, or it would cut calls short.
    /// Logins are kept in `data_dir`.
    #[expect(
        clippy::needless_pass_by_value,
        reason = "a client is a handle, made to be given away"
    )]
    pub fn new(configs: Vec<ServerConfig>, http: reqwest::Client, data_dir: &Path) -> Self {
        let prefixes = names::prefixes(configs.iter().map(|config| config.name.as_str()));
        let catalogue = watch::Sender::<Arc<Catalogue>>::default();
        let servers: BTreeMap<_, _> = std::iter::zip(configs, prefixes)
            .map(|(config, prefix)| {
                let (name, tokens) = (config.name.clone(), Tokens::of(&config, data_dir, &http));
                let web = Web { client: http.clone(), tokens };
                (name, Server::new(config, prefix, web, catalogue.clone()))
            })
            .collect();
        let links = servers.keys().map(|name| (name.clone(), Link::Connecting)).collect();
        catalogue.send_replace(Arc::new(Catalogue { servers: links, ..Catalogue::default() }));
        Self { servers, catalogue }
    }

    /// Keeps every server connected until `stop`. Then it cancels their calls, and returns once
    /// their processes are gone, which takes two seconds at most.
    pub async fn run(&self, stop: CancellationToken) {
        let servers = self.servers.values().map(|server| server.supervise(&stop));
        futures::future::join(futures::future::join_all(servers), stop.cancelled()).await;
    }

    fn server_of(&self, tool: &Tool) -> Result<&Server, String> {
        self.servers.get(&tool.server).ok_or_else(|| format!("there is no server {}", tool.server))
    }
}

#[async_trait]
impl Tools for Servers {
    fn catalogue(&self) -> watch::Receiver<Arc<Catalogue>> {
        self.catalogue.subscribe()
    }

    async fn ready(&self, tool: &Tool) -> Result<(), String> {
        self.server_of(tool)?.ready().await.map(drop)
    }

    async fn call(&self, call: Admitted) -> Called {
        match self.server_of(&call.tool) {
            Ok(server) => server.call(&call).await,
            Err(reason) => Called::NotSent(reason),
        }
    }
}
