//! Stands between a server's bytes and rmcp, which would parse each message into several trees on
//! the sessions' thread. A result goes to its caller as text, and rmcp gets a small placeholder.

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{ErrorData, RequestId};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turngate_gateway::util::json_depth;
use turngate_gateway::util::memory::{MemoryBudget, UNCOUNTED_BYTES};
use turngate_gateway::util::raw_json::{pare, pick};
use turngate_gateway::util::secrets::Secrets;

use crate::buffer::{Quota, RawMessage};
use crate::fault::Fault;
use crate::pending::PendingRequests;
use crate::reply::{Reply, RequestKind};
use crate::server_log::{ServerLog, readable};
use crate::{MAX_MESSAGE_BYTES, listing, repair, unreadable};

/// At how many of a noisy line's opening braces a reply is looked for.
const MAX_STARTS: usize = 16;

/// Clones serve one connection.
#[derive(Clone)]
pub(crate) struct Decoder {
    pub(crate) quota: Quota,
    pub(crate) pending: Arc<Mutex<PendingRequests>>,
    pub(crate) log: Arc<ServerLog>,
}

pub(crate) enum Source {
    /// A line, which may hold noise.
    Stdout,
    Http {
        /// A refusal often lacks the request's id, without which the request would wait on.
        refuses: Option<RequestId>,
        /// The login's tokens, which the log's sink does not know.
        secrets: Option<Secrets>,
    },
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "jsonrpc", borrow)]
    _version: &'a RawValue,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

fn even_if_null<'a, D: Deserializer<'a>>(json: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

impl Decoder {
    pub(crate) fn new(memory: MemoryBudget, log: Arc<ServerLog>) -> Self {
        Self { quota: Quota::new(memory), pending: Arc::default(), log }
    }

    /// What rmcp should read in place of `message`, if anything.
    pub(crate) async fn decode(&self, message: RawMessage, source: Source) -> Option<String> {
        let decoder = self.clone();
        self.quota.work(message.bytes.len(), move || decoder.decode_now(message, source)).await
    }

    fn decode_now(
        &self,
        RawMessage { bytes, allocation }: RawMessage,
        source: Source,
    ) -> Option<String> {
        let is_too_large = bytes.len() > MAX_MESSAGE_BYTES;
        let mut text = repair::text(bytes);
        let (message, envelope, refuses) = match source {
            Source::Stdout => {
                let (noise, found) = split(&text);
                self.log.print("stdout", &readable(noise.as_bytes()));
                let (message, envelope) = found?;
                (message, envelope, None)
            }
            Source::Http { refuses, secrets } => {
                if let Some(std::borrow::Cow::Owned(clean)) = secrets.map(|it| it.redact(&text)) {
                    text = clean;
                }
                let message = text.trim_start_matches('\u{feff}');
                let Ok(envelope) = serde_json::from_str(message) else {
                    return small(message);
                };
                (message, envelope, refuses)
            }
        };
        let Envelope { id, method, params, result, error, .. } = envelope;
        let id = id.and_then(|id| RequestId::deserialize(pare(id.get())).ok());
        if let Some(method) = method {
            return small(message).or_else(|| Some(outline(id, method, params)));
        }
        let id = if error.is_some() { refuses.or(id) } else { id };
        let body = error.or(result)?.get();
        if is_too_large {
            return Some(unreadable::placeholder(id, &Fault::TooLarge));
        }
        if json_depth::exceeds(message, json_depth::READABLE) {
            return Some(unreadable::placeholder(id, &Fault::TooDeep));
        }
        let (id, slot) = self.pending.lock().take_slot(id);
        let is_error = error.is_some();
        let placeholder = if is_error {
            let Some(error) = outline_of_error(body) else {
                return Some(unreadable::placeholder(id, &Fault::NotMcp));
            };
            json!({ "jsonrpc": "2.0", "id": id, "error": error })
        } else {
            let result = match slot.as_ref().map(|slot| slot.kind) {
                Some(RequestKind::Call) => json!({}),
                Some(RequestKind::Listing) => listing::placeholder(body),
                None if message.len() <= UNCOUNTED_BYTES => return Some(message.into()),
                None => pare(body),
            };
            json!({ "jsonrpc": "2.0", "id": id, "result": result })
        };
        if let Some(slot) = slot {
            let start = body.as_ptr().addr() - text.as_ptr().addr();
            let body = start..start + body.len();
            slot.put(Reply { text, body, is_error, allocation });
        }
        Some(placeholder.to_string())
    }
}

fn small(message: &str) -> Option<String> {
    if message.len() <= UNCOUNTED_BYTES { Some(message.into()) } else { None }
}

/// A server's request or notification. None that we act on has anything large to say.
fn outline(id: Option<RequestId>, method: &RawValue, params: Option<&RawValue>) -> String {
    let mut message = json!({ "jsonrpc": "2.0", "method": pare(method.get()) });
    if let Some(id) = id {
        message["id"] = json!(id);
    }
    if let Some(params) = params {
        message["params"] = pare(params.get());
    }
    message.to_string()
}

fn outline_of_error(error: &str) -> Option<ErrorData> {
    let [code, message, data] = pick(error, ["code", "message", "data"]).map(|it| it.map(pare));
    let error: Value = json!({ "code": code, "message": message, "data": data });
    ErrorData::deserialize(error).ok()
}

/// A line's noise, and its message. Only a reply counts after noise, since a server that logs the
/// requests it receives is not making them.
fn split(line: &str) -> (&str, Option<(&str, Envelope<'_>)>) {
    let line = line.trim_start_matches('\u{feff}');
    for (start, _) in line.match_indices('{').take(MAX_STARTS) {
        let (noise, message) = line.split_at(start);
        if let Ok(envelope) = serde_json::from_str::<Envelope>(message)
            && (envelope.method.is_none() || noise.trim().is_empty())
        {
            return (noise, Some((message, envelope)));
        }
    }
    (line, None)
}
