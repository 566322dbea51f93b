//! `secrets.env`.

use std::fs;

use super::{Variables, complete, load_at, warnings_of};
use crate::config::{Config, EnvFile, Purpose};

/// The configuration `text`, beside a `secrets.env` of these bytes.
fn beside(text: &str, file: impl AsRef<[u8]>, env: Variables) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("secrets.env"), file).unwrap();
    load_at(&folder.path().join("config.yaml"), &complete(text), Purpose::Serve, env)
}

/// What `form` becomes there.
fn value(form: &str, file: impl AsRef<[u8]>, env: Variables) -> Result<String, String> {
    Ok(beside(&format!("system_prompt: '<{form}>'"), file, env)?.settings.system_prompt)
}

#[test]
fn the_environment_comes_first_then_the_file_then_the_default() {
    assert_eq!(value("${A:-default}", "A=file", &[("A", "env")]).unwrap(), "<env>");
    assert_eq!(value("${A:-default}", "A=file", &[]).unwrap(), "<file>");
    assert_eq!(value("${A:-default}", "A=", &[]).unwrap(), "<default>");
    assert_eq!(value("${A:-default}", "AB=file\n#A=old", &[]).unwrap(), "<default>");
    let error = value("${A}", "B=file", &[]).unwrap_err();
    assert!(error.contains("A is not set") && error.contains("secrets.env"), "{error}");
}

#[test]
fn a_file_is_read_as_people_save_it() {
    let saved =
        ["\u{feff}A=x\r\n", "  A = x  ", "export A=x", "A='x'", "A=\"x\"", "A=old\nit's odd\nA=x"];
    for file in saved {
        assert_eq!(value("${A}", file, &[]).as_deref(), Ok("<x>"), "{file:?}");
    }
}

#[test]
fn a_value_that_systemd_would_read_otherwise_is_refused_unquoted() {
    let doubtful = ["pa$zz", "\"pa$zz\"", "zz # note", "'zz' # note", "\"zz\\n\"", "'zz", "#zz"];
    for written in doubtful {
        let error = value("${A:-default}", format!("\nA={written}"), &[]).unwrap_err();
        assert!(error.contains("secrets.env, line 2"), "{error}");
        assert!(!error.split_once("secrets.env").unwrap().1.contains("zz"), "{error}");
    }
}

#[test]
fn a_file_that_is_not_text_is_named_once_even_where_variables_have_defaults() {
    for file in [&b"\xff\xfeA\0=\0"[..], b"A\0=\0", b"A=caf\xe9", &vec![b'#'; 2 << 20]] {
        for form in ["${A}", "${A:-default}${B:-}"] {
            let error = value(form, file, &[]).unwrap_err();
            assert_eq!(error.matches("secrets.env cannot be read").count(), 1, "{error}");
        }
        assert!(value("no variable", file, &[]).is_ok());
    }
}

#[test]
fn a_line_that_systemd_ignores_is_warned_of() {
    let warnings = |file| warnings_of(&beside("", file, &[]).unwrap()).concat();
    assert!(warnings("\u{feff}A=x").contains("line 1: begins with a byte order mark"));
    assert!(warnings("A=x\n export B=y").contains("line 2: begins with `export`"));
    for harmless in ["\u{feff}# A=x\nA=y", "\u{feff}\nA=x", "# export A=x", "exported=x"] {
        assert_eq!(warnings(harmless), "", "{harmless:?}");
    }
}

#[test]
fn whatever_is_written_is_read_back() {
    let (folder, signs) = (tempfile::tempdir().unwrap(), r#"'"\$#`{ =n"#);
    let with = |before: String| signs.chars().map(move |sign| format!("{before}{sign}"));
    for secret in with(String::new()).flat_map(with).flat_map(with) {
        let text = EnvFile::in_folder(folder.path()).with(&[("A".into(), secret.clone())]);
        assert_eq!(text.lines().count(), 1, "{text}");
        fs::write(folder.path().join("secrets.env"), &text).unwrap();
        assert_eq!(EnvFile::in_folder(folder.path()).get("A"), Ok(Some(secret)), "{text}");
    }
}
