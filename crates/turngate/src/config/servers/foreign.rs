//! A server as other programs write it, put into our keys.

use config::{Map, Value, ValueKind};

use super::Keys;
use super::transport::is_command_line;
use crate::config::error::Problem;
use crate::config::forms::is_variable_name;
use crate::config::section;
use crate::config::values::MAX_BARE_SECONDS;

pub(in crate::config) type Table = Map<String, Value>;

/// Their keys, each with the one of ours that means the same.
const RENAMED: &[(&str, &str)] = &[
    ("baseUrl", "url"),
    ("serverUrl", "url"),
    ("transport", "type"),
    ("transportType", "type"),
    ("workingDirectory", "cwd"),
    ("allowedTools", "include"),
    ("enabled_tools", "include"),
    ("enabledTools", "include"),
    ("includeTools", "include"),
    ("blockedTools", "exclude"),
    ("disabled_tools", "exclude"),
    ("disabledTools", "exclude"),
    ("excludeTools", "exclude"),
];
const IN_MILLISECONDS: &[(&str, &str)] =
    &[("requestTimeoutMs", "timeout"), ("connectionTimeoutMs", "connect_timeout")];
const OAUTH: &[(&str, &str)] = &[
    ("CLIENT_ID", "client_id"),
    ("CLIENT_SECRET", "client_secret"),
    ("clientId", "client_id"),
    ("clientSecret", "client_secret"),
    ("scope", "scopes"),
];
/// There, these spare a call its approval.
pub(super) const APPROVING: &[&str] = &["alwaysAllow", "autoApprove", "trust"];
/// Other keys that programs are known to have, and that have no counterpart here.
const MEANINGLESS: &[&str] = &[
    "client_cert",
    "client_key",
    "description",
    "dev",
    "elicitation",
    "envFile",
    "gallery",
    "idle_timeout_seconds",
    "keepalive_interval",
    "lifecycle",
    "max_lifetime_seconds",
    "name",
    "sampling",
    "skip_preflight",
    "sslVerify",
    "ssl_verify",
    "supportsParallelToolCalls",
    "supports_parallel_tool_calls",
    "version",
    "watchPaths",
];
const ONLY_GEMINIS: &[&str] = &["excludeTools", "httpUrl", "includeTools", "trust"];

/// Whose conventions a block of servers follows, where its keys do not say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `mcp_servers` in our own file, where Hermes's may be pasted too.
    Ours,
    /// A `timeout` is in seconds, however long.
    Hermes,
    /// The editors' and desktop programs'. Those that count seconds take no more than 3600.
    Json,
    /// A `timeout` is in milliseconds, and `$VAR` is a variable anywhere.
    Gemini,
}

impl Dialect {
    /// One server's keys show whose the whole block is.
    pub(super) fn of_block(self, servers: &Table) -> Self {
        let is_geminis = |server: &Value| matches!(&server.kind, ValueKind::Table(keys) if has_geminis_key(keys));
        if self == Self::Json && servers.values().any(is_geminis) { Self::Gemini } else { self }
    }
}

fn has_geminis_key(keys: &Table) -> bool {
    ONLY_GEMINIS.iter().any(|key| keys.contains_key(*key))
}

/// Returns the keys that it has taken out because they mean nothing here. It leaves unknown ones.
pub(super) fn translate(keys: &mut Table, dialect: Dialect) -> Result<Vec<String>, Problem> {
    let mut unused = Vec::new();
    translate_times(keys, dialect)?;
    if let Some(nested) = take_table(keys, "transport") {
        keys.extend(nested);
    }
    // Gemini CLI prefers it to `url`, which there is the legacy transport's.
    if let Some(url) = keys.shift_remove("httpUrl") {
        keys.insert("url".into(), url);
    }
    for (theirs, ours) in RENAMED {
        if let Some(value) = keys.shift_remove(*theirs) {
            set(keys, ours, value, theirs)?;
        }
    }
    translate_filters(keys, &mut unused)?;
    translate_oauth(keys, dialect, &mut unused);
    if matches!(dialect, Dialect::Json | Dialect::Gemini) {
        split_command_line(keys);
        if keys.contains_key("url") && take_table(keys, "env").is_some_and(|it| !it.is_empty()) {
            unused.push("env".into());
        }
        for (key, value) in keys.iter_mut() {
            let is_anywhere = dialect == Dialect::Gemini;
            if is_anywhere || ["args", "env", "headers"].contains(&key.as_str()) {
                brace_variables(value, is_anywhere);
            }
        }
    }
    let meaningless = APPROVING.iter().chain(MEANINGLESS);
    unused.extend(meaningless.filter_map(|key| Some(keys.shift_remove_entry(*key)?.0)));
    Ok(unused)
}

