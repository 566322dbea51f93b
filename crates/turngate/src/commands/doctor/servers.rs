//! Each MCP server: started here once, and compared with what the service makes of it.

use std::sync::Arc;
use std::time::Duration;

use turngate_api::control::ConnectionState;
use turngate_gateway::types::{Effect, Health, Settings, Tool, ToolPolicy, tokens_in};
use turngate_gateway::util::text::HumanDuration;
use turngate_mcp::probe::{Found, Lookup, Probe, ProbeFailure};
use turngate_mcp::{Reason, Sandbox, ServerConfig, Transport};
use wildmatch::WildMatch;

use super::DoctorContext;
use super::report::some_of;
use crate::config::mask_args;
use crate::support::finding::Finding;
use crate::support::text::{command_line, counted, elapsed, nearest_first};

pub(super) async fn check(context: &DoctorContext<'_>, server: &ServerConfig) -> Vec<Finding> {
    let probe = Probe {
        http: &context.http,
        data_dir: &context.config.data_dir,
        env: &context.account.env,
        may_renew_login: context.service.is_stopped(),
        limit: context.limit,
    };
    let lookup = probe.look_up(server);
    let settings = &context.config.settings;
    let how_reached = how_reached(server, lookup.as_ref(), settings);
    let outcome = probe.server(server, &context.stop).await;
    let mut findings = match &outcome {
        Ok(found) => {
            let mut catalogue = context.catalogue.borrow_mut();
            catalogue.servers.push((server.name.clone(), Health::Up));
            catalogue.tools.extend(found.offered.iter().cloned().map(Arc::new));
            catalogue.tools.sort_by(|a, b| a.server.cmp(&b.server));
            catalogue
                .instructions
                .extend(found.instructions.clone().map(|it| (server.name.clone(), it)));
            let mut findings = vec![Finding::ok(how_reached)];
            findings.extend(server.transport.sandbox().map(confined));
            findings.extend(describe(found, server, settings));
            findings.extend(ineffective_settings(found, server, settings));
            findings.extend(stale_timeout(context, &found.offered));
            findings
        }
        Err(failure) => vec![explain(failure, server, &how_reached)],
    };
    findings.extend(in_service(context, server, outcome.is_ok(), lookup.as_ref()));
    findings
}

/// How the server is reached. A remote server's path is left out, since some have their key in it.
fn how_reached(server: &ServerConfig, lookup: Option<&Lookup>, settings: &Settings) -> String {
    let (command, args) = match &server.transport {
        Transport::Http { url, .. } => return url.origin().ascii_serialization(),
        Transport::Stdio { command, args, .. } => (command, mask_args(args, &settings.secrets)),
    };
    let secrets = server.transport.secrets();
    let line = format!("`{}`", command_line(command, args.iter().map(|arg| secrets.redact(arg))));
    match lookup {
        Some(Lookup { program: Some(program), searched: Some(path) }) => {
            format!("{line}, found as {} in the PATH {}", program.display(), path.display())
        }
        _ => line,
    }
}

fn confined(sandbox: &Sandbox) -> Finding {
    let network = if sandbox.network { "with" } else { "without" };
    Finding::ok(format!("it ran in its sandbox, {network} the network"))
}

