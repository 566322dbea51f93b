//! `turngate tools --changes` and `--accept`, and the changed tools in `status`.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, bail};
use console::Style;
use dialoguer::Confirm;
use turngate_api::control::{
    self, AskError, ChangedTool, Reply, Request, ServerChanges, ToolDifference,
};
use turngate_gateway::util::text::quoted;

use crate::support::output::{self, Line, OutputFormat};
use crate::support::runtime;

/// How many of a server's changes `status` names. `--json` has all.
const MAX_NAMED: usize = 5;

/// Shows what differs from the pins, of one server or of all.
pub(super) fn show(
    data_dir: &Path,
    server: Option<String>,
    format: OutputFormat,
) -> Result<Vec<ServerChanges>> {
    let Reply::ToolChanges(all) = ask(data_dir, &Request::ToolChanges { server })? else {
        bail!(AskError::UnexpectedReply)
    };
    format.show(all.as_slice(), lines)?;
    Ok(all)
}

/// Accepts what it has shown and nothing else. At a terminal, it asks first.
pub(super) fn accept(data_dir: &Path, server: Option<String>, format: OutputFormat) -> Result<()> {
    let all = show(data_dir, server, format)?;
    let asks =
        !all.is_empty() && !format.json && io::stdin().is_terminal() && io::stderr().is_terminal();
    if asks && !Confirm::new().with_prompt("Accept these changes?").default(false).interact()? {
        bail!("nothing was accepted");
    }
    for ServerChanges { server, version, .. } in all {
        let line = format!("Accepted the changes of {server}.");
        let Reply::ToolsAccepted(_) = ask(data_dir, &Request::AcceptTools { server, version })?
        else {
            bail!(AskError::UnexpectedReply)
        };
        if !format.json {
            output::print([line])?;
        }
    }
    Ok(())
}

/// One text for each server that has changes.
pub(super) fn summaries(changed: &[ChangedTool]) -> impl Iterator<Item = String> {
    changed.chunk_by(|a, b| a.server == b.server).map(|all| {
        let mut names: Vec<_> = all.iter().take(MAX_NAMED).map(describe).collect();
        names.extend((all.len() > MAX_NAMED).then(|| format!("{} more", all.len() - MAX_NAMED)));
        let state = if all[0].withheld { "withheld until" } else { "in use; see" };
        format!("{}: {}; {state} `turngate tools --accept`", all[0].server, names.join(", "))
    })
}

fn ask(data_dir: &Path, request: &Request) -> Result<Reply> {
    runtime::block_on(async { Ok(control::ask(data_dir, request).await?) })
}

fn describe(changed: &ChangedTool) -> String {
    let name = changed.tool.as_deref().map_or("its instructions".into(), quoted);
    format!("{name} ({})", if changed.new { "new" } else { "changed" })
}

fn lines(all: &[ServerChanges]) -> Vec<Line> {
    if all.is_empty() {
        return vec!["No tool has changed.".into()];
    }
    let mut lines = Vec::new();
    for ToolDifference { changed, removed, added, cut } in all.iter().flat_map(|it| &it.tools) {
        let state = if changed.withheld { "withheld" } else { "in use" };
        let title = format!("{}: {}, {state}", changed.server, describe(changed));
        lines.push(Line::default().and_styled(&Style::new().bold(), title));
        let marked = |mark, style: Style| {
            move |line: &String| Line::default().and_styled(&style, format!("  {mark} {line}"))
        };
        match removed {
            Some(removed) => lines.extend(removed.iter().map(marked('-', Style::new().red()))),
            None => lines.push("  The earlier definition was too long to store. It is now:".into()),
        }
        lines.extend(added.iter().map(marked('+', Style::new().green())));
        if *cut {
            lines.push("  The rest is too long to show, and may have changed too.".into());
        }
        lines.push(Line::default());
    }
    lines
}
