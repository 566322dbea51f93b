//! What went wrong with a server, in words for the operator.

use std::fmt;

use turngate_gateway::util::secrets::Secrets;
use turngate_gateway::util::text::shorten;

const SEPARATOR: &str = "; ";

/// A cause, with its fix where one is known.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Reason {
    /// It may quote the server.
    pub cause: String,
    pub fix: Option<String>,
}

impl Reason {
    pub(crate) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: Some(fix.into()) }
    }

    /// Without secrets, and cut after `max_chars` of cause and fix together.
    pub(crate) fn for_display(&self, secrets: &Secrets, max_chars: usize) -> Self {
        let cause = secrets.redact(&self.cause);
        let room = max_chars.saturating_sub(cause.chars().count() + SEPARATOR.len());
        match &self.fix {
            Some(fix) if room > 0 => Self::new(cause, shorten(&secrets.redact(fix), room)),
            _ => shorten(&secrets.redact(&self.to_string()), max_chars).as_ref().into(),
        }
    }
}

impl From<String> for Reason {
    fn from(cause: String) -> Self {
        Self { cause, fix: None }
    }
}

impl From<&str> for Reason {
    fn from(cause: &str) -> Self {
        cause.to_owned().into()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fix {
            Some(fix) => write!(f, "{}{SEPARATOR}{fix}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cause_and_fix_are_redacted_and_cut_as_one_text() {
        let secrets = Secrets::new(["hush-hush-hush".to_owned()]);
        let reason = Reason::new("it refused hush-hush-hush", "replace hush-hush-hush");
        let whole = secrets.redact(&reason.to_string()).into_owned();
        assert!(!whole.contains("hush"), "{whole}");
        for max_chars in 0..=whole.len() {
            let shown = reason.for_display(&secrets, max_chars);
            assert_eq!(shown.to_string(), shorten(&whole, max_chars));
        }
        assert!(reason.for_display(&secrets, whole.len()).fix.is_some());
    }
}
