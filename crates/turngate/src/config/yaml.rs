//! From a file to a tree of values, with syntax errors in an operator's words.

use std::io::ErrorKind;
use std::path::Path;

use config::{File, FileFormat, Map, Source, Value};

use super::error::{Problem, without_value};
use super::{json, section};

/// The key under which the tree lists the JSON blocks that stood among the YAML. No file can have it.
pub(super) const PASTED: &str = "\0pasted";
const NOT_UTF8: &str = "is not UTF-8 text (UTF-16, perhaps); save it as UTF-8";
pub(super) const NO_BREAK_SPACE: &str =
    "has a no-break space, as text from a web page often does; type a plain space in its place";

pub(super) fn read(path: &Path) -> Result<String, Problem> {
    std::fs::read_to_string(path).map_err(|error| match error.kind() {
        ErrorKind::InvalidData => Problem::new(NOT_UTF8),
        _ => Problem::new(format!("cannot be read: {error}")),
    })
}

pub(super) fn top_level(path: &Path) -> Result<Map<String, Value>, Problem> {
    section::entries(parse(&read(path)?)?, "keys")
}

pub(super) fn parse(text: &str) -> Result<Value, Problem> {
    // The parser would take a NUL for the end of the file, and a byte-order mark for a letter.
    if text.contains('\0') {
        return Err(Problem::new(NOT_UTF8));
    }
    let text = text.trim_start_matches('\u{feff}');
    parse_plain(text).or_else(|problem| match json::cut_blocks(text) {
        (_, blocks) if blocks.is_empty() => Err(problem),
        (rest, blocks) => with_pasted(parse_plain(&rest)?, blocks),
    })
}

fn with_pasted(file: Value, blocks: Vec<Map<String, Value>>) -> Result<Value, Problem> {
    let mut file = section::entries(file, "keys")?;
    let mut pasted = Vec::new();
    for block in blocks {
        // Such a block is the whole file, with comments.
        if block.contains_key("model") && file.is_empty() {
            file = block;
        } else {
            pasted.push(Value::from(block));
        }
    }
    file.insert(PASTED.to_owned(), pasted.into());
    Ok(file.into())
}

fn parse_plain(text: &str) -> Result<Value, Problem> {
    // Unlike a `Config`, the source alone does not let a key `a.b` overwrite `b` under `a`.
    match File::from_str(text, FileFormat::Yaml).collect() {
        Ok(table) => Ok(table.into()),
        Err(error) => Err(explain(&error.to_string(), text)),
    }
}

/// The library's errors are private types, so only their wording tells them apart.
fn explain(error: &str, text: &str) -> Problem {
    let Some((cause, line, column)) = position(error) else {
        return Problem::new(if error.contains("YAML documents") {
            "holds several YAML documents; remove the `---` between them"
        } else if error.contains("hash key") {
            "has a list, a section or nothing where a key should be; put values with braces in quotes"
        } else if error.contains("floating point") {
            "has `.inf` or `.nan` for a value; write a number, or put it in quotes"
        } else {
            "should hold keys, each followed by a colon and a space; start from config.example.yaml"
        });
    };
    // After a no-break space, the parser goes on into the next lines before it fails.
    let before = text.lines().take(line).zip(1..).filter(|(_, number)| number + 2 >= line);
    if let Some((_, line)) =
        before.filter(|(written, _)| has_misplaced_no_break_space(written)).last()
    {
        return Problem::new(format!("line {line}: {NO_BREAK_SPACE}"));
    }
    let written = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    Problem::new(format!("line {line}, column {column}: {}", advise(cause, written)))
}

fn advise(cause: &str, line: &str) -> String {
    if let Some(key) = cause.strip_suffix(": duplicated key in mapping") {
        let key = without_value(key.split('"').nth(1).unwrap_or(key));
        format!("`{key}` is written twice in one section, here or just above; merge the two")
    } else if line.trim_start_matches(' ').starts_with('\t') {
        "is indented with a tab, which YAML forbids; indent with spaces".to_owned()
    } else if line.starts_with("```") {
        "is a Markdown code fence; remove the lines with ```".to_owned()
    } else if has_bare_reference_in_brackets(line) {
        format!("{cause}; inside [ ] or {{ }}, put \"${{…}}\" in quotes")
    } else if cause.contains("unexpected character") || cause.contains("anchor") {
        format!("{cause}; a value that begins with @, *, & or % must be in quotes")
    } else {
        format!("{cause}; check the indentation, colons and quotes here and on the line above")
    }
}

/// Takes apart `<cause> at byte 7 line 2 column 3`.
fn position(error: &str) -> Option<(&str, usize, &str)> {
    let (cause, place) = error.rsplit_once(" at byte ")?;
    let (line, column) = place.split_once(" line ")?.1.split_once(" column ")?;
    Some((cause, line.parse().ok()?, column))
}

fn has_bare_reference_in_brackets(line: &str) -> bool {
    let inside = line.replace("${", "\0");
    inside.split_once(['[', '{']).is_some_and(|(_, inside)| inside.contains('\0'))
}

fn has_misplaced_no_break_space(line: &str) -> bool {
    line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
}
