//! A Chat Completions server that answers from a script.

mod asked;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub use self::asked::Asked;
use crate::form::{Form, Upload};
use crate::{Log, Server};

pub struct FakeModel {
    /// Every request that was put to the script. One that the real API would refuse gets a 400.
    pub requests: Log<Asked>,
    /// The [`Asked::number`] of each request whose client left while its answer was held.
    pub disconnects: Log<usize>,
    /// Every file that came to be transcribed. Its bytes, read as text, are its words.
    pub recordings: Log<Upload>,
    listed: Log<Value>,
    bytes: Arc<AtomicUsize>,
    server: Server,
}

/// What the script makes of one request.
#[derive(Clone, Debug)]
pub enum Answer {
    Text(String),
    /// Tool names and their arguments, all in one round.
    Calls(Vec<(String, Value)>),
    /// An HTTP status and the provider's words. It asks for no pause before the next attempt.
    Error(u16, String),
    /// This text, and then the stream closes with no finish reason.
    Broken(String),
    /// The stream opens, and the rest follows once the token is cancelled.
    After(CancellationToken, Box<Answer>),
    /// This text streams at once, and the stream goes on with the rest.
    Begun(String, Box<Answer>),
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::Calls(vec![(tool.into(), arguments)])
    }

    /// The stream opens, and stays silent.
    pub fn hang() -> Self {
        Self::text("").after(&CancellationToken::new())
    }

    /// Streams `text` first. With [`Answer::after`], a test sets the pace of a stream.
    #[must_use]
    pub fn preceded_by(self, text: impl Into<String>) -> Self {
        Self::Begun(text.into(), Box::new(self))
    }

    #[must_use]
    pub fn after(self, release: &CancellationToken) -> Self {
        Self::After(release.clone(), Box::new(self))
    }
}

struct Shared {
    script: Box<dyn Fn(&Asked) -> Answer + Send + Sync>,
    next_number: AtomicUsize,
    bytes: Arc<AtomicUsize>,
    requests: Log<Asked>,
    disconnects: Log<usize>,
    recordings: Log<Upload>,
}

impl FakeModel {
    pub const KEY: &str = "sk-fake-4f9a1c7e2b";
    pub const NAME: &str = "fake-model";

    pub fn start(script: impl Fn(&Asked) -> Answer + Send + Sync + 'static) -> Self {
        let (requests, disconnects, recordings) = (Log::default(), Log::default(), Log::default());
        let bytes = Arc::<AtomicUsize>::default();
        let shared = Shared {
            bytes: Arc::clone(&bytes),
            script: Box::new(script),
            next_number: AtomicUsize::new(0),
            requests: requests.clone(),
            disconnects: disconnects.clone(),
            recordings: recordings.clone(),
        };
        let listed = Log::default();
        let entries = listed.clone();
        let list = async move || Json(json!({ "data": entries.all() }));
        let router = Router::new()
            .route("/v1/models", get(list))
            .route("/v1/chat/completions", post(complete))
            .route("/v1/audio/transcriptions", post(transcribe));
        let router = router.layer(DefaultBodyLimit::disable()).with_state(Arc::new(shared));
        Self { requests, disconnects, recordings, listed, bytes, server: Server::start(router) }
    }

    /// Answers "heard" and the last thing that a person said.
    pub fn echo() -> Self {
        Self::start(|asked| Answer::text(format!("heard {}", asked.last_said())))
    }

    /// Echoes, but answers anything that begins with "slow" only once `release` is cancelled.
    pub fn slow_until(release: &CancellationToken) -> Self {
        let release = release.clone();
        Self::start(move |asked| {
            let answer = Answer::text(format!("heard {}", asked.last_said()));
            if asked.last_said().starts_with("slow") { answer.after(&release) } else { answer }
        })
    }

    /// Adds an entry to its list of models, which is empty at first.
    pub fn list(&self, entry: Value) {
        self.listed.push(entry);
    }

