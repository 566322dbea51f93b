//! Seeded documents and noise, under many limits.

use fastrand::Rng;
use turngate_markdown::{for_discord, for_telegram, telegram_plain};

use crate::reader::{self, Seen, units};

const SEEDS: u64 = 80;

#[test]
fn a_document_shows_its_text_once_and_keeps_its_bold() {
    for seed in 0..SEEDS {
        let mut author = Author { rng: Rng::with_seed(seed), expected: Seen::default() };
        let markdown = author.document();
        let limit = author.rng.usize(100..600);
        for seen in [on_discord(&markdown, limit), on_telegram(&markdown, limit)] {
            assert_eq!(ink(&seen.text), ink(&author.expected.text), "seed {seed}: {markdown}");
            assert_eq!(ink(&seen.bold), ink(&author.expected.bold), "seed {seed}: {markdown}");
        }
    }
}

#[test]
fn noise_shows_the_same_on_both_platforms_however_it_is_split() {
    for seed in 0..SEEDS * 20 {
        let mut rng = Rng::with_seed(seed);
        let (markdown, limit) = (noise(&mut rng), rng.usize(2..80));
        let whole = ink(&on_telegram(&markdown, 4096).text);
        assert_eq!(whole.matches('文').count(), markdown.matches('文').count(), "{markdown:?}");
        for seen in [on_telegram(&markdown, limit), on_discord(&markdown, limit)] {
            let parts = for_discord(&markdown, limit);
            assert_eq!(ink(&seen.text), whole, "seed {seed}: {markdown:?} as {parts:?}");
        }
    }
}

#[test]
fn broken_links_and_odd_characters_give_valid_parts() {
    let pieces: Vec<_> =
        "[,],](,![,),[a]: ,[a],- [x] ,https://a.io/,<,>,<@1>,<t:,\",\0,\r,\x0B,\n,\n,\
        \t, ,    ,> ,- ,\\,&#0;,&#10;,*,_,`,|,\n|-|\n,<!--,<br>,\u{A0},\u{200D},文,a"
            .split(',')
            .collect();
    for seed in 0..SEEDS * 20 {
        let mut rng = Rng::with_seed(seed);
        let markdown: String = (0..20).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let limit = rng.usize(2..200);
        // These show nothing, so a part of them alone is dropped.
        let shown =
            |limit| ink(&on_telegram(&markdown, limit).text).replace(['\u{200D}', '\0'], "");
        assert_eq!(shown(limit), shown(4096), "seed {seed}: {markdown:?}");
        assert!(for_discord(&markdown, limit).iter().all(|part| units(part) <= limit));
    }
}

fn on_discord(markdown: &str, limit: usize) -> Seen {
    join(for_discord(markdown, limit).iter().map(|part| {
        assert!(units(part) <= limit, "{part:?} is over {limit}");
        reader::discord(part)
    }))
}

fn on_telegram(markdown: &str, limit: usize) -> Seen {
    join(for_telegram(markdown, limit).iter().map(|part| {
        let seen = reader::telegram(part);
        assert!(units(&seen.text) <= limit, "{part:?} is over {limit}");
        assert_eq!(telegram_plain(part), seen.text);
        seen
    }))
}

fn join(parts: impl Iterator<Item = Seen>) -> Seen {
    parts.fold(Seen::default(), |all, part| {
        assert_ne!(part.text.trim(), "", "a blank part");
        Seen { text: all.text + &part.text, bold: all.bold + &part.bold }
    })
}

/// `text` without whitespace, which a cut may take, and with one form of bullet.
fn ink(text: &str) -> String {
    text.split_whitespace().collect::<String>().replace('•', "-")
}

fn noise(rng: &mut Rng) -> String {
    let pieces: Vec<_> = "*,**,***,_,__,~,~~,|,||,`,``,\n```\n,\\,[,],(,),<,>,&,&amp;,!, , , ,\n,\n,\
        \n\n,\r\n,\t,\n> ,\n- ,\n  - ,\n1. ,\n# ,\n-# ,\n---\n,\n|a|b|\n|-|-|\n|,<b>,a,b,文,文,。,😀,é"
        .split(',')
        .collect();
    (0..rng.usize(1..50)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

/// Writes Markdown, and notes what it should show.
struct Author {
    rng: Rng,
    expected: Seen,
}

impl Author {
    fn document(&mut self) -> String {
        self.several(4, "\n\n", Self::block)
    }

    fn several(&mut self, most: usize, gap: &str, one: impl Fn(&mut Self) -> String) -> String {
        (0..self.rng.usize(1..=most)).map(|_| one(self)).collect::<Vec<_>>().join(gap)
    }

    fn block(&mut self) -> String {
        match self.rng.u8(..5) {
            0 => format!("```rust\n{}\n```", self.several(30, "\n", Self::code_line)),
            1 => format!("> {}", self.several(5, "\n> ", Self::line)),
            2 => self.several(6, "\n", |author| {
                author.expected.text.push('•');
                format!("- {}", author.line())
            }),
            _ => self.several(4, "\n", Self::line),
        }
    }

    fn code_line(&mut self) -> String {
        let line = self.pick(&["    if a < b && *c {", "let s = \"```\";", "// **😀** \\", "}"]);
        self.expected.text.push_str(line);
        line.to_owned()
    }

    fn line(&mut self) -> String {
        self.several(8, " ", |author| {
            let (open, close) = author.pick(&[
                ("", ""),
                ("", ""),
                ("**", "**"),
                ("*", "*"),
                ("***", "***"),
                ("~~**", "**~~"),
                ("||", "||"),
                ("[", "](https://a.io/x_(y))"),
            ]);
            let words = author.several(9, " ", |author| author.word(open));
            format!("{open}{words}{close}")
        })
    }

    fn word(&mut self, opener: &str) -> String {
        let words = ["plain", "snake_case", "Vec<String>", "R&D", "注意：", "👨‍👩‍👧", "2*3", "end_1"];
        let (written, shown) = match self.rng.u8(..10) {
            0 => self.pick(&[(r"\*a\*", "*a*"), (r"\_b\_", "_b_"), (r"\`", "`"), (r"c\\", r"c\\")]),
            1 if opener != "[" => ("https://a.io/__b__/c", "https://a.io/__b__/c"),
            2 if !opener.contains("**") => ("`` a`b ``", "a`b"),
            _ => self.pick(&words.map(|word| (word, word))),
        };
        self.expected.text.push_str(shown);
        if opener.contains("**") {
            self.expected.bold.push_str(shown);
        }
        written.to_owned()
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }
}
