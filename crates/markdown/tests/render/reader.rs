//! Reads a part as its platform would. Shares nothing with the renderers.

/// What a person sees.
#[derive(Default)]
pub(crate) struct Seen {
    pub text: String,
    /// The part of `text` that is bold.
    pub bold: String,
}

pub(crate) fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

/// Panics at anything that Telegram would refuse or drop.
pub(crate) fn telegram(html: &str) -> Seen {
    assert!(html.len() <= 32_768, "{} raw bytes", html.len());
    let (mut seen, mut open, mut entities) = (Seen::default(), Vec::new(), 0);
    let mut rest = html;
    while let Some(mut c) = rest.chars().next() {
        if c == '<' {
            let (tag, after) = rest[1..].split_once('>').expect("an unclosed tag");
            if let Some(name) = tag.strip_prefix('/') {
                assert_eq!(open.pop(), Some(name), "{html}");
            } else {
                let name = tag_name(tag, &open);
                entities += usize::from(!open.contains(&"pre"));
                open.push(name);
            }
            rest = after;
            continue;
        }
        assert_ne!(c, '>', "{html}");
        let mut len = c.len_utf8();
        if c == '&' {
            let names = [("&lt;", '<'), ("&gt;", '>'), ("&amp;", '&')];
            let found = names.into_iter().find(|(name, _)| rest.starts_with(name));
            (len, c) = found.map(|(name, c)| (name.len(), c)).expect("a bare ampersand");
        }
        seen.push(c, open.contains(&"b"));
        rest = &rest[len..];
    }
    assert!(open.is_empty() && entities <= 100, "{html}");
    seen
}

fn tag_name<'a>(tag: &'a str, open: &[&str]) -> &'a str {
    let (name, attribute) = tag.split_once(' ').unwrap_or((tag, ""));
    let outside_quote = open.strip_prefix(&["blockquote"]).unwrap_or(open);
    let allowed = match (name, attribute) {
        ("blockquote", "") => open.is_empty(),
        ("pre" | "code", "") => outside_quote.is_empty(),
        ("code", _) => outside_quote == ["pre"] && attribute.starts_with("class=\"language-"),
        ("a", _) => attribute.starts_with("href=\"http") && attribute.matches('"').count() == 2,
        ("b" | "i" | "s" | "tg-spoiler", "") => true,
        _ => false,
    };
    let in_code = open.contains(&"code") || (open.contains(&"pre") && name != "code");
    assert!(allowed && !in_code && !open.contains(&name), "<{tag}> inside {open:?}");
    name
}

/// Discord refuses nothing: markup that it cannot pair is left in the text.
pub(crate) fn discord(message: &str) -> Seen {
    let (mut lines, mut in_unquoted_code) = (Vec::new(), false);
    for line in message.split('\n') {
        in_unquoted_code ^= line.starts_with("```");
        lines.push(line.strip_prefix("> ").filter(|_| !in_unquoted_code).unwrap_or(line));
    }
    let mut seen = Seen::default();
    read_discord(&lines.join("\n"), true, false, &mut seen);
    seen
}

fn read_discord(mut rest: &str, top: bool, bold: bool, seen: &mut Seen) {
    let mut line_start = top;
    while let Some(c) = rest.chars().next() {
        let prefix = ["# ", "## ", "### ", "-# ", "- "].into_iter().find(|it| rest.starts_with(it));
        if let Some(prefix) = prefix.filter(|_| line_start) {
            line_start = prefix == "- ";
            seen.text.push_str(if line_start { "• " } else { "" });
            rest = &rest[prefix.len()..];
            continue;
        }
        line_start = top && (c == '\n' || (line_start && c == ' '));
        let (verbatim, after) = if let Some(found) = verbatim(rest) {
            found
        } else if let Some((opener, inside, after)) = span(rest) {
            read_discord(inside, false, bold || opener == "**", seen);
            ("", after)
        } else {
            rest.split_at(c.len_utf8())
        };
        verbatim.chars().for_each(|c| seen.push(c, bold));
        rest = after;
    }
}

/// A leading escape, piece of code or address, and what follows it.
fn verbatim(text: &str) -> Option<(&str, &str)> {
    if let Some(rest) = text.strip_prefix('\\') {
        let c = rest.chars().next().filter(|c| !c.is_ascii_alphanumeric() && !c.is_whitespace())?;
        return Some(rest.split_at(c.len_utf8()));
    }
    if let Some(rest) = text.strip_prefix("```") {
        return rest.split_once('\n')?.1.split_once("```");
    }
    if let Some(fence) = ["``", "`"].into_iter().find(|fence| text.starts_with(fence)) {
        return text[fence.len()..].split_once(fence);
    }
    if text.starts_with("<https://") {
        return text[1..].split_once('>').filter(|(address, _)| !address.contains([' ', '\n']));
    }
    text.starts_with("https://")
        .then(|| text.split_at(text.find([' ', '\n', '<']).unwrap_or(text.len())))
}

/// A leading span's opener and content, and what follows it. Of two readings the longer wins.
fn span(text: &str) -> Option<(&str, &str, &str)> {
    let read = |opener: &'static str| {
        let rest = text.strip_prefix(opener)?;
        let end = closer(opener, rest)?;
        let after = &rest[end + opener.len()..];
        let after = if opener == "[" { after.split_once(')')?.1 } else { after };
        Some((opener, &rest[..end], after))
    };
    ["*", "_", "**", "__", "~~", "||", "["].into_iter().filter_map(read).min_by_key(|it| it.2.len())
}

fn closer(opener: &str, text: &str) -> Option<usize> {
    let single = matches!(opener, "*" | "_");
    if opener == "*" && text.starts_with(char::is_whitespace) {
        return None;
    }
    let mut at = 0;
    loop {
        let rest = &text[at..];
        let closes = match (opener, rest.strip_prefix(opener)) {
            ("[", Some(_)) => return None,
            ("[", None) => rest.starts_with("](https://"),
            (_, None) => false,
            ("_", Some(after)) => {
                !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            }
            ("*", Some(after)) => !after.starts_with('*') && !text[..at].ends_with([' ', '\n']),
            ("**", Some(after)) => !after.starts_with('*'),
            ("__" | "~~", Some(after)) => !after.starts_with('_'),
            _ => true,
        };
        if closes && at > 0 {
            return Some(at);
        }
        let mut chars = rest.chars();
        let c = chars.next()?;
        at += c.len_utf8();
        if c == '\\' && !matches!(opener, "~~" | "||") {
            at += chars.next()?.len_utf8();
        } else if single && rest.starts_with(opener) {
            at += chars.next().filter(|&next| next == c)?.len_utf8();
        }
    }
}

impl Seen {
    fn push(&mut self, c: char, bold: bool) {
        if c == '\u{200B}' {
            return;
        }
        self.text.push(c);
        if bold {
            self.bold.push(c);
        }
    }
}
