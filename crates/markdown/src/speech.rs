//! Text as a voice reads it.

use unicode_segmentation::UnicodeSegmentation;

use crate::styled::{Kind, Slice};

pub(crate) fn words(document: Slice) -> String {
    let is_spoken = |(at, _): &(usize, char)| {
        !matches!(document.styles[*at].kind, Kind::Atom | Kind::Margin | Kind::CodeBlock)
    };
    let spoken: String = document.text.char_indices().filter(is_spoken).map(|(_, c)| c).collect();
    let spoken: String = spoken.graphemes(true).filter(|it| !is_emoji(it)).collect();
    let lines = spoken.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric));
    lines.collect::<Vec<_>>().join("\n")
}

/// Some voices would read out its name.
fn is_emoji(grapheme: &str) -> bool {
    grapheme.contains(|c| matches!(c, '\u{2600}'..='\u{27bf}' | '\u{2b50}' | '\u{fe0f}' | '\u{1f000}'..='\u{1faff}'))
}

#[cfg(test)]
mod tests {
    use crate::for_speech;

    #[test]
    fn only_the_words_are_left() {
        for (markdown, spoken) in [
            (
                "# Plan\n\n- **Buy** `milk`\n- [call](https://a.example) Bo",
                "Plan\nBuy milk\ncall Bo",
            ),
            ("Run this:\n```sh\nls -l\n```\n---\nDone.", "Run this:\nDone."),
            ("✅ 5 € for 語 at 20 °C ☀️👍🏽", "5 € for 語 at 20 °C"),
            ("See https://a.example/x", "See"),
            ("```\ncode\n```", ""),
        ] {
            assert_eq!(for_speech(markdown), spoken);
        }
    }
}
