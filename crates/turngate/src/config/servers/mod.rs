//! The MCP servers: where they are written (`gather`), and what their keys mean.

mod files;
mod foreign;
mod gather;
pub(super) mod sandbox;
mod transport;

use std::collections::BTreeMap;

use config::Value;
use serde::Deserialize;
use turngate_gateway::types::{Approval, Approvers, People, ServerSettings, Settings, ToolRules};
use turngate_mcp::{ServerConfig, Transport};

pub(super) use self::files::read as read_file;
pub(crate) use self::files::read_text;
pub(crate) use self::foreign::Dialect;
pub(super) use self::gather::{Gathered, gather};
use super::error::{Problem, Within};
use super::values::{Amount, Flag, Text, Time, Words, choose_strictly, written};
use super::{Paths, Warning, section};

const APPROVALS: &[(&str, Approval)] =
    &[("never", Approval::Never), ("writes", Approval::Writes), ("always", Approval::Always)];
const APPROVERS: &[(&str, Approvers)] =
    &[("asker", Approvers::Asker), ("admins", Approvers::Admins)];
const ADMINS_ONLY: &[(&str, bool)] = &[("everyone", false), ("admins", true)];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    command: Option<Text>,
    args: Value,
    env: Value,
    cwd: Option<Text>,
    #[serde(deserialize_with = "written")]
    sandbox: Option<Value>,
    url: Option<Text>,
    headers: Value,
    oauth: Value,
    r#type: Option<Text>,
    disabled: Option<Flag>,
    enabled: Option<Flag>,
    connect_timeout: Option<Time>,
    #[serde(deserialize_with = "written")]
    include: Option<Words>,
    exclude: Words,
    identify: Option<Flag>,
    #[serde(deserialize_with = "written")]
    pin: Option<Flag>,
    resources: Option<Flag>,
    timeout: Option<Time>,
    background_after: Option<Time>,
    read_only: Option<Flag>,
    repeatable: Option<Flag>,
    interruptible: Option<Flag>,
    approval: Option<Text>,
    approvers: Option<Text>,
    access: Option<Text>,
    cost: Option<Amount>,
    defer: Option<Flag>,
    tools: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolKeys {
    timeout: Option<Time>,
    background_after: Option<Time>,
    read_only: Option<Flag>,
    repeatable: Option<Flag>,
    interruptible: Option<Flag>,
    approval: Option<Text>,
    approvers: Option<Text>,
    access: Option<Text>,
    cost: Option<Amount>,
    defer: Option<Flag>,
}

impl TryFrom<ToolKeys> for ToolRules {
    type Error = Problem;

    fn try_from(keys: ToolKeys) -> Result<Self, Problem> {
        Ok(Self {
            timeout: keys.timeout.map(|time| time.0),
            background_after: keys.background_after.map(|time| time.0),
            read_only: keys.read_only.map(|flag| flag.0),
            repeatable: keys.repeatable.map(|flag| flag.0),
            interruptible: keys.interruptible.map(|flag| flag.0),
            cost: keys.cost.map(|amount| amount.0),
            defer: keys.defer.map(|flag| flag.0),
            approval: choose_strictly(keys.approval, APPROVALS).within("approval")?,
            approvers: choose_strictly(keys.approvers, APPROVERS).within("approvers")?,
            admins_only: choose_strictly(keys.access, ADMINS_ONLY).within("access")?,
        })
    }
}

/// The enabled servers, in the order of their names.
pub(super) fn read(
    gathered: &Gathered,
    paths: &mut Paths,
    warnings: &mut Vec<Warning>,
) -> Result<(Vec<ServerConfig>, BTreeMap<String, ServerSettings>), Problem> {
    warnings.extend_from_slice(&gathered.warnings);
    let mut servers = Vec::new();
    let mut settings = BTreeMap::new();
    for (name, written) in &gathered.servers {
        let read = server(name, written.keys.clone().into(), paths);
        let Some((server, rules)) = read.map_err(|it| written.locate(it))? else { continue };
        warnings.extend(likely_mistakes(&written.key, &server));
        servers.push(server);
        settings.insert(name.clone(), rules);
    }
    let prefixes = turngate_mcp::prefixes(settings.keys().map(String::as_str));
    for (server, prefix) in settings.values_mut().zip(prefixes) {
        server.prefix = Some(prefix);
    }
    Ok((servers, settings))
}

fn likely_mistakes(key: &str, server: &ServerConfig) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if server.include.is_empty() {
        let text = format!("{key}.include: is empty, so no tool is offered");
        warnings.push(Warning::new(text, "remove it for all"));
    }
    let named: Vec<_> = match &server.transport {
        Transport::Stdio { env, .. } => {
            env.iter().map(|(name, value)| (format!("env.{name}"), value.as_str())).collect()
        }
        Transport::Http { url, headers } => {
            if url.path().trim_end_matches('/').ends_with("/sse") {
                let text = format!("{key}.url: ends in /sse, and {}", transport::NO_SSE);
                warnings.push(Warning::new(text, transport::SSE_FIX));
            }
            let values = headers.iter().filter_map(|(name, it)| Some((name, it.to_str().ok()?)));
            values.map(|(name, value)| (format!("headers.{name}"), value)).collect()
        }
    };
    for (name, _) in named.iter().filter(|(_, value)| foreign::is_bare_variable(value)) {
        warnings.push(Warning::new(
            format!("{key}.{name}: looks like a variable, and is passed on as it stands"),
            "if it is one, set it; under mcp_servers, write it as ${NAME}",
        ));
    }
    warnings
}

