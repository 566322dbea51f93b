use std::time::{Duration, SystemTime};

use FailureKind::{
    NoAnswer, OutputLimit, Overflow, Permanent, ProxyGaveUp, Quota, Transient, Unauthorized,
};
use serde_json::json;

use super::waits::{MAX_WAIT, RATE_LIMIT_WAIT};
use super::*;

fn refusal(status: u16, headers: &[(&'static str, &str)], body: &str) -> Failure {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    let status = StatusCode::from_u16(status).unwrap();
    refused("http://host/v1", status, &headers.collect(), body.as_bytes())
}

#[test]
fn a_status_decides_when_the_words_say_nothing() {
    let kinds: [(_, &[u16]); _] = [
        (Transient, &[408, 409, 429, 500, 502, 503, 504, 529]),
        (Permanent, &[400, 404, 405, 422]),
        (Unauthorized, &[401, 403]),
        (Quota, &[402]),
        (Overflow, &[413]),
    ];
    for (kind, statuses) in kinds {
        for &status in statuses {
            assert_eq!(refusal(status, &[], "<html>no</html>").kind, kind, "{status}");
            assert_eq!(reported(&json!({ "code": status })).kind, kind, "{status}");
            assert_eq!(reported(&json!({ "code": status.to_string() })).kind, kind, "{status}");
        }
    }
    assert_eq!(reported(&json!({ "code": 1301, "message": "busy" })).kind, Transient);
    assert_eq!(reported(&json!({ "type": "invalid_request_error" })).kind, Permanent);
}

#[test]
fn known_words_decide_under_any_status() {
    let errors = [
        (ProxyGaveUp, json!("Managed tool budget exhausted")),
        (ProxyGaveUp, json!({ "message": "tool mediation timed out" })),
        (Quota, json!({ "type": "budget_exceeded" })),
        (NoAnswer, json!({ "code": "tool_use_failed", "type": "invalid_request_error" })),
        (Permanent, json!({ "message": "Flagged", "metadata": { "reasons": ["violence"] } })),
        (
            Permanent,
            json!({ "message": "ContextWindowExceededError: Invalid 'tools[2].function.description'" }),
        ),
        (Quota, json!({ "type": "insufficient_quota" })),
        (Quota, json!({ "code": "credit_balance_exhausted" })),
        (Quota, json!({ "code": "project_spend_limit_exceeded" })),
        (Quota, json!({ "details": { "error_code": "enforced_spend_limit_reached" } })),
        (Overflow, json!({ "code": "context_length_exceeded" })),
        (Overflow, json!({ "message": "This model's maximum context length is 4096" })),
        (Overflow, json!({ "message": "Your input exceeds the context window" })),
        (Overflow, json!({ "metadata": { "raw": "prompt is too long: 9 > 8" } })),
        (Overflow, json!({ "message": "9 exceeds the maximum number of tokens allowed" })),
        (Overflow, json!({ "type": "exceed_context_size_error" })),
        (Unauthorized, json!({ "message": "API key not valid." })),
    ];
    for (kind, error) in errors {
        assert_eq!(reported(&error).kind, kind, "{error}");
        for status in [400, 429, 502] {
            for body in [json!({ "error": error }), json!([{ "error": error }]), error.clone()] {
                let failure = refusal(status, &[("x-should-retry", "true")], &body.to_string());
                assert_eq!(failure.kind, kind, "{status} {body}");
            }
        }
    }
    assert_eq!(refusal(502, &[], "mediation timed out\n").kind, ProxyGaveUp);
}

#[test]
fn the_server_may_say_whether_to_retry() {
    assert_eq!(refusal(400, &[("x-should-retry", "true")], "").kind, Transient);
    assert_eq!(refusal(500, &[("x-should-retry", "false")], "").kind, Permanent);
    assert_eq!(refusal(401, &[("x-should-retry", "false")], "").kind, Unauthorized);
}

#[test]
fn a_wait_is_read_in_every_form_and_nonsense_is_ignored() {
    let wait = |headers: &[_]| refusal(503, headers, "").retry_after;
    let millis = |millis| Some(Duration::from_millis(millis));
    assert_eq!(wait(&[("retry-after", "9"), ("retry-after-ms", "250")]), millis(250));
    assert_eq!(wait(&[("retry-after", "1.5"), ("retry-after-ms", "soon")]), millis(1500));
    assert_eq!(wait(&[("retry-after", "1e18")]), Some(MAX_WAIT));
    for nonsense in ["", "-1", "NaN", "inf", "soon", "Sun, 06 Nov 1994 08:49:37 GMT"] {
        assert_eq!(wait(&[("retry-after", nonsense)]), None, "{nonsense}");
    }
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_hours(1));
    let until_date = refusal(429, &[("retry-after", &date)], "").retry_after.unwrap();
    assert!((3000..=3600).contains(&until_date.as_secs()));
}

#[test]
fn the_detail_names_cause_and_fix() {
    let body = json!({ "error": { "message": "Wrong key.", "code": "invalid_api_key" } });
    assert_eq!(
        refusal(401, &[], &body.to_string()).to_string(),
        "HTTP 401 Unauthorized from http://host/v1: invalid_api_key: Wrong key.; check model.api_key"
    );
    assert!(refusal(404, &[], "").to_string().contains("model.base_url"));
    assert!(
        refusal(422, &[], r#"{"detail":"no such field"}"#).to_string().contains("no such field")
    );
    let wrapped = json!({ "message": "Provider returned error", "metadata": { "raw": "too hot" } });
    assert!(reported(&wrapped).to_string().ends_with("Provider returned error: too hot"));
}

#[test]
fn quoted_words_are_one_short_harmless_line() {
    assert_eq!(quote("a\r\n\u{1b}[2J  b\0"), "a [2J b");
    assert_eq!(quote(&"語".repeat(9000)).chars().count(), MAX_QUOTED_CHARS + 1);
}

#[test]
fn a_cut_never_leaves_part_of_a_secret() {
    let secret = "QQ-1234:ab_cd/ef+gh.ij=";
    for padding in MAX_QUOTED_CHARS - 30..MAX_QUOTED_CHARS {
        let line = quote(&format!("{} {secret} and so on", "x".repeat(padding)));
        assert!(!line.replace(secret, "").contains('Q'), "{line}");
    }
}

#[test]
fn a_model_that_takes_no_images_refuses_permanently() {
    let complaints = [
        "image input is not supported - hint: you may need to provide the mmproj",
        "No endpoints found that support image input",
        "this model is missing data required for image input",
    ];
    for (complaint, status) in complaints.into_iter().zip([500, 404, 500]) {
        let failure = refusal(status, &[], complaint);
        let detail = failure.to_string();
        assert!(failure.kind == Permanent && detail.ends_with("takes no images"), "{detail}");
    }
}

#[test]
fn a_model_whose_tools_need_responses_names_the_setting() {
    let failure = refusal(400, &[], "Function tools with reasoning_effort are not supported for m");
    assert!(failure.kind == Permanent && failure.to_string().ends_with("openai-responses"));
}

#[test]
fn a_request_that_is_too_long_is_known_in_any_wording() {
    let complaints = [
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        "Please reduce the length of the messages or completion",
        "The number of tokens to keep is greater than the context length",
        "Your request exceeded model token limit: 262144",
        "invalid params, context window exceeds limit",
        "Input is too long for requested model.",
        "The input (9 tokens) is longer than the model's context length (8 tokens).",
        "The prompt is longer than the maximum model length of 8",
        "`inputs` tokens + `max_new_tokens` must be <= 4096",
        "litellm.ContextWindowExceededError",
        "Request too large on tokens per min. The input or output tokens must be reduced.",
        "Your conversation is too large for this deployment's context size",
    ];
    for complaint in complaints {
        for status in [400, 429, 500] {
            let failure =
                refusal(status, &[], &json!({ "error": { "message": complaint } }).to_string());
            assert_eq!((failure.kind, failure.retry_after), (Overflow, None), "{complaint}");
        }
    }
}

#[test]
fn gos_words_for_any_timeout_say_no_more_than_the_status() {
    assert_eq!(refusal(502, &[], "Post \"http://up\": context deadline exceeded").kind, Transient);
}

#[test]
fn an_error_in_the_stream_is_retried_only_if_its_name_says_that_it_passes() {
    let kinds: [(_, &[&str]); _] = [
        (
            Transient,
            &[
                "server_error",
                "rate_limit_exceeded",
                "vector_store_timeout",
                "overloaded_error",
                "error",
            ],
        ),
        (Permanent, &["bio_policy", "invalid_image", "image_too_large", "a_code_of_next_year"]),
        (Unauthorized, &["authentication_error", "permission_error"]),
    ];
    for (kind, names) in kinds {
        for name in names {
            for key in ["code", "type"] {
                assert_eq!(reported(&json!({ key: name, "message": "No." })).kind, kind, "{name}");
            }
        }
    }
}

#[test]
fn a_wait_is_read_from_the_body_too() {
    let errors = [
        (json!({ "code": 429, "details": [{ "retryDelay": "38s" }] }), 38_000),
        (json!({ "code": "rate_limit_exceeded", "message": "Please try again in 6.054s." }), 6054),
        (json!({ "message": "Try again in 17 seconds." }), 17_000),
        (json!({ "message": "Please try again in 1m20s. More" }), 80_000),
        (json!({ "message": "Please retry after 250ms" }), 250),
        (json!({ "code": 429, "message": "Try again in a while" }), RATE_LIMIT_WAIT.as_millis()),
    ];
    for (error, millis) in errors {
        let in_body = refusal(429, &[], &json!({ "error": error }).to_string());
        for failure in [in_body, reported(&error)] {
            assert_eq!(
                failure.retry_after.map(|it| (it + Duration::from_micros(1)).as_millis()),
                Some(millis),
                "{error}"
            );
        }
    }
    let renamed = refusal(429, &[("llm_provider-retry-after", "9")], "");
    assert_eq!(renamed.retry_after, Some(Duration::from_secs(9)));
}

#[test]
fn a_refused_output_limit_is_not_blamed_on_the_history() {
    let window = "This model's maximum context length is 131072 tokens. However, you requested";
    for (words, kind) in [
        (format!("{window} 128000 output tokens and your prompt contains 3073"), OutputLimit),
        (
            format!("{window} 133000 tokens (3000 in the messages, 130000 in the completion)"),
            OutputLimit,
        ),
        (format!("{window} 4000 output tokens and your prompt contains 128000"), Overflow),
        (format!("'max_tokens' is too large: 130000. {window}"), OutputLimit),
        (format!("'max_tokens' is too large: 4000. {window}"), Overflow),
        ("max_tokens must be at least 1, got -186".into(), Overflow),
        ("the valid range of max_tokens is [1, 8192]".into(), OutputLimit),
    ] {
        let failure = refusal(400, &[], &json!({ "error": { "message": words } }).to_string());
        assert_eq!(failure.kind, kind, "{words}");
        assert_eq!(reported(&json!({ "code": 400, "message": words })).kind, kind, "{words}");
    }
}

#[test]
fn a_name_that_blames_the_request_outweighs_an_invitation_to_retry() {
    for code in ["content_filter", "unknown_parameter", "unsupported_service_tier"] {
        assert_eq!(
            reported(&json!({ "code": code, "message": "Change it, and retry" })).kind,
            Permanent
        );
    }
}
