//! Asks a server for its tools. rmcp's own listing would cache them, follow an empty cursor, and
//! fail all of them for one that is malformed.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{ClientRequest, ErrorCode, ListToolsRequest, PaginatedRequestParams};
use rmcp::service::PeerRequestOptions;
use serde_json::{Map, Value, json};
use tokio::time::Instant;
use tracing::warn;
use turngate_gateway::types::{Effect, Tool};
use turngate_gateway::util::json_depth;
use turngate_gateway::util::raw_json::{items, pick, string, weight};
use turngate_gateway::util::text::{HumanDuration, shorten};

use crate::call::Caller;
use crate::error::ConnectionError;
use crate::fault::Fault;
use crate::pins::Fingerprint;
use crate::reply::{Reply, ReplySlot, RequestKind};
use crate::schema::drop_unused_definitions;
use crate::unreadable;

const MAX_QUOTED_CHARS: usize = 64;
/// Of a list with more pages, only the beginning is kept.
const MAX_PAGES: usize = 1000;
pub(crate) const MAX_TOOLS: usize = 10_000;
/// No page is asked for after this much, tools and cursors together.
const MAX_BYTES: usize = 16 << 20;
/// The memory that one server's tools may take, and the schemas of one page that rmcp is shown.
const MAX_WEIGHT: usize = 32 << 20;
const MAX_SHOWN_WEIGHT: usize = 4 << 20;
/// Marks an argument that is sent as a header too.
const HEADER_MARK: &str = "x-mcp-header";

/// A server's tools, each with its fingerprint at the same index.
#[derive(PartialEq)]
pub(crate) struct ToolList {
    pub tools: Vec<Tool>,
    pub fingerprints: Vec<Fingerprint>,
}

/// What the pages so far have held.
#[derive(Default)]
struct Listing {
    server: String,
    /// In the server's order: authors put their main tools first, and small models favour those.
    tools: Vec<Tool>,
    fingerprints: Vec<Fingerprint>,
    names: HashSet<String>,
    /// The cursor of the next page.
    cursor: Option<String>,
    /// The shortest that any page has.
    ttl: Option<Duration>,
    entries: usize,
    bytes: usize,
    weight: usize,
    malformed: usize,
    too_heavy: usize,
}

/// Every tool that is well formed, as yet without a name for the model. `limit` is for each page.
pub(crate) async fn list(
    caller: &Caller,
    server: &str,
    limit: Duration,
) -> Result<ToolList, ConnectionError> {
    let began = Instant::now();
    let listing = list_pages(caller, server, limit).await;
    caller.list_age.renew(listing.as_ref().ok().and_then(|it| it.ttl), began.elapsed());
    let Listing { tools, fingerprints, .. } = listing?;
    Ok(ToolList { tools, fingerprints })
}

async fn list_pages(
    caller: &Caller,
    server: &str,
    limit: Duration,
) -> Result<Listing, ConnectionError> {
    let mut listing = Listing { server: server.into(), ..Listing::default() };
    let mut cursors = HashSet::new();
    loop {
        let (page, accepted) = match fetch_page(caller, limit, listing.cursor.take()).await {
            Ok(page) => page,
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                break;
            }
            Err(ServiceError::McpError(error)) if error.code == unreadable::CODE => {
                return Err(error.message.as_ref().into());
            }
            Err(ServiceError::TransportSend(error)) => return Err(Fault::of(&error).into()),
            Err(ServiceError::Timeout { timeout }) => {
                let limit = HumanDuration(timeout);
                return Err(format!("no answer came within its connect_timeout of {limit}").into());
            }
            Err(error) => return Err(error.to_string().into()),
        };
        let bytes = page.text.len();
        let reading = move || listing.with_page(&page, &accepted);
        listing = caller.quota().work(bytes, reading).await.ok_or("its answer held no list")?;
        let is_at_limit = cursors.len() >= MAX_PAGES || listing.bytes > MAX_BYTES;
        if listing.entries > MAX_TOOLS || (is_at_limit && listing.cursor.is_some()) {
            warn!(server, "the list of tools does not end; keeping its beginning");
            break;
        }
        let Some(next) = &listing.cursor else { break };
        if !cursors.insert(next.clone()) {
            break;
        }
    }
    if let count @ 1.. = listing.malformed {
        warn!(server, count, "left out tools that lack a name, or whose inputSchema is no object");
    }
    if let count @ 1.. = listing.too_heavy {
        let max_mib = MAX_WEIGHT >> 20;
        warn!(server, count, "left out tools, since a server's may take {max_mib} MiB of memory");
    }
    Ok(listing)
}

