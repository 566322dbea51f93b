//! The `mcp_servers` section, which other tools spell `mcpServers`.

use std::collections::BTreeMap;

use config::{Value, ValueKind};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use turngate_gateway::access::People;
use turngate_gateway::settings::{Approval, ServerSettings, Settings, ToolRules};
use turngate_mcp::{ServerConfig, Transport};

use super::error::{Problem, Within, join, without_value};
use super::values::{Amount, Flag, Text, Time, Words, address, choose, written};
use super::{Paths, oauth, section};

const TYPES: &[(&str, Type)] = &[
    ("stdio", Type::Stdio),
    ("http", Type::Http),
    ("streamable-http", Type::Http),
    ("streamable_http", Type::Http),
    ("streamableHttp", Type::Http),
    ("sse", Type::Sse),
];

const APPROVALS: &[(&str, Approval)] =
    &[("never", Approval::Never), ("writes", Approval::Writes), ("always", Approval::Always)];
const ADMINS_ONLY: &[(&str, bool)] = &[("everyone", false), ("admins", true)];

/// The transport writes these itself.
const RESERVED_HEADERS: &[&str] =
    &["content-length", "last-event-id", "mcp-session-id", "transfer-encoding"];

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Stdio,
    Http,
    Sse,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    command: Option<Text>,
    args: Value,
    env: Value,
    cwd: Option<Text>,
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
    timeout: Option<Time>,
    read_only: Option<Flag>,
    repeatable: Option<Flag>,
    interruptible: Option<Flag>,
    approval: Option<Text>,
    access: Option<Text>,
    cost: Option<Amount>,
    tools: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolKeys {
    timeout: Option<Time>,
    read_only: Option<Flag>,
    repeatable: Option<Flag>,
    interruptible: Option<Flag>,
    approval: Option<Text>,
    access: Option<Text>,
    cost: Option<Amount>,
}

impl TryFrom<ToolKeys> for ToolRules {
    type Error = Problem;

    fn try_from(keys: ToolKeys) -> Result<Self, Problem> {
        Ok(Self {
            timeout: keys.timeout.map(|time| time.0),
            read_only: keys.read_only.map(|flag| flag.0),
            repeatable: keys.repeatable.map(|flag| flag.0),
            interruptible: keys.interruptible.map(|flag| flag.0),
            cost: keys.cost.map(|amount| amount.0),
            approval: guard(keys.approval, APPROVALS).within("approval")?,
            admins_only: guard(keys.access, ADMINS_ONLY).within("access")?,
        })
    }
}

/// A choice that protects something. Left empty, as by a variable, it must not fall open.
fn guard<T: Copy>(written: Option<Text>, choices: &[(&str, T)]) -> Result<Option<T>, String> {
    let is_written = written.is_some();
    let chosen = choose(written, choices)?;
    if is_written && chosen.is_none() {
        Err("is empty; give it a value, or leave the key out".into())
    } else {
        Ok(chosen)
    }
}

/// The enabled servers of all `sections` together, in the order of their names.
pub(super) fn read(
    sections: [(&str, Value); 2],
    paths: &mut Paths,
    warnings: &mut Vec<String>,
) -> Result<(Vec<ServerConfig>, BTreeMap<String, ServerSettings>), Problem> {
    let mut written = BTreeMap::new();
    for (section, value) in sections {
        for (name, value) in section::entries(value, "servers by name").within(section)? {
            let key = join(section, &name);
            if let Some((first, _)) = written.insert(name, (key.clone(), value)) {
                return Err(Problem::at(&key, format!("is also at {first}; rename or remove one")));
            }
        }
    }
    let (mut servers, mut settings) = (Vec::new(), BTreeMap::new());
    for (name, (key, value)) in written {
        let Some((server, rules)) = server(&name, value, paths).within(&key)? else { continue };
        if server.include.is_empty() {
            warnings
                .push(format!("{key}.include: is empty, so no tool is offered; remove it for all"));
        }
        servers.push(server);
        settings.insert(name, rules);
    }
    Ok((servers, settings))
}

