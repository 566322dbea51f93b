//! The HTTP client with which tests reach loopback.

use reqwest::{Client, ClientBuilder};

use crate::log::PATIENCE;

/// Each request gets a connection of its own.
pub fn client() -> ClientBuilder {
    #[allow(deprecated, reason = "reqwest finds its provider in no other way")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).pool_max_idle_per_host(0)
}
