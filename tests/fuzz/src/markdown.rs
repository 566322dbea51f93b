//! Any Markdown, rendered and split for both platforms.

use turngate_markdown::{for_discord, for_telegram, telegram_plain};

use crate::reader::{self, units};
use crate::telegram::pings;

/// A tenth of what the gateway renders, since counting coverage makes rendering ten times slower.
const LONG_ANSWER: usize = 20_000;
/// The renderer's 512 KiB of room, in messages of 2000 characters.
const MAX_PARTS: usize = 263;

/// The first byte picks a limit small enough that short texts are cut.
pub(crate) fn check(input: &[u8]) {
    let [limit, markdown @ ..] = input else { return };
    let (limit, markdown) = (2 + usize::from(*limit), String::from_utf8_lossy(markdown));
    on_discord(&markdown, limit);
    let letters = |limit| {
        let shown = on_telegram(&markdown, limit).into_iter().map(|part| telegram_plain(&part));
        shown.collect::<String>().replace(|c: char| !c.is_ascii_alphanumeric(), "")
    };
    assert_eq!(letters(limit), letters(4096), "the cuts lose or repeat text");
}

/// Repeats what stands between each pair of `%`, up to a long answer. Mutation alone would
/// rarely make the regular inputs that take more than linear time, which show as timeouts.
pub(crate) fn check_long(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let repeated: usize = input.split('%').skip(1).step_by(2).map(str::len).sum();
    let times = LONG_ANSWER / repeated.max(1);
    let pieces = input.split('%').zip([1, times].into_iter().cycle());
    let markdown: String = pieces.map(|(piece, times)| piece.repeat(times)).collect();
    for parts in [for_discord(&markdown, 2000), for_telegram(&markdown, 4096)] {
        assert!(parts.len() <= MAX_PARTS, "{} messages", parts.len());
    }
}

fn on_discord(markdown: &str, limit: usize) {
    for part in for_discord(markdown, limit) {
        assert!(units(&part) <= limit, "{part:?} is over {limit}");
        assert_ne!(part.trim(), "", "a blank part");
    }
}

fn on_telegram(markdown: &str, limit: usize) -> Vec<String> {
    let parts = for_telegram(markdown, limit);
    for part in &parts {
        let (seen, plain) = (reader::telegram(part).text, telegram_plain(part));
        assert!(units(&plain) <= limit, "{part:?} is over {limit}");
        assert_ne!(plain.trim(), "", "a blank part");
        assert_eq!(plain.replace('\u{200B}', ""), seen);

        let muted = pings::mute_html(part);
        assert!(muted.len() <= 32_768, "{} raw bytes", muted.len());
        assert_eq!(telegram_plain(&muted).replace('＠', "@"), plain.replace('＠', "@"));
        assert!(!pings_somebody(&telegram_plain(&muted), &shielded(&muted)), "{muted}");
        let muted = pings::mute_plain(&plain);
        assert!(!pings_somebody(&muted, &vec![false; muted.len()]), "{muted}");
    }
    parts
}

/// For each byte that `html` shows, whether it lies in code or a link.
fn shielded(html: &str) -> Vec<bool> {
    let (mut bytes, mut depth) = (Vec::new(), 0);
    for (index, piece) in html.split(['<', '>']).enumerate() {
        match piece.split(' ').next() {
            _ if index % 2 == 0 => {
                bytes.resize(bytes.len() + telegram_plain(piece).len(), depth > 0);
            }
            Some("a" | "code" | "pre") => depth += 1,
            Some("/a" | "/code" | "/pre") => depth -= 1,
            _ => {}
        }
    }
    assert_eq!(depth, 0, "{html}");
    bytes
}

/// Telegram finds `@name` at the start of a word, unless that overlaps code, a link or an address.
fn pings_somebody(text: &str, shielded: &[bool]) -> bool {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.match_indices('@').any(|(at, _)| {
        let name = text[at + 1..].chars().take_while(|&c| in_name(c)).count();
        let word = text[..at].rsplit(|c: char| c.is_whitespace() || "<>\"".contains(c)).next();
        let mut addresses = word.unwrap_or_default().split("://").skip(1);
        let in_address =
            addresses.any(|it| it.split_once('/').is_some_and(|(host, _)| host.contains('.')));
        name > 1
            && !text[..at].ends_with(in_name)
            && !shielded[at..=at + name].contains(&true)
            && !in_address
    })
}
