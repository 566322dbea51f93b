//! How an MCP server is reached.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) struct ServerConfig {
    pub name: String,
    pub transport: Transport,
    pub connect_timeout: Duration,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

pub(crate) enum Transport {
    Stdio {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
        cwd: Option<PathBuf>,
    },
    Http {
        url: url::Url,
        headers: reqwest::header::HeaderMap,
    },
}
