//! What the fake server does with a message, whichever way it came.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Dialect, Mode, Seen};
use crate::{Log, bulk};

const NEWEST: &str = "2026-07-28";
const PROGRESS_EVERY: Duration = Duration::from_millis(100);
pub(super) const OUTBOX: usize = 64;

const FORM_ID: &str = "form";

/// A string is written as it is.
pub(super) type Outbox = mpsc::Sender<Value>;

pub(super) struct Core {
    pub(super) mode: Mode,
    pub(super) seen: Log<Seen>,
    pub(super) metas: Log<Value>,
    pub(super) tools: watch::Sender<Vec<Value>>,
    pub(super) sessions: Mutex<HashMap<String, Arc<Session>>>,
    pub(super) stop: CancellationToken,
    tasks: TaskTracker,
}

/// One process, or one HTTP session.
#[derive(Default)]
pub(super) struct Session {
    pub(super) crashed: CancellationToken,
    /// By request id.
    running: Mutex<HashMap<String, CancellationToken>>,
    form_answer: Mutex<Option<oneshot::Sender<Value>>>,
}

impl Core {
    pub(super) fn new(mode: Mode) -> Self {
        let (reads, writes) = (json!({ "readOnlyHint": true }), json!({ "readOnlyHint": false }));
        let tools = [
            ("search", &reads),
            ("slow", &reads),
            ("write", &writes),
            ("run", &json!({})),
            ("crash", &writes),
            ("huge", &reads),
        ];
        let schema = json!({ "type": "object", "properties": { "query": { "type": "string" } } });
        let describe =
            |(name, hints)| json!({ "name": name, "inputSchema": schema, "annotations": hints });
        Self {
            mode,
            seen: Log::default(),
            metas: Log::default(),
            tools: watch::Sender::new(tools.map(describe).into()),
            sessions: Mutex::default(),
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    /// Takes note of a message at once, so that order counts, and answers it from a task.
    pub(super) fn receive(self: &Arc<Self>, session: &Arc<Session>, message: Value, out: Outbox) {
        let cancel = CancellationToken::new();
        match message["method"].as_str() {
            Some("notifications/initialized") => return,
            Some("notifications/cancelled") => {
                return match session.running.lock().get(&message["params"]["requestId"].to_string())
                {
                    Some(call) => call.cancel(),
                    None => self.seen.push(Seen::Stray(message)),
                };
            }
            Some("tools/call") => {
                let params = &message["params"];
                self.seen
                    .push(Seen::call(text(&params["name"]), text(&params["arguments"]["query"])));
                session.running.lock().insert(message["id"].to_string(), cancel.clone());
            }
            Some(_) => {}
            None if let Some(asker) = session.form_answer.lock().take() => {
                _ = asker.send(message["result"].clone());
                return;
            }
            None => return self.seen.push(Seen::Stray(message)),
        }
        let (core, session) = (self.clone(), session.clone());
        self.spawn(async move {
            let request = Request { core: &core, session: &session, message, cancel, out };
            if let Some(mut reply) = request.answer().await {
                if let Some(members) = reply.as_object_mut() {
                    members.insert("jsonrpc".into(), "2.0".into());
                    members.entry("id").or_insert(request.message["id"].clone());
                }
                let _ = request.out.send(reply).await;
            }
            session.running.lock().remove(&request.message["id"].to_string());
        });
    }

    /// Tells of each change to the list from now on, until the client leaves.
    pub(super) fn announce(&self, out: Outbox, params: &Value) {
        if self.mode.quiet {
            return;
        }
        let mut tools = self.tools.subscribe();
        let note = notification("notifications/tools/list_changed", params);
        self.spawn(async move {
            while tools.changed().await.is_ok() && out.send(note.clone()).await.is_ok() {}
        });
    }
}

struct Request<'a> {
    core: &'a Core,
    session: &'a Session,
    message: Value,
    cancel: CancellationToken,
    out: Outbox,
}

impl Request<'_> {
    async fn answer(&self) -> Option<Value> {
        let (method, params) = (text(&self.message["method"]), &self.message["params"]);
        if let Some((_, release)) = self.core.mode.stall.as_ref().filter(|(at, _)| *at == method) {
            release.cancelled().await;
        }
        let stateless = self.core.mode.dialect == Dialect::Stateless;
        if stateless && params["_meta"]["io.modelcontextprotocol/protocolVersion"] != NEWEST {
            let data = json!({ "supported": [NEWEST] });
            return Some(
                json!({ "error": { "code": -32022, "message": "Too old", "data": data } }),
            );
        }
        let result = match (method, stateless) {
            ("initialize", false) | ("server/discover", true) => self.handshake(stateless),
            // As strict servers do.
            ("tools/list", _) if !stateless && params.get("_meta").is_some() => {
                return Some(json!({ "error": { "code": -32602, "message": "Unknown field" } }));
            }
            ("tools/list", _) => self.list(text(&params["cursor"]).parse().unwrap_or(0)),
            ("tools/call", _) => {
                self.core.metas.push(params["_meta"].clone());
                return self.call(text(&params["name"]), &params["arguments"]).await;
            }
            ("resources/list", _) => {
                json!({ "resources": [{ "uri": "note://plan", "name": "The plan" }] })
            }
            ("resources/templates/list", _) => json!({ "resourceTemplates": [] }),
            ("resources/read", _) if params["uri"] == "note://plan" => {
                json!({ "contents": [{ "uri": "note://plan", "text": "Ship on Monday" }] })
            }
            ("resources/read", _) => {
                return Some(
                    json!({ "error": { "code": -32002, "message": "Resource not found" } }),
                );
            }
            ("subscriptions/listen", true) => {
                self.subscribe(&params["notifications"]).await;
                return None;
            }
            _ => {
                self.core.seen.push(Seen::Stray(self.message.clone()));
                return Some(json!({ "error": { "code": -32601, "message": "No such method" } }));
            }
        };
        Some(json!({ "result": result }))
    }

