//! The one classification of what went wrong, and its wording for the operator.

mod phrases;
mod waits;

use std::fmt::Display;
use std::str::FromStr;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;
use turngate_gateway::types::{Failure, FailureKind, Fix};
use turngate_gateway::util::text::on_one_line;

use self::phrases::{NO_IMAGES, NO_TOOLS_HERE, by_code, by_phrase, says, unless_of_output_limit};

/// The most that is quoted of a provider, so that the fix after it still fits the journal.
const MAX_QUOTED_CHARS: usize = 300;

/// A response whose status is not a success.
pub(crate) fn refused(
    address: &str,
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
) -> Failure {
    let json =
        serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into());
    let error = error_in(&json).unwrap_or(&json);
    let kind = by_phrase(error).unwrap_or_else(|| match header(headers, "x-should-retry") {
        Some("true") => FailureKind::Transient,
        Some("false") if by_status(status.as_u16()) == FailureKind::Transient => {
            FailureKind::Permanent
        }
        _ => by_status(status.as_u16()),
    });
    let kind = unless_of_output_limit(kind, error);
    let mut cause = format!("HTTP {status} from {address}: {}", words(error));
    let fix = match (kind, status.as_u16()) {
        (FailureKind::Unauthorized, _) => Some(Fix::new("check ").setting("api_key")),
        (FailureKind::Overflow, _) => Some(Fix::new("lower ").setting("context_tokens")),
        (FailureKind::OutputLimit, _) => Some(Fix::new("change max_tokens in ").setting("params")),
        (FailureKind::Quota, _) if says(error, &["max_tokens"]) => {
            Some(Fix::new("add credit, or set a lower max_tokens in ").setting("params"))
        }
        _ if error["param"] == "stream" => {
            Some(Fix::new("set `stream: false` in ").setting("params"))
        }
        _ if says(error, NO_IMAGES) => {
            cause.push_str("; this model takes no images");
            None
        }
        _ if says(error, NO_TOOLS_HERE) => {
            Some(Fix::new("set ").setting("provider").words(" to openai-responses"))
        }
        (_, 404 | 405) => {
            let fix = Fix::new("check ").setting("name").words(" and ").setting("base_url");
            Some(fix.words(", which usually ends in /v1"))
        }
        _ => None,
    };
    let is_rate_limit = status == StatusCode::TOO_MANY_REQUESTS;
    let retry_after =
        waits::in_headers(headers).or_else(|| waits::in_error(error, kind, is_rate_limit));
    Failure { status: Some(status.as_u16()), retry_after, fix, ..Failure::new(kind, cause) }
}

/// The error that a body or an event holds, in any of the shapes that providers use.
pub(crate) fn error_in(json: &Value) -> Option<&Value> {
    // Gemini wraps its errors in a list.
    let json = json.get(0).unwrap_or(json);
    match &json["error"] {
        error @ Value::Object(fields) if !fields.is_empty() => Some(error),
        error @ Value::String(text) if !text.is_empty() => Some(error),
        _ if json["object"] == "error" => Some(json),
        _ => None,
    }
}

/// `json`, unless it holds an error.
pub(crate) fn unless_reported(json: Value) -> Result<Value, Failure> {
    match error_in(&json) {
        Some(error) => Err(reported(error)),
        None => Ok(json),
    }
}

/// An error that came under a successful status.
pub(crate) fn reported(error: &Value) -> Failure {
    let code = &error["code"];
    let status = code.as_u64().or_else(|| code.as_str()?.parse().ok());
    let kind = by_phrase(error).unwrap_or_else(|| match status.map(u16::try_from) {
        Some(Ok(status @ 400..600)) => by_status(status),
        _ => by_code(error),
    });
    let kind = unless_of_output_limit(kind, error);
    let is_rate_limit = status == Some(429) || says(error, &["rate_limit", "rate limit"]);
    Failure {
        retry_after: waits::in_error(error, kind, is_rate_limit),
        ..Failure::new(kind, format!("the provider reported an error: {}", words(error)))
    }
}

pub(crate) fn broken(cause: impl Display) -> Failure {
    Failure::new(FailureKind::Transient, format!("the response broke off: {cause}"))
}

pub(crate) fn unreadable(text: &str) -> Failure {
    let fix = Fix::new("check ").setting("base_url").words(format!(": {}", quote(text)));
    Failure::new(FailureKind::Transient, "the response is not a model's reply").with_fix(fix)
}

pub(crate) fn too_large(what: &str, limit: usize) -> Failure {
    let fix = Fix::new("cap the model's output in ").setting("params");
    Failure::new(FailureKind::Oversized, format!("{what} is over {} MiB", limit >> 20))
        .with_fix(fix)
}

fn by_status(status: u16) -> FailureKind {
    match status {
        401 | 403 => FailureKind::Unauthorized,
        402 => FailureKind::Quota,
        413 => FailureKind::Overflow,
        408 | 409 | 429 | 500.. => FailureKind::Transient,
        _ => FailureKind::Permanent,
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// What the provider said, without the JSON around it where its shape is known.
fn words(error: &Value) -> String {
    let Some(message) = error.as_str().or(error["message"].as_str()) else {
        return quote(&error.to_string());
    };
    let code = error["code"].as_str().or(error["type"].as_str());
    // OpenRouter's own message says only that the provider behind it failed.
    let upstream = error["metadata"]["raw"].as_str();
    // Often only this says that the refusal is about a tool, and which.
    let param =
        error["param"].as_str().filter(|it| it.starts_with("tools") && !message.contains(it));
    let parts: Vec<_> = [code, param, Some(message), upstream].into_iter().flatten().collect();
    quote(&parts.join(": "))
}

/// The provider's own words in a refusal, without the status and the address before them.
pub(crate) fn said(failure: &Failure) -> Option<&str> {
    Some(failure.cause.split_once(": ")?.1)
}

/// The numbers that stand in `words` by themselves.
pub(crate) fn numbers<N: FromStr>(words: &str) -> impl Iterator<Item = N> {
    words.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|it| it.parse().ok())
}

/// Outside text as one short line, with nothing in it that a terminal would obey.
pub(crate) fn quote(text: &str) -> String {
    let line = on_one_line(&text.replace(char::is_control, " "));
    match line.char_indices().nth(MAX_QUOTED_CHARS) {
        // The cut word goes too: half a secret would no longer be recognised and redacted.
        Some((end, _)) => {
            let in_word = |c: char| c.is_ascii_graphic() && !"\"<>,".contains(c);
            format!("{}…", line[..end].trim_end_matches(in_word))
        }
        None if line.is_empty() => "no explanation".into(),
        None => line,
    }
}

#[cfg(test)]
mod tests;
