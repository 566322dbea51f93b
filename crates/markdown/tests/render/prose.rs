//! What was not meant as markup arrives as written, and what was still works.

use fastrand::Rng;
use turngate_markdown::{for_discord, for_telegram};

use crate::reader::{self, Seen};

/// Text that may stand anywhere in a line.
const PHRASES: &[&str] = &[
    r"C:\Users\sam\.ssh\config",
    r"C:\dir\*.txt",
    r"C:\dir\",
    r"C:\_a_\b",
    r"C:\$Recycle.Bin",
    r"C:\Program Files\_old",
    r"D:\(old)\[1]\#2\~tmp",
    r"\\server\share\_x",
    r"\\server",
    r"\\?\C:\a",
    r"..\_build",
    r"%TEMP%\_x",
    r"src\*.rs",
    r"src\**\*.rs",
    r"pkg\__init__.py",
    r"C:\\Users\\sam",
    r"\d+\.\d+",
    r"\(x\)",
    r"^\[\w+\]\s*\$$",
    r"^example\.com$",
    r"\w\|b",
    r"s/\//\-/g",
    r#"{\"a\":1}"#,
    r"\( a \)",
    r"\[ a_{1} + \hat{b}_{2} \]",
    r"\{ a \, \beta \}",
    r"\{a\}",
    r"a \\ b",
    r"$50\%$",
    r"$\mathbf{a}_1 + \mathbf{b}_{2}$",
    r"$$a \_ b \# ||c||$$",
    "$a_1 + b_1$",
    "$a*b*c$",
    "$x^*$ and $y^*$",
    r"¯\_(ツ)_/¯",
    "-_- or -_-",
    "2*3*4",
    "a*b + c*d",
    "a[i]*b[j]*(c)",
    "(*p)*(*q)",
    "α*β*γ",
    "x**n + y**n",
    "j***@e***.com",
    "f(*args, **kwargs)",
    ".*foo.*",
    "/*note*/",
    "*.rs and *.md",
    "*.rs,*.md",
    "*.*",
    "*test*.py",
    "**/*.py",
    "**/target/**",
    "__init__.py",
    "__name__",
    "__FILE__",
    "__/__/__",
    "snake_case and other_name",
    "self._a and b_",
    "~5 to ~10",
    "~/a and ~/b",
    "a || b || c",
    "<placeholder>",
    "Vec<String>",
    "<b>a</b> <!-- note -->",
    "&amp; &lt; &#65; &nbsp;",
    "?a=1&copy=2",
    "arr[i](x)",
    "arr[i](x \"y\")",
    "f()[0](a.b)",
    "[a, b](c)",
    "[]()",
    "#1 fan",
    "<@1> <t:1700000000:R>",
];

/// Text whose place in its line, or among lines, makes it look like markup.
const LINES: &[&str] = &[
    "C:\\dir\\\nnext",
    "make \\\nall",
    "\\[\na\n=\nb \\\\\n- c\n+ d\n\\]",
    "$$\na_{1}\n* b\n$$",
    "a\n=\nb",
    "a\n--",
    "See [1] and [2].\n\n[1]: https://a.io\n[2]: https://b.io\n\nEnd",
    "See [1][2].\n\n[1]: https://a.io\n[2]: https://b.io",
    "So.[^1]\n\n[^1]: Ibid.",
    "[INFO]: started\n[INFO]: stopped",
    "2024. was good",
    "1. a\n1. b\n3. c",
    "3) a\n4) b",
    "007. Bond",
    "+ 5",
    "- 5",
    "- old\n+ new",
    "> 5",
    ">= 5",
    ">>> print(1)\n1",
    "* * * * *",
    "* * * * * run",
    "#",
    ">",
    "*",
    "-",
];

