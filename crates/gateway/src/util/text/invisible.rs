//! Outside text, made safe to show: a terminal obeys none of it, and none of it hides or reorders.

use std::fmt::Write;

/// The flags that are spelled in invisible tags. Other tags could carry a hidden text.
const TAGGED_FLAGS: [&str; 3] = [
    "🏴\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "🏴\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// `text` with its control and invisible characters spelled out, but for those in `keep` and those
/// that shape a script or an emoji.
pub fn printable(text: &str, keep: &[char]) -> String {
    spell_out(text, keep, |shown, c| shown.extend(c.escape_default()))
}

/// The same for JSON, whose values stay what they were.
pub fn printable_json(json: &str) -> String {
    spell_out(json, &['\n'], |shown, c| {
        for unit in c.encode_utf16(&mut [0; 2]) {
            _ = write!(shown, "\\u{unit:04x}");
        }
    })
}

/// [`printable`], in quotes that `text` cannot close. `Debug` would spell out joiners too.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.replace('\\', "\\\\").replace('"', "\\\""), &[]))
}

fn spell_out(text: &str, keep: &[char], spell: impl Fn(&mut String, char)) -> String {
    let mut shown = String::with_capacity(text.len());
    // Every log line comes through here, and most are printable ASCII to their end.
    let plain_bytes = text.bytes().take_while(|byte| matches!(byte, b' '..=b'~')).count();
    let (plain, mut rest) = text.split_at(plain_bytes);
    shown.push_str(plain);
    while let Some(c) = rest.chars().next() {
        let flag = TAGGED_FLAGS.iter().find(|flag| c == '🏴' && rest.starts_with(**flag));
        let (piece, after) = rest.split_at(flag.map_or(c.len_utf8(), |flag| flag.len()));
        let is_hidden = c.is_control() || is_invisible(c) && !shapes_what_precedes(c, &shown);
        if is_hidden && !keep.contains(&c) {
            spell(&mut shown, c);
        } else {
            shown.push_str(piece);
        }
        rest = after;
    }
    shown
}

/// Unicode's default-ignorable code points, its other format controls that have no glyph, and its
/// line separators.
fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
        | '\u{fff0}'..='\u{fffb}' | '\u{13430}'..='\u{1343f}' | '\u{1bca0}'..='\u{1bca3}'
        | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// One joiner or variation selector, after a character that it can act on.
fn shapes_what_precedes(c: char, before: &str) -> bool {
    const EMOJI_STYLE: char = '\u{fe0f}';
    let Some(last) = before.chars().next_back() else { return false };
    let can_be_shaped = !last.is_ascii() && !is_invisible(last);
    match c {
        '\u{200c}' | '\u{200d}' => can_be_shaped || last == EMOJI_STYLE,
        // A keycap begins with an ASCII character.
        EMOJI_STYLE => can_be_shaped || matches!(last, '0'..='9' | '#' | '*'),
        '\u{180b}'..='\u{180f}' | '\u{fe00}'..='\u{fe0e}' | '\u{e0100}'..='\u{e01ef}' => {
            can_be_shaped
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_hides_or_reorders_is_spelled_out() {
        let bidi = "\u{61c}\u{200e}\u{200f}\u{202a}\u{202d}\u{202e}\u{2066}\u{2069}";
        let hidden = "\u{1b}\u{9b}\u{ad}\u{200b}\u{2028}\u{2060}\u{3164}\u{feff}\u{e0041}";
        for c in bidi.chars().chain(hidden.chars()) {
            for before in ["", "a", "ب", "🏴"] {
                let text = format!("{before}{c}z");
                assert_eq!(printable(&text, &[]), format!("{before}{}z", c.escape_unicode()));
                let json = printable_json(&serde_json::to_string(&text).unwrap());
                assert!(!json.contains(c));
                assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
            }
        }
    }

    #[test]
    fn a_joiner_that_shapes_nothing_is_spelled_out() {
        assert_eq!(printable("ad\u{200d}min", &[]), "ad\\u{200d}min");
        assert_eq!(printable("ب\u{200c}\u{200c}", &[]), "ب\u{200c}\\u{200c}");
        assert_eq!(printable("❤\u{fe0f}\u{fe0f}", &[]), "❤\u{fe0f}\\u{fe0f}");
    }

    #[test]
    fn ordinary_names_stay_readable() {
        let joined = ["علی\u{200c}رضا", "അവന്\u{200d}", "👩🏽\u{200d}💻", "🏳\u{fe0f}\u{200d}🌈"];
        let others = ["Zoe\u{308}", "1\u{fe0f}\u{20e3}", "葛\u{e0100}", TAGGED_FLAGS[1]];
        for name in joined.into_iter().chain(others) {
            assert_eq!(printable(name, &[]), name);
            assert_eq!(quoted(name), format!("\"{name}\""));
        }
        assert_eq!(quoted("a\\\" b\n"), r#""a\\\" b\n""#);
    }
}
