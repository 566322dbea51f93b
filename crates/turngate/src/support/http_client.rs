//! The HTTP clients for models and MCP servers.

use anyhow::{Context, Result};
use reqwest::redirect;

const MAX_REDIRECTS: usize = 5;
const MAX_IDLE_MCP_CONNECTIONS: usize = 8;

/// The client has no time limits: the gateway's are the only ones.
pub(crate) fn general() -> Result<reqwest::Client> {
    with_pool(usize::MAX)
}

/// The client keeps few idle connections, since one that has carried a large result holds half a
/// MiB of buffers.
pub(crate) fn for_mcp() -> Result<reqwest::Client> {
    with_pool(MAX_IDLE_MCP_CONNECTIONS)
}

fn with_pool(idle_per_host: usize) -> Result<reqwest::Client> {
    turngate_tls::install_provider();
    let tls = turngate_tls::system()
        .context("cannot set up TLS; is the ca-certificates package installed?")?;
    // Our headers carry credentials, which must not follow a redirect to another host.
    let same_origin = redirect::Policy::custom(|attempt| {
        let from = attempt.previous();
        let stays = from.iter().all(|url| url.origin() == attempt.url().origin());
        if stays && from.len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    });
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("turngate/", env!("CARGO_PKG_VERSION")))
        .redirect(same_origin)
        .pool_max_idle_per_host(idle_per_host);
    Ok(builder.build()?)
}
