use secrecy::ExposeSecret;
use turngate_gateway::types::SpeechSettings;

use super::{good, refused};

const MODEL: &str = "model: { name: m, base_url: 'http://127.0.0.1:1/v1', api_key: first-key }";

#[test]
fn the_models_key_goes_only_to_the_models_address() {
    let cases = [
        ("", "http://127.0.0.1:1/v1", Some("first-key")),
        ("base_url: 'http://127.0.0.1:1/v1/'", "http://127.0.0.1:1/v1/", Some("first-key")),
        ("base_url: 'http://127.0.0.1:2/v1'", "http://127.0.0.1:2/v1", None),
        ("base_url: default", "https://api.openai.com/v1", None),
        ("api_key: ''", "http://127.0.0.1:1/v1", None),
        ("api_key: other-key", "http://127.0.0.1:1/v1", Some("other-key")),
    ];
    for (keys, address, key) in cases {
        let config = good(&format!("{MODEL}\ntranscription: {{ name: w, {keys} }}"));
        let read = config.transcription.unwrap().endpoint;
        assert_eq!(read.base_url.as_str(), address, "{keys}");
        assert_eq!(read.api_key.as_ref().map(ExposeSecret::expose_secret), key, "{keys}");
    }
}

#[test]
fn its_key_is_a_secret() {
    let config = good("transcription: { name: w, api_key: for-speech-only }");
    assert_eq!(config.settings.secrets.redact("for-speech-only"), "[redacted]");
}

#[test]
fn an_empty_name_switches_it_off() {
    assert!(good("transcription: { name: '', api_key: k }").transcription.is_none());
}

#[test]
fn what_cannot_work_is_refused() {
    refused("transcription: { api_key: k }", &[], &["transcription.name", "is missing"]);
    let text = "model: { name: m, provider: anthropic }\ntranscription: { name: w }";
    refused(text, &[], &["transcription.base_url", "OpenAI-compatible"]);
    let text = "transcription: { name: w, base_url: 'http://127.0.0.1:2/audio/transcriptions' }";
    refused(text, &[], &["transcription.base_url", "leave that part off"]);
}

#[test]
fn speech_needs_only_a_name_and_follows_the_same_rules() {
    let config = good("speech: { name: tts-1, api_key: for-speaking-only }");
    assert_eq!(config.settings.secrets.redact("for-speaking-only"), "[redacted]");
    assert_eq!(config.settings.speech, Some(SpeechSettings::default()));
    assert_eq!(config.speech.unwrap().voice, "alloy");
    assert_eq!(good("speech: { name: '', when: always }").settings.speech, None);
    refused("speech: { when: always }", &[], &["speech.name", "tts-1"]);
    refused("speech: { name: t, when: never }", &[], &["speech.when", "`always`"]);
}
