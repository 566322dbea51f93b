use std::env::VarError;
use std::fs;
use std::path::Path;
use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{FILE, MODEL, Purpose, complete, load, load_at, parse, refused, server};

#[test]
fn each_form_is_filled_in_once() {
    let env = [("A", "one"), ("EMPTY", ""), ("TRAP", "${A} $${A}\nlog: {x"), ("NUMBER", "1.10")];
    let cases = [
        ("${A}, ${A}", "one, one"),
        ("<${EMPTY}>", "<>"),
        ("${A:-two}", "one"),
        ("${EMPTY:-two} ${UNSET:-a:-b}", "two a:-b"),
        ("${UNSET:-${A}} ${A:-${UNSET}}", "one one"),
        ("${UNSET:-{a: {}}}!", "{a: {}}!"),
        ("$${A} $A $$ $ {A} ${A}$", "${A} $A $$ $ {A} one$"),
        ("${TRAP}", "${A} $${A}\nlog: {x"),
        ("${NUMBER}", "1.10"),
    ];
    for (written, meant) in cases {
        let config = load(&format!("system_prompt: '{written}'"), &env).unwrap();
        assert_eq!(config.settings.system_prompt, meant);
    }
}

#[test]
fn forms_work_for_every_kind_of_value() {
    let text = format!(
        "turn:\n  timeout: ${{N}}m\n  max_rounds: ${{N}}\n{}\n\
         model:\n  name: ${{N}}\n  params:\n    a: ${{N}}\n    b: ['${{F:-0.5}}', '${{YES}}']\n    c: v${{N}}\n    d: ${{JSON}}",
        server("command: c, disabled: '${YES}'")
    );
    let config = load(&text, &[("N", "7"), ("YES", "true"), ("JSON", "{\"a\": 1}")]).unwrap();
    assert_eq!(config.settings.turn.timeout, Duration::from_mins(7));
    assert_eq!(config.settings.turn.max_rounds, 7);
    assert_eq!(config.models[0].name, "7");
    let params = json!({ "a": 7, "b": [0.5, true], "c": "v7", "d": "{\"a\": 1}" });
    assert_eq!(Value::from(config.models[0].params.clone()), params);
    assert!(config.servers.is_empty());
}

#[test]
fn a_faulty_form_is_named() {
    let both = "system_prompt: ${A}\nlog:\n  level: ${B}";
    refused(
        both,
        &[],
        &["system_prompt: the environment variable A is not set", "log.level", "${B:-"],
    );
    refused("turn:\n  max_rounds: ${N}", &[("N", "x")], &["turn.max_rounds", "comes from ${N}"]);
    refused("system_prompt: ${A", &[], &["never closed"]);
    for form in ["${}", "${other:A}", "${A-b}", "${1}", "${ A }"] {
        refused(&format!("system_prompt: {form}"), &[("A", "a")], &["is none of ${VAR}"]);
    }
    refused(&format!("system_prompt: {}{}", "${A:-".repeat(99), "}".repeat(99)), &[], &["nested"]);
}

#[test]
fn a_file_is_read_from_beside_the_configuration() {
    let folder = tempfile::tempdir().unwrap();
    let prompt = |content: &[u8], form: &str| {
        fs::write(folder.path().join("text"), content).unwrap();
        let text = complete(&format!("system_prompt: <{form}>"));
        let env = [("DIR", folder.path().to_str().unwrap())];
        let config = load_at(&folder.path().join("c.yaml"), &text, Purpose::Serve, &env);
        config.map(|config| config.settings.system_prompt)
    };
    assert_eq!(prompt(b"a\n${B}\n", "${file:text}").unwrap(), "<a\n${B}>");
    assert_eq!(prompt(b"\xef\xbb\xbfa\r\n", "${file:${DIR}/text}").unwrap(), "<a>");
    assert!(prompt(b"\xff\xfea\0", "${file:text}").unwrap_err().contains("save it as UTF-8"));
    assert!(prompt(&vec![b'a'; (1 << 20) + 1], "${file:text}").unwrap_err().contains("is over"));
    let missing = prompt(b"", "${file:absent}").unwrap_err();
    assert!(missing.contains(&format!("cannot read {}/absent", folder.path().display())));
}

#[test]
fn an_error_knows_whether_a_variable_is_missing() {
    let lacks_variable = |text: &str| {
        let no_variables = |_: &str| Err(VarError::NotPresent);
        let outcome = parse(Path::new(FILE), &complete(text), Purpose::Serve, &no_variables);
        outcome.err().unwrap().lacks_variable()
    };
    for text in ["system_prompt: ${UNSET}", "system_prompt: ${file:~/p}", "data_dir: ~/data"] {
        assert!(lacks_variable(text), "{text}");
    }
    for text in ["system_prompt: ${file:absent}", "system_prompt: ${", "turn: { timeout: x }"] {
        assert!(!lacks_variable(text), "{text}");
    }
}

#[test]
fn the_terminal_needs_nothing_from_the_platforms() {
    let terminal = |text: &str| load_at(Path::new(FILE), text, Purpose::Terminal, &[]);
    let platforms = "discord:\n  token: ${UNSET}\n  allow: ['${UNSET}', { users: ['${file:absent}'] }]\n\
                     telegram: { token: '1:still-a-secret', api_url: '${UNSET}' }";
    let config = terminal(&format!("{MODEL}{platforms}")).unwrap();
    assert!(config.bots.is_empty() && config.warnings.is_empty());
    assert_eq!(config.settings.secrets.redact("1:still-a-secret"), "[redacted]");
    assert!(terminal(MODEL).is_ok());
    assert!(terminal("model:\n  name: ${UNSET}").is_err());
}

#[test]
fn a_platform_is_on_when_its_token_is_not_empty() {
    let text = "discord:\n  token: ${D:-}\ntelegram:\n  token: ${T:-}";
    let config = load(text, &[("D", "Bot a.b.c\n")]).unwrap();
    let discord = &config.bots["discord"];
    assert_eq!(discord.token.expose_secret(), "a.b.c");
    assert_eq!(discord.api_url.as_str(), "https://discord.com/");
    assert!(
        !config.bots.contains_key("telegram") && !config.settings.access.contains_key("telegram")
    );
    refused(text, &[], &["set D (discord.token) or T (telegram.token)"]);
}
