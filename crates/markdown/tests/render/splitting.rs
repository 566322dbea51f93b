//! Where cuts fall, and the caps besides the limit.

use turngate_markdown::{for_discord, for_telegram};

use crate::reader;

#[test]
fn the_best_boundary_wins() {
    for (text, parts) in [
        ("aaa bbb\n\nc\nd eee", ["aaa bbb", "c\nd eee"]),
        ("aaa bbb\nc ddddd", ["aaa bbb", "c ddddd"]),
        ("aaaa bbb ccc ddd", ["aaaa bbb ccc", "ddd"]),
        ("一二三四五六七。八九十百千万", ["一二三四五六七。", "八九十百千万"]),
        ("aaaaaa👨‍👩‍👧", ["aaaaaa", "👨‍👩‍👧"]),
        ("a https://a.io", ["a", "https://a.io"]),
    ] {
        assert_eq!(for_discord(text, 12), parts);
        assert_eq!(for_telegram(text, 12), parts);
    }
}

#[test]
fn a_long_answer_keeps_its_words_and_code_lines_whole() {
    let words: Vec<_> = (0..600).map(|n| format!("w{n}😀")).collect();
    let lines: Vec<_> = (0..400).map(|n| format!("    sum += {n} * 2")).collect();
    let markdown = format!("{}\n\n```py\n{}\n```", words.join(" "), lines.join("\n"));
    let discord = for_discord(&markdown, 2000).into_iter().map(|part| reader::discord(&part));
    let telegram = for_telegram(&markdown, 4096).into_iter().map(|part| reader::telegram(&part));
    for parts in [discord.collect::<Vec<_>>(), telegram.collect()] {
        let seen = parts.iter().flat_map(|part| part.text.lines());
        let (code, prose): (Vec<_>, Vec<_>) = seen.partition(|line| line.contains("sum"));
        assert_eq!(code, lines);
        assert_eq!(prose.join(" ").split_whitespace().collect::<Vec<_>>(), words);
    }
}

#[test]
fn a_heading_stays_with_its_text() {
    let parts = for_discord("aaaa bbbb cccc\n\n# H\n\ndddd eeee", 22);
    assert_eq!(parts, ["aaaa bbbb cccc", "# H\n\ndddd eeee"]);
}

#[test]
fn what_crosses_a_cut_is_reopened() {
    assert_eq!(for_discord("> **aaa bbb**", 10), ["> **aaa**", "> **bbb**"]);
    assert_eq!(for_telegram("**aaa bbb**", 4), ["<b>aaa</b>", "<b>bbb</b>"]);
    assert_eq!(for_telegram("`aaa bbb`", 4), ["<code>aaa</code>", "<code>bbb</code>"]);
    let parts = for_discord("```py\nif a:\n    b()\n```", 18);
    assert_eq!(parts, ["```py\nif a:\n```", "```py\n    b()\n```"]);
}

#[test]
fn telegram_parts_keep_to_the_entity_and_byte_caps() {
    let link = format!("[x](https://a.io/{}) ", "&".repeat(2000));
    for (markdown, count) in [("**x** y ".repeat(250), 250), (link.repeat(20), 20)] {
        let parts = for_telegram(&markdown, 4096);
        let seen: String = parts.iter().map(|part| reader::telegram(part).text).collect();
        assert_eq!(seen.matches('x').count(), count);
    }
}

#[test]
fn output_is_linear_whatever_the_nesting() {
    let many = |text: &str| text.repeat(1500);
    for markdown in [
        many("> ") + &many("文\n"),
        many("- ") + &many("文\n"),
        many("> 1. ") + "文",
        many("**a *b ") + "文" + &many(" b* a**"),
        many("![") + "文" + &many("](https://a.io)"),
        format!("|{}|\n|-|\n{}", many("h"), many("|文|\n")),
        format!("[{}](https://a.io/{})", many("文 "), many("a")),
        format!("```\n文\n{}文", many("     ")),
        format!("文{}", many("\u{301}")),
    ] {
        for parts in [for_discord(&markdown, 2000), for_telegram(&markdown, 4096)] {
            let all = parts.concat();
            assert_eq!(all.matches('文').count(), markdown.matches('文').count());
            assert!(all.len() < markdown.len() * 40, "{} bytes", all.len());
        }
    }
}

#[test]
fn nesting_that_would_take_quadratic_time_is_shown_as_written() {
    for marker in [">", "> ", "- ", "+\t", "* ", "12. ", "> 1) "] {
        for (depth, lines, parsed) in [(10, 1000, true), (1000, 1, true), (1000, 1000, false)] {
            let markdown = marker.repeat(depth) + &"**a**\n".repeat(lines);
            let html = for_telegram(&markdown, 4096).concat();
            let expected = if parsed { "<b>a" } else { "**a**" };
            assert!(html.contains(expected), "{marker:?}, {depth} deep, {lines} lines");
            assert_eq!(html.matches('a').count(), lines);
        }
    }
}

#[test]
fn markup_that_would_multiply_a_text_is_shown_as_written() {
    let (address, heading) = (format!("https://a.io/{}", "*&".repeat(230)), "h".repeat(40));
    let rows = |count| "|x\n".repeat(count);
    for markdown in [
        format!("[{}]({address})", rows(600)),
        format!("|[h]({address})|\n|-|\n{}", rows(600)),
        format!("|{heading}{heading}|\n|-|\n{}", rows(7000)),
        format!("|{heading}|\n|-:|\n{}", rows(13_000)),
        "1. ".repeat(10) + &rows(20_000),
    ] {
        let all = for_discord(&markdown, 2000).concat();
        assert_eq!(all.matches('x').count(), markdown.matches('x').count());
        assert!(all.len() < markdown.len() * 2, "{markdown:.50}: {} bytes", all.len());
    }
}

#[test]
fn only_a_short_word_between_underscores_is_a_name() {
    assert_eq!(for_telegram("__init__", 4096), ["__init__"]);
    let long = "a".repeat(65);
    assert_eq!(for_telegram(&format!("__{long}__"), 4096), [format!("<b>{long}</b>")]);
}
