//! Which names of variables, options and fields say that their value is a secret.

/// A name with one of these words holds a secret.
const SECRET_WORDS: &[&str] = &[
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "credentials",
    "jwt",
    "key",
    "pass",
    "passphrase",
    "pat",
    "pwd",
    "sig",
    "signature",
];
/// So does one with a word that ends thus, as `PGPASSWORD` does.
const SECRET_ENDINGS: &[&str] = &["accesskey", "apikey", "passwd", "password", "secret", "token"];
/// Unless it ends in one of these, as `TOKEN_FILE` does.
const PLAIN_WORDS: &[&str] = &[
    "dir", "domain", "email", "endpoint", "file", "header", "host", "id", "limit", "method",
    "mode", "name", "path", "provider", "scope", "scopes", "type", "uri", "url", "user",
    "username",
];

pub fn names_a_secret(name: &str) -> bool {
    let words = words(name);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let is_plain = match words[..] {
        [] | ["no", ..] | [.., "cache" | "primary" | "project" | "public" | "sort", "key"] => true,
        [.., last] => PLAIN_WORDS.contains(&last),
    };
    let telling = |word: &&str| {
        SECRET_WORDS.contains(word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    !is_plain && words.iter().any(telling)
}

/// The lower-case words of `API_KEY`, `--api-key` or `apiKey`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (previous, letter) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        if !letter.is_alphabetic() || previous.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase().filter(|letter| letter.is_alphabetic()));
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
