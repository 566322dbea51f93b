//! The head of a `SKILL.md`.
//!
//! Many published skills are not valid YAML, mostly for a colon in the description. So each key is
//! read alone, and a fault under one that has no use here costs nothing.

use turngate_gateway::util::text::on_one_line;
use yaml_rust2::YamlLoader;

pub(crate) struct Document<'a> {
    head: &'a str,
    pub body: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum NoFrontMatter {
    NotOpened,
    NotClosed,
}

impl<'a> Document<'a> {
    pub(crate) fn split(text: &'a str) -> Result<Self, NoFrontMatter> {
        let text = text.trim_start();
        let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
        if !is_fence(first) {
            return Err(NoFrontMatter::NotOpened);
        }
        let mut at = 0;
        for line in rest.split_inclusive('\n') {
            if is_fence(line) || line.trim_end() == "..." {
                return Ok(Self { head: &rest[..at], body: rest[at + line.len()..].trim() });
            }
            at += line.len();
        }
        Err(NoFrontMatter::NotClosed)
    }

    /// The text under a top-level key, on one line. None if there is none.
    pub(crate) fn text(&self, key: &str) -> Option<String> {
        let lines = self.head.lines();
        let margin = lines.clone().find(|line| entry(line).is_some()).map_or(0, indent);
        let top_entry = |line| entry(line).filter(|_| indent(line) <= margin);
        let is_wanted = |line| top_entry(line).is_some_and(|it| it.0.eq_ignore_ascii_case(key));
        let mut lines = lines.skip_while(|line| !is_wanted(line));
        let (_, first) = entry(lines.next()?)?;
        let is_comment = |line: &str| indent(line) <= margin && line.trim_start().starts_with('#');
        let rest = lines.take_while(|line| top_entry(line).is_none());
        let lines = [first].into_iter().chain(rest.filter(|line| !is_comment(line)));
        let written = lines.map(str::trim).collect::<Vec<_>>().join("\n  ");
        let words = scalar(written.trim());
        let line = on_one_line(&words.replace(char::is_control, " "));
        if line.is_empty() { None } else { Some(line) }
    }
}

fn is_fence(line: &str) -> bool {
    let line = line.trim_end();
    line.len() >= 3 && line.bytes().all(|byte| byte == b'-')
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The key that a line begins with, and what follows its colon.
fn entry(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let key = key.trim().trim_matches(['"', '\'']);
    let is_word = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    if is_word && !value.starts_with("//") { Some((key, value)) } else { None }
}

/// Quotes and block marks mean what YAML says. All else is taken as written, since YAML would refuse
/// `Use when: asked`, and cut `For #support` short.
fn scalar(written: &str) -> String {
    if written.starts_with(['"', '\'', '|', '>'])
        && let Ok(documents) = YamlLoader::load_from_str(&format!("key: {written}\n"))
        && let Some(text) = documents.first().and_then(|document| document["key"].as_str())
    {
        return text.to_owned();
    }
    if ["~", "null"].contains(&written) { String::new() } else { written.to_owned() }
}
