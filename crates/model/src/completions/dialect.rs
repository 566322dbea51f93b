//! Where a provider departs from the format, as its host, its model's name or its refusals tell.

use parking_lot::Mutex;
use turngate_gateway::types::{Failure, FailureKind};
use url::Url;

use crate::{cache_marks, http};

const OPENAI_MAX_ID_CHARS: usize = 40;
const MISTRAL_ID_CHARS: usize = 9;
/// How strict hosts speak of a field that they do not know.
const UNSUPPORTED: [&str; 9] = [
    "unsupported",
    "not supported",
    "not permitted",
    "not allowed",
    "unknown",
    "unrecognized",
    "unexpected",
    "extra_forbidden",
    "additional properties",
];
const WANTS_TEXT: [&str; 3] =
    ["content must be a string", "content` must be a string", "content should be a string"];

#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct Dialect {
    pub(super) origin: String,
    /// Gemini's subset of JSON Schema.
    pub(super) has_few_keywords: bool,
    /// Mistral's rules for ids, and for which role may follow which.
    pub(super) is_mistral: bool,
    /// Mistral's own API, which has a form of its own for documents.
    pub(super) is_at_mistral: bool,
    is_openai: bool,
    demands: Mutex<Demands>,
}

/// The fields that we add for this provider.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Demands {
    /// It insists on these two, even in messages that it did not write.
    pub(super) reasoning: bool,
    pub(super) signature: bool,
    pub(super) stream_options: bool,
    /// None while the model is not known to be Claude, and marks have not been refused.
    cache_marks: Option<bool>,
}

impl Demands {
    pub(super) fn wants_cache_marks(self) -> bool {
        self.cache_marks == Some(true)
    }
}

impl Dialect {
    pub(super) fn of(base_url: &Url, model: &str) -> Self {
        let host = base_url.host_str().unwrap_or_default();
        let names = format!("{host} {}", model.to_ascii_lowercase());
        let any = |words: &[&str]| words.iter().any(|word| names.contains(word));
        let is_gemini = any(&["gemini", "generativelanguage.googleapis.com"]);
        // Groq serves these models too, and refuses the field.
        let wants_reasoning = any(&["deepseek", "moonshot", "kimi"]) && !any(&["groq"]);
        let is_at_mistral = http::is_at(base_url, "mistral.ai");
        Self {
            origin: http::origin("chat", base_url, model),
            has_few_keywords: is_gemini,
            is_mistral: any(&["istral", "ixtral", "codestral", "devstral"]),
            is_openai: host.contains("openai"),
            is_at_mistral,
            demands: Mutex::new(Demands {
                reasoning: wants_reasoning,
                signature: is_gemini,
                // Mistral has refused the field, and sends the usage unasked.
                stream_options: !is_at_mistral,
                cache_marks: cache_marks::is_claude(model).then_some(true),
            }),
        }
    }

    pub(super) fn takes_id(&self, id: &str) -> bool {
        if self.is_mistral {
            id.len() == MISTRAL_ID_CHARS && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        } else {
            !self.is_openai || id.len() <= OPENAI_MAX_ID_CHARS
        }
    }

    pub(super) fn demands(&self) -> Demands {
        *self.demands.lock()
    }

    pub(super) fn note_claude(&self) {
        self.demands.lock().cache_marks.get_or_insert(true);
    }

    pub(super) fn leave_messages_unmarked(&self) {
        self.demands.lock().cache_marks = Some(false);
    }

    /// A proxy's alias hides who is behind it. Once a refusal names a demand that was not `met`,
    /// the next attempt meets it, and so is worth making. Likewise once it names a field that we
    /// added, and that this host does not have.
    pub(super) fn learn(&self, met: Demands, mut failure: Failure) -> Failure {
        let detail = failure.to_string().to_ascii_lowercase();
        let is_missing = detail.contains("missing") || detail.contains("passed back");
        let is_unsupported = !is_missing && UNSUPPORTED.iter().any(|it| detail.contains(it));
        let is_refusal = failure.kind == FailureKind::Permanent;
        let mut wanted = met;
        if detail.contains("reasoning_content") && (is_missing || is_unsupported) {
            wanted.reasoning = is_missing;
        }
        wanted.signature |= is_missing && detail.contains("thought_signature");
        wanted.stream_options &= !(is_refusal && detail.contains("stream_options"));
        // A mark makes a list of a message's content.
        let wants_text = WANTS_TEXT.iter().any(|it| detail.contains(it));
        if is_refusal && met.wants_cache_marks() && (detail.contains("cache_control") || wants_text)
        {
            tracing::warn!("the provider refuses cache marks, so requests go without them");
            wanted.cache_marks = Some(false);
        }
        if wanted != met {
            *self.demands.lock() = wanted;
            failure.kind = FailureKind::Transient;
        }
        failure
    }
}
