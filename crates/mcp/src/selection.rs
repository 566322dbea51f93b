//! Applies a server's `include`, `exclude` and `pin` to its tools.

use tracing::warn;
use turngate_gateway::types::Tool;
use wildmatch::WildMatch;

use crate::pins::{ToolChange, key_of, withholds};
use crate::{ServerConfig, names};

/// Which of a server's tools the model gets, and under what names.
#[derive(PartialEq)]
pub(crate) struct ToolSelection {
    prefix: String,
    include: Vec<String>,
    exclude: Vec<String>,
    pub pin: bool,
}

impl ToolSelection {
    pub(crate) fn new(config: &ServerConfig, prefix: String) -> Self {
        Self {
            prefix,
            include: config.include.clone(),
            exclude: config.exclude.clone(),
            pin: config.pin,
        }
    }

    /// The patterns in `include` that match no tool.
    pub(crate) fn idle_patterns(&self, listed: &[Tool]) -> impl Iterator<Item = &String> {
        self.include.iter().filter(|pattern| {
            let glob = WildMatch::new(pattern);
            !listed.iter().any(|tool| glob.matches(&tool.remote_name))
        })
    }

    /// Tells whether a tool passes `include` and `exclude`.
    pub(crate) fn filter(&self) -> impl Fn(&Tool) -> bool + use<> {
        let globs =
            |patterns: &[String]| patterns.iter().map(|p| WildMatch::new(p)).collect::<Vec<_>>();
        let include = globs(&self.include);
        let exclude = globs(&self.exclude);
        move |tool| {
            let matches = |glob: &WildMatch| glob.matches(&tool.remote_name);
            include.iter().any(matches) && !exclude.iter().any(matches)
        }
    }

    /// The tools that pass the filters and that `changes` do not withhold, under their names for the
    /// model. A withheld tool is given no name, or it could take an accepted one's.
    pub(crate) fn apply(&self, listed: &[Tool], server: &str, changes: &[ToolChange]) -> Vec<Tool> {
        for pattern in self.idle_patterns(listed) {
            warn!(
                server,
                pattern, "an include pattern matches none of the server's own tool names"
            );
        }
        let admits = self.filter();
        let tools = listed.iter().filter(|tool| admits(tool) && !withholds(changes, &key_of(tool)));
        let names = names::tools(&self.prefix, tools.clone().map(|tool| tool.remote_name.as_str()));
        std::iter::zip(tools, names).map(|(tool, name)| Tool { name, ..tool.clone() }).collect()
    }

    #[cfg(test)]
    pub(crate) fn all_pinned() -> Self {
        Self { prefix: String::new(), include: vec!["*".into()], exclude: Vec::new(), pin: true }
    }
}
