//! The MCP servers' pins, as the control socket asks for them.

use std::sync::Arc;

use async_trait::async_trait;
use turngate_api::control::{ChangedTool, Pins, ServerChanges, ToolDifference};
use turngate_mcp::{Difference, ServerDifferences, Servers, ToolChange};

pub(crate) struct ServerPins(pub Arc<Servers>);

#[async_trait]
impl Pins for ServerPins {
    fn changed(&self) -> Vec<ChangedTool> {
        self.0.tool_changes().into_iter().map(changed).collect()
    }

    async fn differences(&self, server: Option<&str>) -> Result<Vec<ServerChanges>, String> {
        let tool = |Difference { change, removed, added, is_cut }| ToolDifference {
            changed: changed(change),
            removed,
            added,
            cut: is_cut,
        };
        let of_server = |ServerDifferences { server, version, differences }| ServerChanges {
            server,
            version,
            tools: differences.into_iter().map(tool).collect(),
        };
        Ok(self.0.tool_differences(server).await?.into_iter().map(of_server).collect())
    }

    async fn accept(&self, server: &str, version: &str) -> Result<(), String> {
        self.0.accept_tools(server, version).await
    }
}

fn changed(ToolChange { server, tool, is_new, is_withheld, .. }: ToolChange) -> ChangedTool {
    ChangedTool { server, tool, new: is_new, withheld: is_withheld }
}
