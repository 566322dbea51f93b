//! Stands between a server's bytes and rmcp, which would parse each message into several trees on
//! the sessions' thread. A result goes to its caller as text, and rmcp gets a small placeholder.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{ErrorCode, RequestId};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use turngate_gateway::util::json_depth;
use turngate_gateway::util::memory::{MemoryBudget, UNCOUNTED_BYTES};
use turngate_gateway::util::raw_json::{pare, string};
use turngate_gateway::util::secrets::Secrets;

use crate::buffer::{Allocation, Quota, RawMessage};
use crate::fault::Fault;
use crate::message::{self, Envelope};
use crate::pending::PendingRequests;
use crate::reply::{Reply, ReplySlot, RequestKind};
use crate::server_log::{ServerLog, readable};
use crate::{MAX_MESSAGE_BYTES, client, form, listing, repair, unreadable};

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
        /// The request whose response this is part of, if that is known.
        answers: Option<RequestId>,
        /// The login's tokens, which the log's sink does not know.
        secrets: Option<Secrets>,
    },
}

/// What rmcp is to read in place of one message, and where the rest of it goes.
struct Decoded {
    placeholder: String,
    /// With the place of the result or the error in the text, and whether it is an error.
    reply: Option<(Arc<ReplySlot>, Range<usize>, bool)>,
}

impl From<String> for Decoded {
    fn from(placeholder: String) -> Self {
        Self { placeholder, reply: None }
    }
}

impl Decoder {
    pub(crate) fn new(memory: MemoryBudget, log: Arc<ServerLog>) -> Self {
        Self { quota: Quota::new(memory), pending: Arc::default(), log }
    }

    /// What rmcp should read in place of `raw`, which is usually one message.
    pub(crate) async fn decode(&self, raw: RawMessage, source: Source) -> Vec<String> {
        let decoder = self.clone();
        self.quota.work(raw.bytes.len(), move || decoder.decode_now(raw, source)).await
    }

    fn decode_now(
        &self,
        RawMessage { bytes, allocation }: RawMessage,
        source: Source,
    ) -> Vec<String> {
        let is_too_large = bytes.len() > MAX_MESSAGE_BYTES;
        let mut text = repair::text(bytes);
        let is_stdout = matches!(source, Source::Stdout);
        let mut answers = None;
        if let Source::Http { answers: request, secrets } = source {
            if let Some(Cow::Owned(clean)) = secrets.map(|it| it.redact(&text)) {
                text = clean;
            }
            answers = request;
        }
        let decode = |text: &str| self.decode_all(text, is_stdout, answers.as_ref(), is_too_large);
        let mut decoded = decode(&text);
        if decoded.is_empty() && answers.is_some() && message::is_lost_session(&text) {
            return vec![unreadable::placeholder(answers, &Fault::Expired)];
        }
        if decoded.is_empty() && message::is_damaged_reply(&text) {
            if let Some(strict) = repair::strict_json(&text) {
                text = strict;
                decoded = decode(&text);
            }
            let id = answers.clone().or_else(|| message::id_of_damaged(&text));
            if decoded.is_empty() && id.as_ref().is_some_and(|id| self.pending.lock().awaits(id)) {
                return vec![unreadable::placeholder(id, &Fault::NotMcp)];
            }
        }
        if decoded.is_empty() && is_stdout {
            self.log.print("stdout", &readable(text.as_bytes()));
        }
        hand_over(decoded, text, allocation)
    }

    fn decode_all(
        &self,
        text: &str,
        is_stdout: bool,
        answers: Option<&RequestId>,
        is_too_large: bool,
    ) -> Vec<Decoded> {
        // What takes several lines of stdout is likelier to be a server's log than its request.
        let is_noise = is_stdout && text.contains('\n');
        let found = message::find(text, is_noise, |id| self.pending.lock().awaits(id));
        if let Some((first, _)) = found.first().filter(|_| is_stdout) {
            let noise = text[..first.start].trim_start_matches(['\u{feff}', '[']);
            self.log.print("stdout", &readable(noise.as_bytes()));
        }
        let decode = |(place, envelope): (Range<usize>, Envelope<'_>)| {
            let (id, message) = (envelope.id(), &text[place]);
            let fault = match envelope.method {
                Some(method) => {
                    return Some(request(message, id, method, envelope.params, answers).into());
                }
                None if is_too_large => Fault::TooLarge,
                None if json_depth::exceeds(message, json_depth::READABLE) => Fault::TooDeep,
                None if let Some(reply) = self.reply(text, &envelope, answers) => {
                    return Some(reply);
                }
                None => Fault::NotMcp,
            };
            Some(unreadable::placeholder(Some(id.or(answers.cloned())?), &fault).into())
        };
        found.into_iter().filter_map(decode).collect()
    }