/// Markup, the text that it shows, and the part of that which is bold.
const MARKUP: &[(&str, &str, &str)] = &[
    (r"\*not bold\*", "*not bold*", ""),
    (r"\*\*not bold\*\*.", "**not bold**.", ""),
    (r"snake\_case \_\_init\_\_", "snake_case __init__", ""),
    (r"_snake\_case_", "snake_case", ""),
    (r"1\. a", "1. a", ""),
    (r"\- a", "- a", ""),
    (r"\$5 or \$6, for \(x\)", r"$5 or $6, for \(x\)", ""),
    (r"\|\|a\|\| \<b\> C\#", "||a|| <b> C#", ""),
    (r"\[a\](b.md)", "[a](b.md)", ""),
    (r"¯\\\_(ツ)\_/¯", r"¯\_(ツ)_/¯", ""),
    (r"C:\a has \*no stars\*", r"C:\a has *no stars*", ""),
    (r"`C:\a\.b $x$ [a]: &amp;`", r"C:\a\.b $x$ [a]: &amp;", ""),
    ("|a|\n|-|\n|\\d\\|b|", "a\n----\n\\d|b", ""),
    ("|a|b|\n|-|-|\n|$$|$$|\\.|", "a  | b\n---+--------\n$$ | $$ | \\.", ""),
    ("**bold** *italic* __bold words__", "bold italic bold words", "boldbold words"),
    ("这是**重点**和*斜体*吗", "这是重点和斜体吗", "重点"),
    ("un**believ**able", "unbelievable", "believ"),
    ("**/start** and **a**(b)", "/start and a(b)", "/starta"),
    (r"**C:\a\.b** **C:\c\**", r"C:\a\.b C:\c\", r"C:\a\.bC:\c\"),
    ("**$5**-**$9**, $HOME *or* $PATH", "$5-$9, $HOME or $PATH", "$5$9"),
    ("**$x_1$**", "$x_1$", "$x_1$"),
    ("> $$\n> a\\,b\n> $$", "$$\na\\,b\n$$", ""),
    ("- 5 a\n- 6 b", "• 5 a\n• 6 b", ""),
    ("[a][b]\n\n[b]: https://a.io", "a", ""),
    ("[a](https://a.io \"Title\")", "a \"Title\"", ""),
    ("```hello", "hello", ""),
    ("```C:\\a\\.b\nc\n```", "C:\\a\\.b\n\nc", ""),
];

#[test]
fn prose_arrives_as_written() {
    let sentences = PHRASES.iter().map(|phrase| format!("Try {phrase} now."));
    let texts = PHRASES.iter().chain(LINES).map(|&text| text.to_owned()).chain(sentences);
    let changed: Vec<_> = texts.filter_map(|text| difference(&text, &text, "")).collect();
    assert!(changed.is_empty(), "{} changed:\n{}", changed.len(), changed.join("\n"));
}

#[test]
fn markup_and_escapes_still_work() {
    let wrong: Vec<_> = MARKUP.iter().filter_map(|it| difference(it.0, it.1, it.2)).collect();
    assert!(wrong.is_empty(), "{} wrong:\n{}", wrong.len(), wrong.join("\n"));
}

#[test]
fn prose_survives_beside_other_prose_and_markup() {
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let [first, second] = [(); 2].map(|()| PHRASES[rng.usize(..PHRASES.len())]);
        let markdown = format!("Try {first} or **this** or {second} now.");
        let shown = format!("Try {first} or this or {second} now.");
        assert_eq!(difference(&markdown, &shown, "this"), None, "seed {seed}");
    }
}

#[test]
fn a_word_keeps_its_backslashes_even_if_each_could_be_an_escape() {
    for text in [r"example\.com", r"home\.config", r"grep a\|b", r"50\% of \(foo\)"] {
        assert_eq!(difference(text, text, ""), None);
    }
}

/// What a platform shows of `markdown`, if that is not `text` with `bold` in bold.
fn difference(markdown: &str, text: &str, bold: &str) -> Option<String> {
    let discord = reader::discord(&for_discord(markdown, 2000).concat());
    let telegram = reader::telegram(&for_telegram(markdown, 4096).concat());
    let differs = |seen: &Seen| seen.text.trim_end() != text || seen.bold != bold;
    let seen = [discord, telegram].into_iter().find(differs)?;
    Some(format!("{markdown:?} shows {:?}, with {:?} in bold", seen.text, seen.bold))
}