/// Warns of tools that are kept for admins when there are none.
pub(super) fn review(settings: &Settings, warnings: &mut Vec<String>) {
    if settings.access.values().any(|rules| rules.admins != People::default()) {
        return;
    }
    for (name, server) in &settings.servers {
        if server.tools.values().chain([&server.rules]).any(|it| it.admins_only == Some(true)) {
            warnings.push(format!(
                "server {name}: has `access: admins`, but no platform has admins, so those tools \
                 work only in `turngate chat`; put your id in a platform's admins.users"
            ));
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
    let usual = ServerSettings::default();
    let settings = ServerSettings {
        connect_timeout: keys.connect_timeout.take().map_or(usual.connect_timeout, |time| time.0),
        rules: ToolRules::try_from(ToolKeys {
            timeout: keys.timeout.take(),
            read_only: keys.read_only.take(),
            repeatable: keys.repeatable.take(),
            interruptible: keys.interruptible.take(),
            approval: keys.approval.take(),
            access: keys.access.take(),
            cost: keys.cost.take(),
        })?,
        tools: tools(std::mem::take(&mut keys.tools)).within("tools")?,
    };
    let server = ServerConfig {
        name: name.to_owned(),
        connect_timeout: settings.connect_timeout,
        include: keys.include.take().map_or_else(|| vec!["*".to_owned()], |words| words.0),
        exclude: std::mem::take(&mut keys.exclude).0,
        transport: transport(keys, paths)?,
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

fn transport(keys: Keys, paths: &mut Paths) -> Result<Transport, Problem> {
    let stated = choose(keys.r#type, TYPES).within("type")?;
    let args = args(keys.args).within("args")?;
    let env = env(keys.env).within("env")?;
    let cwd = Text::filled(keys.cwd).map(|cwd| paths.folder(&cwd)).transpose().within("cwd")?;
    let headers = headers(keys.headers).within("headers")?;
    // Only `login` uses it, but a mistake in it should not wait for that.
    let has_oauth = keys.oauth.kind != ValueKind::Nil;
    oauth::read(keys.oauth).within("oauth")?;
    let refuse = |key, message| Err(Problem::at(key, message));
    match (Text::filled(keys.command), Text::filled(keys.url)) {
        _ if stated == Some(Type::Sse) => refuse(
            "type",
            "the legacy HTTP+SSE transport (`sse`) is not supported; write `type: http` with the \
             server's Streamable HTTP address, which often ends in /mcp",
        ),
        (Some(_), Some(_)) => refuse("", "has both `command` and `url`; keep one"),
        (None, None) => refuse("", "needs a `command` to run, or a `url` to connect to"),
        (Some(_), None) if stated == Some(Type::Http) => {
            refuse("type", "is for a `url`, but there is a `command`; remove it")
        }
        (None, Some(_)) if stated == Some(Type::Stdio) => {
            refuse("type", "is for a `command`, but there is a `url`; remove it")
        }
        (Some(_), None) if !headers.is_empty() => {
            refuse("headers", "are for a `url`; give a `command` its secrets in `env`")
        }
        (None, Some(_)) if !args.is_empty() || !env.is_empty() || cwd.is_some() => {
            refuse("", "`args`, `env` and `cwd` are for a `command`; a `url` takes `headers`")
        }
        (Some(_), None) if has_oauth => refuse("oauth", "is for a `url`; remove it"),
        (None, Some(_)) if has_oauth && headers.contains_key(AUTHORIZATION) => {
            refuse("", oauth::HAS_HEADER)
        }
        (Some(command), None) if is_command_line(&command) => refuse(
            "command",
            "is run without a shell, so it must be the program alone; put the rest in `args`",
        ),
        (Some(command), None) => Ok(Transport::Stdio { command, args, env, cwd }),
        (None, Some(url)) => Ok(Transport::Http { url: address(&url).within("url")?, headers }),
    }
}

/// A path may hold spaces, but `npx -y server` is no program's name.
fn is_command_line(command: &str) -> bool {
    command
        .split_once(' ')
        .is_some_and(|(first, rest)| !first.contains('/') || rest.starts_with("--"))
}

fn args(value: Value) -> Result<Vec<String>, Problem> {
    let read =
        |(index, item)| Text::try_from(item).map(|text| text.0).within(&format!("[{index}]"));
    match value.kind {
        ValueKind::Nil => Ok(Vec::new()),
        ValueKind::Array(items) => items.into_iter().enumerate().map(read).collect(),
        _ => Err("should be a list with one entry per argument, such as [--port, 8080]".into()),
    }
}

fn env(value: Value) -> Result<BTreeMap<String, String>, Problem> {
    let read = |(name, value): (String, Value)| {
        if name.is_empty() || name.contains(['=', ':', ' ', '\u{a0}', '\0']) {
            let message =
                "is not a variable's name; write `NAME: value`, with a space after the colon";
            return Err(Problem::at(&without_value(&name), message));
        }
        let Text(value) = Text::try_from(value).within(&name)?;
        Ok((name, value))
    };
    section::entries(value, "variables by name")?.into_iter().map(read).collect()
}

fn headers(value: Value) -> Result<HeaderMap, Problem> {
    let mut headers = HeaderMap::new();
    for (key, value) in section::entries(value, "headers by name")? {
        let (name, value) = header(&key, value).within(&without_value(&key))?;
        match headers.try_insert(name, value) {
            Ok(None) => {}
            Ok(Some(_)) => return Err(Problem::at(&key, "is there twice, case aside; remove one")),
            Err(_) => return Err("has more headers than a request can carry; remove some".into()),
        }
    }
    Ok(headers)
}

fn header(name: &str, value: Value) -> Result<(HeaderName, HeaderValue), &'static str> {
    let name = HeaderName::try_from(name)
        .map_err(|_| "is not a header's name; write `Name: value`, with a space after the colon")?;
    if RESERVED_HEADERS.contains(&name.as_str()) {
        return Err("is set by the MCP transport itself; remove it");
    }
    let Text(value) = value.try_into()?;
    let mut value =
        HeaderValue::try_from(value.trim()).ok().filter(|value| value.to_str().is_ok()).ok_or(
            "holds a line break or a character outside ASCII, which cannot be sent; remove it",
        )?;
    value.set_sensitive(true);
    Ok((name, value))
}
