//! What a model is shown of its tools. A *deferred* tool is left out of requests, and found by search.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use crate::types::{
    BYTES_PER_TOKEN, CALL_TOOL, FIND_TOOLS, Settings, Tool, ToolSearch, USUAL_MAX_TOOLS,
};

/// Past this, or half of the window, `auto` defers.
const MAX_LOADED_TOKENS: usize = 10_000;
/// For the names of what is deferred, or an eighth of the window if that is less.
const LISTING_TOKENS: usize = 1000;

/// A tool that may be called, with what is written for it under `defer`.
type Allowed = (Arc<Tool>, Option<bool>);

#[derive(Debug, Default)]
pub struct Offer {
    pub tools: Vec<Arc<Tool>>,
    /// What the system prompt says of the servers. It begins with an empty line, or is empty.
    pub prompt: String,
    /// About how much of a request the tools take.
    pub tool_bytes: usize,
    /// How many tools are deferred.
    pub deferred: usize,
}

impl Offer {
    /// Takes the tools that serve the search out of `allowed`, if nothing is deferred.
    pub(super) fn new(
        allowed: &mut Vec<Allowed>,
        instructions: &BTreeMap<String, String>,
        settings: &Settings,
    ) -> Self {
        let can_search = allowed.iter().any(|(tool, _)| tool.name == FIND_TOOLS);
        let defers_by_default =
            settings.tool_search == ToolSearch::On || are_too_many(allowed, settings);
        let is_deferred = |(_, defer): &Allowed| can_search && defer.unwrap_or(defers_by_default);
        if !allowed.iter().any(is_deferred) {
            allowed.retain(|(tool, _)| !serves_search(tool));
        }
        let (deferred, loaded): (Vec<_>, Vec<_>) = allowed.iter().partition(|it| is_deferred(it));
        let deferred: Vec<_> = deferred.into_iter().map(|(tool, _)| &**tool).collect();
        let tools: Vec<_> = loaded.into_iter().map(|(tool, _)| Arc::clone(tool)).collect();
        let mut offer = Self {
            tool_bytes: tools.iter().map(|tool| tool.prompt_bytes()).sum(),
            deferred: deferred.len(),
            prompt: String::new(),
            tools,
        };
        // What a server says of tools that are all deferred comes with the search that finds them.
        let searched: HashSet<_> = deferred.iter().map(|tool| &tool.server).collect();
        for (server, text) in instructions {
            if !searched.contains(server) || offer.has_server(server) {
                _ = write!(offer.prompt, "\n\n{}", Self::instructions(server, text));
            }
        }
        if !deferred.is_empty() {
            let tokens = LISTING_TOKENS.min(settings.model.context_tokens / 8);
            _ = write!(
                offer.prompt,
                "\n\nYou have more tools than you are shown. Search for them with {FIND_TOOLS}, and \
                 call them with {CALL_TOOL}. By the prefix of their names, they are:{}",
                listing(&deferred, tokens * BYTES_PER_TOKEN)
            );
        }
        offer
    }

    pub(crate) fn has(&self, tool: &Tool) -> bool {
        self.tools.iter().any(|it| it.name == tool.name)
    }

    pub(crate) fn has_server(&self, server: &str) -> bool {
        self.tools.iter().any(|tool| tool.server == server)
    }

    pub(crate) fn instructions(server: &str, text: &str) -> String {
        format!("The MCP server \"{server}\" says of its tools:\n{text}")
    }
}

fn serves_search(tool: &Tool) -> bool {
    tool.name == FIND_TOOLS || tool.name == CALL_TOOL
}

fn are_too_many(allowed: &[Allowed], settings: &Settings) -> bool {
    let tools = allowed.iter().filter(|(tool, defer)| *defer != Some(true) && !serves_search(tool));
    let max_tokens = MAX_LOADED_TOKENS.min(settings.model.context_tokens / 2);
    tools.clone().count() > USUAL_MAX_TOOLS
        || tools.map(|(tool, _)| tool.prompt_bytes()).sum::<usize>() > max_tokens * BYTES_PER_TOKEN
}

/// A line for each server, in about `bytes`. The servers take turns at naming their tools, so that a
/// large one does not hide the others.
fn listing(tools: &[&Tool], bytes: usize) -> String {
    const ELLIPSIS: &str = ", …";
    let mut left = bytes;
    let mut lines = Vec::new();
    let mut servers = tools.chunk_by(|a, b| a.server == b.server).peekable();
    while let Some(tools) = servers.peek() {
        let prefix = tools[0].name.split_inclusive("__").next().unwrap_or_default();
        let head = format!("\n- {prefix} ({}):", tools.len());
        let Some(rest) = left.checked_sub(head.len() + ELLIPSIS.len()) else { break };
        left = rest;
        lines.push((head, tools.iter().map(|tool| &tool.name[prefix.len()..]).peekable(), 0));
        servers.next();
    }
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (line, names, shown) in &mut lines {
            if let Some(name) = names.next_if(|name| name.len() + 2 <= left) {
                left -= name.len() + 2;
                line.extend([if *shown == 0 { " " } else { ", " }, name]);
                *shown += 1;
                has_grown = true;
            }
        }
    }
    let mut text = String::new();
    for (line, mut names, shown) in lines {
        let more = if shown == 0 { " …" } else { ELLIPSIS };
        text.extend([line.as_str(), if names.peek().is_some() { more } else { "" }]);
    }
    if let more @ 1.. = servers.count() {
        _ = write!(text, "\n- and the tools of {more} more servers");
    }
    text
}