    /// None if it has neither a result nor an error.
    fn reply(
        &self,
        text: &str,
        envelope: &Envelope<'_>,
        answers: Option<&RequestId>,
    ) -> Option<Decoded> {
        let error = envelope.error();
        let body = error.or(envelope.result.map(RawValue::get))?;
        let error = error.map(message::outline_of_error);
        let mut pending = self.pending.lock();
        let id = match (&error, envelope.id()) {
            // A refusal often lacks the request's id, without which the request would wait on.
            (Some(_), id)
                if answers.is_some() && !id.as_ref().is_some_and(|id| pending.awaits(id)) =>
            {
                answers.cloned()
            }
            (Some(error), None) if error.code == ErrorCode::PARSE_ERROR => pending.only_call(),
            (_, id) => id.or(answers.cloned()),
        };
        let (id, slot) = pending.take_slot(id);
        drop(pending);
        let placeholder = match (&error, slot.as_ref().map(|slot| slot.kind)) {
            (Some(error), _) => json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string(),
            (None, kind) => {
                let result = match kind {
                    Some(RequestKind::Call) => "{}".into(),
                    Some(RequestKind::Listing) => listing::placeholder(body).to_string(),
                    None => handshake(body).to_string(),
                };
                format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, json!(id))
            }
        };
        let start = body.as_ptr().addr() - text.as_ptr().addr();
        Some(Decoded {
            placeholder,
            reply: slot.map(|slot| (slot, start..start + body.len(), error.is_some())),
        })
    }
}

/// The result of a request that rmcp makes itself. Some servers write a capability as a list or as
/// `true`, for which rmcp would refuse their handshake.
fn handshake(body: &str) -> Value {
    let whole = (body.len() <= UNCOUNTED_BYTES).then(|| serde_json::from_str(body).ok());
    let mut result = whole.flatten().unwrap_or_else(|| pare(body));
    match result.get_mut("capabilities") {
        Some(Value::Object(all)) => {
            all.values_mut()
                .filter(|it| !it.is_object() && !it.is_null())
                .for_each(|it| *it = json!({}));
        }
        Some(other) => *other = json!({}),
        None => {}
    }
    result
}

/// Gives each reply to its caller. The last has the text itself, and any others a copy of their part.
fn hand_over(decoded: Vec<Decoded>, text: String, allocation: Allocation) -> Vec<String> {
    let (placeholders, replies): (Vec<_>, Vec<_>) =
        decoded.into_iter().map(|it| (it.placeholder, it.reply)).unzip();
    let mut replies: Vec<_> = replies.into_iter().flatten().collect();
    let last = replies.pop();
    for (slot, body, is_error) in replies {
        let text = text[body].to_owned();
        slot.put(Reply { body: 0..text.len(), text, is_error, allocation: Allocation::default() });
    }
    if let Some((slot, body, is_error)) = last {
        slot.put(Reply { text, body, is_error, allocation });
    }
    placeholders
}

/// A server's request or notification. None that we act on has anything large to say.
fn request(
    message: &str,
    id: Option<RequestId>,
    method: &RawValue,
    params: Option<&RawValue>,
    answers: Option<&RequestId>,
) -> String {
    let is_small = message.len() <= UNCOUNTED_BYTES;
    if id.is_some() && string(method.get()).is_some_and(|method| method == form::METHOD) {
        return client::wrap_form(id.as_ref(), params.filter(|_| is_small), answers);
    }
    if is_small {
        return message.into();
    }
    let mut outline = json!({ "jsonrpc": "2.0", "method": pare(method.get()) });
    if let Some(id) = id {
        outline["id"] = json!(id);
    }
    if let Some(params) = params {
        outline["params"] = pare(params.get());
    }
    outline.to_string()
}
