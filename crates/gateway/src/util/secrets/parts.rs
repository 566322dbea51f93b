//! Which pieces of a secret are hidden when they stand alone.
//!
//! A key or a credentials file is printed by the line or by the field. Its frame, such as a BEGIN
//! line or the address of a login page, is in ordinary text too, and stays.

use serde_json::Value;

use super::encoded::MAX_ESCAPE_DEPTH;
use super::index::KEY_BYTES;
use super::randomness::random_bytes;
use super::{MIN_SECRET_BYTES, escapes, names_a_secret};

/// This much of a token's random part is hidden wherever it stands.
const TOKEN_STRETCH: usize = 12;
/// Longer than the names of algorithms, which a key shares with any certificate.
const KEY_STRETCH: usize = 32;
/// A word that no name gives away is a secret if this many of its bytes are random.
const MIN_RANDOM_BYTES: usize = 16;
/// A line of a secret that has only words is hidden from this length.
const MIN_WORDY_LINE_BYTES: usize = 16;
/// Of one secret. Parts that begin alike are compared one by one.
const MAX_PARTS: usize = 1024;

#[derive(Clone)]
pub(super) struct Part {
    pub(super) bytes: Vec<u8>,
    /// A beginning of this length is hidden where a cut follows it. None if no beginning is.
    pub(super) telling_beginning: Option<u8>,
    /// The length of the random stretches that are hidden on their own. None if none are.
    pub(super) stretch: Option<usize>,
}

/// Each is at least [`MIN_SECRET_BYTES`] bytes long.
pub(super) fn of(secret: &str) -> Vec<Part> {
    let mut parts = Parts::default();
    parts.add_secret(secret);
    parts
        .0
        .into_iter()
        .flat_map(spellings)
        .filter(|it| it.bytes.len() >= MIN_SECRET_BYTES)
        .collect()
}

/// Undoing a text's escapes also undoes what only looks like one in the secret. A form has `+`
/// for a space.
fn spellings(part: Part) -> Vec<Part> {
    let respelled = |mut bytes: Vec<u8>| {
        // A last backslash would be read together with what follows the secret.
        while bytes.pop_if(|last| *last == b'\\').is_some() {}
        Part { bytes, stretch: None, ..part }
    };
    let mut all = vec![part.bytes.clone()];
    if part.telling_beginning.is_some() && part.bytes.contains(&b' ') {
        all.push(part.bytes.iter().map(|byte| if *byte == b' ' { b'+' } else { *byte }).collect());
    }
    let undone = |bytes| std::iter::successors(Some(bytes), |it: &Vec<u8>| escapes::undo(it));
    let others = all.into_iter().flat_map(|bytes| undone(bytes).take(MAX_ESCAPE_DEPTH + 1)).skip(1);
    let mut all: Vec<_> = others.map(respelled).collect();
    all.push(part);
    all
}

#[derive(Default)]
struct Parts(Vec<Part>);

impl Parts {
    fn add(&mut self, text: &str, telling_beginning: Option<u8>, stretch: Option<usize>) {
        if text.len() >= MIN_SECRET_BYTES && self.0.len() < MAX_PARTS {
            self.0.push(Part { bytes: text.into(), telling_beginning, stretch });
        }
    }

    fn add_secret(&mut self, secret: &str) {
        let secret = if secret.trim().len() >= MIN_SECRET_BYTES { secret.trim() } else { secret };
        if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(secret) {
            self.add(secret, None, None);
            self.add_json("", &json);
        } else if secret.contains('\n') || secret.contains("-----BEGIN ") {
            self.add(secret, None, None);
            self.add_document(secret);
        } else {
            self.add_token(secret);
            self.add_password_of_url(secret);
        }
    }

    fn add_token(&mut self, token: &str) {
        self.add(token, Some(telling_beginning(token)), Some(TOKEN_STRETCH));
    }

    fn add_json(&mut self, name: &str, json: &Value) {
        match json {
            Value::String(text) => self.add_field(name, text),
            Value::Array(items) => items.iter().for_each(|item| self.add_json(name, item)),
            Value::Object(fields) => fields.iter().for_each(|(name, it)| self.add_json(name, it)),
            _ => {}
        }
    }