    /// In the bodies of all requests for a completion.
    pub fn bytes_received(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    /// The `model:` section, or the `transcription:` one.
    pub fn config(&self) -> Value {
        let base_url = format!("{}/v1", self.server.url());
        json!({ "base_url": base_url, "api_key": Self::KEY, "name": Self::NAME })
    }
}

fn has_key(headers: &HeaderMap) -> bool {
    let expected = format!("Bearer {}", FakeModel::KEY);
    headers.get(header::AUTHORIZATION).is_some_and(|key| *key == expected)
}

async fn transcribe(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    const FORMATS: [&str; 9] = ["flac", "m4a", "mp3", "mp4", "mpeg", "mpga", "ogg", "wav", "webm"];
    if !has_key(&headers) {
        return error(401, "Incorrect API key provided");
    }
    let form = Form::read(&headers, &body).filter(|form| form.fields.contains_key("model"));
    let Some(file) = form.and_then(|mut form| form.files.remove("file")) else {
        return error(400, "you must provide a model and a file");
    };
    if !file.name.rsplit_once('.').is_some_and(|(_, format)| FORMATS.contains(&format)) {
        return error(400, "Invalid file format");
    }
    let text = String::from_utf8_lossy(&file.bytes).into_owned();
    shared.recordings.push(file);
    Json(json!({ "text": text })).into_response()
}

async fn complete(State(shared): State<Arc<Shared>>, headers: HeaderMap, body: Body) -> Response {
    let Some(body) = read_json(body, &shared.bytes).await else {
        return error(400, "the body is not JSON");
    };
    if !has_key(&headers) {
        return error(401, "Incorrect API key provided");
    }
    if let Err(fault) = asked::check(&body) {
        return error(400, &fault);
    }
    let number = shared.next_number.fetch_add(1, Ordering::Relaxed);
    let asked = Asked { number, body: Arc::new(body) };
    let answer = (shared.script)(&asked);
    shared.requests.push(asked);
    if let Answer::Error(status, message) = &answer {
        return error(*status, message);
    }
    let held = Held { number, disconnects: Some(shared.disconnects.clone()) };
    let opening = stream::iter([delta(&json!({ "role": "assistant", "content": null }))]);
    let rest = stream::unfold(Some((answer, held)), |left| async { Some(go_on(left?).await) });
    let events = opening.chain(rest).map(Ok::<_, Infallible>);
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response()
}

/// A large body is joined and parsed on another thread, as a provider would keep nobody else waiting.
async fn read_json(body: Body, received: &AtomicUsize) -> Option<Value> {
    const LARGE: usize = 1 << 20;
    let chunks: Vec<_> = body.into_data_stream().try_collect().await.ok()?;
    let size = chunks.iter().map(Bytes::len).sum();
    received.fetch_add(size, Ordering::Relaxed);
    let parse = move || serde_json::from_slice(&chunks.concat()).ok();
    if size < LARGE { parse() } else { tokio::task::spawn_blocking(parse).await.ok()? }
}

fn error(status: u16, message: &str) -> Response {
    let status = StatusCode::from_u16(status).expect("an HTTP status");
    let body = json!({ "error": { "message": message } });
    (status, [("retry-after-ms", "1")], Json(body)).into_response()
}

/// Records a disconnect, if the server drops the response before it is written.
struct Held {
    number: usize,
    disconnects: Option<Log<usize>>,
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(disconnects) = &self.disconnects {
            disconnects.push(self.number);
        }
    }
}

/// The next events, and what is left after them.
async fn go_on((mut answer, mut held): (Answer, Held)) -> (String, Option<(Answer, Held)>) {
    let events = loop {
        match answer {
            Answer::After(release, next) => {
                release.cancelled().await;
                answer = *next;
            }
            Answer::Begun(text, next) => return (text_deltas(&text), Some((*next, held))),
            Answer::Text(text) => break text_deltas(&text) + &finish("stop"),
            Answer::Calls(calls) => break call_deltas(&calls, held.number) + &finish("tool_calls"),
            Answer::Broken(text) => break text_deltas(&text),
            Answer::Error(code, message) => {
                break event(&json!({ "error": { "code": code, "message": message } }));
            }
        }
    };
    held.disconnects = None;
    (events, None)
}

fn text_deltas(text: &str) -> String {
    let pieces = halves(text).into_iter().filter(|piece| !piece.is_empty());
    pieces.map(|piece| delta(&json!({ "content": piece }))).collect()
}

fn call_deltas(calls: &[(String, Value)], request: usize) -> String {
    let deltas = calls.iter().enumerate().flat_map(|(index, (name, arguments))| {
        let arguments = arguments.to_string();
        let [first, second] = halves(&arguments);
        let id = format!("call_{request}_{index}");
        let function = json!({ "name": name, "arguments": first });
        [
            json!({ "index": index, "id": id, "type": "function", "function": function }),
            json!({ "index": index, "function": { "arguments": second } }),
        ]
    });
    deltas.map(|call| delta(&json!({ "tool_calls": [call] }))).collect()
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn finish(reason: &str) -> String {
    let end = json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] });
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 10, "completion_tokens": 5 } });
    event(&end) + &event(&usage) + "data: [DONE]\n\n"
}

fn delta(delta: &Value) -> String {
    event(&json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] }))
}

fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}
