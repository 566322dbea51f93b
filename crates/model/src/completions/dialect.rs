//! Where a provider departs from the format, as its host, its model's name or its refusals tell.

use std::sync::atomic::{AtomicBool, Ordering};

use turngate_gateway::types::{Failure, FailureKind};
use url::Url;

use crate::http;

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

pub(super) struct Dialect {
    pub(super) origin: String,
    /// Gemini's subset of JSON Schema.
    pub(super) has_few_keywords: bool,
    /// Mistral's rules for ids, and for which role may follow which.
    pub(super) is_mistral: bool,
    is_openai: bool,
    wants_reasoning: AtomicBool,
    wants_signature: AtomicBool,
}

/// Fields that the provider insists on, even in messages that it did not write.
#[derive(Clone, Copy)]
pub(super) struct Demands {
    pub(super) reasoning: bool,
    pub(super) signature: bool,
}

impl Dialect {
    pub(super) fn of(base_url: &Url, model: &str) -> Self {
        let host = base_url.host_str().unwrap_or_default();
        let names = format!("{host} {}", model.to_ascii_lowercase());
        let any = |words: &[&str]| words.iter().any(|word| names.contains(word));
        let is_gemini = any(&["gemini", "generativelanguage.googleapis.com"]);
        // Groq serves these models too, and refuses the field.
        let wants_reasoning = any(&["deepseek", "moonshot", "kimi"]) && !any(&["groq"]);
        Self {
            origin: http::origin("chat", base_url, model),
            has_few_keywords: is_gemini,
            is_mistral: any(&["istral", "ixtral", "codestral", "devstral"]),
            is_openai: host.contains("openai"),
            wants_reasoning: wants_reasoning.into(),
            wants_signature: is_gemini.into(),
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
        Demands {
            reasoning: self.wants_reasoning.load(Ordering::Relaxed),
            signature: self.wants_signature.load(Ordering::Relaxed),
        }
    }

    /// A proxy's alias hides who is behind it. Once a refusal names a demand that was not `met`,
    /// the next attempt meets it, and so is worth making. Likewise once it names a field that was
    /// made up for a demand that this host does not have.
    pub(super) fn learn(&self, met: Demands, mut failure: Failure) -> Failure {
        let detail = failure.to_string().to_ascii_lowercase();
        let is_missing = detail.contains("missing") || detail.contains("passed back");
        let fields = [
            ("reasoning_content", met.reasoning, &self.wants_reasoning),
            ("thought_signature", met.signature, &self.wants_signature),
        ];
        for (field, was_met, wanted) in fields {
            if is_missing && !was_met && detail.contains(field) {
                wanted.store(true, Ordering::Relaxed);
                failure.kind = FailureKind::Transient;
            }
        }
        let is_unsupported = !is_missing && UNSUPPORTED.iter().any(|it| detail.contains(it));
        if met.reasoning && is_unsupported && detail.contains("reasoning_content") {
            self.wants_reasoning.store(false, Ordering::Relaxed);
            failure.kind = FailureKind::Transient;
        }
        failure
    }
}
