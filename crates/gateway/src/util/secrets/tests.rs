use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use super::*;
use crate::util::text::shorten;

const TOKEN: &str = "sk-proj-Zq8/vR2+mX7kLp0aWc4TnB9yHd3";
const PASSWORD: &str = "pä\"ss\\n %41 &lt;w`rd/😀\\";
const PHRASE: &str = "correct horse battery staple";

type Encode = fn(&str) -> String;

const ENCODINGS: [(&str, Encode); 10] = [
    ("plain", str::to_owned),
    ("JSON", |text| json!(text).to_string()),
    ("ASCII JSON", ascii_json),
    ("Debug", |text| format!("{text:?}")),
    ("escape_default", |text| text.escape_default().to_string()),
    ("Markdown", |text| {
        let escaped = |c: char| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.into() };
        text.chars().map(escaped).collect()
    }),
    ("percent", percent),
    ("XML", |text| text.replace('&', "&amp;").replace('"', "&quot;").replace('/', "&#x2F;")),
    ("base64", |text| BASE64_STANDARD.encode(text)),
    ("base64url", |text| BASE64_URL_SAFE_NO_PAD.encode(text)),
];

fn ascii_json(text: &str) -> String {
    let json = json!(text).to_string().replace('/', "\\/").replace('+', "\\u002B");
    json.encode_utf16().fold(String::new(), |mut text, unit| {
        match u8::try_from(unit) {
            Ok(byte @ ..0x80) => text.push(byte.into()),
            _ => write!(text, "\\u{unit:04x}").unwrap(),
        }
        text
    })
}

fn percent(text: &str) -> String {
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}

fn secrets(values: &[&str]) -> Secrets {
    Secrets::new(values.iter().map(|value| (*value).to_owned()))
}

fn wrapped(text: &str, width: usize) -> Vec<String> {
    text.as_bytes().chunks(width).map(|line| String::from_utf8_lossy(line).into()).collect()
}

fn key_lines(seed: u64) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let bytes: Vec<_> = (0..1190).map(|_| rng.u8(..)).collect();
    let header = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC";
    wrapped(&format!("{header}{}", BASE64_STANDARD.encode(bytes)), 64)
}

fn pem(lines: &[String]) -> String {
    format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", lines.join("\n"))
}

fn credentials(key: &str) -> String {
    let file = json!({
        "type": "service_account",
        "project_id": "garden-planner-402113",
        "private_key": key,
        "client_email": "robot@garden-planner-402113.iam.gserviceaccount.com",
        "token_uri": "https://oauth2.googleapis.com/token",
        "nested": { "client_secret": PHRASE },
    });
    format!("{file:#}")
}

/// How many characters stand between what the two texts share at their ends.
fn differing(a: &str, b: &str) -> usize {
    let shared = |(a, b): &(char, char)| a == b;
    let front = a.chars().zip(b.chars()).take_while(shared).count();
    let back = a.chars().rev().zip(b.chars().rev()).take_while(shared).count();
    a.chars().count().saturating_sub(front + back)
}

#[test]
fn a_secret_is_hidden_in_any_encoding_within_any_other_at_any_alignment() {
    for secret in [TOKEN, PASSWORD, PHRASE, "hunter22"] {
        let known = secrets(&[secret]);
        for (inner_name, inner) in ENCODINGS {
            for (outer_name, outer) in ENCODINGS {
                for user in ["bob:", "anna:", "carol:"] {
                    let encode = |secret| outer(&inner(&format!("{user}{secret}; and so on")));
                    let (text, harmless) = (encode(secret), encode("#"));
                    let clean = known.redact(&text);
                    let case = format!("{secret} as {inner_name} in {outer_name}: {clean}");
                    assert_eq!(clean.matches(MASK).count(), 1, "{case}");
                    // What is left is no longer than what surrounds the secret.
                    assert!(clean.len() - MASK.len() <= harmless.len() + 8, "{case}");
                    assert!(differing(&clean, &text) <= MASK.len(), "{case}");
                    assert_eq!(known.redact(&harmless), harmless);
                }
            }
        }
    }
}

