//! OpenClaw's servers, and its lists of tools as each server's `include` and `exclude`.

use serde_json::Value;
use wildmatch::WildMatch;

use super::OpenClaw;
use crate::commands::init::import::entries::Server;
use crate::commands::init::import::tree::{Tree, entries, is_filled, text, words};

/// Each of these stands for the tools of all servers.
const ALL_SERVERS: [&str; 2] = ["bundle-mcp", "group:plugins"];
const ALL: &str = "*";

impl OpenClaw {
    pub(super) fn read_servers(&mut self, has_rules_by_chat: bool) {
        for (name, server) in entries(&self.settings.take("mcp.servers")) {
            if ["command", "transport", "type"].iter().all(|key| server[key].is_null()) {
                self.found.leave(format!(
                    "The transport of the server {name}, which was SSE. `turngate doctor` shows whether \
                     its address speaks Streamable HTTP too"
                ));
            }
            self.found.add_server(name, server.clone(), &mut self.variables);
        }
        let mut layers = [Tree(self.settings.take("tools")), Tree(self.agent.take("tools"))];
        let is_sandboxed = text(&self.agent.take("sandbox.mode")).is_some_and(|mode| mode != "off");
        let varies = |layer: &Tree| {
            ["byProvider", "toolsBySender"].iter().any(|key| is_filled(&layer.0[key]))
        };
        let has_other_agents = is_filled(&self.settings.0["bindings"]);
        if has_rules_by_chat || is_sandboxed || has_other_agents || layers.iter().any(varies) {
            self.found
                .turn_off_servers("OpenClaw's tools differed by chat, person or model", |_| true);
        }
        for layer in &mut layers {
            let (mut allow, deny) = (words(&layer.take("allow")), words(&layer.take("deny")));
            let also = words(&layer.take("alsoAllow"));
            let is_minimal = text(&layer.take("profile"))
                .is_some_and(|profile| !["full", "coding", "messaging"].contains(&&*profile));
            if is_minimal {
                allow = also;
            } else if allow.is_empty() {
                allow = vec![ALL.into()];
            }
            self.found.turn_off_servers("OpenClaw's `tools` hid them", |server| {
                !narrow(server, &allow, &deny)
            });
            if deny.iter().any(|it| it.contains("__") || it.starts_with('*')) {
                self.found.leave(
                    "That tools.deny ignored case; see with `turngate tools` that it still holds",
                );
            }
            self.found.leave_names("Under tools", &layer.rest());
        }
    }
}

/// False if no tool is left, or if two lists would have to be intersected.
fn narrow(server: &mut Server, allow: &[String], deny: &[String]) -> bool {
    let [include, exclude] = [allow, deny].map(|list| {
        list.iter().filter_map(|pattern| within(&server.name, pattern)).collect::<Vec<_>>()
    });
    if include.is_empty() || exclude.iter().any(|it| it == ALL) {
        return false;
    }
    if !exclude.is_empty() {
        let mut all = words(server.keys.get("exclude").unwrap_or(&Value::Null));
        // There a pattern ignores case, and has `-` for any other sign in a tool's name.
        for pattern in exclude.iter().map(|it| it.replace('-', "?")) {
            all.extend((pattern != pattern.to_lowercase()).then(|| pattern.to_lowercase()));
            all.push(pattern);
        }
        server.keys.insert("exclude".into(), all.into());
    }
    include.iter().any(|it| it == ALL)
        || server.keys.insert("include".into(), include.into()).is_none()
}

/// The pattern for this server's own names of the tools that `pattern` matches as `server__tool`.
fn within(server: &str, pattern: &str) -> Option<String> {
    let mut prefix = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    if !prefix.starts_with(|c: char| c.is_ascii_alphabetic()) {
        prefix.insert_str(0, "mcp-");
    }
    let matches =
        |pattern: &str, text: &str| WildMatch::new_case_insensitive(pattern).matches(text);
    match pattern.split_once("__") {
        Some((servers, tools)) => matches(servers, &prefix).then(|| tools.into()),
        None if ALL_SERVERS.iter().any(|it| it.eq_ignore_ascii_case(pattern)) => Some(ALL.into()),
        None if pattern.ends_with('*') && matches(pattern, &format!("{prefix}__")) => {
            Some(ALL.into())
        }
        // A star may stand for the end of the server's name, and the beginning of the tool's.
        None => {
            let (start, rest) = pattern.split_once('*')?;
            matches(&format!("{start}*"), &format!("{prefix}__")).then(|| format!("*{rest}"))
        }
    }
}
