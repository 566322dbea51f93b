//! Patterns with `*` and `?`.

use wildmatch::WildMatch;

pub fn matches_any(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(name))
}

/// Whether some name matches both globs.
pub fn overlap(one: &str, other: &str) -> bool {
    fn ends(glob: &str) -> Option<(&str, &str)> {
        Some((glob.split_once('*')?.0, glob.rsplit_once('*')?.1))
    }
    let agree = |(a, b): (char, char)| a == b || a == '?' || b == '?';
    match (ends(one), ends(other)) {
        // The stars take up whatever the other has between its ends.
        (Some(one), Some(other)) => {
            one.0.chars().zip(other.0.chars()).all(agree)
                && one.1.chars().rev().zip(other.1.chars().rev()).all(agree)
        }
        _ => WildMatch::new(one).matches(other) || WildMatch::new(other).matches(one),
    }
}
