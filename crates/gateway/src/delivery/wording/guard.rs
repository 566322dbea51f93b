//! What the bot says of the untrusted text that it has read.

use crate::types::{Carrier, Taint};
use crate::util::text::literal;

/// `/status` names no more sources than this.
const MAX_NAMED: usize = 5;

/// Such as `a forward, and the output of web__fetch`, as plain text.
pub(crate) fn sources(taints: &[Taint]) -> String {
    taints.iter().map(Taint::to_string).collect::<Vec<_>>().join(", and ")
}

/// The same as Markdown.
pub(super) fn sources_in_chat(taints: &[Taint]) -> String {
    // Only a tool's or a hook's name can have markup in it, and it is one word.
    sources(taints)
        .split(' ')
        .map(|word| {
            let name = word.trim_end_matches(',');
            literal(name) + &word[name.len()..]
        })
        .collect::<Vec<_>>()
        .join(" ")
}

/// For `/status`.
pub(crate) fn guard_status(taints: &[Taint]) -> String {
    if taints.is_empty() {
        return "this conversation has read nothing untrusted yet".into();
    }
    let has_note = taints.iter().any(|taint| taint.through == Some(Carrier::Note));
    let cure = if has_note { "have me forget the notes that `/memory` marks, and " } else { "" };
    let sources = sources_in_chat(&taints[..taints.len().min(MAX_NAMED)]);
    format!(
        "I have read {sources}, so I ask before I write or send data out. To end that, {cure}send `/new`"
    )
}

/// What follows a marked note in `/memory`.
pub(crate) fn note_mark(taint: &Taint) -> String {
    format!(" *(saved after reading {})*", sources_in_chat(&[taint.from.clone().into()]))
}
