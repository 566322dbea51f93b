//! `secrets.env`, beside the configuration, for the variables that the environment lacks.
//!
//! systemd reads the same file as an `EnvironmentFile`, by rules that differ from dotenv's. A value
//! that the two would read differently is refused, so a command never sees another secret than the
//! service does.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::Warning;
use super::expand::MAX_FILE_BYTES;

const NAME: &str = "secrets.env";

pub(crate) struct EnvFile {
    pub path: PathBuf,
    /// The file's text, which is empty if there is no file.
    text: io::Result<String>,
}

impl EnvFile {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        let path = folder.join(NAME);
        let text = read(&path);
        Self { path, text }
    }

    pub(crate) fn unreadable(&self) -> Option<&io::Error> {
        self.text.as_ref().err()
    }

    /// Fails if the file cannot be read. A lack of permission is no failure: the service may not
    /// read the file, and has its values from systemd.
    pub(super) fn check(&self) -> Result<(), String> {
        match self.unreadable() {
            Some(error) if error.kind() != ErrorKind::PermissionDenied => {
                Err(format!("{} cannot be read: {error}; fix that file", self.path.display()))
            }
            _ => Ok(()),
        }
    }

    /// Names the first line that counts here, and not for systemd.
    pub(super) fn ignored_by_systemd(&self) -> Option<Warning> {
        self.text.as_deref().ok()?.lines().zip(1..).find_map(|(line, number)| {
            let key = line.split_once('=')?.0.trim_start();
            let (what, fix) = match key.strip_prefix('\u{feff}') {
                Some(key) if key.trim_start().starts_with('#') => return None,
                Some(_) => ("a byte order mark", "save the file as UTF-8 without a BOM"),
                None if key.starts_with("export ") => ("`export`", "remove that word"),
                None => return None,
            };
            let text = format!(
                "{}, line {number}: begins with {what}, so systemd ignores it and the system's \
                 service would lack its value",
                self.path.display()
            );
            Some(Warning::new(text, fix))
        })
    }

    /// The last value that the file gives `name`. No other line plays a part.
    pub(crate) fn get(&self, name: &str) -> Result<Option<String>, String> {
        let lines = self.lines().zip(1..);
        let found = lines.filter_map(|(line, number)| Some((value_in(line, name)?, number))).last();
        let Some((written, number)) = found else { return Ok(None) };
        unquoted(written).map(Some).ok_or_else(|| {
            format!(
                "{}, line {number}: the value of {name} can be read in more than one way; \
                 put it in single quotes, on one line, with no comment after it",
                self.path.display()
            )
        })
    }

    /// The file's text with these variables set, and its other lines as they are.
    pub(crate) fn with(&self, variables: &[(String, String)]) -> String {
        let stays = |line: &&str| variables.iter().all(|(name, _)| value_in(line, name).is_none());
        let kept = self.lines().filter(stays).map(String::from);
        let added = variables.iter().map(|(name, value)| format!("{name}={}", quoted(value)));
        kept.chain(added).map(|line| line + "\n").collect()
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.as_deref().unwrap_or_default().trim_start_matches('\u{feff}').lines()
    }
}

fn read(path: &Path) -> io::Result<String> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(String::new()),
        file => file?,
    };
    let text = io::read_to_string(file.take(MAX_FILE_BYTES + 1))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        Err(io::Error::other(format!("it is over {MAX_FILE_BYTES} bytes")))
    } else if text.contains('\0') {
        Err(io::Error::other("it is not UTF-8 text"))
    } else {
        Ok(text)
    }
}

fn value_in<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let (key, value) = line.split_once('=')?;
    let key = key.trim().trim_start_matches("export ").trim_start();
    if key == name { Some(value.trim()) } else { None }
}

/// The value that `written` stands for, or None if dotenv and systemd would disagree on it.
fn unquoted(written: &str) -> Option<String> {
    // dotenv drops what follows a `#`, fills in `$NAME` and knows `\n`. systemd does none of that.
    let inside = |quote| written.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(text) = inside('\'') {
        return if text.contains('\'') { None } else { Some(text.to_owned()) };
    }
    let alike = match inside('"') {
        Some(text) => {
            let unescaped = text.replace(r"\\", "").replace("\\\"", "").replace(r"\$", "");
            !unescaped.contains(['\\', '"', '$'])
        }
        None => !written.contains(['\\', '"', '\'', '$', ' ', '\t']) && !written.starts_with('#'),
    };
    if !alike {
        return None;
    }
    let line = format!("NAME={written}");
    Some(dotenvy::from_read_iter(line.as_bytes()).next()?.ok()?.1)
}

fn quoted(value: &str) -> String {
    if value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:/+=".contains(&byte)) {
        value.to_owned()
    } else if !value.contains('\'') {
        format!("'{value}'")
    } else {
        format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$"))
    }
}
