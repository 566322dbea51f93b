//! JSON as people and editors write it: with comments, tabs and trailing commas.

use config::{Map, Value};

use super::error::Problem;

/// The parser has no bound of its own, and would overflow the stack.
const MAX_DEPTH: usize = 100;
/// How a pasted block's first line begins, if its outer braces were left behind.
const FIRST_KEYS: [&str; 3] = ["\"mcpServers\"", "\"servers\"", "\"inputs\""];

pub(super) fn parse(text: &str) -> Result<Map<String, Value>, Problem> {
    if turngate_gateway::util::json_depth::exceeds(text, MAX_DEPTH) {
        return Err(format!("is nested more than {MAX_DEPTH} deep").into());
    }
    // The library's own message may quote a value.
    json5::from_str(text).map_err(|error| {
        let place =
            error.position().map(|at| format!("line {}, column {}: ", at.line + 1, at.column + 1));
        let cause =
            error.code().map_or_else(|| "expected an object".into(), |code| code.to_string());
        format!(
            "{}is not JSON ({cause}); check its braces, commas and quotes",
            place.unwrap_or_default()
        )
        .into()
    })
}

/// Takes the blocks that were pasted among YAML's lines out of `text`, and leaves empty lines.
pub(super) fn cut_blocks(text: &str) -> (String, Vec<Map<String, Value>>) {
    let mut lines: Vec<_> = text.lines().collect();
    let mut blocks = Vec::new();
    // The indentation of the key whose text of several lines is being passed.
    let mut text_key = None;
    for first in 0..lines.len() {
        let line = lines[first];
        let indent = line.len() - line.trim_start().len();
        if line.trim().is_empty() || text_key.is_some_and(|key| indent > key) {
            continue;
        }
        text_key = [": |", ": >"].iter().any(|mark| line.contains(mark)).then_some(indent);
        let has_braces = line.starts_with('{');
        if !has_braces && !FIRST_KEYS.iter().any(|key| line.trim_start().starts_with(key)) {
            continue;
        }
        let read = |last: usize| {
            let block = lines[first..=last].join("\n");
            let block = if has_braces { block } else { format!("{{{block}\n}}") };
            Some((last, parse(&block).ok()?))
        };
        // A line of YAML may be JSON5 as well, so the block ends at the first `}` that closes it.
        let mut ends = (first..lines.len()).filter(|last| lines[*last].contains('}'));
        if let Some((last, block)) = ends.find_map(read) {
            lines[first..=last].fill("");
            blocks.push(block);
        }
    }
    (lines.join("\n"), blocks)
}
