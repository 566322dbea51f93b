//! How a server is reached: a `command` with its `args` and `env`, or a `url` with its `headers`.

use std::collections::BTreeMap;

use config::{Value, ValueKind};
use reqwest::header::AUTHORIZATION;
use turngate_mcp::Transport;

use super::{Keys, sandbox};
use crate::config::error::{Problem, Within, without_value};
use crate::config::values::{Text, address, choose};
use crate::config::{Paths, headers, oauth, section};

const TYPES: &[(&str, Type)] = &[
    ("stdio", Type::Stdio),
    ("local", Type::Stdio),
    ("http", Type::Http),
    ("streamable-http", Type::Http),
    ("streamable_http", Type::Http),
    ("streamableHttp", Type::Http),
    ("sse", Type::Sse),
];

pub(super) const NO_SSE: &str = "the legacy HTTP+SSE transport (`sse`) is not supported";
pub(super) const SSE_FIX: &str = "use the server's Streamable HTTP address, which often ends in /mcp, \
                                  or a bridge: `command: npx` with `args: [-y, mcp-remote, URL]`";

/// The transport writes these itself.
const RESERVED_HEADERS: &[&str] = &["last-event-id", "mcp-session-id"];

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Stdio,
    Http,
    Sse,
}

pub(super) fn read(keys: Keys, paths: &mut Paths) -> Result<Transport, Problem> {
    let stated = choose(keys.r#type, TYPES).within("type")?;
    let args = args(keys.args).within("args")?;
    let env = env(keys.env).within("env")?;
    let cwd = Text::filled(keys.cwd).map(|cwd| paths.folder(&cwd)).transpose().within("cwd")?;
    let sandbox = sandbox::read(keys.sandbox, paths).within("sandbox")?.map(Box::new);
    let headers = headers::read(keys.headers, RESERVED_HEADERS).within("headers")?;
    // Only `login` uses `oauth`, but a mistake in it should not wait for that.
    let has_oauth = keys.oauth.kind != ValueKind::Nil;
    oauth::read(keys.oauth).within("oauth")?;
    let refuse = |key, message| Err(Problem::at(key, message));
    match (Text::filled(keys.command), Text::filled(keys.url)) {
        _ if stated == Some(Type::Sse) => Err(Problem::at("type", format!("{NO_SSE}; {SSE_FIX}"))),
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
        (None, Some(_)) if sandbox.is_some() => refuse(
            "sandbox",
            "confines a `command` that turngate starts, and a `url` runs elsewhere; remove it",
        ),
        (Some(_), None) if has_oauth => refuse("oauth", "is for a `url`; remove it"),
        (None, Some(_)) if has_oauth && headers.contains_key(AUTHORIZATION) => {
            refuse("", oauth::HAS_HEADER)
        }
        (Some(command), None) if is_command_line(&command) => refuse(
            "command",
            "is run without a shell, so it must be the program alone; put the rest in `args`",
        ),
        (Some(command), None) => Ok(Transport::Stdio { command, args, env, cwd, sandbox }),
        (None, Some(url)) => Ok(Transport::Http { url: address(&url).within("url")?, headers }),
    }
}

/// A path may hold spaces, but `npx -y server` is no program's name.
pub(super) fn is_command_line(command: &str) -> bool {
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