    fn add_field(&mut self, name: &str, value: &str) {
        if names_a_secret(name) || value.contains("-----BEGIN ") {
            return self.add_secret(value);
        }
        self.add_password_of_url(value);
        for word in value.split(|c| !is_in_token(c)) {
            if random_count(word) >= MIN_RANDOM_BYTES && word.contains(char::is_alphabetic) {
                self.add_token(word);
            }
        }
    }

    fn add_password_of_url(&mut self, text: &str) {
        let authority = text.split_once("://").and_then(|(_, rest)| rest.split('/').next());
        let login = authority.and_then(|authority| authority.rsplit_once('@'));
        if let Some((_, password)) = login.and_then(|(login, _)| login.split_once(':')) {
            self.add_token(password);
        }
    }

    fn add_document(&mut self, text: &str) {
        let mut sections = text.split("-----BEGIN ");
        self.add_lines(sections.next().unwrap_or_default());
        for section in sections {
            let (label, rest) = section.split_once("-----").unwrap_or(("", section));
            let (body, rest) = rest.split_once("-----END ").unwrap_or((rest, ""));
            if !label.contains("CERTIFICATE") && !label.contains("PUBLIC") {
                self.add_key(body);
            }
            self.add_lines(rest.split_once("-----").map_or(rest, |(_, after)| after));
        }
    }

    /// In an environment variable, a key's line breaks are often spaces or a written `\n`.
    fn add_key(&mut self, body: &str) {
        /// `MIIEvQIBADAN` begins most keys, and the examples in manuals.
        const TELLING_BEGINNING: u8 = 13;
        let body = escapes::undo(body.as_bytes()).unwrap_or_else(|| body.into());
        let body = String::from_utf8_lossy(&body);
        for line in body.split_whitespace() {
            if line.chars().all(is_in_token) && !line.chars().all(char::is_lowercase) {
                self.add(line, Some(TELLING_BEGINNING), Some(KEY_STRETCH));
            }
        }
    }

    fn add_lines(&mut self, text: &str) {
        for line in text.lines().map(str::trim) {
            if let Some((name, value)) = field(line) {
                self.add_field(name, value);
            } else if line.starts_with(['#', ';', '[', '<']) {
                self.add_field("", line);
            } else if line.len() >= MIN_WORDY_LINE_BYTES || !line.chars().all(char::is_alphabetic) {
                if line.contains(char::is_alphanumeric) {
                    self.add_token(line);
                }
                // As in a `.netrc`.
                let words: Vec<_> = line.split_whitespace().collect();
                for [name, value] in words.array_windows() {
                    self.add_field(name, value);
                }
            }
        }
    }
}

/// A line of YAML, INI or a shell's variables.
fn field(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start_matches("export ").trim_start_matches("- ");
    let (name, value) = line.split_once(['=', ':'])?;
    let name = name.trim().trim_matches(['"', '\'']);
    let is_name = name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    // Padded base64, a URL and `user:password` are no fields.
    let is_padding = value.chars().all(|c| c == '=') && line.ends_with('=');
    let is_login = line.split_once(':').is_some_and(|(before, after)| {
        before == name && after.starts_with(|c: char| !c.is_whitespace()) && !names_a_secret(name)
    });
    let value = value.trim().trim_end_matches(',').trim_matches(['"', '\'']);
    if is_name && !is_padding && !is_login && random_count(name) < MIN_RANDOM_BYTES {
        Some((name, value))
    } else {
        None
    }
}

fn is_in_token(c: char) -> bool {
    c.is_ascii_alphanumeric() || "+/=_-".contains(c)
}

fn random_count(text: &str) -> usize {
    random_bytes(text.as_bytes()).into_iter().filter(|it| *it).count()
}

/// Beyond a prefix such as `sk-proj-`, which manuals write before an ellipsis.
fn telling_beginning(token: &str) -> u8 {
    const MAX_PREFIX_BYTES: u8 = 16;
    let len = match random_bytes(token.as_bytes()).into_iter().position(|it| it) {
        Some(prefix) => prefix + 1,
        // Less of a secret made of words would be an ordinary word.
        None => MIN_SECRET_BYTES,
    };
    u8::try_from(len.max(KEY_BYTES)).unwrap_or(u8::MAX).min(MAX_PREFIX_BYTES)
}
