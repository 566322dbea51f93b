//! The beginning of a text of any length, and JSON as a model reads it: with no spaces, and with
//! its keys in order.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::LazyLock;

use serde_json::Value;
use turngate_gateway::util::raw_json::{items, members, tokens, with_string};

/// As in `"":0,`.
const MIN_MEMBER_CHARS: usize = 5;
/// A whole number of up to this many digits is printed as it was written.
const EXACT_DIGITS: usize = 18;

/// Keeps what fits, and counts the rest.
pub(crate) struct Excerpt {
    pub(crate) text: String,
    pub(crate) more_chars: usize,
    free_chars: usize,
}

impl Excerpt {
    pub(crate) fn new(max_chars: usize) -> Self {
        Self { text: String::new(), more_chars: 0, free_chars: max_chars }
    }

    pub(crate) fn push(&mut self, text: &str) {
        let chars = text.chars().count();
        let kept = chars.min(self.free_chars);
        if kept == chars {
            self.text.push_str(text);
        } else {
            self.text.extend(text.chars().take(kept));
        }
        self.free_chars -= kept;
        self.more_chars += chars - kept;
    }

    /// Writes what `Value` would, without building one.
    pub(crate) fn push_json(&mut self, json: &str) {
        if self.free_chars > 0 && json.starts_with('[') {
            self.push("[");
            for (index, item) in items(json).enumerate() {
                self.push(if index == 0 { "" } else { "," });
                self.push_json(item);
            }
            self.push("]");
        } else if self.free_chars > 0 && json.starts_with('{') {
            self.push_object(json);
        } else {
            // What is only counted needs no order.
            for token in tokens(json) {
                if token.starts_with('"') && token.contains('\\') {
                    with_string(token, |text| self.push_quoted(text));
                } else {
                    self.push(&plain(token));
                }
            }
        }
    }

    /// Sorts only as many members as could be shown.
    fn push_object(&mut self, json: &str) {
        let mut first = BTreeMap::new();
        let mut rest = Self::new(0);
        for (key, value) in members(json) {
            first.insert(key, value);
            if first.len() > self.free_chars / MIN_MEMBER_CHARS + 1
                && let Some((key, value)) = first.pop_last()
            {
                rest.push_member(",", &key, value);
            }
        }
        self.push("{");
        for (index, (key, value)) in Vec::from_iter(first).into_iter().enumerate() {
            self.push_member(if index == 0 { "" } else { "," }, &key, value);
        }
        self.more_chars += rest.more_chars;
        self.push("}");
    }

    fn push_member(&mut self, comma: &str, key: &str, value: &str) {
        self.push(comma);
        self.push_quoted(key);
        self.push(":");
        self.push_json(value);
    }

    fn push_quoted(&mut self, text: &str) {
        let _ = serde_json::to_writer(self, text);
    }
}

impl io::Write for Excerpt {
    /// `serde_json` writes whole characters.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(str::from_utf8(bytes).map_err(io::Error::other)?);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A number in its usual form, and any other token as it is.
fn plain(token: &str) -> Cow<'_, str> {
    let is_number = token.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    if !is_number || (token.len() <= EXACT_DIGITS && token.bytes().all(|it| it.is_ascii_digit())) {
        return token.into();
    }
    serde_json::from_str::<Value>(token).map_or(token.into(), |number| number.to_string().into())
}

/// The same for values that are equal, however they were written. It is keyed, so that no server
/// can make two collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digest(u64);

static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

impl Digest {
    /// That of the JSON string which says `text`.
    pub(crate) fn of_text(text: &str) -> Self {
        Self(KEY.hash_one(('"', text)))
    }

    /// `json` must not be nested more deeply than can be read.
    pub(crate) fn of_json(json: &str) -> Self {
        let mut tokens = tokens(json).filter(|token| !matches!(*token, "," | ":"));
        Self::of_next(&mut tokens).unwrap_or(Self(0))
    }

    /// None at a closing bracket.
    fn of_next<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> Option<Self> {
        let token = tokens.next()?;
        let mut digest = 0_u64;
        match token {
            "]" | "}" => return None,
            "[" => {
                while let Some(item) = Self::of_next(tokens) {
                    digest = KEY.hash_one((digest, item.0));
                }
            }
            "{" => {
                while let Some(key) = Self::of_next(tokens) {
                    digest = digest.wrapping_add(KEY.hash_one((key.0, Self::of_next(tokens)?.0)));
                }
            }
            _ if token.starts_with('"') => return with_string(token, Self::of_text),
            _ => {}
        }
        Some(Self(KEY.hash_one((plain(token), digest))))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const PLAIN: [&str; 14] = [
        "0",
        "-0",
        "-12",
        "1.0",
        "1e2",
        "100",
        "123456789012345678901",
        "true",
        "null",
        r#""""#,
        r#""é語""#,
        r#""\u00e9語""#,
        r#""a\n\"\u0001\/""#,
        r#""100""#,
    ];

    fn any_json(random: &mut Rng, levels: usize) -> String {
        let count = random.usize(0..5);
        match random.u8(0..3) {
            0 if levels > 0 => {
                let items: Vec<_> = (0..count).map(|_| any_json(random, levels - 1)).collect();
                format!("[ {}]", items.join(" ,\n"))
            }
            1 if levels > 0 => {
                let mut keys = ["", "b", "\\u0061", "é", "Z\\t"];
                random.shuffle(&mut keys);
                let member = |key| format!("\"{key}\" : {}", any_json(random, levels - 1));
                format!("{{{} }}", keys[..count].iter().map(member).collect::<Vec<_>>().join(","))
            }
            _ => random.choice(PLAIN).unwrap().into(),
        }
    }

    #[test]
    fn wherever_it_is_cut_json_reads_as_its_tree_would() {
        let mut random = Rng::with_seed(1);
        for _ in 0..3000 {
            let json = any_json(&mut random, 4);
            let whole = serde_json::from_str::<Value>(&json).unwrap().to_string();
            let chars = whole.chars().count();
            let max_chars = random.usize(0..chars + 3);
            let mut excerpt = Excerpt::new(max_chars);
            excerpt.push_json(&json);
            let expected =
                (whole.chars().take(max_chars).collect(), chars.saturating_sub(max_chars));
            assert_eq!((excerpt.text, excerpt.more_chars), expected, "{json}");
        }
    }

    #[test]
    fn digests_are_equal_where_trees_are() {
        let mut random = Rng::with_seed(1);
        let tree = |json: &str| serde_json::from_str::<Value>(json).unwrap();
        for _ in 0..3000 {
            let one = any_json(&mut random, 3);
            for other in [tree(&one).to_string(), any_json(&mut random, 1)] {
                let same = Digest::of_json(&one) == Digest::of_json(&other);
                assert_eq!(same, tree(&one) == tree(&other), "{one} {other}");
            }
        }
        assert_ne!(Digest::of_json("[1,2]"), Digest::of_json("[2,1]"));
        assert_ne!(Digest::of_json(r#"{"a":1,"b":2}"#), Digest::of_json(r#"{"a":2,"b":1}"#));
    }
}
