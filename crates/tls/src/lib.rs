//! The TLS settings of the HTTP clients. Left to itself, each client would read the system's
//! certificates anew, which would be most of the time that a start takes.

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};
use tracing::debug;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in found.errors {
        debug!("cannot read a certificate: {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    Arc::new(roots)
});

/// Reads the system's certificates now, so that no later call has to wait for the disk.
pub fn read_certificates() {
    LazyLock::force(&SYSTEM_ROOTS);
}

/// Trusts the system's certificates, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. `None` if there
/// are none.
pub fn system() -> Option<ClientConfig> {
    (!SYSTEM_ROOTS.is_empty()).then(|| trusting(Arc::clone(&SYSTEM_ROOTS)))
}

/// Trusts Mozilla's list too, so that a platform stays within reach when `SSL_CERT_FILE` names only a
/// private authority.
pub fn system_and_public() -> ClientConfig {
    let mut roots = RootCertStore::clone(&SYSTEM_ROOTS);
    roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    trusting(Arc::new(roots))
}

/// For the HTTP clients that OAuth makes for itself, which find a provider in no other way.
pub fn install_provider() {
    _ = provider().install_default();
}

fn provider() -> CryptoProvider {
    #[allow(deprecated, reason = "ring lacks only the post-quantum algorithms")]
    rustls::crypto::ring::default_provider()
}

fn trusting(roots: Arc<RootCertStore>) -> ClientConfig {
    let mut config = ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()
        .expect("ring speaks TLS 1.2 and 1.3")
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    config
}
