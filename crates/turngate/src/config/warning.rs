//! What a file is allowed to say, but is unlikely to mean.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Warning {
    /// Names the key, and says what is wrong with it.
    pub text: String,
    pub fix: String,
}

impl Warning {
    pub(crate) fn new(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { text: text.into(), fix: fix.into() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.text, self.fix)
    }
}
