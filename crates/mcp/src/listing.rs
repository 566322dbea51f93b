//! Asks a server for its tools. rmcp's own listing would cache them, follow an empty cursor, and
//! fail all of them for one that is malformed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ClientRequest, ErrorCode, ListToolsRequest, PaginatedRequestParams};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tracing::warn;
use turngate_gateway::nesting;
use turngate_gateway::text::{Span, shorten};
use turngate_gateway::tools::{Effect, Tool};
use wildmatch::WildMatch;

use crate::fault::Fault;
use crate::{ServerConfig, names, unreadable};

const MAX_QUOTED_CHARS: usize = 64;
const MAX_PAGES: usize = 1000;
const MAX_TOOLS: usize = 10_000;
/// No page is asked for after this much, tools and cursors together.
const MAX_BYTES: usize = 16 << 20;

/// Which of a server's tools the model gets, and under what names.
#[derive(PartialEq)]
pub(crate) struct Choice {
    prefix: String,
    include: Vec<String>,
    exclude: Vec<String>,
}

/// Every tool that is well formed, as yet without a name for the model. `limit` is for each page.
pub(crate) async fn list(
    peer: &Peer<RoleClient>,
    server: &str,
    limit: Duration,
) -> Result<Vec<Tool>, String> {
    let mut entries = Vec::new();
    let mut cursors = HashSet::new();
    let (mut cursor, mut bytes) = (None, 0);
    loop {
        let page = match fetch_page(peer, limit, cursor).await {
            Ok(page) => page,
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                break;
            }
            Err(ServiceError::McpError(error)) if error.code == unreadable::CODE => {
                return Err(error.message.into());
            }
            Err(ServiceError::TransportSend(error)) => return Err(Fault::of(&error).with_cure()),
            Err(ServiceError::Timeout { timeout }) => {
                let limit = Span(timeout);
                return Err(format!("no answer came within its connect_timeout of {limit}"));
            }
            Err(error) => return Err(error.to_string()),
        };
        for entry in page["tools"].as_array().ok_or("its answer held no list")? {
            let json = entry.to_string();
            bytes += json.len();
            if nesting::exceeds(&json, nesting::PORTABLE) {
                let (tool, levels) =
                    (entry["name"].as_str().unwrap_or_default(), nesting::PORTABLE);
                let tool = &*shorten(tool, MAX_QUOTED_CHARS);
                warn!(server, tool, "left out a tool that is nested over {levels} levels deep");
            } else {
                entries.push(entry.clone());
            }
        }
        cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(str::to_owned);
        bytes += cursor.as_ref().map_or(0, String::len);
        let is_spent = cursors.len() >= MAX_PAGES || bytes > MAX_BYTES;
        if entries.len() > MAX_TOOLS || (is_spent && cursor.is_some()) {
            warn!(server, "the list of tools does not end; keeping its beginning");
            entries.truncate(MAX_TOOLS);
            break;
        }
        if cursor.clone().is_none_or(|next| !cursors.insert(next)) {
            break;
        }
    }
    Ok(read_all(&entries, server))
}

async fn fetch_page(
    peer: &Peer<RoleClient>,
    limit: Duration,
    cursor: Option<String>,
) -> Result<Value, ServiceError> {
    let params = PaginatedRequestParams::default().with_cursor(cursor);
    let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
    let options = PeerRequestOptions::with_timeout(limit);
    let page = peer.send_request_with_option(request, options).await?.await_response().await?;
    serde_json::to_value(page).map_err(|_| ServiceError::UnexpectedResponse)
}

fn read_all(entries: &[Value], server: &str) -> Vec<Tool> {
    let mut tools: Vec<_> = entries.iter().filter_map(|entry| read(entry, server)).collect();
    if tools.len() < entries.len() {
        let count = entries.len() - tools.len();
        warn!(server, count, "left out tools that lack a name, or whose inputSchema is no object");
    }
    // The server's order stays: authors put their main tools first, and small models favour those.
    let mut listed = HashSet::new();
    tools.retain(|tool| listed.insert(tool.remote_name.clone()));
    tools
}

impl Choice {
    pub(crate) fn new(config: &ServerConfig, prefix: String) -> Self {
        Self { prefix, include: config.include.clone(), exclude: config.exclude.clone() }
    }

    /// Those in `include` that match no tool.
    pub(crate) fn idle_patterns(&self, listed: &[Tool]) -> impl Iterator<Item = &String> {
        self.include.iter().filter(|pattern| {
            let glob = WildMatch::new(pattern);
            !listed.iter().any(|tool| glob.matches(&tool.remote_name))
        })
    }

    /// The tools that pass the filters, under their names for the model.
    pub(crate) fn among(&self, listed: &[Tool], server: &str) -> Vec<Tool> {
        let globs =
            |patterns: &[String]| patterns.iter().map(|p| WildMatch::new(p)).collect::<Vec<_>>();
        let (include, exclude) = (globs(&self.include), globs(&self.exclude));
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

fn read(entry: &Value, server: &str) -> Option<Tool> {
    let remote_name = entry["name"].as_str().filter(|name| !name.is_empty())?;
    let mut schema = match &entry["inputSchema"] {
        Value::Null => Map::new(),
        schema => schema.as_object()?.clone(),
    };
    schema.entry("type").or_insert_with(|| "object".into());
    let description = entry["description"].as_str().or(entry["title"].as_str());
    Some(Tool {
        name: String::new(),
        server: server.into(),
        remote_name: remote_name.into(),
        description: description.unwrap_or_default().into(),
        schema: Arc::new(schema),
        hint: Effect::from_read_only(entry["annotations"]["readOnlyHint"].as_bool()),
    })
}
