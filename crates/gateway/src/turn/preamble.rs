//! What stands before the history in each of a turn's requests.

use std::fmt::Write;
use std::sync::Arc;

use crate::policy::Agent;
use crate::types::{Catalogue, Tool};

pub(super) struct Preamble {
    pub(super) system_prompt: String,
    /// The tools that the model is shown. The door takes any allowed tool, shown or not.
    pub(super) offered: Vec<Arc<Tool>>,
    /// About how much of a request the prompt and the tools take.
    pub(super) bytes: usize,
}

impl Preamble {
    /// Every allowed tool is offered.
    pub(super) fn new(agent: &Agent, allowed: &Catalogue) -> Self {
        let mut prompt = agent.system_prompt.clone();
        for (server, instructions) in &allowed.instructions {
            _ = write!(
                prompt,
                "\n\nThe MCP server \"{server}\" says of its tools:\n{instructions}"
            );
        }
        let system_prompt = prompt.trim_start().to_owned();
        let offered = allowed.tools.clone();
        let tool_bytes: usize = offered.iter().map(|tool| tool.prompt_bytes()).sum();
        Self { bytes: system_prompt.len() + tool_bytes, system_prompt, offered }
    }
}
