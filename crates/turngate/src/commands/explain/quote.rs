//! Outside text, made fit to stand in a line of ours. `output` escapes its control characters.

use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::util::text::shorten;

const MAX_CHARS: usize = 300;

pub(super) fn quote(text: &str, secrets: &Secrets) -> String {
    // Redacted first, since a secret that is cut is no longer found.
    let text = secrets.redact(text).replace(reorders_its_line, "");
    let words: Vec<_> = text.split_whitespace().take(MAX_CHARS).collect();
    shorten(&words.join(" "), MAX_CHARS).into_owned()
}

fn reorders_its_line(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