    fn handshake(&self, stateless: bool) -> Value {
        self.core.seen.push(Seen::Handshake);
        let mut result = if stateless {
            json!({
                "resultType": "complete", "supportedVersions": [NEWEST],
                "ttlMs": 0, "cacheScope": "private",
            })
        } else {
            json!({ "protocolVersion": "2025-11-25", "serverInfo": { "name": "fake", "version": "1" } })
        };
        let usual = json!({ "tools": { "listChanged": !self.core.mode.quiet } });
        result["capabilities"] = self.core.mode.capabilities.clone().unwrap_or(usual);
        if let Some(instructions) = &self.core.mode.instructions {
            result["instructions"] = json!(instructions);
        }
        result
    }

    /// Invites caching, which a client must not let hide a change.
    fn list(&self, from: usize) -> Value {
        if from == 0 {
            self.core.seen.push(Seen::List);
        }
        let tools = self.core.tools.borrow();
        let to = self.core.mode.page.map_or(tools.len(), |page| tools.len().min(from + page));
        let ttl = if self.core.mode.quiet { 0 } else { 600_000 };
        let mut result = json!({ "tools": tools[from..to], "ttlMs": ttl, "cacheScope": "private" });
        if self.core.mode.page.is_some() {
            result["nextCursor"] =
                if to < tools.len() { to.to_string() } else { String::new() }.into();
        }
        result
    }

    async fn subscribe(&self, filter: &Value) {
        let meta = json!({ "io.modelcontextprotocol/subscriptionId": self.message["id"] });
        let params = json!({ "_meta": meta, "notifications": filter });
        let _ =
            self.out.send(notification("notifications/subscriptions/acknowledged", &params)).await;
        self.core.announce(self.out.clone(), &json!({ "_meta": meta }));
        self.core.seen.push(Seen::Listening);
    }

