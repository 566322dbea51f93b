//! What the operator says about a server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::HeaderMap;
use turngate_gateway::util::secrets::Secrets;
use url::Url;

use crate::Sandbox;

// Neither type is `Debug`, since both hold secrets.
#[derive(Clone, PartialEq)]
pub struct ServerConfig {
    pub name: String,
    pub transport: Transport,
    /// Covers starting the server, the handshake and the listing.
    pub connect_timeout: Duration,
    /// Globs on the server's own tool names. A tool must match one, so `*` admits all.
    pub include: Vec<String>,
    /// Wins over `include`.
    pub exclude: Vec<String>,
    /// Whether each call tells the server its session and its caller.
    pub identify: bool,
    /// Whether a changed or new tool is withheld until the operator accepts it.
    pub pin: bool,
}

#[derive(Clone, PartialEq)]
pub enum Transport {
    Stdio {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
        cwd: Option<PathBuf>,
        sandbox: Option<Box<Sandbox>>,
    },
    Http {
        url: Url,
        headers: HeaderMap,
    },
}

impl Transport {
    pub fn sandbox(&self) -> Option<&Sandbox> {
        match self {
            Self::Stdio { sandbox, .. } => sandbox.as_deref(),
            Self::Http { .. } => None,
        }
    }

    /// What the server is trusted with, and might repeat in an error.
    pub fn secrets(&self) -> Secrets {
        match self {
            Self::Stdio { args, env, .. } => {
                let urls = args.iter().filter_map(|arg| Url::parse(arg).ok());
                let values = env.iter().filter(|(name, _)| *name != "PATH");
                let values = values.map(|(_, value)| value.clone());
                Secrets::new(urls.flat_map(|url| private_parts(&url)).chain(values))
            }
            Self::Http { url, headers } => {
                let values = headers.values().filter_map(|value| value.to_str().ok());
                let words = values.flat_map(str::split_whitespace).map(str::to_owned);
                Secrets::new(words.chain(private_parts(url)))
            }
        }
    }
}

fn private_parts(url: &Url) -> Vec<String> {
    let path = url.path_segments().into_iter().flatten();
    let written = path.chain([url.username()]).chain(url.password()).chain(url.query());
    let decoded = url.query_pairs().map(|(_, value)| value.into_owned());
    written.map(str::to_owned).chain(decoded).collect()
}
