//! The kind of an error, by its words. All phrases are in lower case.

use FailureKind::{NoAnswer, Overflow, Permanent, ProxyGaveUp, Quota, Transient, Unauthorized};
use serde_json::Value;
use turngate_gateway::types::FailureKind;

/// These say more than any status, since proxies wrap errors in their own. The first match counts.
const PHRASES: &[(FailureKind, &[&str])] = &[
    (ProxyGaveUp, &["managed tool budget exhausted", "mediation timed out"]),
    (
        Quota,
        &[
            "insufficient_quota",
            "credit_balance_exhausted",
            "credit balance is too low",
            "spend_limit_exceeded",
            "enforced_spend_limit_reached",
            "billing_error",
            "api usage limits",
            "budget_exceeded",
            "insufficient balance",
        ],
    ),
    (Permanent, BAD_TOOLS),
    (Overflow, TOO_LONG),
    (Unauthorized, &["invalid_api_key", "api key not valid"]),
    // Groq checks a call's arguments itself.
    (NoAnswer, &["tool_use_failed", "tool choice is none, but model called"]),
    (Permanent, NO_IMAGES),
];
const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context window",
    "prompt is too long",
    "exceed context limit",
    "exceeds the maximum number of tokens allowed",
    "exceed_context_size_error",
    "maximum prompt length",
    "reduce the length of the messages",
    "exceeded model token limit",
    "input is too long",
    "longer than the maximum model length",
    "`max_new_tokens` must be",
    "contextwindowexceedederror",
    // vLLM's own `max_tokens` is the room that the prompt leaves.
    "must be at least 1, got -",
    // A 429 that no wait cures: one request is more than the account may send in a minute.
    "tokens must be reduced",
    "reduce your message size",
];
/// An error that has one of each of these is about the window too, however it is worded.
const WINDOWS: &[&str] = &["context length", "context window", "context size", "context limit"];
const EXCESS: &[&str] =
    &["exceed", "greater than", "longer than", "larger than", "too long", "too large"];
/// Local servers and gateways say these under a 500.
const BAD_TOOLS: &[&str] = &[
    "requires --jinja",
    "does not support tools",
    "invalid schema for function",
    "invalid 'tools",
    "toolconfig.tools",
    "json schema conversion failed",
    "failed to parse grammar",
];
/// Local servers say these under a 500, and `OpenRouter` under a 404.
pub(super) const NO_IMAGES: &[&str] = &[
    "image input is not supported",
    "not support image",
    "support image input",
    "not support vision",
    "required for image input",
    "not a multimodal model",
    "image_url is only supported",
    "unknown variant `image_url`",
];
pub(super) const NO_TOOLS_HERE: &[&str] =
    &["function tools with reasoning_effort are not supported"];
/// Parts of the names that providers give to their own passing troubles.
const PASSING: &[&str] = &[
    "server",
    "internal",
    "api_error",
    "upstream",
    "provider",
    "gateway",
    "service",
    "engine",
    "unavailable",
    "overload",
    "capacity",
    "busy",
    "rate_limit",
    "ratelimit",
    "too_many",
    "slow_down",
    "throttl",
    "exhausted",
    "timeout",
    "deadline",
    "network",
    "connection",
    "stream",
    "unknown",
    "generation",
];

pub(super) fn by_phrase(error: &Value) -> Option<FailureKind> {
    // OpenRouter's moderation comes under the status of a refused key.
    if error["metadata"]["reasons"].is_array() {
        return Some(Permanent);
    }
    let known = PHRASES.iter().find(|(_, phrases)| says(error, phrases)).map(|(kind, _)| *kind);
    known.or_else(|| (says(error, WINDOWS) && says(error, EXCESS)).then_some(Overflow))
}

/// For an error without a status. One that has a name is passing only if that name or its words say
/// so: the others name something in the request, which would be refused again.
pub(super) fn by_code(error: &Value) -> FailureKind {
    let names = ["code", "type", "status"].into_iter().filter_map(|key| error[key].as_str());
    let is_telling = |name: &String| name != "error" && name.contains(char::is_alphabetic);
    let names: Vec<_> = names.map(str::to_ascii_lowercase).filter(is_telling).collect();
    let has =
        |parts: &[&str]| names.iter().any(|name| parts.iter().any(|part| name.contains(part)));
    if has(&["authentication", "unauthenticated", "permission"]) {
        Unauthorized
    } else if has(&["rate_limit"]) {
        Transient
    } else if has(&["invalid", "unsupported", "parameter", "filter", "policy", "image"]) {
        Permanent
    } else if names.is_empty() || has(PASSING) || says(error, &["try again", "retry"]) {
        Transient
    } else {
        Permanent
    }
}

/// `kind`, unless the refusal is about the room that was asked for the reply, which no shorter history
/// cures.
pub(super) fn unless_of_output_limit(kind: FailureKind, error: &Value) -> FailureKind {
    let text = error.to_string().to_ascii_lowercase();
    let number = |word: &str| word.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().ok();
    let after = |words| number(text.split_once(words)?.1.split(' ').next()?);
    let before = |words| number(text.split_once(words)?.0.rsplit(' ').next()?);
    let output =
        [" output tokens", " in the completion", " in the output"].into_iter().find_map(before);
    let sizes = after("context length is ").zip(output.or_else(|| after("is too large: ")));
    let is_of_limit = match kind {
        Permanent => {
            says(error, &["max_tokens", "max_completion_tokens", "max_output_tokens"])
                && !says(error, &["tool", "function"])
        }
        Overflow => sizes.is_some_and(|(window, output)| output > window / 4 * 3),
        _ => false,
    };
    if is_of_limit { FailureKind::OutputLimit } else { kind }
}

pub(super) fn says(error: &Value, phrases: &[&str]) -> bool {
    let text = error.to_string().to_ascii_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}
