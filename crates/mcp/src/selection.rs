//! Applies a server's `include` and `exclude` to its tools.

use tracing::warn;
use turngate_gateway::types::Tool;
use wildmatch::WildMatch;

use crate::{ServerConfig, names};

/// Which of a server's tools the model gets, and under what names.
#[derive(PartialEq)]
pub(crate) struct ToolSelection {
    prefix: String,
    include: Vec<String>,
    exclude: Vec<String>,
}

impl ToolSelection {
    pub(crate) fn new(config: &ServerConfig, prefix: String) -> Self {
        Self { prefix, include: config.include.clone(), exclude: config.exclude.clone() }
    }

    /// The patterns in `include` that match no tool.
    pub(crate) fn idle_patterns(&self, listed: &[Tool]) -> impl Iterator<Item = &String> {
        self.include.iter().filter(|pattern| {
            let glob = WildMatch::new(pattern);
            !listed.iter().any(|tool| glob.matches(&tool.remote_name))
        })
    }

    /// The tools that pass the filters, under their names for the model.
    pub(crate) fn apply(&self, listed: &[Tool], server: &str) -> Vec<Tool> {
        let globs =
            |patterns: &[String]| patterns.iter().map(|p| WildMatch::new(p)).collect::<Vec<_>>();
        let include = globs(&self.include);
        let exclude = globs(&self.exclude);
        for pattern in self.idle_patterns(listed) {
            warn!(
                server,
                pattern, "an include pattern matches none of the server's own tool names"
            );
        }
        let tools = listed.iter().filter(|tool| {
            let matches = |glob: &WildMatch| glob.matches(&tool.remote_name);
            include.iter().any(matches) && !exclude.iter().any(matches)
        });
        let names = names::tools(&self.prefix, tools.clone().map(|tool| tool.remote_name.as_str()));
        std::iter::zip(tools, names).map(|(tool, name)| Tool { name, ..tool.clone() }).collect()
    }
}