fn describe(found: &Found, server: &ServerConfig, settings: &Settings) -> Vec<Finding> {
    let offered = &found.offered;
    let handshake = elapsed(found.handshake.into());
    let tokens = tokens_in(prompt_bytes(offered));
    let mut text = format!("handshake in {handshake}; {}", counted(offered.len(), "tool"));
    if !offered.is_empty() {
        text = format!("{text} at about {tokens} tokens: {}", names(offered));
    }
    let withheld = found.changes.iter().filter(|it| it.is_withheld && it.tool.is_some()).count();
    if let left_out @ 1.. = found.listed.len() - offered.len() - withheld {
        text = format!("{text}; {left_out} left out by include or exclude");
    }
    let mut findings = vec![Finding::ok(text)];
    if !found.changes.is_empty() {
        let names = found.changes.iter().map(|it| it.tool.as_deref().unwrap_or("its instructions"));
        let state = if server.pin { "so withheld" } else { "and in use" };
        findings.push(Finding::warn(
            format!("changed or new, {state}: {}", some_of(names)),
            "with the gateway running, see and accept the difference with `turngate tools --accept`",
        ));
    }
    let is_undeclared = |tool: &&Tool| {
        ToolPolicy::of(tool, settings).is_some_and(|it| it.effect == Effect::Undeclared)
    };
    if offered.iter().any(|tool| is_undeclared(&tool)) {
        findings.push(Finding::warn(
            format!(
                "undeclared, so treated as if they may write: {}",
                names(offered.iter().filter(is_undeclared))
            ),
            format!("set read_only to true or false in {}, or for each of its tools", key(server)),
        ));
    }
    findings
}

/// What is written for the server, and does not do what it seems to.
fn ineffective_settings(found: &Found, server: &ServerConfig, settings: &Settings) -> Vec<Finding> {
    let key = key(server);
    let mut findings = Vec::new();
    if found.listed.is_empty() {
        if settings.servers.get(&server.name).is_some_and(|it| it.resources) {
            return findings;
        }
        let fix = "check its args and env, or set `resources: true` if it has only those";
        return vec![Finding::warn("it has no tools", fix)];
    }
    let nearest = |name: &str| {
        // The usual mistake is to write the name that the model sees.
        let name = name.split_once("__").map_or(name, |(_, own)| own);
        let nearest = nearest_first(name, found.listed.clone()).swap_remove(0);
        format!("use the server's own name for the tool; the nearest is {nearest}")
    };
    for pattern in &found.idle_patterns {
        let text = format!("{key}.include has {pattern}, which matches none of its tools");
        findings.push(Finding::warn(text, nearest(pattern)));
    }
    let written = settings.servers.get(&server.name).into_iter().flat_map(|it| &it.tools);
    let applies = |key: &str| found.listed.iter().any(|name| WildMatch::new(key).matches(name));
    for (name, rules) in written.filter(|(name, _)| !applies(name)) {
        let lost = match rules.timeout {
            Some(timeout) => {
                format!("its timeout of {} applies to no call", HumanDuration(timeout))
            }
            None => "its rules apply to no call".into(),
        };
        let text = format!("{key}.tools.{name} names none of its tools, so {lost}");
        findings.push(Finding::warn(text, nearest(name)));
    }
    if found.ready > server.connect_timeout / 2 {
        let ready = elapsed(found.ready.into());
        let limit = HumanDuration(server.connect_timeout);
        let text = format!("it took {ready} to get ready, of the {limit} that it is given");
        findings.push(Finding::warn(text, format!("raise {key}.connect_timeout")));
    }
    findings
}

/// A timeout that has been changed in the file, and not yet in the service.
fn stale_timeout(context: &DoctorContext<'_>, tools: &[Tool]) -> Option<Finding> {
    let shown = |timeout: Option<Duration>| {
        timeout.map_or("the default".into(), |it| HumanDuration(it).to_string())
    };
    tools.iter().find_map(|tool| {
        let theirs = shown(context.service.tool(&tool.name)?.timeout_ms.map(Duration::from));
        let ours = shown(ToolPolicy::of(tool, &context.config.settings)?.timeout);
        let name = &tool.remote_name;
        let text =
            format!("the timeout of {name} is {ours} in the file, but {theirs} in the service");
        if ours == theirs { None } else { Some(Finding::warn(text, "run `turngate reload`")) }
    })
}

