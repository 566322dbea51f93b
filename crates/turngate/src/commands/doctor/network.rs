//! The proxies, and the failures of other checks that a proxy or a certificate has caused.

use std::time::Duration;

use futures::future::join_all;
use tokio::net::TcpStream;
use tokio::time::timeout;
use url::Url;

use crate::config::Proxy;
use crate::support::finding::{Finding, Level};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const SOCKS_PORT: u16 = 1080;
/// The HTTP clients' words for a failure at a proxy.
const PROXY_FAULTS: [&str; 4] =
    ["tunnel error", "socks", "proxy authentication", "proxy authorization"];
const FIX_TRUST: &str = "if that server's authority, or the proxy's, is one that you trust, add its \
                         certificate to the system's store; SSL_CERT_FILE replaces that store, so \
                         its file needs the public authorities too";
const FIX_CERTIFICATE: &str =
    "check this machine's clock, and that the certificate is for that name";

pub(super) async fn check(proxies: &[Proxy]) -> Vec<Finding> {
    join_all(proxies.iter().filter_map(|proxy| Some(reach(proxy.variable, proxy.url()?)))).await
}

async fn reach(variable: &str, url: Url) -> Finding {
    let address = address(&url);
    let connected = timeout(CONNECT_LIMIT, TcpStream::connect(&address)).await;
    match connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(_) => Finding::ok(format!("the proxy at {address} ({variable}) takes a connection")),
        Err(error) => Finding::warn(
            format!("cannot reach the proxy at {address}: {error}"),
            format!("start it, or correct {variable} in the environment or in secrets.env"),
        ),
    }
}

/// Replaces the advice of a failure whose cause lies on the way, and not at the server that it names.
pub(super) fn name_the_cause(finding: &mut Finding, proxies: &[Proxy]) {
    let text = finding.text.to_lowercase();
    let named =
        proxies.iter().filter_map(|it| Some(format!("{} ({})", address(&it.url()?), it.variable)));
    let named = named.collect::<Vec<_>>().join(" or ");
    let fix = match finding.level {
        Level::Ok => return,
        _ if text.contains("unknownissuer") => FIX_TRUST.into(),
        _ if text.contains("invalid peer certificate") => FIX_CERTIFICATE.into(),
        _ if !named.is_empty() && PROXY_FAULTS.iter().any(|fault| text.contains(fault)) => format!(
            "check that the proxy at {named} runs, takes the password given, and lets that host through"
        ),
        _ => return,
    };
    finding.fix = Some(fix);
}

/// Without any password.
fn address(url: &Url) -> String {
    format!(
        "{}:{}",
        url.host_str().unwrap_or_default(),
        url.port_or_known_default().unwrap_or(SOCKS_PORT)
    )
}