    async fn call(&self, tool: &str, arguments: &Value) -> Option<Value> {
        if tool == "crash" {
            self.session.crashed.cancel();
            return None;
        }
        if let Some(raw) = arguments["raw"].as_str() {
            return Some(raw.replace("$ID", &self.message["id"].to_string()).into());
        }
        if let Some(form) = arguments.get("form") {
            return Some(json!({ "result": self.ask(form).await? }));
        }
        let step: u64 = text(&self.message["params"]["requestState"]).parse().unwrap_or(0);
        if arguments["put_off"].as_u64().is_some_and(|times| step < times) {
            let state = (step + 1).to_string();
            let result = json!({ "resultType": "input_required", "requestState": state });
            return Some(json!({ "result": result }));
        }
        let query = text(&arguments["query"]);
        let seconds = arguments["seconds"].as_f64().or((tool == "slow").then_some(86_400.0));
        if let Some(seconds) = seconds {
            // In the newest revision, closing the response is how HTTP cancels.
            let hanging_up_cancels = self.core.mode.dialect == Dialect::Stateless;
            let finished = tokio::select! {
                () = sleep(Duration::from_secs_f64(seconds)) => true,
                () = self.report_progress(), if arguments["progress"] == true => false,
                () = self.cancel.cancelled() => false,
                () = self.out.closed(), if hanging_up_cancels => false,
            };
            if !finished {
                self.core.seen.push(Seen::cancelled(query));
                if arguments["late"] != true {
                    return None;
                }
            }
        }
        let bytes = |key| arguments[key].as_u64().map(|size| size.try_into().expect("a size"));
        let found = format!("found {query}{}", ".".repeat(bytes("size").unwrap_or(0)));
        let mut content = vec![json!({ "type": "text", "text": found })];
        if let Some(bytes) = bytes("zip") {
            let file = json!({ "uri": "file:///found.zip", "blob": bulk::zip(bytes) });
            content.push(json!({ "type": "resource", "resource": file }));
        }
        let mut result = json!({ "content": content });
        if let Some(bytes) = bytes("values") {
            result["structuredContent"] = json!({ "values": bulk::small_values(bytes) });
        }
        Some(arguments.get("reply").cloned().unwrap_or(json!({ "result": result })))
    }

    /// The newest revision asks with a result, and the older ones with a request.
    async fn ask(&self, form: &Value) -> Option<Value> {
        let mut request = json!({ "method": "elicitation/create", "params": form });
        let answer = if self.core.mode.dialect == Dialect::Stateless {
            let Some(answers) = self.message["params"].get("inputResponses") else {
                return Some(
                    json!({ "resultType": "input_required", "inputRequests": { FORM_ID: request } }),
                );
            };
            answers[FORM_ID].clone()
        } else {
            let (send, answer) = oneshot::channel();
            *self.session.form_answer.lock() = Some(send);
            (request["jsonrpc"], request["id"]) = ("2.0".into(), FORM_ID.into());
            self.out.send(request).await.ok()?;
            answer.await.ok()?
        };
        Some(json!({ "content": [{ "type": "text", "text": answer.to_string() }] }))
    }

    async fn report_progress(&self) {
        let (token, began) = (&self.message["params"]["_meta"]["progressToken"], Instant::now());
        let messages = self.message["params"]["arguments"]["messages"].as_array();
        let mut messages = messages.into_iter().flatten();
        loop {
            sleep(PROGRESS_EVERY).await;
            let mut params =
                json!({ "progressToken": token, "progress": began.elapsed().as_secs_f64() });
            if let Some(message) = messages.next() {
                params["message"] = message.clone();
            }
            let _ = self.out.send(notification("notifications/progress", &params)).await;
        }
    }
}

pub(super) fn written(message: &Value) -> String {
    message.as_str().map_or_else(|| message.to_string(), String::from)
}

fn notification(method: &str, params: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
