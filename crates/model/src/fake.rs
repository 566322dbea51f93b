//! A provider on a loopback socket, and histories to send it.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use turngate_gateway::ports::{FileReader, Model, ModelRequest, Streamed, Unreadable, Upload};
use turngate_gateway::types::{
    Content, Effect, FILE_PART_BYTES, Failure, FileId, Item, Reply, StoredFile, Tool, ToolCall,
};
use turngate_gateway::util::memory::Reservation;

use crate::blocks::{self, Decoder};
use crate::body::Body;
use crate::draft::Draft;
use crate::json::text;
use crate::{Endpoint, Format};

pub(crate) fn http() -> reqwest::Client {
    #[allow(deprecated, reason = "the provider that the binary installs")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// A socket, and the model `m` at `path` on it, whose key is `sk-1`.
pub(crate) async fn listen(format: Format, path: &str) -> (TcpListener, Endpoint) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base_url = format!("http://{}{path}", listener.local_addr().unwrap()).parse().unwrap();
    let (api_key, name) = (Some("sk-1".into()), "m".into());
    (
        listener,
        Endpoint { format, base_url, api_key, name, headers: HeaderMap::new(), params: Map::new() },
    )
}

/// Its head and its body.
pub(crate) async fn read_request(connection: &mut TcpStream) -> (String, String) {
    let (mut reader, mut head) = (BufReader::new(connection), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(reader.read_line(&mut head).await.unwrap(), 0, "closed before a request");
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).await.unwrap();
    (head, String::from_utf8(body).unwrap())
}

/// The body ends when the connection is dropped.
pub(crate) async fn write_response(connection: &mut TcpStream, status: u16, body: &str) {
    let response = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}");
    // The client hangs up early on a reply that is too large.
    let _ = connection.write_all(response.as_bytes()).await;
}

/// Panics at whatever the real API refuses in a request's head and body.
pub(crate) type Rules = fn(&str, &Value);

pub(crate) struct Fake {
    listener: TcpListener,
    pub(crate) endpoint: Endpoint,
    rules: Rules,
}

impl Fake {
    pub(crate) async fn start(format: Format, params: Value, rules: Rules) -> Self {
        let (listener, mut endpoint) = listen(format, "/v1").await;
        endpoint.params = serde_json::from_value(params).unwrap();
        Self { listener, endpoint, rules }
    }

    pub(crate) fn model(&self) -> Arc<dyn Model> {
        crate::client(http(), self.endpoint.clone())
    }

    /// The outcome of one attempt, and the body that the provider received.
    pub(crate) async fn ask(
        &self,
        request: ModelRequest<'_>,
        events: &[Value],
    ) -> (Result<Reply, Failure>, Value) {
        let (model, body) = (self.model(), sse(events));
        tokio::join!(model.attempt(request, &|_| {}), self.respond(200, &body))
    }

    pub(crate) async fn respond(&self, status: u16, response: &str) -> Value {
        let mut connection = self.listener.accept().await.unwrap().0;
        let (head, body) = read_request(&mut connection).await;
        let body = serde_json::from_str(&body).unwrap();
        (self.rules)(&head, &body);
        write_response(&mut connection, status, response).await;
        body
    }
}

fn sse(events: &[Value]) -> String {
    events.iter().fold(String::new(), |mut all, event| {
        write!(all, "event: {}\r\ndata: {event}\n\n", text(&event["type"])).unwrap();
        all
    })
}

/// Decodes `events` under many splits of their bytes, and returns the one reply that all give.
pub(crate) async fn however_split<D: Decoder + Default>(events: &[Value]) -> Reply {
    let mut outcomes = Vec::new();
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut rest, mut chunks) = (Bytes::from(sse(events)), Vec::new());
        while !rest.is_empty() {
            chunks.push(Ok(rest.split_to(random.usize(1..=1 << (seed % 10)).min(rest.len()))));
        }
        let streamed = Mutex::new((String::new(), 0));
        let on_stream = |piece: Streamed<'_>| match piece {
            Streamed::Text(text) => streamed.lock().0.push_str(text),
            Streamed::Hidden(_) => streamed.lock().1 += 1,
        };
        let mut draft = Draft::new(&on_stream);
        let body = Body::open(futures::stream::iter(chunks)).await.unwrap();
        let finish = blocks::read(body, D::default(), &mut draft).await.unwrap();
        let blocks = draft.blocks.clone();
        let reply = draft.into_reply(finish, |_| None).unwrap();
        let (shown, signs_of_life) = streamed.into_inner();
        assert!(shown == reply.text && signs_of_life > events.len(), "seed {seed}");
        outcomes.push((reply, blocks));
        assert_eq!(outcomes.first(), outcomes.last(), "seed {seed}");
    }
    outcomes.remove(0).0
}

