//! Why a model stopped writing. Providers keep adding reasons, so most are known by a word in them,
//! and one that is not known never counts as a complete answer.

use turngate_gateway::types::{Failure, FailureKind};

use crate::failure;

const COMPLETE: [&str; 14] = [
    "stop",
    "stop_sequence",
    "end",
    "end_turn",
    "eos",
    "eos_token",
    "complete",
    "completed",
    "normal",
    "tool_calls",
    "tool_call",
    "tool_use",
    "function_call",
    "function_calls",
];
const WINDOW_FULL: &[&str] = &["context", "model_length"];
const BAD_CALL: &[&str] = &["malformed", "unexpected_tool"];
const FILTERED: &[&str] = &[
    "filter",
    "refus",
    "safety",
    "sensitive",
    "recitation",
    "block",
    "prohibited",
    "spii",
    "guardrail",
    "toxic",
    "policy",
    "moderation",
];
const BROKEN: &[&str] =
    &["error", "fail", "abort", "cancel", "interrupt", "time", "deadline", "resource", "overload"];
const OUTPUT_LIMIT: &[&str] = &["length", "max_len", "token"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finish {
    Complete,
    /// At the output limit. Calls that are whole still stand.
    Cut,
    /// For a reason that we do not know. It counts as a cut, but an empty reply is worth a retry.
    Unknown,
    /// The provider wants the reply sent back, to go on with it.
    Paused,
    /// The provider stopped the reply for this reason, and none of its calls may run.
    Withheld(FailureKind, &'static str),
}

impl Finish {
    /// An error where what was written is of no use.
    pub(crate) fn of(written: &str) -> Result<Self, Failure> {
        let reason = written.to_ascii_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| reason.contains(word));
        let quoted = || failure::quote(written);
        Ok(if COMPLETE.contains(&reason.trim_start_matches("reason_")) {
            Self::Complete
        } else if has(BAD_CALL) {
            let cause = format!("the provider could not read the model's call: {}", quoted());
            return Err(Failure::new(FailureKind::NoAnswer, cause));
        } else if has(FILTERED) {
            Self::Withheld(
                FailureKind::Permanent,
                "the model or its content filter withheld the reply",
            )
        } else if has(BROKEN) {
            return Err(failure::broken(format_args!("its finish reason is {}", quoted())));
        } else if has(WINDOW_FULL) {
            Self::Withheld(FailureKind::Overflow, "the context filled up before the model answered")
        } else if has(OUTPUT_LIMIT) {
            Self::Cut
        } else {
            tracing::warn!(
                "the reply counts as cut off, since its finish reason is unknown: {}",
                quoted()
            );
            Self::Unknown
        })
    }
}