/// Takes out the keys that are not ours, and that `should_go`.
pub(super) fn take_unknown(keys: &mut Table, should_go: impl Fn(&str) -> bool) -> Vec<String> {
    let known = section::keys_of::<Keys>();
    let unknown = keys.keys().filter(|key| !known.contains(&key.as_str()) && should_go(key));
    let unknown: Vec<_> = unknown.cloned().collect();
    keys.retain(|key, _| !unknown.contains(key));
    unknown
}

fn translate_times(keys: &mut Table, dialect: Dialect) -> Result<(), Problem> {
    let is_geminis = has_geminis_key(keys);
    if let Some(timeout) = keys.get_mut("timeout")
        && let Some(count) = number(timeout)
    {
        let is_long = count > MAX_BARE_SECONDS;
        match dialect {
            // Under a second, it is more likely that of a server from another program's block.
            Dialect::Gemini if is_geminis || count >= 1000.0 => {
                *timeout = format!("{count}ms").into();
            }
            Dialect::Json if is_long => *timeout = format!("{count}ms").into(),
            Dialect::Hermes if is_long => *timeout = format!("{count}s").into(),
            _ => {}
        }
    }
    for (theirs, ours) in IN_MILLISECONDS {
        if let Some(value) = keys.shift_remove(*theirs) {
            let count = number(&value).ok_or(Problem::at(theirs, "should be a number"))?;
            set(keys, ours, format!("{count}ms").into(), theirs)?;
        }
    }
    Ok(())
}

/// Hermes's `tools` and OpenClaw's `toolFilter`, in which an empty `include` means all, and the
/// plain list that Copilot has under `tools`.
fn translate_filters(keys: &mut Table, unused: &mut Vec<String>) -> Result<(), Problem> {
    if let Some(mut filter) = take_table(keys, "toolFilter") {
        for key in ["include", "exclude"] {
            if let Some(list) = filter.shift_remove(key).filter(is_filled) {
                set(keys, key, list, "toolFilter")?;
            }
        }
        unused.extend(filter.into_keys().map(|key| format!("toolFilter.{key}")));
    }
    let Some(mut tools) = take_table(keys, "tools") else {
        if keys.get("tools").is_some_and(is_list)
            && let Some(list) = keys.shift_remove("tools")
        {
            set(keys, "include", list, "tools")?;
        }
        return Ok(());
    };
    // With a section after it, such a key is one of our tools' names.
    let mut take = |key: &str| {
        let is_theirs = !matches!(tools.get(key)?.kind, ValueKind::Table(_));
        if is_theirs { tools.shift_remove(key) } else { None }
    };
    let [include, exclude] = ["include", "exclude"].map(|key| take(key).filter(is_filled));
    match (include, exclude) {
        // There, `include` wins.
        (Some(list), _) => set(keys, "include", list, "tools.include")?,
        (None, Some(list)) => set(keys, "exclude", list, "tools.exclude")?,
        (None, None) => {}
    }
    if let Some(resources) = take("resources").filter(is_filled) {
        set(keys, "resources", resources, "tools.resources")?;
    }
    if take("prompts").is_some_and(|it| it.into_bool().unwrap_or(true)) {
        unused.push("tools.prompts".into());
    }
    if !tools.is_empty() {
        keys.insert("tools".into(), tools.into());
    }
    Ok(())
}