pub(crate) fn request<'a>(history: &'a [Item], tools: &'a [Arc<Tool>]) -> ModelRequest<'a> {
    ModelRequest {
        system: "Be brief.",
        history,
        tools,
        may_call: true,
        has_fallback: false,
        upload: Some(&UPLOAD),
    }
}

pub(crate) static UPLOAD: LazyLock<Upload> =
    LazyLock::new(|| Upload::new(Arc::new(Letters), Reservation::default()));

/// Has a file for every id, with that many of the letter A.
pub(crate) struct Letters;

#[async_trait]
impl FileReader for Letters {
    async fn read_part(&self, file: FileId, number: usize) -> Result<Bytes, Unreadable> {
        let left = usize::try_from(file.0).unwrap().checked_sub(number * FILE_PART_BYTES);
        let left = left.ok_or_else(|| Unreadable("no such part".into()))?;
        Ok(vec![b'A'; left.min(FILE_PART_BYTES)].into())
    }
}

pub(crate) fn file(name: &str, mime: &str, size: usize) -> StoredFile {
    StoredFile {
        name: name.into(),
        mime: mime.into(),
        id: FileId(size.try_into().unwrap()),
        size,
        text: None,
    }
}

pub(crate) fn tool(name: &str) -> Arc<Tool> {
    let schema = json!({ "anyOf": [{ "properties": { "zone": { "type": "string" } } }] });
    Arc::new(Tool {
        name: name.into(),
        server: "s".into(),
        remote_name: name.into(),
        description: String::new(),
        schema: serde_json::from_value(schema).unwrap(),
        hint: Effect::Reads,
        is_open_world: None,
    })
}

pub(crate) fn user(text: &str) -> Item {
    Item::User(text.into())
}

/// Appends a reply and the results of its calls.
pub(crate) fn answer(history: &mut Vec<Item>, reply: Reply) {
    let result = |call: &ToolCall| Item::Result { call_id: call.id.clone(), content: "".into() };
    let results: Vec<_> = reply.calls.iter().map(result).collect();
    history.push(Item::Assistant(reply.into()));
    history.extend(results);
}

/// All that another provider can leave behind, with an image and a PDF wherever they can be.
pub(crate) fn foreign_history() -> Vec<Item> {
    let file = |mime| file("f", mime, 1);
    let files =
        Content { text: "".into(), media: vec![file("image/png"), file("application/pdf")] };
    let call = |id: &str, name: &str, arguments: &str| ToolCall {
        id: id.into(),
        name: name.into(),
        arguments: arguments.into(),
    };
    let mut history = Vec::new();
    answer(&mut history, Reply { text: "Hello".into(), ..Reply::default() });
    history.extend([user(" "), Item::User(files.clone())]);
    for _ in 0..2 {
        let long = "é".repeat(99);
        let calls =
            vec![call("f.x:0", "a b", "{\"cut"), call("f:x.0", "", "[]"), call(&long, "t", "")];
        answer(&mut history, Reply { text: "\n".into(), calls, ..Reply::default() });
        history.insert(history.len() - 1, user("A late call has finished."));
    }
    if let Some(Item::Result { content, .. }) = history.last_mut() {
        *content = files;
    }
    answer(&mut history, Reply::default());
    answer(&mut history, Reply { text: "Bye".into(), ..Reply::default() });
    history
}

pub(crate) fn is_name(name: &Value) -> bool {
    let name = text(name);
    let valid = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    (1..=64).contains(&name.len()) && name.chars().all(valid)
}
