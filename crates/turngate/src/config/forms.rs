//! The syntax of `${VAR}`, `${VAR:-default}` and `${file:PATH}`, and of editors' forms for the same.
//!
//! They are filled in in one pass, so what they bring is only ever text and names no further forms.

/// How deep forms may lie inside one another, as in `${file:${DIR}/token}`.
const MAX_NESTING: usize = 8;

/// What the forms stand for. An error is a message for the operator.
pub(super) trait Sources {
    fn variable(&mut self, name: &str) -> Result<Option<String>, String>;
    fn file(&mut self, path: &str) -> Result<String, String>;
    /// What to say of a variable that has neither a value nor a default.
    fn unset(&mut self, name: &str) -> String;
}

pub(super) fn fill(text: &str, sources: &mut impl Sources) -> Result<String, String> {
    fill_nested(text, sources, 0)
}

pub(super) fn is_one_form(text: &str) -> bool {
    text.strip_prefix("${").and_then(until_closing_brace).is_some_and(|(_, rest)| rest.is_empty())
}

fn fill_nested(mut rest: &str, sources: &mut impl Sources, depth: usize) -> Result<String, String> {
    if depth > MAX_NESTING {
        return Err(format!("has `${{…}}` forms nested more than {MAX_NESTING} deep"));
    }
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        text.push_str(before);
        if before.ends_with('$') {
            text.push('{');
            rest = after;
            continue;
        }
        let (form, after) = until_closing_brace(after)
            .ok_or("has a `${` that is never closed; add the `}`, or write `$${` for plain text")?;
        text.push_str(&value_of(form, sources, depth + 1)?);
        rest = after;
    }
    Ok(text + rest)
}

fn value_of(form: &str, sources: &mut impl Sources, depth: usize) -> Result<String, String> {
    if let Some(path) = form.strip_prefix("file:") {
        let path = fill_nested(path.trim(), sources, depth)?;
        return sources.file(&path);
    }
    let (name, default) = match form.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (form, None),
    };
    let name = name.strip_prefix("env:").unwrap_or(name);
    if name == "/" {
        return Ok(name.to_owned());
    }
    if let Some(kind) = ["input:", "command:", "config:"].iter().find(|it| name.starts_with(*it)) {
        return Err(format!(
            "has a `${{{kind}…}}`, which only an editor can fill in; write the value, or ${{VAR}}"
        ));
    }
    if !is_variable_name(name) {
        return Err("has a `${…}` that is none of ${VAR}, ${VAR:-default} and ${file:PATH}; \
                    write `$${` for plain text"
            .to_owned());
    }
    match (sources.variable(name)?, default) {
        (Some(value), _) if !value.is_empty() => Ok(value),
        (_, Some(default)) => fill_nested(default, sources, depth),
        (Some(empty), None) => Ok(empty),
        (None, None) => match name {
            "pathSeparator" => Ok("/".to_owned()),
            "userHome" => value_of("HOME", sources, depth),
            "workspaceFolder" | "workspaceFolderBasename" | "workspaceRoot" => Err(format!(
                "has ${{{name}}}, which only an editor can fill in; write the path itself"
            )),
            _ => Err(sources.unset(name)),
        },
    }
}

/// Splits at the `}` that closes a brace opened just before `text`.
fn until_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut open = 1;
    for (at, brace) in text.match_indices(['{', '}']) {
        open += if brace == "{" { 1 } else { -1 };
        if open == 0 {
            return Some((&text[..at], &text[at + 1..]));
        }
    }
    None
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}