/// Another gateway's server in our keys, and those of its keys that have no counterpart.
pub(crate) fn translate(
    server: serde_json::Value,
    dialect: Dialect,
) -> Result<(serde_json::Map<String, serde_json::Value>, Vec<String>), String> {
    let read = || -> Result<_, Problem> {
        let server: Value = serde_json::from_value(server).map_err(|it| it.to_string())?;
        let mut keys = section::entries(server, "keys")?;
        let mut unused = foreign::translate(&mut keys, dialect)?;
        unused.extend(foreign::take_unknown(&mut keys, |_| true));
        Ok((Value::from(keys).try_deserialize().map_err(|it| it.to_string())?, unused))
    };
    read().map_err(|problem| problem.to_string())
}

/// Warns of rules that need admins when there are none, and of `approvers` where nothing asks.
pub(super) fn review(settings: &Settings, warnings: &mut Vec<Warning>) {
    let has_admins = settings.access.values().any(|rules| rules.admins != People::default());
    for (name, server) in &settings.servers {
        let any =
            |holds: fn(&ToolRules) -> bool| server.tools.values().chain([&server.rules]).any(holds);
        let mut warn = |text: &str, fix| {
            warnings.push(Warning::new(format!("server {name}: has {text}"), fix));
        };
        if !has_admins && any(|it| it.admins_only == Some(true)) {
            warn(
                "`access: admins`, but no platform has admins, so those tools work only in `turngate chat`",
                "put your id in a platform's admins.users",
            );
        }
        if !any(|it| it.approvers == Some(Approvers::Admins)) {
            continue;
        }
        if !any(|it| it.approval.is_some_and(|it| it != Approval::Never)) {
            let text = match settings.guard {
                Some(_) => "`approvers`, which without `approval` holds only after untrusted text",
                None => "`approvers`, but none of its calls needs approval",
            };
            warn(text, "add `approval: writes` beside it");
        }
        if !has_admins {
            warn(
                "`approvers: admins`, but no platform has admins, so those calls are denied",
                "put the approvers' ids in a platform's admins.users",
            );
        }
    }
}

fn server(
    name: &str,
    value: Value,
    paths: &mut Paths,
) -> Result<Option<(ServerConfig, ServerSettings)>, Problem> {
    if name.trim().is_empty() {
        return Err("has a server without a name; give it one".into());
    }
    let mut keys: Keys = section::read(value)?;
    match (&keys.enabled, &keys.disabled) {
        (Some(Flag(enabled)), Some(Flag(disabled))) if enabled == disabled => {
            return Err("`enabled` and `disabled` contradict each other; remove one".into());
        }
        (Some(Flag(false)), _) | (_, Some(Flag(true))) => return Ok(None),
        _ => {}
    }
    let defaults = ServerSettings::default();
    let settings = ServerSettings {
        prefix: None,
        connect_timeout: keys
            .connect_timeout
            .take()
            .map_or(defaults.connect_timeout, |time| time.0),
        resources: keys.resources.take().is_some_and(|flag| flag.0),
        rules: ToolRules::try_from(ToolKeys {
            timeout: keys.timeout.take(),
            background_after: keys.background_after.take(),
            read_only: keys.read_only.take(),
            repeatable: keys.repeatable.take(),
            interruptible: keys.interruptible.take(),
            approval: keys.approval.take(),
            approvers: keys.approvers.take(),
            access: keys.access.take(),
            cost: keys.cost.take(),
            defer: keys.defer.take(),
        })?,
        tools: tools(std::mem::take(&mut keys.tools)).within("tools")?,
    };
    let server = ServerConfig {
        name: name.to_owned(),
        connect_timeout: settings.connect_timeout,
        include: keys.include.take().map_or_else(|| vec!["*".to_owned()], |words| words.0),
        exclude: std::mem::take(&mut keys.exclude).0,
        identify: keys.identify.take().is_some_and(|flag| flag.0),
        pin: keys.pin.take().is_some_and(|flag| flag.0),
        transport: transport::read(keys, paths)?,
    };
    Ok(Some((server, settings)))
}

fn tools(value: Value) -> Result<BTreeMap<String, ToolRules>, Problem> {
    let read = |(name, value): (String, Value)| {
        let keys: ToolKeys = section::read(value).within(&name)?;
        let rules = ToolRules::try_from(keys).within(&name)?;
        Ok((name, rules))
    };
    section::entries(value, "settings by tool (`include` picks tools)")?
        .into_iter()
        .map(read)
        .collect()
}
