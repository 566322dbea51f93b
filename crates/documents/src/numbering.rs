//! The numbers of list items and clauses, which documents compute rather than store.

/// OpenDocument has ten levels, and Word nine.
pub(crate) const LEVELS: usize = 10;
const MAX_ROMAN: usize = 3999;
/// The letters repeat after z: aa, bb, and so on to this many.
const MAX_LETTERS: usize = 4;
const MAX_PATTERN_BYTES: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Level {
    /// Word's or OpenDocument's name for the digits.
    pub(crate) format: String,
    /// Such as `%1.%2)`, where `%1` is the first level's number. A bullet has none.
    pub(crate) pattern: Option<String>,
    pub(crate) start: usize,
}

#[derive(Clone, Default)]
pub(crate) struct List {
    pub(crate) levels: [Level; LEVELS],
    numbers: [Option<usize>; LEVELS],
}

impl List {
    /// Counts an item, and returns what goes before its text.
    pub(crate) fn next_marker(&mut self, depth: usize) -> String {
        let depth = depth.min(LEVELS - 1);
        let level = &self.levels[depth];
        let number = self.numbers[depth].map_or(level.start, |last| last.saturating_add(1));
        self.numbers[depth] = Some(number);
        self.numbers[depth + 1..].fill(None);
        let Some(pattern) = &level.pattern else { return bullet(depth) };
        let mut marker = pattern[..pattern.floor_char_boundary(MAX_PATTERN_BYTES)].to_owned();
        for (index, level) in self.levels.iter().enumerate().take(depth + 1).rev() {
            let number = *self.numbers[index].get_or_insert(level.start);
            marker = marker.replace(&format!("%{}", index + 1), &digits(number, &level.format));
        }
        if marker.trim().is_empty() { String::new() } else { format!("{} ", marker.trim()) }
    }

    /// Makes `number` the next at `depth`, or else the level's first number.
    pub(crate) fn restart(&mut self, depth: usize, number: Option<usize>) {
        if let Some(last) = self.numbers.get_mut(depth) {
            *last = number.and_then(|number| number.checked_sub(1));
        }
    }
}

pub(crate) fn bullet(depth: usize) -> String {
    format!("{}- ", "  ".repeat(depth.min(LEVELS)))
}

fn digits(number: usize, format: &str) -> String {
    match format {
        "none" => String::new(),
        "decimalZero" => format!("{number:02}"),
        "lowerLetter" | "a" => letters(number),
        "upperLetter" | "A" => letters(number).to_uppercase(),
        "lowerRoman" | "i" => roman(number),
        "upperRoman" | "I" => roman(number).to_uppercase(),
        _ => number.to_string(),
    }
}

fn letters(number: usize) -> String {
    let all = (1..=MAX_LETTERS).flat_map(|count| ('a'..='z').map(move |letter| (letter, count)));
    match all.zip(1..).find(|&(_, index)| index == number) {
        Some(((letter, count), _)) => letter.to_string().repeat(count),
        None => number.to_string(),
    }
}

fn roman(mut number: usize) -> String {
    if !(1..=MAX_ROMAN).contains(&number) {
        return number.to_string();
    }
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut text = String::new();
    for (value, sign) in values.into_iter().zip("m cm d cd c xc l xl x ix v iv i".split(' ')) {
        text.push_str(&sign.repeat(number / value));
        number %= value;
    }
    text
}
