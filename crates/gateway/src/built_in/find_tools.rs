//! `find_tools`: the definitions of the tools that fit a query.

use std::collections::BTreeSet;

use serde_json::json;

use super::arguments;
use crate::ports::Admitted;
use crate::toolset::Offer;
use crate::types::CALL_TOOL;
use crate::util::memory::MemoryBudget;

/// A definition is of use only if it is whole, so those that have no room are merely named.
pub(super) async fn call(call: &Admitted, memory: &MemoryBudget) -> Result<String, String> {
    let tools = &call.context.tools;
    let hits = tools.search(arguments::required(&call.arguments, "query")?, memory).await;
    if hits.is_empty() {
        return Ok("No tool has those words. Try others, or a name from your instructions.".into());
    }
    let mut lines = vec![format!("Call one of these with {CALL_TOOL}:")];
    let mut left = call.max_chars.saturating_sub(hits.iter().map(|it| it.name.len() + 64).sum());
    let mut take_room =
        |text: &str| left.checked_sub(text.chars().count()).map(|rest| left = rest).is_some();
    for (number, tool) in hits.iter().enumerate() {
        let (name, description) = (json!(tool.name), json!(tool.description));
        let whole = format!(
            r#"{{"name":{name},"description":{description},"arguments":{}}}"#,
            json!(tool.schema)
        );
        let is_shown = take_room(&whole) || number == 0;
        lines.push(if is_shown {
            whole
        } else {
            format!("{name}: search for this name to see it")
        });
    }
    let servers: BTreeSet<_> = hits.iter().map(|tool| &tool.server).collect();
    let untold = servers.into_iter().filter(|server| !tools.offer.has_server(server));
    let instructions =
        untold.filter_map(|it| Some(Offer::instructions(it, tools.allowed.instructions.get(it)?)));
    lines.extend(instructions.filter(|text| take_room(text)));
    Ok(lines.join("\n"))
}
