//! `secrets.env`.

use std::fs;

use super::{Variables, complete, load_at};
use crate::config::{EnvFile, Purpose};

/// What `form` becomes beside a `secrets.env` of these bytes.
fn value(form: &str, file: impl AsRef<[u8]>, env: Variables) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("secrets.env"), file).unwrap();
    let text = complete(&format!("system_prompt: '<{form}>'"));
    let config = load_at(&folder.path().join("config.yaml"), &text, Purpose::Serve, env)?;
    Ok(config.settings.system_prompt)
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
fn an_unreadable_file_matters_only_for_a_variable_that_is_then_missing() {
    for file in [&b"\xff\xfeA\0=\0"[..], b"A\0=\0", &vec![b'#'; 2 << 20]] {
        assert_eq!(value("${A}", file, &[("A", "env")]).unwrap(), "<env>");
        assert_eq!(value("${A:-default}", file, &[]).unwrap(), "<default>");
        let error = value("${A}", file, &[]).unwrap_err();
        assert!(error.contains("secrets.env cannot be read"), "{error}");
    }
}

#[test]
fn whatever_is_written_is_read_back() {
    let (folder, signs) = (tempfile::tempdir().unwrap(), r#"'"\$#`{ =n"#);
    let with = |before: String| signs.chars().map(move |sign| format!("{before}{sign}"));
    for secret in with(String::new()).flat_map(with).flat_map(with) {
        let text = EnvFile::in_folder(folder.path()).with(&[("A", secret.clone())]);
        assert_eq!(text.lines().count(), 1, "{text}");
        fs::write(folder.path().join("secrets.env"), &text).unwrap();
        assert_eq!(EnvFile::in_folder(folder.path()).get("A"), Ok(Some(secret)), "{text}");
    }
}
