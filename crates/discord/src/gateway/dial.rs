//! Opens the WebSocket through the HTTP client, so that it has the same proxy and the same
//! certificates as every other request.

use reqwest012::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use reqwest012::{StatusCode, Upgraded};
use serenity::constants::GATEWAY_VERSION;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use turngate_gateway::util::text::{HumanDuration, with_causes};

use crate::rest::{HANDSHAKE_LIMIT, Rest};

/// The largest guilds are described in a few megabytes.
pub(super) const MAX_EVENT_BYTES: usize = 64 << 20;

pub(super) type Socket = WebSocketStream<Upgraded>;

/// Sends nothing over the socket, and so uses up no session start.
pub(crate) async fn dial(rest: &Rest, url: &str) -> Result<Socket, String> {
    let opened = timeout(HANDSHAKE_LIMIT, upgrade(rest, url)).await;
    opened
        .unwrap_or_else(|_| Err(format!("no answer in {}", HumanDuration(HANDSHAKE_LIMIT))))
        .map_err(|cause| format!("cannot reach Discord's gateway at {url}: {cause}"))
}

async fn upgrade(rest: &Rest, url: &str) -> Result<Socket, String> {
    let failed = |error: reqwest012::Error| with_causes(&error.without_url());
    let address = url.strip_prefix("ws").ok_or("that is no WebSocket's address")?;
    let key = generate_key();
    let request = (rest.client.get(format!("http{address}?v={GATEWAY_VERSION}")))
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, &key);
    let response = request.send().await.map_err(failed)?;
    let proof = response.headers().get(SEC_WEBSOCKET_ACCEPT);
    if response.status() != StatusCode::SWITCHING_PROTOCOLS
        || proof.is_none_or(|proof| *proof != derive_accept_key(key.as_bytes()))
    {
        return Err(format!("it answered {}, and opened no WebSocket", response.status()));
    }
    let limits = WebSocketConfig {
        max_message_size: Some(MAX_EVENT_BYTES),
        max_frame_size: Some(MAX_EVENT_BYTES),
        ..WebSocketConfig::default()
    };
    let stream = response.upgrade().await.map_err(failed)?;
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(limits)).await)
}
