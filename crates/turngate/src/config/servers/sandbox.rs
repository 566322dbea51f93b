//! A server's `sandbox`, and what every sandbox is kept from.

use std::path::{Path, PathBuf};

use config::{Value, ValueKind};
use serde::Deserialize;
use turngate_gateway::util::secrets::Secrets;
use turngate_mcp::{Protected, Sandbox, ServerConfig, Transport};

use crate::config::error::{Problem, Within};
use crate::config::values::{Flag, Text, one_or_many, switch, written};
use crate::config::{Paths, Warning, mask_args, section};

/// Where systemd puts a service's credentials.
const CREDENTIALS: &str = "/run/credentials";
const CREDENTIALS_VARIABLE: &str = "CREDENTIALS_DIRECTORY";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::config) struct Keys {
    read: Value,
    write: Value,
    #[serde(deserialize_with = "written")]
    network: Option<Flag>,
}

/// The key with nothing after it is a sandbox too. [`complete`] must follow.
pub(super) fn read(value: Option<Value>, paths: &mut Paths) -> Result<Option<Sandbox>, Problem> {
    let Some(value) = value else { return Ok(None) };
    let keys: Keys = match switch(&value) {
        Some(false) => return Ok(None),
        Some(true) => Keys::default(),
        None => section::read(value)?,
    };
    Ok(Some(Sandbox {
        read: listed(keys.read, paths).within("read")?,
        write: listed(keys.write, paths).within("write")?,
        network: keys.network.is_none_or(|flag| flag.0),
        ..Sandbox::default()
    }))
}

/// A list of paths, or one. A comma is part of a path.
fn listed(value: Value, paths: &mut Paths) -> Result<Vec<PathBuf>, Problem> {
    let read = |item: Value| -> Result<PathBuf, Problem> {
        if item.kind == ValueKind::Nil {
            return Err("has an empty item, as YAML reads a bare ~; write the full path".into());
        }
        // An empty path, as from an unset variable, would mean the file's own folder.
        let path = Text::filled(Some(Text::try_from(item)?));
        let path = path.ok_or("has an empty path; write one, or remove it")?;
        paths.refuse_systems_home(&path)?;
        Ok(paths.folder(&path)?)
    };
    one_or_many(value).into_iter().map(read).collect()
}

/// Tells each sandbox what only the whole file can. `files` are those of `mcp_files` and `${file:…}`.
pub(in crate::config) fn complete(
    servers: &mut [ServerConfig],
    config_file: &Path,
    data_dir: &Path,
    paths: &Paths,
    files: &[PathBuf],
) {
    let sandboxes = servers.iter().filter_map(|server| server.transport.sandbox());
    let writable = sandboxes.flat_map(|sandbox| sandbox.write.clone()).collect();
    let credentials = std::env::var_os(CREDENTIALS_VARIABLE).map(PathBuf::from);
    let mut secrets = vec![paths.env_file().path, CREDENTIALS.into()];
    secrets.extend(credentials.filter(|it| it.is_absolute()).into_iter().chain(files.to_vec()));
    // A server can hide a link from its next start, by changing the mode of the folder around it.
    let own = [config_file, data_dir].into_iter().chain(secrets.iter().map(PathBuf::as_path));
    let linked = own.filter_map(|path| path.canonicalize().ok().filter(|real| real != path));
    let linked: Vec<_> = linked.collect();
    secrets.extend(linked);
    secrets.sort();
    secrets.dedup();
    let protected =
        Protected { data_dir: data_dir.into(), config_file: config_file.into(), secrets, writable };
    for server in servers {
        if let Transport::Stdio { sandbox: Some(sandbox), env, .. } = &mut server.transport {
            sandbox.server.clone_from(&server.name);
            sandbox.written_variables = env.keys().cloned().collect();
            sandbox.protected = protected.clone();
        }
    }
}

/// Warns of paths that will not be granted as written, and of secrets that a sandbox cannot hide.
pub(in crate::config) fn review(
    servers: &[ServerConfig],
    secrets: &Secrets,
    warnings: &mut Vec<Warning>,
) {
    for ServerConfig { name, transport, .. } in servers {
        let Transport::Stdio { args, sandbox, .. } = transport else { continue };
        for reason in sandbox.iter().flat_map(|sandbox| sandbox.review()) {
            let text = format!("server {name}: {}", reason.cause);
            warnings.push(Warning::new(text, reason.fix.unwrap_or_default()));
        }
        let is_other_sandbox =
            |it: &ServerConfig| it.name != *name && it.transport.sandbox().is_some();
        if servers.iter().any(is_other_sandbox) && mask_args(args, secrets) != *args {
            let text = format!(
                "server {name}: has a secret in its args, which a sandboxed server may see in the \
                 list of processes"
            );
            warnings.push(Warning::new(text, "pass it in `env`"));
        }
    }
}
