//! A request for approval, and the line that it leaves.
//!
//! Whoever approves must be able to see every argument whole. So nothing is cut: what is too long for a
//! message goes in a file. Names and values are the model's, and so always stand as code, with whatever
//! hides or reorders spelled out.

use std::fmt::Write;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::NAME_CHARS;
use super::guard::sources_in_chat;
use crate::policy::Decision;
use crate::types::{Approvers, CallIntent, Media, REMEMBER, Taint};
use crate::util::secrets::Secrets;
use crate::util::text::{code, fenced, literal, on_one_line, printable, printable_json, shorten};

/// A longer value gets a block of its own.
const INLINE_CHARS: usize = 120;
/// A longer value goes in a file.
const BLOCK_CHARS: usize = 600;
/// With more files or longer fields than these, all the arguments go in one file.
const MAX_FILES: usize = 3;
const MAX_FIELDS_CHARS: usize = 3000;
const ALL_ARGUMENTS: &str = "arguments.json";
/// Of the arguments, in a settled request.
const BRIEF_CHARS: usize = 80;

pub(crate) struct Request<'a> {
    pub(crate) intent: &'a CallIntent,
    pub(crate) asker: &'a str,
    pub(crate) approvers: Approvers,
    /// What makes the guard ask.
    pub(crate) taints: &'a [Taint],
    pub(crate) secrets: &'a Secrets,
}

/// An argument, or a part of one, without secrets.
struct Field {
    name: String,
    value: String,
}

impl Request<'_> {
    /// The text, and the files that are to stand above it.
    pub(crate) fn in_full(&self, has_files: bool) -> (String, Vec<Media>) {
        let json = format!("{:#}", Value::Object(self.intent.arguments.clone()));
        let redacted = self.secrets.redact(&json);
        let (arguments, files) = self.as_fields(has_files).unwrap_or_else(|| {
            let json = printable_json(&redacted);
            if !has_files {
                return (format!("\n{}", fenced(&json)), Vec::new());
            }
            let file = Media::new(ALL_ARGUMENTS, "application/json", json);
            (format!("\nIts arguments are in `{ALL_ARGUMENTS}`, above."), vec![file])
        });
        let mut text = format!("May I call `{}` for {}?", self.intent.tool, self.name(self.asker));
        // Our own words come first, where no argument can pass for them or push them out of sight.
        if !self.taints.is_empty() {
            let sources = sources_in_chat(self.taints);
            _ = write!(text, "\n**Check it:** I have read {sources}, which could have steered me.");
            if self.intent.tool == REMEMBER {
                text.push_str(" While I keep this note, I will ask before every write here.");
            }
        }
        if redacted != json {
            text.push_str("\n**It would send one of my secrets**, where you see `[redacted]`.");
        }
        if self.approvers == Approvers::Admins {
            text.push_str("\nAn admin other than the asker has to decide.");
        }
        (format!("{text}\n{arguments}").trim_end().into(), files)
    }

    /// One line: what, who asked, and who decided.
    pub(crate) fn settled(&self, decision: Option<&Decision>) -> String {
        let fields = self.fields().unwrap_or_default();
        let fields: Vec<_> = fields.iter().map(|it| format!("{}: {}", it.name, it.value)).collect();
        let brief = on_one_line(&shorten(&fields.join(", "), BRIEF_CHARS));
        let brief =
            if brief.is_empty() { brief } else { format!(" ({})", code(&printable(&brief, &[]))) };
        let verdict = match decision {
            Some(it) if it.approved => format!("approved by {}", self.name(&it.by_name)),
            Some(it) => format!("denied by {}", self.name(&it.by_name)),
            None => "not approved by anyone".into(),
        };
        format!("`{}`{brief} for {}: {verdict}.", self.intent.tool, self.name(self.asker))
    }

    fn name(&self, name: &str) -> String {
        literal(&printable(&shorten(&self.secrets.redact(name), NAME_CHARS), &[]))
    }

    /// None if they would be too many to read.
    fn as_fields(&self, has_files: bool) -> Option<(String, Vec<Media>)> {
        let (mut text, mut files) = (String::new(), Vec::new());
        for field in self.fields()? {
            _ = write!(text, "\n{}", field.show(has_files.then_some(&mut files)));
        }
        let fits = files.len() <= MAX_FILES && text.chars().count() <= MAX_FIELDS_CHARS;
        (fits || !has_files).then_some((text, files))
    }

    /// None if their names alone are too long. Each repeats its parent's, which could take gigabytes.
    fn fields(&self) -> Option<Vec<Field>> {
        let (mut fields, mut room) = (Vec::new(), MAX_FIELDS_CHARS);
        for (key, value) in &self.intent.arguments {
            self.add_fields(&as_name(key), value, &mut fields, &mut room)?;
        }
        Some(fields)
    }

    /// Objects, and lists that hold any, are taken apart, so that each text stands as it will be used.
    fn add_fields(
        &self,
        name: &str,
        value: &Value,
        fields: &mut Vec<Field>,
        room: &mut usize,
    ) -> Option<()> {
        let left = room.checked_sub(name.len())?;
        match value {
            Value::Object(members) if !members.is_empty() => {
                for (key, member) in members {
                    self.add_fields(&format!("{name}.{}", as_name(key)), member, fields, room)?;
                }
            }
            Value::Array(items) if items.iter().any(Value::is_object) => {
                for (at, item) in items.iter().enumerate() {
                    self.add_fields(&format!("{name}[{at}]"), item, fields, room)?;
                }
            }
            _ => {
                let text = value.as_str().filter(|text| needs_no_quotes(text));
                let text = text.map_or_else(|| value.to_string(), String::from);
                let redact = |text| self.secrets.redact(text).into_owned();
                fields.push(Field { name: redact(name), value: redact(&text) });
                *room = left;
            }
        }
        Some(())
    }
}

/// In quotes if it would not show, or would read as a path.
fn as_name(key: &str) -> String {
    let is_plain = !key.trim().is_empty() && !key.contains(['.', '[', '"']);
    if is_plain { key.into() } else { Value::from(key).to_string() }
}

/// Without quotes, spaces at the ends of a line would not show, and `"5"` would read as a number.
fn needs_no_quotes(text: &str) -> bool {
    let is_clear_line = text.trim() == text && serde_json::from_str::<IgnoredAny>(text).is_err();
    !text.trim().is_empty() && (is_clear_line || text.contains('\n'))
}

impl Field {
    /// A long value is added to `files`, if there can be any.
    fn show(&self, files: Option<&mut Vec<Media>>) -> String {
        let name = code(&printable(&self.name, &[]));
        let value = printable(&self.value, &['\n', '\t']);
        let chars = value.chars().count();
        match files {
            _ if chars <= INLINE_CHARS && !value.contains('\n') => {
                format!("{name}: {}", code(&value))
            }
            Some(files) if chars > BLOCK_CHARS => {
                let file = format!("argument-{}.txt", files.len() + 1);
                files.push(Media::new(&file, "text/plain", value));
                format!("{name}: {} characters, in `{file}` above", self.value.chars().count())
            }
            _ => format!("{name}:\n{}", fenced(&value)),
        }
    }
}

/// Stands for one of a request's files, in a chat that takes none.
pub(crate) fn spelled_out(file: &Media) -> String {
    format!("`{}`:\n{}", file.name, fenced(&String::from_utf8_lossy(&file.bytes)))
}
