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
            None if matches!(name, "a" | "code" | "pre") => Some(name),
            open if name.strip_prefix('/') == open => None,
            open => open,
        };
    }
    changed
}

fn replace_names(text: &str, replace: impl Fn(&str) -> String) -> String {
    let mut replaced = String::with_capacity(text.len());
    let mut done = 0;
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
        let before = &text[..at];
        let after = &text[at + 1..];
        let in_address = before.ends_with(in_name) || ends_in_path(before);
        let length = after.find(|c| !in_name(c)).unwrap_or(after.len());
        let has_name = length > 0 || after.is_empty();
        if has_name && !in_address { Some(at..at + 1 + length) } else { None }
    })
}

/// Whether `text` ends at a `/` of what Telegram surely takes for a web address.
fn ends_in_path(text: &str) -> bool {
    let Some(text) = text.strip_suffix('/') else { return false };
    let in_address = |c: char| c.is_alphanumeric() || "-._~/:%?=#+@".contains(c);
    let word = text.rsplit(|c| !in_address(c)).next().unwrap_or_default();
    let Some((front, rest)) = word.split_once("://") else { return false };
    let scheme = front.rsplit(|c: char| !c.is_alphanumeric()).next();
    let host = rest.split(['/', ':']).next().unwrap_or_default();
    let is_label = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || c == '-');
    let is_top_level = |it: &str| it.len() > 1 && it.chars().all(char::is_alphabetic);
    matches!(scheme, Some("http" | "https"))
        && host.split('.').all(is_label)
        && host.rsplit_once('.').is_some_and(|(_, last)| is_top_level(last))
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
    fn what_only_looks_like_an_address_shelters_no_name() {
        for front in [
            "://",
            "https://",
            "https://localhost/",
            "https://a||o/",
            "https://a..io/",
            "https://a.1/",
            "git://a.io/",
            "https://a.io/\"/",
            "https://a.io/&lt;/",
        ] {
            assert_eq!(mute_html(&format!("{front}@bob")), format!("{front}<code>@bob</code>"));
            assert_eq!(mute_plain(&format!("{front}@bob")), format!("{front}＠bob"));
        }
    }

    #[test]
    fn muting_keeps_a_part_within_telegrams_bytes() {
        for address in (1500..2000).step_by(100) {
            let health_reports = format!("[a](https://a.io/{}) ", "&".repeat(address)).repeat(3);
            for part in
                turngate_markdown::for_telegram(&(health_reports + &"@a ".repeat(1300)), 4096)
            {
                assert!(mute_html(&part).len() <= 32_768, "{address}");
            }
        }
    }

    #[test]
    fn what_pings_nobody_is_left_alone() {
        for html in [
            "alice@example.com, 3 @ 5 &lt; 16 > 2",
            "https://example.com/@alice",
            "(see:http://a-b.example.com:8080/é/@alice/@bob)",
            r#"<a href="https://example.com/?q=@alice"><code>x</code> @alice</a>"#,
            r#"<pre><code class="language-java">@Override</code></pre>"#,
            "<b unfinished",
        ] {
            assert_eq!(mute_html(html), html);
        }
    }
}
