//! Where the outside text in a conversation came from, and which of it `guard` distrusts.
//!
//! A history notes every source, with or without a guard, and the door judges them by its settings. So
//! a guard that is added later covers the conversations that are under way. No text is ever looked at.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::util::globs::matches_any;

/// The most sources that one history tells apart.
const MAX_TAINTS: usize = 256;

/// Globs on the names of the servers' tools.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Guard {
    /// Anyone may have written their results.
    pub untrusted: Vec<String>,
    /// They only read, but their arguments can carry data out.
    pub outbound: Vec<String>,
}

/// Text that none of the people who are heard has written.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outside {
    /// The body of a request to this hook.
    Hook(String),
    Forward,
    /// A line or a quoted message of a bot's, or of a person who is not heard.
    Stranger,
    /// A post of ours that is quoted or begins a thread, and is not known to be clean.
    OwnPost,
    /// A result of this tool.
    Tool(String),
    /// Stands for the sources beyond [`MAX_TAINTS`].
    Other,
}

/// What takes text from one history into another. The model may have reworded it on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Carrier {
    Note,
    Job,
    /// What a run or a hook has posted.
    Report,
    /// An earlier answer that a search has found.
    Answer,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Taint {
    pub from: Outside,
    /// None if the history has had the text itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<Carrier>,
}

/// All that a history has taken in, whether or not a summary has replaced it since.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Taints(BTreeSet<Taint>);

impl From<Outside> for Taint {
    fn from(from: Outside) -> Self {
        Self { from, through: None }
    }
}

impl Taint {
    #[must_use]
    pub fn through(&self, carrier: Carrier) -> Self {
        Self { from: self.from.clone(), through: Some(carrier) }
    }
}

/// Such as `a note written after the output of web__fetch`.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.through {
            None => "",
            Some(Carrier::Note) => "a note written after ",
            Some(Carrier::Job) => "a job made after ",
            Some(Carrier::Report) => "a post made after ",
            Some(Carrier::Answer) => "an earlier answer given after ",
        })?;
        match &self.from {
            Outside::Hook(name) => write!(f, "a request to the hook {name}"),
            Outside::Forward => f.write_str("a forwarded message"),
            Outside::Stranger => f.write_str("the words of a stranger or a bot"),
            Outside::OwnPost => f.write_str("a post of mine that may repeat outside text"),
            Outside::Tool(name) => write!(f, "the output of {name}"),
            Outside::Other => f.write_str("more sources than are told apart"),
        }
    }
}

impl Taints {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Taint> {
        self.0.iter()
    }

    /// Those that `guard` distrusts.
    pub(crate) fn untrusted<'a>(&'a self, guard: &'a Guard) -> impl Iterator<Item = &'a Taint> {
        self.iter().filter(|taint| guard.distrusts(taint))
    }

    /// The mark for a note, a job, a report or an answer that is written now. Without a guard no tool
    /// is untrusted, and the other sources are marked for the day when there is one.
    pub(crate) fn mark(&self, guard: Option<&Guard>) -> Option<Taint> {
        self.untrusted(guard.unwrap_or(&Guard::default())).next().cloned()
    }
}

impl Extend<Taint> for Taints {
    fn extend<T: IntoIterator<Item = Taint>>(&mut self, taints: T) {
        for taint in taints {
            let has_room = self.0.len() < MAX_TAINTS || self.0.contains(&taint);
            self.0.insert(if has_room { taint } else { Outside::Other.into() });
        }
    }
}

impl FromIterator<Taint> for Taints {
    fn from_iter<T: IntoIterator<Item = Taint>>(taints: T) -> Self {
        let mut all = Self::default();
        all.extend(taints);
        all
    }
}

impl Guard {
    pub fn is_untrusted(&self, tool: &str) -> bool {
        matches_any(&self.untrusted, tool)
    }

    pub fn is_outbound(&self, tool: &str) -> bool {
        matches_any(&self.outbound, tool)
    }

    /// A carrier's one mark may stand for several sources, so it holds whatever the settings now say.
    fn distrusts(&self, taint: &Taint) -> bool {
        match taint {
            Taint { from: Outside::Tool(name), through: None } => self.is_untrusted(name),
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_beyond_the_bound_is_distrusted_and_takes_no_more_room() {
        let guard = Guard { untrusted: vec!["web__*".into()], outbound: Vec::new() };
        let of_tool = |name: String| Taint::from(Outside::Tool(name));
        let mut taints = Taints::default();
        let trusted = || (0..MAX_TAINTS).map(|n| of_tool(format!("files__{n}")));
        taints.extend(trusted().chain(trusted()));
        assert_eq!(taints.mark(Some(&guard)), None);
        taints.extend((0..9).map(|n| of_tool(format!("web__{n}"))));
        assert_eq!(taints.mark(Some(&guard)), Some(Outside::Other.into()));
        assert_eq!(taints.iter().count(), MAX_TAINTS + 1);
    }
}