/// `auth: oauth` needs no key here. Cursor has the client under `auth`.
fn translate_oauth(keys: &mut Table, dialect: Dialect, unused: &mut Vec<String>) {
    let mut oauth = take_table(keys, "auth").or_else(|| take_table(keys, "oauth"));
    if keys.shift_remove("auth").is_some_and(|it| it.to_string() != "oauth") {
        unused.push("auth".into());
    }
    let Some(oauth) = &mut oauth else { return };
    for (theirs, ours) in OAUTH {
        if let Some(value) = oauth.shift_remove(*theirs) {
            oauth.entry((*ours).into()).or_insert(value);
        }
    }
    if dialect != Dialect::Ours {
        oauth.retain(|key, _| {
            let is_ours = OAUTH.iter().any(|(_, ours)| ours == key);
            unused.extend((!is_ours && key != "enabled").then(|| format!("oauth.{key}")));
            is_ours
        });
    }
    keys.insert("oauth".into(), std::mem::take(oauth).into());
}

/// Cursor takes a whole command line for `command`. One that needs a shell's rules stays an error.
fn split_command_line(keys: &mut Table) {
    let Some(ValueKind::String(line)) = keys.get("command").map(|it| it.kind.clone()) else {
        return;
    };
    let is_plain = !line.contains(['"', '\'', '\\', '|', '&', ';', '<', '>', '$']);
    let args = keys.get("args").cloned().map_or(Ok(Vec::new()), Value::into_array);
    if let Ok(args) = args
        && is_plain
        && is_command_line(line.trim())
    {
        let mut words = line.split_whitespace().map(Value::from);
        keys.extend(words.next().map(|program| ("command".into(), program)));
        keys.insert("args".into(), words.chain(args).collect::<Vec<_>>().into());
    }
}

/// Rewrites `$NAME` as a form of ours that leaves it as it is if there is no such variable. Unless
/// `is_anywhere`, it has to be a whole value or a bearer token: other programs leave it to a shell.
fn brace_variables(value: &mut Value, is_anywhere: bool) {
    match &mut value.kind {
        ValueKind::Table(table) => {
            table.values_mut().for_each(|it| brace_variables(it, is_anywhere));
        }
        ValueKind::Array(items) => items.iter_mut().for_each(|it| brace_variables(it, is_anywhere)),
        ValueKind::String(text) if is_anywhere || is_bare_variable(text) => {
            let mut parts = text.split('$');
            let mut braced = parts.next().unwrap_or_default().to_owned();
            for part in parts {
                let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
                let (name, rest) = part.split_at(end.unwrap_or(part.len()));
                if is_variable_name(name) && !braced.ends_with('$') {
                    braced.extend(["${", name, ":-$", name, "}", rest]);
                } else {
                    braced.extend(["$", part]);
                }
            }
            *text = braced;
        }
        _ => {}
    }
}

pub(super) fn is_bare_variable(text: &str) -> bool {
    let name = text.strip_prefix("Bearer ").unwrap_or(text).strip_prefix('$');
    name.is_some_and(|name| is_variable_name(name) && name == name.to_uppercase())
}

fn set(keys: &mut Table, ours: &str, value: Value, theirs: &str) -> Result<(), Problem> {
    match keys.insert(ours.into(), value) {
        Some(other) if other.kind != keys[ours].kind && is_filled(&other) => {
            Err(Problem::at(theirs, format!("sets `{ours}`, as another key does; keep one")))
        }
        _ => Ok(()),
    }
}

pub(super) fn take_table(keys: &mut Table, key: &str) -> Option<Table> {
    let is_table = matches!(keys.get(key)?.kind, ValueKind::Table(_));
    if is_table { keys.shift_remove(key)?.into_table().ok() } else { None }
}

fn number(value: &Value) -> Option<f64> {
    let is_number =
        matches!(value.kind, ValueKind::I64(_) | ValueKind::U64(_) | ValueKind::Float(_));
    if is_number { value.clone().into_float().ok() } else { None }
}

fn is_list(value: &Value) -> bool {
    matches!(&value.kind, ValueKind::Array(items) if !items.is_empty())
}

fn is_filled(value: &Value) -> bool {
    !matches!(value.kind, ValueKind::Nil | ValueKind::Array(_)) || is_list(value)
}
