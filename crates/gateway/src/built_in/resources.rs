//! `read_resource`: one tool for the resources of all servers that have `resources: true`.

use std::sync::Arc;

use super::arguments;
use crate::policy::Permissions;
use crate::ports::{Admitted, Called, ToolOutput, Tools};
use crate::types::{Callers, Effect, Health, Outside, Settings, Taint, Tool, ToolPolicy};

/// The strictest rules of any such server, since which of them has a resource is not known beforehand.
pub(super) fn policy(settings: &Settings) -> Option<ToolPolicy> {
    let servers = settings.servers.iter().filter(|(_, server)| server.resources);
    let own = servers
        .filter_map(|(name, _)| ToolPolicy::of(&Tool::for_resources_of(name, settings), settings));
    let own: Vec<_> = own.collect();
    Some(ToolPolicy {
        needs_approval: own.iter().any(|it| it.needs_approval),
        approvers: own.iter().map(|it| it.approvers).max()?,
        is_outbound: own.iter().any(|it| it.is_outbound),
        timeout: own.iter().filter_map(|it| it.timeout).max(),
        cost: own.iter().map(|it| it.cost).max()?,
        connect_timeout: own.iter().map(|it| it.connect_timeout).max()?,
        ..ToolPolicy::built_in(Effect::Reads, Callers::WithModel)
    })
}

/// A URI does not say whose it is, so unless the call does, the servers are asked in turn until one has
/// it. Without a URI, each lists what it has.
pub(super) async fn call(
    sources: &[Arc<dyn Tools>],
    permissions: &Permissions,
    call: &Admitted,
) -> Called {
    let context = &call.context;
    let failed = |text| Called::Done(ToolOutput { text, is_error: true, ..ToolOutput::default() });
    let (uri, named) = match ["uri", "server"].map(|key| arguments::text(&call.arguments, key)) {
        [Ok(uri), Ok(server)] => (uri, server),
        [Err(why), _] | [_, Err(why)] => return failed(why),
    };
    let mut servers: Vec<_> =
        permissions.tool_filter(&context.principal).resource_servers(&context.settings).collect();
    if servers.iter().any(|server| named == Some(server)) {
        servers.retain(|server| named == Some(server));
    } else if named.is_some() {
        return failed(format!("`server` must be one of {servers:?}."));
    }
    // A server that is down would keep the others waiting.
    servers.sort_by_key(|name| {
        !context.tools.allowed.servers.contains(&((*name).clone(), Health::Up))
    });
    let (mut lines, mut taints, mut is_error) = (Vec::new(), Vec::new(), true);
    for server in servers {
        let name = Tool::for_resources_of(server, &context.settings).name;
        let taint = Taint::from(Outside::Tool(name));
        for source in sources {
            let text = match source.read_resource(server, uri, call).await {
                None => continue,
                Some(Called::Done(output)) if !output.is_error && uri.is_some() => {
                    return Called::Done(ToolOutput { taints: vec![taint], ..output });
                }
                Some(Called::Done(output)) => {
                    is_error &= output.is_error;
                    taints.push(taint.clone());
                    output.text
                }
                Some(Called::NotSent(why) | Called::Unknown(why)) => why,
            };
            lines.push(format!("From the server \"{server}\":\n{text}"));
        }
    }
    Called::Done(ToolOutput { text: lines.join("\n"), is_error, taints, ..ToolOutput::default() })
}
