//! Keeps our text from notifying anybody.
//!
//! Telegram has no switch for this: it notifies whoever is named by `@name`. But it looks for no
//! names in code, and a name set as code still reads and copies as written. Where code will not do,
//! the name gets a look-alike `＠`. Links to people (`tg://user`) are never rendered as links.

use std::ops::Range;

/// Telegram drops any formatting beyond this many spans.
const MAX_SPANS: usize = 100;

pub(crate) fn mute_html(html: &str) -> String {
    let coded = outside_code_and_links(html, |text| {
        replace_names(text, |name| format!("<code>{name}</code>"))
    });
    // Code would show through a spoiler.
    if coded.matches("</").count() <= MAX_SPANS && !html.contains("<tg-spoiler>") {
        coded
    } else {
        outside_code_and_links(html, mute_plain)
    }
}

pub(crate) fn mute_plain(text: &str) -> String {
    replace_names(text, |name| name.replace('@', "＠"))
}

fn outside_code_and_links(html: &str, change: impl Fn(&str) -> String) -> String {
    let mut changed = String::with_capacity(html.len());
    let mut inside = None;
    for piece in html.split_inclusive('>') {
        let (text, tag) = piece.split_at(piece.find('<').unwrap_or(piece.len()));
        match inside {
            Some(_) => changed.push_str(text),
            None => changed.push_str(&change(text)),
        }
        changed.push_str(tag);
        let name = tag.split(['<', ' ', '>']).nth(1).unwrap_or_default();
        inside = match inside {
            None => matches!(name, "a" | "code" | "pre").then_some(name),
            open if name.strip_prefix('/') == open => None,
            open => open,
        };
    }
    changed
}

fn replace_names(text: &str, replace: impl Fn(&str) -> String) -> String {
    let (mut replaced, mut done) = (String::with_capacity(text.len()), 0);
    for name in names(text) {
        replaced.extend([&text[done..name.start], &replace(&text[name.clone()])]);
        done = name.end;
    }
    replaced + &text[done..]
}

/// The bytes of each `@name` that is no part of an address. A last `@` counts, since its name may
/// follow behind a tag.
fn names(text: &str) -> impl Iterator<Item = Range<usize>> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.match_indices('@').filter_map(move |(at, _)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let word = || before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let in_address =
            before.ends_with(in_name) || before.ends_with('/') && word().contains("://");
        let length = after.find(|c| !in_name(c)).unwrap_or(after.len());
        (!in_address && (length > 0 || after.is_empty())).then_some(at..at + 1 + length)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_code() {
        for (html, muted) in [
            ("ask @alice_1, or @bob", "ask <code>@alice_1</code>, or <code>@bob</code>"),
            ("<b>é (@alice)</b>", "<b>é (<code>@alice</code>)</b>"),
            ("@alice/@bob", "<code>@alice</code>/<code>@bob</code>"),
            ("@<b>alice</b>", "<code>@</code><b>alice</b>"),
            ("<code>@a</code> @alice", "<code>@a</code> <code>@alice</code>"),
        ] {
            assert_eq!(mute_html(html), muted);
        }
    }

    #[test]
    fn where_code_will_not_do_the_sign_changes() {
        assert_eq!(mute_html("<tg-spoiler>@al</tg-spoiler>"), "<tg-spoiler>＠al</tg-spoiler>");
        assert_eq!(mute_html(&"@alice ".repeat(101)), "＠alice ".repeat(101));
        assert_eq!(mute_plain("<@alice> a@b.c"), "<＠alice> a@b.c");
    }

    #[test]
    fn what_pings_nobody_is_left_alone() {
        for html in [
            "alice@example.com, 3 @ 5 &lt; 16 > 2",
            "https://example.com/@alice",
            r#"<a href="https://example.com/?q=@alice"><code>x</code> @alice</a>"#,
            r#"<pre><code class="language-java">@Override</code></pre>"#,
            "<b unfinished",
        ] {
            assert_eq!(mute_html(html), html);
        }
    }
}
