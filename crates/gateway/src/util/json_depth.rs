//! How deeply JSON from outside is nested, told without parsing it.

use std::borrow::Cow;

/// What `serde_json` reads.
pub const READABLE: usize = 127;
/// For what is kept and passed on. The journal and each request put levels of their own around it,
/// and must stay readable.
pub const PORTABLE: usize = 100;

pub fn exceeds(json: &str, levels: usize) -> bool {
    // Counting is much quicker, and settles it for text and files.
    let openings = |bracket| json.matches(bracket).take(levels + 1).count();
    openings('[') + openings('{') > levels && brackets(json).any(|(_, level)| level > levels)
}

/// `json` with `null` for each array or object that lies deeper than `levels`.
pub fn prune(json: &str, levels: usize) -> Cow<'_, str> {
    let mut edges = brackets(json).filter(|(_, level)| *level == levels + 1).map(|(at, _)| at);
    let mut pruned = String::new();
    let mut rest = 0;
    while let (Some(open), Some(close)) = (edges.next(), edges.next()) {
        pruned.extend([&json[rest..open], "null"]);
        rest = close + 1;
    }
    if rest == 0 { json.into() } else { (pruned + &json[rest..]).into() }
}

/// The position of each bracket outside strings, and the level that it opens or closes.
fn brackets(json: &str) -> impl Iterator<Item = (usize, usize)> {
    let mut level = 0;
    let mut quoted = false;
    let mut escaped = false;
    json.bytes().enumerate().filter_map(move |(at, byte)| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = quoted,
            b'"' => quoted = !quoted,
            b'[' | b'{' if !quoted => {
                level += 1;
                return Some((at, level));
            }
            b']' | b'}' if !quoted && level > 0 => {
                level -= 1;
                return Some((at, level + 1));
            }
            _ => {}
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn what_is_readable_is_what_serde_json_reads() {
        for levels in [READABLE, READABLE + 1] {
            let json = "[".repeat(levels) + &"]".repeat(levels);
            assert_eq!(exceeds(&json, READABLE), serde_json::from_str::<Value>(&json).is_err());
        }
    }

    #[test]
    fn pruning_spares_strings_and_all_that_is_shallow() {
        let json = r#"{"a":["[[é\"[",[[1]],"\\",{"b":"]"}],"c":{}}"#;
        assert_eq!(prune(json, 2), r#"{"a":["[[é\"[",null,"\\",null],"c":{}}"#);
        assert_eq!(
            (prune(json, 4), exceeds(json, 4), exceeds(json, 3)),
            (json.into(), false, true)
        );
        assert_eq!(prune("]][[[", 1), "]][[[");
    }
}
