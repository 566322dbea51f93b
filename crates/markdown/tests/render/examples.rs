//! How each construct is written for each platform.

use turngate_markdown::{for_discord, for_telegram, telegram_plain};

#[track_caller]
fn check(markdown: &str, discord: &str, telegram: &str) {
    assert_eq!(for_discord(markdown, 2000), [discord]);
    assert_eq!(for_telegram(markdown, 4096), [telegram]);
}

/// For Markdown that Discord reads as it stands.
#[track_caller]
fn check_telegram(markdown: &str, telegram: &str) {
    check(markdown, markdown, telegram);
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "one\ntwo\n\nthree",
        "snake_case_name, other_name and search__web",
        "2 * 3 * 4, ~5 to ~10, a || b, a | b | c",
        "2*3",
        "C:\\Users\\me #1 [note] (aside) handlers[name](event)",
        "https://example.com/__init__.py?q=a*b*c_ and https://example.com/~a~/b_(c).",
        "42.",
    ] {
        check(text, text, text);
    }
}

#[test]
fn angle_brackets_and_html_stay_text() {
    check_telegram("**Vec<String>** & <br>", "<b>Vec&lt;String&gt;</b> &amp; &lt;br&gt;");
    check_telegram("Box<std::fs::File> <me@a.io>", "Box&lt;std::fs::File&gt; &lt;me@a.io&gt;");
    check_telegram("<div>\n**a**\n</div>", "&lt;div&gt;\n<b>a</b>\n&lt;/div&gt;");
    assert_eq!(telegram_plain(&for_telegram("**<i>** `&lt;`", 99)[0]), "<i> &lt;");
}

#[test]
fn discord_tags_are_untouched() {
    let tags = "a_b <@1> <@&2> <#3> <t:1700000000:R> <:_x_:4> <a:y__z__:5> </stop:6>";
    assert_eq!(for_discord(tags, 2000), [tags.replace("a_b", r"a\_b")]);
}

#[test]
fn what_discord_would_misread_is_escaped() {
    check("2*3*4", r"2\*3\*4", "2*3*4");
    check("x**2 + y**2", r"x\*\*2 + y\*\*2", "x**2 + y**2");
    check("__init__.py", r"\_\_init\_\_.py", "__init__.py");
    check("\\# a\n1\\. b\n\\> c", "\\# a\n1\\. b\n\\> c", "# a\n1. b\n&gt; c");
    check(r"\~\~a\~\~ \`b\`", r"\~\~a\~\~ \`b\`", "~~a~~ `b`");
}

#[test]
fn bold_needs_no_space_around_it() {
    check_telegram("✅**Done**", "✅<b>Done</b>");
    check_telegram("a**🎉 done 🎉**b", "a<b>🎉 done 🎉</b>b");
    check_telegram("**注意：**这是**「重点」**吗", "<b>注意：</b>这是<b>「重点」</b>吗");
    check_telegram("**https://a.io/b_c/**x", "<b>https://a.io/b_c/</b>x");
    check("https://a.io，**好**", "<https://a.io>，**好**", "https://a.io，<b>好</b>");
}

#[test]
fn spans_nest() {
    check("_a __b c__ d_ ~~e~~", "*a **b c** d* ~~e~~", "<i>a <b>b c</b> d</i> <s>e</s>");
    check_telegram("||a `b`||\n-# small", "<tg-spoiler>a b</tg-spoiler>\n<i>small</i>");
    check_telegram("**a `b` c**", "<b>a</b> <code>b</code> <b>c</b>");
    check("**a `**kw`**", "**a** `**kw`", "<b>a</b> <code>**kw</code>");
}

#[test]
fn code_may_hold_backticks() {
    check_telegram("`` `a` ``", "<code>`a`</code>");
    check(
        "````md title\n```\n<a>\n````",
        "title\n\n```md\n``\u{200B}`\n<a>\n```",
        "title\n\n<pre><code class=\"language-md\">```\n&lt;a&gt;</code></pre>",
    );
}

#[test]
fn an_address_is_linked_or_visible() {
    check_telegram("[a](https://a.io/?b&c)", "<a href=\"https://a.io/?b&amp;c\">a</a>");
    check_telegram("[[1]](https://a.io)", "<a href=\"https://a.io\">[1]</a>");
    check_telegram(r"[a\]](https://a.io)", "<a href=\"https://a.io\">a]</a>");
    check_telegram("<https://a.io>", "https://a.io");
    check("![cat](https://a.io/c)", "[cat](https://a.io/c)", "<a href=\"https://a.io/c\">cat</a>");
    for (markdown, shown) in [
        ("[a](docs/a.md)", "a (docs/a.md)"),
        ("[a](tg://user?id=1)", "a (tg://user?id=1)"),
        ("[a](http://localhost:80)", "a (http://localhost:80)"),
        ("[https://a.io](https://b.io)", "https://a.io (https://b.io)"),
        ("[https://a.io](https://a.io) ![](https://b.io)", "https://a.io https://b.io"),
        (
            "See\n\n[1]: https://a.io\n[2]: https://b.io",
            "See\n\n[1]: https://a.io\n[2]: https://b.io",
        ),
    ] {
        check(markdown, shown, shown);
    }
}

#[test]
fn headings_rules_and_quotes() {
    check("# A\n#### B\n***", "# A\n\n**B**\n\n──────────", "<b>A</b>\n\n<b>B</b>\n\n──────────");
    check(
        "> a\n> > b\n\n> ```\n> c\n> ```",
        "> a\n> \n> │ b\n\n> ```\n> c\n> ```",
        "<blockquote>a\n\n│ b</blockquote>\n\n<blockquote><pre>c</pre></blockquote>",
    );
}

#[test]
fn lists_keep_their_shape_and_numbers() {
    check(
        "3. a\n   * [x] b\n     c\n   * [ ] d\n7. e\n   ```\n   f\n   ```\n\ng\n\n1. h\n1. i",
        "3. a\n   - ☑ b\n     c\n   - ☐ d\n7. e\n```\nf\n```\n\ng\n\n1. h\n1. i",
        "3. a\n   • ☑ b\n     c\n   • ☐ d\n7. e\n<pre>f</pre>\n\ng\n\n1. h\n1. i",
    );
}

#[test]
fn a_narrow_table_is_a_grid() {
    let grid = "City |   n\n-----+----\n東京 |   1\nRio  | 200";
    check(
        "|City|n|\n|-|-:|\n|東京|1|\n|**Rio**|200|",
        &format!("```\n{grid}\n```"),
        &format!("<pre>{grid}</pre>"),
    );
}

#[test]
fn a_wide_table_is_records() {
    let long = "long ".repeat(10) + "text";
    check(
        &format!("|A|B|\n|-|-|\n|1|{long}|\n|2<br>3|4|surplus|\n|5|"),
        &format!("**A**: 1\n**B**: {long}\n\n**A**: 2\n3\n**B**: 4 | surplus\n\n**A**: 5"),
        &format!(
            "<b>A</b>: 1\n<b>B</b>: {long}\n\n<b>A</b>: 2\n3\n<b>B</b>: 4 | surplus\n\n<b>A</b>: 5"
        ),
    );
}

#[test]
fn nothing_visible_gives_no_parts() {
    for text in ["", " \n\t", "\u{200B}\u{FEFF}", "\u{A0}", "```\n \n```"] {
        assert_eq!(for_discord(text, 2000), [""; 0], "{text:?}");
        assert_eq!(for_telegram(text, 4096), [""; 0], "{text:?}");
    }
}
