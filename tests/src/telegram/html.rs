//! Telegram's HTML mode, as strictly as its documentation puts it.

const TAGS: [&str; 14] = [
    "a",
    "b",
    "blockquote",
    "code",
    "del",
    "em",
    "i",
    "ins",
    "pre",
    "s",
    "strike",
    "strong",
    "tg-spoiler",
    "u",
];
const ESCAPES: [(&str, char); 4] = [("&lt;", '<'), ("&gt;", '>'), ("&amp;", '&'), ("&quot;", '"')];

/// The text that a reader sees, or why Telegram would not take it.
pub fn visible(html: &str) -> Result<String, String> {
    let (mut text, mut open, mut rest) = (String::new(), Vec::new(), html);
    while let Some(at) = rest.find(['<', '>', '&']) {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        if let Some((escape, meaning)) = ESCAPES.iter().find(|(it, _)| rest.starts_with(it)) {
            text.push(*meaning);
            rest = &rest[escape.len()..];
            continue;
        }
        let tag = rest.strip_prefix('<').and_then(|rest| rest.split_once('>'));
        let (tag, after) = tag.ok_or("Unescaped character")?;
        let name = tag.split(' ').next().unwrap_or_default();
        match name.strip_prefix('/') {
            Some(name) if open.pop() == Some(name) => {}
            Some(name) => return Err(format!("Unmatched end tag \"{name}\"")),
            None if TAGS.contains(&name) => open.push(name),
            None => return Err(format!("Unsupported start tag \"{name}\"")),
        }
        rest = after;
    }
    match open.pop() {
        Some(name) => Err(format!("Can't find end tag corresponding to start tag \"{name}\"")),
        None => Ok(text + rest),
    }
}
