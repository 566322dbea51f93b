//! What every command that waits for the network starts with.

use anyhow::{Context, Result};
use reqwest::redirect;

const MAX_REDIRECTS: usize = 5;
const MAX_IDLE_MCP_CONNECTIONS: usize = 8;

/// Runs `work` on one thread, which is enough for a program that mostly waits.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A read of the terminal or a name lookup cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Must come before any HTTP client is made.
pub(crate) fn choose_tls() {
    #[allow(deprecated, reason = "reqwest finds its provider in no other way")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// It has no time limits: the gateway's are the only ones.
pub(crate) fn http_client() -> Result<reqwest::Client> {
    http_client_keeping(usize::MAX)
}

/// A connection that has carried a large result keeps half a MiB of buffers while it is idle.
pub(crate) fn mcp_client() -> Result<reqwest::Client> {
    http_client_keeping(MAX_IDLE_MCP_CONNECTIONS)
}

fn http_client_keeping(idle_per_host: usize) -> Result<reqwest::Client> {
    choose_tls();
    // Our headers carry credentials, which must not follow a redirect to another host.
    let same_origin = redirect::Policy::custom(|attempt| {
        let from = attempt.previous();
        let stays = from.iter().all(|url| url.origin() == attempt.url().origin());
        if stays && from.len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    });
    reqwest::Client::builder()
        .user_agent(concat!("turngate/", env!("CARGO_PKG_VERSION")))
        .redirect(same_origin)
        .pool_max_idle_per_host(idle_per_host)
        .build()
        .context("cannot set up TLS; is the ca-certificates package installed?")
}