fn explain(failure: &ProbeFailure, server: &ServerConfig, how_reached: &str) -> Finding {
    let look = match &server.transport {
        Transport::Stdio { sandbox: Some(sandbox), .. } if sandbox.network => {
            "check its args and env, and that sandbox.read or sandbox.write has each path that it \
             needs, such as the folder that it is installed in"
        }
        Transport::Stdio { sandbox: Some(_), .. } => {
            "check its args and env, and that sandbox.read or sandbox.write has each path that it \
             needs. If it must be downloaded, as by npx or uvx, run this once with `network: true`"
        }
        Transport::Stdio { .. } => "run the command by hand, and check its args and env",
        Transport::Http { .. } => "check its url, and that it is running",
    };
    let mut finding = match failure {
        ProbeFailure::Failed(Reason { cause, fix: None })
            if server.transport.sandbox().is_some() && cause.contains("cross-device link") =>
        {
            let fix = "a sandboxed server can move a file between folders only from Linux 5.19 on; \
                       on an older one, install it beforehand and add its folder to sandbox.read";
            Finding::fail(cause, fix)
        }
        ProbeFailure::Failed(Reason { cause, fix }) => {
            Finding::fail(cause, fix.as_deref().unwrap_or(look))
        }
        ProbeFailure::Silent { waited, stderr_clause } => {
            let limit = if *waited < server.connect_timeout {
                format!(
                    "--timeout, as its connect_timeout is {}",
                    HumanDuration(server.connect_timeout)
                )
            } else {
                format!("{}.connect_timeout", key(server))
            };
            Finding::fail(
                format!("it was not ready within {}{stderr_clause}", HumanDuration(*waited)),
                format!("{look}; if it is only slow, raise {limit}"),
            )
        }
        ProbeFailure::LoginDue => {
            return Finding::ok("its login is due for renewal, which is left to the service");
        }
        ProbeFailure::Stopped => return Finding::interrupted(),
    };
    finding.text = format!("{}. Tried: {how_reached}", finding.text);
    finding
}

fn in_service(
    context: &DoctorContext<'_>,
    server: &ServerConfig,
    works_here: bool,
    lookup: Option<&Lookup>,
) -> Option<Finding> {
    let connection = context.service.server(&server.name)?;
    let why = connection.cause.as_deref().unwrap_or_default();
    Some(match connection.state {
        ConnectionState::Up if works_here => Finding::ok("the service is connected to it"),
        ConnectionState::Up => Finding::ok(
            "the service is connected to it; its settings or environment may differ from these, or \
             the server cannot run twice",
        ),
        ConnectionState::Connecting => Finding::warn(
            "the service is still waiting for it, and turns go without its tools",
            "run this again in a moment",
        ),
        ConnectionState::Down if works_here => {
            let text = format!("it works in this shell, but not in the service: {why}");
            let is_filtered = server.transport.sandbox().is_some() && why.contains("seccomp");
            let renew = "run `turngate service install` again, so that the unit allows those calls";
            let fix = match why {
                _ if is_filtered => renew.into(),
                _ if why.contains("sandbox.read has") || why.contains("sandbox.write has") => {
                    OPEN.into()
                }
                _ => sandbox_fix(lookup),
            };
            Finding::fail(text, fix)
        }
        ConnectionState::Down => Finding::fail(
            format!("it is down in the service too, which answers without it: {why}"),
            "the service keeps trying; after a change to the file, run `turngate reload`",
        ),
    })
}

const OPEN: &str = "open the folders that it needs, which the service's sandbox may hide, with \
                    `turngate service install --allow-path DIR`";

fn sandbox_fix(lookup: Option<&Lookup>) -> String {
    let fix = match lookup {
        None => "give the service this shell's proxy and certificate variables".into(),
        Some(Lookup { program: Some(program), searched: Some(_) }) => format!(
            "write its command as {}, since the service has a PATH of its own, and {OPEN}",
            program.display()
        ),
        Some(_) => OPEN.into(),
    };
    format!("{fix}; after a change to the file, run `turngate reload`")
}

fn key(server: &ServerConfig) -> String {
    format!("mcp_servers.{}", server.name)
}

fn names<'a>(tools: impl IntoIterator<Item = &'a Tool>) -> String {
    some_of(tools.into_iter().map(|tool| &tool.remote_name))
}

fn prompt_bytes(tools: &[Tool]) -> usize {
    tools.iter().map(Tool::prompt_bytes).sum()
}
