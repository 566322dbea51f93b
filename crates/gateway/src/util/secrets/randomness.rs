//! Tells what is random in a secret from the words that it shares with ordinary text.

/// With fewer different characters, a stretch is padding such as `AAAAAAAAAAAA`.
const MIN_VARIETY: u32 = 5;
/// As in `api03` or `summer2024`.
const MAX_DIGITS_AFTER_WORD: usize = 4;
/// For a word that is joined to another, or to a number.
const MIN_WORD_LETTERS: usize = 3;

/// For each byte, whether it belongs to a run of letters and digits that is no word.
pub(super) fn random_bytes(value: &[u8]) -> Vec<bool> {
    let mut random = Vec::with_capacity(value.len());
    for run in value.chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric()) {
        let is_random = run.iter().all(u8::is_ascii_alphanumeric) && !is_word(run);
        random.extend(std::iter::repeat_n(is_random, run.len()));
    }
    // Only its signature sets a JSON web token apart from others.
    if let Some(start) = memchr::memmem::find(value, b"eyJ")
        && let Some(signature) = memchr::memchr_iter(b'.', &value[start..]).nth(1)
    {
        random[start..start + signature].fill(false);
    }
    random
}

/// The offsets of the stretches of `len` bytes that ordinary text would not hold.
pub(super) fn random_stretches(value: &[u8], len: usize) -> impl Iterator<Item = usize> {
    let random = random_bytes(value);
    value.windows(len).enumerate().filter_map(move |(offset, stretch)| {
        let random = random[offset..offset + len].iter().filter(|it| **it).count();
        let variety = || stretch.iter().fold(0_u128, |seen, byte| seen | 1 << byte).count_ones();
        let is_random = random * 2 >= len && stretch.is_ascii() && variety() >= MIN_VARIETY;
        if is_random { Some(offset) } else { None }
    })
}

/// `word`, `WORD`, `Word` or `twoWords`, perhaps with a short number after it.
fn is_word(run: &[u8]) -> bool {
    let digits = run.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let letters = &run[..run.len() - digits];
    let is_code = digits > 0 && (1..MIN_WORD_LETTERS).contains(&letters.len());
    if is_code || digits > MAX_DIGITS_AFTER_WORD || !letters.iter().all(u8::is_ascii_alphabetic) {
        return false;
    }
    if letters.iter().all(u8::is_ascii_uppercase) {
        return can_be_spoken(letters);
    }
    let mut words = letters.chunk_by(|_, next| next.is_ascii_lowercase());
    words.all(|word| {
        (word.len() >= MIN_WORD_LETTERS || word.len() == letters.len()) && can_be_spoken(word)
    })
}

fn can_be_spoken(letters: &[u8]) -> bool {
    let vowels = letters.iter().filter(|it| b"aeiouy".contains(&it.to_ascii_lowercase())).count();
    match letters.len() {
        0..=5 => true,
        len @ 6..=11 => vowels * 8 >= len,
        len @ 12..=20 => vowels * 3 >= len,
        _ => false,
    }
}
