//! A conversation as it goes to a model and comes back, the same for every provider.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::marks::{as_data, label};
use super::{CALL_TOOL, Fix, StoredFile};
use crate::util::raw_json::string;

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    User(Content),
    Assistant(Arc<Reply>),
    Result { call_id: String, content: Content },
}

impl Item {
    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::User(content) | Self::Result { content, .. } => Some(content),
            Self::Assistant(_) => None,
        }
    }

    /// About how much of the model's context it takes, in bytes of ordinary text.
    pub fn bytes(&self) -> usize {
        let files = self.content().into_iter().flat_map(|content| &content.media);
        self.text_bytes() + files.map(file_weight).sum::<usize>()
    }

    /// As [`Self::bytes`], without the item's files.
    pub(crate) fn text_bytes(&self) -> usize {
        const FRAME: usize = 16;
        FRAME
            + match self {
                Self::User(content) | Self::Result { content, .. } => content.text.len(),
                Self::Assistant(reply) => {
                    let calls =
                        reply.calls.iter().map(|it| FRAME + it.name.len() + it.arguments.len());
                    // Much of it is signatures, which cost no tokens.
                    let provider = reply.provider.as_ref().map_or(0, |it| it.json.len() / 2);
                    reply.text.len() + calls.sum::<usize>() + provider
                }
            }
    }
}

/// A picture costs some 1,500 tokens whatever its size. Large files count for more all the same,
/// since each request uploads them again.
fn file_weight(file: &StoredFile) -> usize {
    (file.base64_len() / 64).max(4500)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<StoredFile>,
}

impl Content {
    /// Puts each PDF's text in its place, where it has one.
    pub(crate) fn spell_out_pdfs(&mut self) {
        for file in self.media.extract_if(.., |file| file.text.is_some()) {
            let (name, text) = (label(&file.name), as_data(&file.text.unwrap_or_default()));
            self.text =
                format!("{}\n\n[In place of the file {name}, its text:]\n{text}", self.text).into();
        }
    }

    pub(crate) fn drop_media(&mut self) {
        if !self.media.is_empty() {
            *self = format!("{}\n[A file that came with this could not be passed on.]", self.text)
                .into();
        }
    }
}

impl<T: Into<Arc<str>>> From<T> for Content {
    fn from(text: T) -> Self {
        Self { text: text.into(), media: Vec::new() }
    }
}

/// What a provider sent beside text and calls, such as reasoning and signatures. It goes back to
/// that provider only, and never to a chat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderData {
    /// Tells the client that made it from any other.
    pub origin: String,
    pub json: String,
}

/// A finished response. It may be empty; the gateway decides what that means.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The model stopped before the end, as at its output limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_short: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<ProviderData>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Not empty, and unique within its reply.
    pub id: String,
    /// As the model wrote it, so possibly no tool's name.
    pub name: String,
    /// As the model wrote them, so possibly not JSON.
    pub arguments: String,
}

impl ToolCall {
    /// The call that is meant: the one inside `call_tool`, or else this one.
    #[must_use]
    pub fn unwrapped(self) -> Self {
        let inner = || {
            let mut fields: BTreeMap<String, &RawValue> =
                serde_json::from_str(&self.arguments).ok()?;
            let name = string(fields.remove("name")?.get())?.trim().to_owned();
            let arguments = match fields.get("arguments").map(|it| it.get()) {
                // What stands beside them would be lost.
                Some(_) if fields.len() > 1 => return None,
                Some(json) => string(json).unwrap_or(json.into()).into_owned(),
                None if ["parameters", "params", "args"]
                    .iter()
                    .any(|it| fields.contains_key(*it)) =>
                {
                    return None;
                }
                // Some models put the arguments beside the name.
                None => serde_json::to_string(&fields).ok()?,
            };
            Some(Self { id: self.id.clone(), name, arguments })
        };
        if self.name == CALL_TOOL { inner().unwrap_or(self) } else { self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// All of the request, with the two parts below.
    pub input: u64,
    /// With any reasoning.
    pub output: u64,
    /// The input that the provider read from its cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cached: u64,
    /// The input that it wrote to its cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_written: u64,
    /// What the provider says that the request cost. In the journal, what was charged for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cached = self.cached.saturating_add(more.cached);
        self.cache_written = self.cache_written.saturating_add(more.cache_written);
        self.cost = [self.cost, more.cost].into_iter().flatten().reduce(|a, b| a + b);
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// This is low for English and about right for code and CJK, so estimates err on the safe side.
pub(crate) const BYTES_PER_TOKEN: usize = 3;

/// An estimate, for text that no provider has counted.
pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

/// Why an attempt gave no reply.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Failure {
    pub kind: FailureKind,
    /// Of the response, if that refused the request.
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    /// What the provider counted for a reply that was of no use.
    pub usage: Option<Box<Usage>>,
    /// The status and the provider's own words, for the log. Never shown in chat.
    pub cause: String,
    pub fix: Option<Fix>,
}

impl Failure {
    pub fn new(kind: FailureKind, cause: impl Into<String>) -> Self {
        Self { kind, status: None, retry_after: None, usage: None, cause: cause.into(), fix: None }
    }

    #[must_use]
    pub fn with_fix(self, fix: Fix) -> Self {
        Self { fix: Some(fix), ..self }
    }

    /// What is wrong with a reply that has neither text nor calls.
    pub fn of_empty(reply: &Reply) -> Self {
        if reply.cut_short {
            Self::new(FailureKind::OutputLimit, "it reached its output limit before it answered")
                .with_fix(Fix::new("raise max_tokens in ").setting("params"))
        } else {
            Self::new(FailureKind::NoAnswer, "the reply was empty")
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fix {
            Some(fix) => write!(f, "{}; {fix}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

/// The one classification that decides retry and wording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The same request may work in a moment: no connection, 408, 409, 429, 5xx, a broken stream.
    #[serde(rename = "passing")]
    Transient,
    /// The same request will be refused again.
    Permanent,
    /// The key was refused.
    Unauthorized,
    /// Credit or quota is used up.
    Quota,
    /// The request does not fit the model's context.
    Overflow,
    /// A proxy in front of the model has spent its own budget or deadline on this turn.
    ProxyGaveUp,
    /// Nothing came for `idle_timeout`.
    Silent,
    /// The reply had no text, and no call that the turn could make.
    NoAnswer,
    /// The model reached its output limit before it had written an answer or a whole call, or the
    /// provider refused that limit.
    OutputLimit,
    /// The reply outgrew a bound, and was cut off.
    Oversized,
    /// The turn was cancelled while the request was under way.
    Cancelled,
}

impl FailureKind {
    /// Whether the same request is worth another try.
    pub(crate) fn is_worth_retrying(self) -> bool {
        matches!(self, Self::Transient | Self::Silent | Self::NoAnswer)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Transient => "passing",
            Self::Permanent => "permanent",
            Self::Unauthorized => "unauthorized",
            Self::Quota => "quota",
            Self::Overflow => "overflow",
            Self::ProxyGaveUp => "proxy_gave_up",
            Self::Silent => "silent",
            Self::NoAnswer => "no_answer",
            Self::OutputLimit => "output_limit",
            Self::Oversized => "oversized",
            Self::Cancelled => "cancelled",
        }
    }
}