#[test]
fn escapes_elsewhere_do_not_keep_base64_from_being_read() {
    let text = format!("{} {}", "\\".repeat(256), BASE64_STANDARD.encode(TOKEN));
    assert!(secrets(&[TOKEN]).redact(&text).contains(MASK));
}

#[test]
fn only_the_secret_goes() {
    let password = "pä\"ss/😀\\";
    let known = secrets(&[PHRASE, password]);
    assert_eq!(known.redact("?a=%20&b=correct+horse+battery+staple&c"), "?a=%20&b=[redacted]&c");
    let json = json!({ "a\n": format!("é\"{password}"), "b": PHRASE }).to_string();
    assert_eq!(known.redact(&json), r#"{"a\n":"é\"[redacted]","b":"[redacted]"}"#);
}

#[test]
fn base64_is_read_over_line_breaks_and_after_other_text() {
    let known = secrets(&[PHRASE]);
    let encoded = BASE64_STANDARD.encode(format!("the phrase is {PHRASE}, they say"));
    for joined in ["", "a", "a/", "id_"] {
        let text = format!("{joined}{}", wrapped(&encoded, 20).join("\r\n  "));
        assert_eq!(
            known.redact(&text),
            format!("{joined}dGhlIHBocmFzZSBpcy{MASK}LCB0\r\n  aGV5IHNheQ==")
        );
    }
}

#[test]
fn no_line_of_a_key_is_left_however_it_is_kept_or_printed() {
    let lines = key_lines(1);
    let key = pem(&lines);
    let kept = [
        key.clone(),
        key.replace('\n', "\r\n"),
        key.replace('\n', "\\n"),
        key.replace('\n', " "),
        credentials(&key),
        format!("name: robot\nkey: |\n  {}", key.replace('\n', "\n  ")),
    ];
    for secret in kept {
        let known = secrets(&[&secret]);
        for line in &lines {
            assert_eq!(known.redact(&format!("  stderr: {line}\r")), "  stderr: [redacted]\r");
        }
        let rewrapped = wrapped(&lines.concat(), 76).join("\n");
        for printed in [key.replace('\n', "\r\n\t"), lines.concat(), rewrapped, credentials(&key)] {
            for (name, encode) in ENCODINGS {
                let clean = known.redact(&encode(&printed)).replace(MASK, "");
                let frame = encode(&credentials("")).len();
                assert!(clean.len() < frame + 600, "{name}: {clean}");
                assert!(lines.iter().all(|line| line.len() < 64 || !clean.contains(&line[16..48])));
            }
        }
    }
}

#[test]
fn the_values_of_a_credentials_file_are_hidden_one_by_one() {
    let files = [
        credentials("").replace(PHRASE, "summer-house"),
        "[default]\r\nregion = eu-central-1\r\naws_secret_access_key = summer-house".into(),
        "export USER=somebody\nexport PASSWORD='summer-house'".into(),
        "user: somebody\ndsn: postgres://app:summer-house@db/app".into(),
        "machine example.com\nlogin somebody password summer-house".into(),
        "summer-house\nwinter-house".into(),
    ];
    for file in files {
        let clean = secrets(&[&file]).redact("somebody in eu-central-1: summer-house");
        assert_eq!(clean, "somebody in eu-central-1: [redacted]", "{file}");
    }
    let unnamed = json!({ "value": TOKEN }).to_string();
    assert_eq!(secrets(&[&unnamed]).redact(TOKEN), MASK);
}

#[test]
fn what_a_cut_leaves_of_a_secret_is_hidden() {
    let line = key_lines(1).remove(3);
    let known = secrets(&[TOKEN, PHRASE, PASSWORD, &pem(&key_lines(1))]);
    for (secret, harmless) in [(TOKEN, 8), (PHRASE, 7), (PASSWORD, 7), (&line, 12)] {
        for (name, encode) in ENCODINGS {
            let text = encode(secret);
            let telling: String = secret.chars().take(harmless + 1).collect();
            for kept in encode(&telling).chars().count()..text.chars().count() {
                let short = shorten(&text, kept);
                let result = short.replace('…', "\n[Cut: these are the first 9 of 99 characters.]");
                for cut in [&*short, &result, &json!(result).to_string()] {
                    let clean = known.redact(cut);
                    assert!(
                        clean.trim_start_matches(['"', '\\']).starts_with(MASK),
                        "{name}: {clean}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_random_stretch_is_hidden_without_any_mark() {
    let known = secrets(&[TOKEN]);
    for start in 8..=TOKEN.len() - 12 {
        assert_eq!(known.redact(&format!("<{}>", &TOKEN[start..start + 12])), "<[redacted]>");
    }
}

#[test]
fn unfinished_text_stops_before_the_beginning_of_a_secret() {
    let known = secrets(&[PHRASE]);
    assert_eq!(known.redact_unfinished("it is corr"), "it is ");
    assert_eq!(known.redact_unfinished("it is correct%20ho"), "it is ");
    assert_eq!(known.redact_unfinished("it is correct, I think"), "it is correct, I think");
    assert_eq!(known.redact_unfinished(&format!("it is {PHRASE}")), "it is [redacted]");
}

#[test]
fn what_a_secret_shares_with_ordinary_text_stays() {
    let jwt =
        |signature| format!("eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJzdWIiOiIxIn0.{signature}");
    let known = secrets(&[
        TOKEN,
        PHRASE,
        &credentials(&pem(&key_lines(1))),
        &jwt("Xk29fLq0Pz7Rb41mVt8s"),
        "sk-ant-api03-Hq72mZx0Lk4Vb8Rt",
        "7012345678:AAHq72mZx0Lk4Vb8Rt",
        "production-database-password",
        "https://hooks.example.com/services/T04Kq7Zx/Hq72mZx0Lk4Vb8Rt",
    ]);
    known.learn(&secrets(&["postgres", "changeme"]));
    let texts = [
        "Let me read the post... or change…",
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
        "Keys look like sk-proj-… or sk-ant-api03-..., and addresses like https://…",
        "That is correct… a horse battery is no staple. The production-database is up.",
        "Bot 7012345678 posts to https://hooks.example.com/services/ and",
        "MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEA",
        "100% \\u{ &#; \\ud83d %zz \\",
        &jwt("signature"),
        &credentials("").replace(PHRASE, ""),
    ];
    for text in texts {
        assert!(matches!(known.redact(text), Cow::Borrowed(_)), "{}", known.redact(text));
    }
}

#[test]
fn any_mixture_of_escapes_and_secrets_is_taken() {
    let pieces = [
        "\\",
        "\\u",
        "d83d",
        "\\ude00",
        "%",
        "%C3",
        "&#",
        "{",
        "}",
        ";",
        "é",
        "…",
        "\n",
        " ",
        "=",
        "cGFzc3dvcmQ",
        "pä\"s",
        "sk-proj-Z",
        PASSWORD,
        TOKEN,
    ];
    let known = secrets(&[TOKEN, PASSWORD, "password"]);
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        let text: String = (0..rng.usize(..12)).map(|_| rng.choice(pieces).unwrap()).collect();
        for clean in [known.redact(&text).into_owned(), known.redact_unfinished(&text)] {
            assert!(!clean.contains(TOKEN) && !clean.contains(PASSWORD), "{text}");
        }
    }
}

#[test]
fn a_secret_across_two_windows_of_a_long_text_is_hidden() {
    let before = " ".repeat(super::encoded::WINDOW_BYTES - 5);
    let text = format!("{before}{PASSWORD} end");
    assert!(secrets(&[PASSWORD]).redact(&text) == format!("{before}{MASK} end"));
}

#[test]
fn json_stays_json_where_a_secret_begins_on_the_letter_of_an_escape() {
    let clean = secrets(&["never-again"]).redact(r#""a\never-again""#).into_owned();
    assert_eq!(serde_json::from_str::<String>(&clean).unwrap(), format!("a{MASK}"));
}
