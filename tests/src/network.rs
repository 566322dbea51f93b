//! What can stand between the gateway and a fake: TLS with an authority of our own, and proxies.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::Log;

/// It resolves nowhere, and the proxies take it for loopback. So only a client that uses them gets through.
pub const BEHIND_PROXY: &str = "chat.invalid";
pub const PROXY_PASSWORD: &str = "proxy-pass-7c41";
const PROXY_USER: &str = "al";

/// A listener on the test's own runtime. Dropping it ends its connections.
pub struct Hop {
    pub port: u16,
    _task: JoinSet<()>,
}

impl Hop {
    async fn start<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a free port");
        let (port, mut task) = (listener.local_addr().expect("an address").port(), JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream));
            }
        });
        Self { port, _task: task }
    }
}

pub struct Authority {
    /// Its own certificate.
    pub pem: String,
    acceptor: TlsAcceptor,
}

impl Default for Authority {
    /// It vouches for `localhost` and [`BEHIND_PROXY`].
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "loopback authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().expect("a key"))
            .expect("a root");
        let key = KeyPair::generate().expect("a key");
        let names =
            CertificateParams::new(["localhost".into(), BEHIND_PROXY.into()]).expect("names");
        let certificate = names.signed_by(&key, &issuer).expect("a certificate");
        #[allow(deprecated, reason = "it is the provider that the gateway has")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("versions")
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )
            .expect("a key that fits");
        Self { pem: issuer.pem(), acceptor: Arc::new(config).into() }
    }
}

impl Authority {
    /// Serves the fake at `url` over TLS.
    pub async fn front(&self, url: &str) -> Hop {
        let port = url::Url::parse(url).ok().and_then(|it| it.port()).expect("a port");
        let acceptor = self.acceptor.clone();
        Hop::start(move |stream| {
            let acceptor = acceptor.clone();
            async move {
                let (mut client, mut fake) =
                    (acceptor.accept(stream).await?, loopback(port).await?);
                copy_bidirectional(&mut client, &mut fake).await.map(drop)
            }
        })
        .await
    }
}

#[derive(Clone, Copy, Debug)]
pub enum ProxyKind {
    Http,
    Socks,
}

/// It asks for a password.
pub struct Proxy {
    /// With the password.
    pub url: String,
    /// The port of each connection that it has made.
    pub reached: Log<u16>,
    _hop: Hop,
}

impl Proxy {
    pub async fn start(kind: ProxyKind) -> Self {
        let reached = Log::default();
        let log = reached.clone();
        let hop = Hop::start(move |stream| {
            let (log, mut client) = (log.clone(), BufReader::new(stream));
            async move {
                let port = match kind {
                    ProxyKind::Http => agree_by_http(&mut client).await?,
                    ProxyKind::Socks => agree_by_socks(&mut client).await?,
                };
                log.push(port);
                copy_bidirectional(&mut client, &mut loopback(port).await?).await.map(drop)
            }
        })
        .await;
        let scheme = if matches!(kind, ProxyKind::Http) { "http" } else { "socks5h" };
        let url = format!("{scheme}://{PROXY_USER}:{PROXY_PASSWORD}@127.0.0.1:{}", hop.port);
        Self { url, reached, _hop: hop }
    }
}

async fn loopback(port: u16) -> io::Result<TcpStream> {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await
}

async fn agree_by_http(client: &mut BufReader<TcpStream>) -> io::Result<u16> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    let target = head.strip_prefix(&format!("CONNECT {BEHIND_PROXY}:"));
    let port = target.and_then(|it| it.split(' ').next()?.parse().ok());
    let port =
        port.filter(|_| head.contains(&STANDARD.encode(format!("{PROXY_USER}:{PROXY_PASSWORD}"))));
    let status = if port.is_some() { "200 OK" } else { "407 Proxy Authentication Required" };
    client.write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes()).await?;
    port.ok_or(io::ErrorKind::PermissionDenied.into())
}

/// RFC 1928, with the passwords of RFC 1929.
async fn agree_by_socks(client: &mut BufReader<TcpStream>) -> io::Result<u16> {
    client.read_u8().await?;
    counted(client).await?;
    client.write_all(&[5, 2]).await?;
    client.read_u8().await?;
    let is_known = [counted(client).await?, counted(client).await?]
        == [PROXY_USER, PROXY_PASSWORD].map(str::as_bytes);
    client.write_all(&[1, (!is_known).into()]).await?;
    // Version 5, CONNECT, a reserved byte, and an address that is a name.
    if !is_known
        || client.read_u32().await? != 0x0501_0003
        || counted(client).await? != BEHIND_PROXY.as_bytes()
    {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let port = client.read_u16().await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(port)
}

async fn counted(client: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}
