//! An outside agent: a small client of `/mcp` that hides nothing of the wire.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};

use crate::{Turngate, client};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revision {
    Sessions,
    Stateless,
}

impl Revision {
    pub const ALL: [Self; 2] = [Self::Sessions, Self::Stateless];

    fn date(self) -> &'static str {
        match self {
            Self::Sessions => "2025-11-25",
            Self::Stateless => "2026-07-28",
        }
    }
}

/// Each request gets a connection of its own.
#[derive(Clone)]
pub struct Agent {
    /// Such as `127.0.0.1:8787`.
    pub address: String,
    pub token: Option<String>,
    pub session: Option<String>,
    revision: Revision,
    http: Client,
    last_id: Arc<AtomicU64>,
}

/// A response whose messages are yet to be read. Dropping it closes the connection.
pub struct Stream {
    response: Response,
    unread: Vec<u8>,
}

impl Agent {
    /// An `http` section with these `mcp_clients`, on any free port.
    pub fn config(clients: &Value) -> Value {
        json!({ "listen": "127.0.0.1:0", "mcp_clients": clients })
    }

    pub async fn connect(gateway: &Turngate, token: &str, revision: Revision) -> Self {
        let address = crate::Probe::of(gateway).await.address;
        let agent = Self {
            address,
            token: Some(token.into()),
            session: None,
            revision,
            http: client().build().expect("a client"),
            last_id: Arc::default(),
        };
        if revision == Revision::Sessions { agent.new_session().await } else { agent }
    }

    /// The same client, after another handshake.
    pub async fn new_session(&self) -> Self {
        let mut agent = Self { session: None, ..self.clone() };
        let response = agent.post(&agent.handshake()).send().await.expect("a handshake");
        let id = response.headers().get("mcp-session-id").expect("a session id");
        agent.session = Some(id.to_str().expect("a readable id").into());
        Stream::of(response).result().await;
        agent.notify("notifications/initialized", json!({})).await;
        agent
    }

    pub fn handshake(&self) -> Value {
        let (version, info) = (self.revision.date(), json!({ "name": "agent", "version": "1" }));
        let params = json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": info });
        self.request("initialize", params)
    }

    pub async fn list(&self) -> Vec<Value> {
        let result = self.send(&self.request("tools/list", json!({}))).await.result().await;
        result["tools"].as_array().expect("tools").clone()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.send(&self.call_request(tool, &arguments)).await.result().await
    }

    /// Opens the stream that tells of changes to the list.
    pub async fn listen(&self) -> Stream {
        if self.revision == Revision::Sessions {
            return Stream::of(self.http(Method::GET).send().await.expect("a stream"));
        }
        let filter = json!({ "notifications": { "toolsListChanged": true } });
        let mut stream = self.send(&self.request("subscriptions/listen", filter)).await;
        stream.next().await.expect("an acknowledgement");
        stream
    }

    pub async fn notify(&self, method: &str, params: Value) {
        let mut message = json!({ "jsonrpc": "2.0", "method": method });
        message["params"] = params;
        assert_eq!(status(self.post(&message)).await, 202);
    }

    pub fn call_request(&self, tool: &str, arguments: &Value) -> Value {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// A message with a new id, yet to be sent.
    pub fn request(&self, method: &str, mut params: Value) -> Value {
        if self.revision == Revision::Stateless {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": self.revision.date(),
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
    }

    pub async fn send(&self, message: &Value) -> Stream {
        Stream::of(self.post(message).send().await.expect("a response"))
    }

    pub fn post(&self, message: &Value) -> RequestBuilder {
        let mut request = self.http(Method::POST).json(message);
        let mirrored =
            [("mcp-method", &message["method"]), ("mcp-name", &message["params"]["name"])];
        for (name, value) in mirrored {
            if let (Revision::Stateless, Some(value)) = (self.revision, value.as_str()) {
                request = request.header(name, value);
            }
        }
        request
    }

    /// A request with the headers that all have.
    pub fn http(&self, method: Method) -> RequestBuilder {
        let mut request = (self.http.request(method, format!("http://{}/mcp", self.address)))
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", self.revision.date());
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if let Some(session) = &self.session {
            request = request.header("mcp-session-id", session);
        }
        request
    }
}

impl Stream {
    #[track_caller]
    pub fn of(response: Response) -> Self {
        assert_eq!(response.status(), 200, "{response:?}");
        Self { response, unread: Vec::new() }
    }

    /// None once the stream has ended.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') else {
                self.unread.extend(self.response.chunk().await.expect("an unbroken stream")?);
                continue;
            };
            let line: Vec<_> = self.unread.drain(..=end).collect();
            let data = line.strip_prefix(b"data:").unwrap_or_default().trim_ascii();
            if !data.is_empty() {
                return Some(serde_json::from_slice(data).expect("a JSON message"));
            }
        }
    }

    /// The next message, which must be a result.
    pub async fn result(mut self) -> Value {
        let mut reply = self.next().await.expect("a reply");
        assert!(reply["result"].is_object(), "no result: {reply}");
        reply["result"].take()
    }
}

pub async fn status(request: RequestBuilder) -> u16 {
    request.send().await.expect("a response").status().as_u16()
}

/// The first text in a tool's result.
pub fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_default()
}

/// The episode's report that a result carries, or null.
pub fn report(result: &Value) -> &Value {
    &result["_meta"]["turngate/episode"]
}
