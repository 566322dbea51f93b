//! Providers and fallbacks.

use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{good, load, refused};

/// The format, host and key of the last model.
fn last(keys: &str) -> String {
    let model = good(&format!("model: {{ name: m, {keys} }}")).models.pop().unwrap();
    let key = model.api_key.as_ref().map_or("-", ExposeSecret::expose_secret);
    format!("{:?} {} {key}", model.format, model.base_url.host_str().unwrap())
}

#[test]
fn the_provider_and_the_host_decide_the_format() {
    for (keys, expected) in [
        ("", "Responses api.openai.com -"),
        ("provider: openai-chat", "Chat api.openai.com -"),
        ("provider: openai, base_url: 'http://h'", "Chat h -"),
        ("provider: openai-responses, base_url: 'http://h'", "Responses h -"),
        ("provider: anthropic, api_key: a", "Anthropic api.anthropic.com a"),
        ("provider: anthropic, base_url: default", "Anthropic api.anthropic.com -"),
        ("base_url: 'https://api.anthropic.com/v1'", "Anthropic api.anthropic.com -"),
        ("base_url: 'https://api.openai.com.example/v1'", "Chat api.openai.com.example -"),
    ] {
        assert_eq!(last(keys), expected, "{keys}");
    }
}

#[test]
fn a_key_goes_only_to_the_host_that_it_was_written_for() {
    let (local, openai) = ("base_url: 'http://h/v1'", "base_url: 'https://api.openai.com/v1'");
    for (first, fallback, expected) in [
        (local, "name: n", "Chat h a"),
        (local, "base_url: 'http://h/v1/'", "Chat h a"),
        (local, "base_url: 'http://h:81/v1'", "Chat h -"),
        (local, "api_key: ''", "Chat h -"),
        (local, "provider: anthropic", "Anthropic h a"),
        (local, "provider: anthropic, base_url: default", "Anthropic api.anthropic.com -"),
        (openai, "provider: anthropic", "Anthropic api.anthropic.com -"),
        (openai, "provider: anthropic, api_key: b", "Anthropic api.anthropic.com b"),
        (openai, "provider: openai-chat", "Chat api.openai.com a"),
        ("provider: anthropic", "provider: openai", "Responses api.openai.com -"),
        ("provider: anthropic", openai, "Responses api.openai.com -"),
        ("provider: anthropic", local, "Anthropic h -"),
    ] {
        let keys = format!("{first}, api_key: a, fallbacks: [{{ {fallback} }}]");
        assert_eq!(last(&keys), expected, "{keys}");
    }
}

#[test]
fn what_is_ambiguous_or_misshapen_is_refused() {
    for (keys, expected) in [
        ("api_key: sk-ant-1", "model.api_key: is an Anthropic key"),
        (
            "base_url: 'http://h', fallbacks: [{ provider: anthropic, api_key: b }]",
            "model.fallbacks[0].base_url: is missing",
        ),
        ("fallbacks: [{ fallbacks: [] }]", "model.fallbacks[0].fallbacks: a fallback has none"),
        ("fallbacks: [{}, { name: '' }]", "model.fallbacks[1].name: is missing"),
        ("fallbacks: other", "model.fallbacks: should be a list"),
    ] {
        refused(&format!("model: {{ name: m, {keys} }}"), &[], &[expected]);
    }
}

#[test]
fn a_fallback_inherits_what_it_omits_under_a_name_of_its_own() {
    let text = "model: { name: m, context_tokens: 9, price: { input: 1, output: 2 }, \
                params: { seed: 1 }, fallbacks: [{ api_key: second-0123456789 }, \
                { params: { seed: '${SEED}' } }, { name: n, params: {} }] }";
    let config = load(text, &[("SEED", "2")]).unwrap();
    let shown: Vec<_> = config.settings.models().map(|model| &model.name).collect();
    assert_eq!(shown, ["m", "m#2", "m#3", "n"]);
    let sent: Vec<_> = config.models.iter().map(|model| &model.name).collect();
    assert_eq!(sent, ["m", "m", "m", "n"]);
    let params: Value = config.models.iter().map(|model| model.params.clone()).collect();
    assert_eq!(params, json!([{ "seed": 1 }, { "seed": 1 }, { "seed": 2 }, {}]));
    assert!(config.settings.models().all(|it| it.context_tokens == 9 && it.price.is_some()));
    assert_eq!(config.settings.secrets.redact("second-0123456789"), "[redacted]");
}

#[test]
fn silence_is_limited_by_default_only_for_a_fallback_and_an_unwritten_timeout() {
    for (keys, turn, seconds) in [
        ("", "", None),
        ("fallbacks: [{}]", "", Some(120)),
        ("fallbacks: [{}]", "timeout: 5m", None),
        ("fallbacks: [{}], idle_timeout: never", "", None),
        ("fallbacks: [{}], idle_timeout: 7s", "timeout: 5m", Some(7)),
    ] {
        let config = good(&format!("model: {{ name: m, {keys} }}\nturn: {{ {turn} }}"));
        for model in config.settings.models() {
            assert_eq!(model.idle_timeout, seconds.map(Duration::from_secs), "{keys} {turn}");
        }
    }
}

#[test]
fn headers_go_only_to_the_address_that_they_were_written_for() {
    let config = good(
        "model: { name: m, base_url: 'http://127.0.0.1:1/v1', headers: { api-key: hush-hush-1234, X-Title: Our Team Bot }, \
         fallbacks: [{ name: a }, { name: b, base_url: 'http://127.0.0.1:2/v1' }, { name: c, headers: {} }] }",
    );
    assert_eq!(config.models.iter().map(|it| it.headers.len()).collect::<Vec<_>>(), [2, 2, 0, 0]);
    assert_eq!(
        config.settings.secrets.redact("hush-hush-1234, Our Team Bot"),
        "[redacted], Our Team Bot"
    );
}