/// The page, and what rmcp has accepted of its placeholder.
async fn fetch_page(
    caller: &Caller,
    limit: Duration,
    cursor: Option<String>,
) -> Result<(Reply, Value), ServiceError> {
    let mut request =
        ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
    let slot = ReplySlot::new(RequestKind::Listing);
    request.extensions.insert(Arc::downgrade(&slot));
    let request = ClientRequest::ListToolsRequest(request);
    let options = PeerRequestOptions::with_timeout(limit);
    let sent = caller.peer().send_request_with_option(request, options).await?;
    let accepted = json!(sent.await_response().await?);
    Ok((slot.take().ok_or(ServiceError::UnexpectedResponse)?, accepted))
}

/// rmcp learns from a page which arguments to send as headers, and takes out each tool whose marks
/// are invalid. It needs to see no other tool.
pub(crate) fn placeholder(page: &str) -> Value {
    let [tools] = pick(page, ["tools"]);
    let shown = marked(tools.unwrap_or_default()).filter_map(|(name, schema)| {
        let schema: Value = serde_json::from_str(schema).ok()?;
        Some(json!({ "name": name, "inputSchema": schema }))
    });
    json!({ "tools": shown.collect::<Vec<_>>() })
}

/// The names and schemas of the tools that rmcp is shown.
fn marked(tools: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let mut left = MAX_SHOWN_WEIGHT;
    items(tools).filter(|entry| entry.contains(HEADER_MARK)).filter_map(move |entry| {
        let [name, schema] = pick(entry, ["name", "inputSchema"]);
        left = left.checked_sub(weight(entry))?;
        Some((string(name?)?, schema.filter(|schema| schema.starts_with('{'))?))
    })
}

impl Listing {
    /// None if the page holds no list.
    fn with_page(mut self, page: &Reply, accepted: &Value) -> Option<Self> {
        let [tools, cursor, ttl] = pick(page.body(), ["tools", "nextCursor", "ttlMs"]);
        let ttl = ttl.and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
        self.ttl = self.ttl.into_iter().chain(ttl).min();
        let tools = tools.filter(|tools| tools.starts_with('['))?;
        let accepted = accepted["tools"].as_array().into_iter().flatten();
        let accepted: HashSet<_> = accepted.filter_map(|tool| tool["name"].as_str()).collect();
        let rejected =
            marked(tools).map(|(name, _)| name).filter(|name| !accepted.contains(&**name));
        // A name that is taken keeps its tool out.
        self.names.extend(rejected.map(Cow::into_owned));
        for entry in items(tools) {
            self.entries += 1;
            if self.entries > MAX_TOOLS {
                break;
            }
            self.add(entry);
        }
        self.cursor = cursor.and_then(string).filter(|next| !next.is_empty()).map(Cow::into_owned);
        self.bytes += tools.len() + self.cursor.as_ref().map_or(0, String::len);
        Some(self)
    }

    fn add(&mut self, entry: &str) {
        let keys = ["name", "inputSchema", "description", "title", "annotations"];
        let [name, schema, description, title, annotations] = pick(entry, keys);
        let name = name.and_then(string).unwrap_or_default();
        if json_depth::exceeds(entry, json_depth::PORTABLE) {
            let server = &self.server;
            let tool = &*shorten(&name, MAX_QUOTED_CHARS);
            let levels = json_depth::PORTABLE;
            warn!(server, tool, "left out a tool that is nested over {levels} levels deep");
            return;
        }
        let schema = schema.unwrap_or("{}");
        let description = description.and_then(string).or_else(|| title.and_then(string));
        let description = description.unwrap_or_default();
        let with_it = self.weight + name.len() + description.len() + weight(schema);
        if with_it > MAX_WEIGHT {
            self.too_heavy += 1;
            return;
        }
        let mut schema = match serde_json::from_str::<Map<_, _>>(schema) {
            Ok(schema) if !name.is_empty() => schema,
            _ => {
                self.malformed += 1;
                return;
            }
        };
        if !self.names.insert(name.to_string()) {
            return;
        }
        self.weight = with_it;
        drop_unused_definitions(&mut schema);
        schema.entry("type").or_insert_with(|| "object".into());
        let [read_only, open_world] =
            pick(annotations.unwrap_or_default(), ["readOnlyHint", "openWorldHint"]);
        self.tools.push(Tool {
            name: String::new(),
            server: self.server.clone(),
            remote_name: name.into(),
            description: description.into(),
            schema: Arc::new(schema),
            hint: Effect::from_read_only(read_only.and_then(|hint| hint.parse().ok())),
            is_open_world: open_world.and_then(|hint| hint.parse().ok()),
        });
        self.fingerprints.extend(self.tools.last().map(|tool| Fingerprint::of(tool, entry)));
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::{Listing, ToolList};

    pub(crate) fn read(entries: impl Iterator<Item = String>) -> ToolList {
        let mut listing = Listing::default();
        entries.for_each(|entry| listing.add(&entry));
        ToolList { tools: listing.tools, fingerprints: listing.fingerprints }
    }
}
