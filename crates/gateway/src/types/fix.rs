//! What the operator can do about a model's failure.

use std::fmt;

/// Words, and the settings among them. A client knows a setting's key, but not which section of the
/// configuration it was written in, so whoever knows that can say so afterwards.
#[derive(Clone, Debug, PartialEq)]
pub struct Fix(Vec<FixPart>);

#[derive(Clone, Debug, PartialEq)]
enum FixPart {
    Words(String),
    Setting { section: String, key: &'static str },
}

impl Fix {
    pub fn new(words: impl Into<String>) -> Self {
        Self(vec![FixPart::Words(words.into())])
    }

    #[must_use]
    pub fn words(mut self, words: impl Into<String>) -> Self {
        self.0.push(FixPart::Words(words.into()));
        self
    }

    /// Appends the name of a setting in the section `model`.
    #[must_use]
    pub fn setting(mut self, key: &'static str) -> Self {
        self.0.push(FixPart::Setting { section: "model".into(), key });
        self
    }

    /// Puts the settings in the section `name`.
    #[must_use]
    pub fn in_section(mut self, name: &str) -> Self {
        for part in &mut self.0 {
            if let FixPart::Setting { section, .. } = part {
                name.clone_into(section);
            }
        }
        self
    }

    /// Whether each setting that the fix names is one of `keys`.
    pub fn names_only(&self, keys: &[&str]) -> bool {
        self.0.iter().all(|part| match part {
            FixPart::Words(_) => true,
            FixPart::Setting { key, .. } => keys.contains(key),
        })
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            FixPart::Words(words) => f.write_str(words),
            FixPart::Setting { section, key } => write!(f, "{section}.{key}"),
        })
    }
}
