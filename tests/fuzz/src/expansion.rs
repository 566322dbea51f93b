//! Any value of the configuration file, with its `${…}` forms.

use crate::forms::{Sources, fill};

/// Stands for a value, and means nothing to the syntax.
const INERT: &str = "\u{E000}";
/// Would loop, fail or close a form early, if values were read again.
const LIVELY: &str = "}${A}:-$${${file:$";

pub(crate) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input).replace(INERT, "");
    let (filled, lookups) = filled_with(INERT, &text);
    assert!(lookups <= text.matches("${").count(), "{lookups} lookups");
    match &filled {
        Ok(filled) => assert!(filled.len() <= text.len() + lookups * INERT.len(), "{filled:?}"),
        Err(message) => assert!(!message.contains(INERT), "a value is quoted: {message}"),
    }
    if !text.contains("${") {
        assert_eq!(filled.as_ref(), Ok(&text));
    }

    let expected = filled.clone().map(|filled| filled.replace(INERT, LIVELY));
    assert_eq!(filled_with(LIVELY, &text), (expected, lookups), "a value is more than text");
    let escaped = text.replace("${", "$${");
    assert_eq!(filled_with(INERT, &escaped), (Ok(text.clone()), 0), "escaping is not enough");
    if let Ok(filled) = filled {
        let twice = filled_with(INERT, &format!("{text} {text}")).0;
        assert_eq!(twice, Ok(format!("{filled} {filled}")), "a form reaches past its end");
    }
}

fn filled_with(value: &'static str, text: &str) -> (Result<String, String>, usize) {
    let mut sources = Fake { value, lookups: 0 };
    (fill(text, &mut sources), sources.lookups)
}

/// Opens no file, whatever path the fuzzer writes.
struct Fake {
    value: &'static str,
    lookups: usize,
}

impl Sources for Fake {
    fn variable(&mut self, name: &str) -> Result<Option<String>, String> {
        // The real lookup must not be handed an empty name, `=` or NUL.
        assert!(!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        self.lookups += 1;
        match name {
            "UNSET" => Ok(None),
            "EMPTY" => Ok(Some(String::new())),
            "BAD" => Err("unreadable".into()),
            _ => Ok(Some(self.value.into())),
        }
    }

    fn file(&mut self, path: &str) -> Result<String, String> {
        self.lookups += 1;
        if path.is_empty() { Err("no such file".into()) } else { Ok(self.value.into()) }
    }

    fn unset(&mut self, name: &str) -> String {
        format!("{name} is not set")
    }
}
