//! Reads JSON where it lies. As a tree, a text of small values takes fifty times its size.
//!
//! Every `json` here is one value that is known to be well formed, with no space around it.

use std::borrow::Cow;
use std::{fmt, iter};

use serde::de::{Deserializer as _, Visitor};
use serde_json::{Deserializer, Map, Value};

use crate::util::text::shorten;

/// What [`pare`] keeps of a whole value, of one string, and of a value that it does not look into.
const MAX_PARED_BYTES: usize = 64 << 10;
const MAX_PARED_CHARS: usize = 8000;
const MAX_INTACT_BYTES: usize = 1 << 10;
const MAX_PARED_LEVELS: usize = 4;

/// The items of an array. Anything else has none.
pub fn items(json: &str) -> impl Iterator<Item = &str> {
    values(json.strip_prefix('['))
}

/// The members of an object, as they were written. Anything else has none.
pub fn members(json: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let mut values = values(json.strip_prefix('{'));
    iter::from_fn(move || Some((string(values.next()?)?, values.next()?)))
}

/// The values of these members. Null counts as absent.
pub fn pick<'a, const N: usize>(json: &'a str, keys: [&str; N]) -> [Option<&'a str>; N] {
    let mut found = [None; N];
    for (key, value) in members(json) {
        if let Some(place) = keys.iter().position(|wanted| *wanted == key) {
            found[place] = Some(value).filter(|value| *value != "null");
        }
    }
    found
}

/// Each bracket, comma, colon and plain value, in one pass however deep they lie.
pub fn tokens(mut json: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        json = json.trim_ascii_start();
        let is_mark = matches!(json.as_bytes().first()?, b'[' | b']' | b'{' | b'}' | b',' | b':');
        let token;
        (token, json) = json.split_at(if is_mark { 1 } else { first_value(json)?.len() });
        Some(token)
    })
}

/// What a string says. Anything else says nothing.
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    if inside.contains('\\') { serde_json::from_str(json).ok() } else { Some(inside.into()) }
}

/// Shows a string to `read`, with one copy fewer than [`string`] makes.
pub fn with_string<T>(json: &str, read: impl FnOnce(&str) -> T) -> Option<T> {
    struct Reader<F>(F);

    impl<T, F: FnOnce(&str) -> T> Visitor<'_> for Reader<F> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E>(self, text: &str) -> Result<T, E> {
            Ok(self.0(text))
        }
    }

    if !json.starts_with('"') {
        return None;
    }
    Deserializer::from_str(json).deserialize_str(Reader(read)).ok()
}

/// About the most memory that `json` would take as a tree.
pub fn weight(json: &str) -> usize {
    let weigh = |byte| match byte {
        b'{' => 700,
        b'[' => 160,
        b',' => 64,
        _ => 1,
    };
    json.bytes().map(weigh).sum()
}

/// A small tree with the outline of `json`: long strings are cut, and large arrays emptied.
pub fn pare(json: &str) -> Value {
    pare_within(json, MAX_PARED_LEVELS, &mut { MAX_PARED_BYTES })
}

fn pare_within(json: &str, levels: usize, left: &mut usize) -> Value {
    if json.len() <= MAX_INTACT_BYTES {
        *left = left.saturating_sub(json.len());
        return serde_json::from_str(json).unwrap_or_default();
    }
    if let Some(text) = with_string(json, |text| shorten(text, MAX_PARED_CHARS).into_owned()) {
        *left = left.saturating_sub(text.len());
        return text.into();
    }
    if json.starts_with('[') {
        return Value::Array(Vec::new());
    }
    let mut kept = Map::new();
    for (key, value) in members(json).take_while(|_| levels > 0) {
        let Some(rest) = left.checked_sub(key.len() + 1) else { break };
        *left = rest;
        kept.insert(key.into_owned(), pare_within(value, levels - 1, left));
    }
    kept.into()
}

/// The values, and keys, that follow an opening bracket.
fn values(mut rest: Option<&str>) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let text = rest?.trim_ascii_start();
        let value = first_value(text)?;
        rest = text[value.len()..].trim_ascii_start().strip_prefix([',', ':']);
        Some(value)
    })
}

/// None at a closing bracket. The text is well formed, so only brackets and quotes matter.
fn first_value(text: &str) -> Option<&str> {
    let bytes = text.as_bytes();
    let mut at = 0;
    let mut level = 0_usize;
    let length = bytes.len();
    while at < length {
        match bytes[at] {
            b']' | b'}' | b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' if level == 0 => break,
            b'[' | b'{' => level += 1,
            b']' | b'}' => level -= 1,
            b'"' => {
                at += 1;
                while at < length && bytes[at] != b'"' {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
            }
            _ => {}
        }
        at += 1;
    }
    text.get(..at).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn members_and_items_are_found_among_space_and_escapes() {
        let json = r#"{ "a" : [ 1 , "],\"" ,{ } ] , "\u0062":null,"c":1, "c":-2e3 }"#;
        let [a, b, c] = pick(json, ["a", "b", "c"]);
        assert_eq!((b, c), (None, Some("-2e3")));
        assert_eq!(items(a.unwrap()).collect::<Vec<_>>(), ["1", r#""],\"""#, "{ }"]);
        assert_eq!(members(json).map(|(key, _)| key).collect::<String>(), "abcc");
        assert_eq!(tokens(json).collect::<String>(), json.replace(' ', ""));
        assert_eq!(items("[ ]").count() + items(json).count() + members("[1,2]").count(), 0);
    }

    #[test]
    fn paring_keeps_the_outline_and_little_else() {
        let wide: Map<_, _> = (0..50_000).map(|n| (n.to_string(), json!(n))).collect();
        let whole = json!({
            "a": { "list": vec![0; 9000], "text": "é\n".repeat(50_000), "token": [7] },
            "wide": wide,
        });
        let pared = pare(&whole.to_string());
        assert_eq!((&pared["a"]["list"], &pared["a"]["token"]), (&json!([]), &json!([7])));
        assert!(pared["a"]["text"].as_str().unwrap().starts_with("é\né\n"));
        assert!(pared.to_string().len() < 2 * MAX_PARED_BYTES);
    }
}
