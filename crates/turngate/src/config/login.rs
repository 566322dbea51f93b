//! The little of the file that `login` reads.

use std::path::{Path, PathBuf};

use config::{Map, Value};
use serde::Deserialize;
use turngate_mcp::OAuthSettings;
use url::Url;

use super::error::{Error, Problem, Within, join};
use super::expand::{self, Environment};
use super::values::{Text, address};
use super::{Paths, Purpose, oauth, paths, section, servers, yaml};

pub(crate) struct LoginTarget {
    pub url: Url,
    pub oauth: OAuthSettings,
    pub data_dir: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerKeys {
    url: Option<Text>,
    oauth: Value,
}

/// Reads `data_dir` and one server's `url` and `oauth`, so it works without the service's secrets.
pub(crate) fn login_target(path: Option<&Path>, server: &str) -> Result<LoginTarget, Error> {
    let data_dir = super::data_dir(path)?;
    let path = paths::locate(path)?;
    let env: Environment = &|name| std::env::var(name);
    let target = || -> Result<LoginTarget, Vec<Problem>> {
        let paths = Paths::new(&path, env("HOME").ok());
        let mut top = yaml::top_level(&path)?;
        let (key, mut entry) = entry(servers::gather(&mut top, &paths, env)?, server)?;
        let headers = entry.get("headers").cloned().and_then(|all| all.into_table().ok());
        if headers.is_some_and(|all| all.keys().any(|n| n.eq_ignore_ascii_case("authorization"))) {
            return Err(Problem::at(&key, oauth::HAS_HEADER).into());
        }
        entry.retain(|key, _| key == "url" || key == "oauth");
        let mut tree = Value::from(entry);
        expand::tree(&mut tree, &paths, Purpose::Serve, env)
            .map_err(|all| all.into_iter().map(|one| under(&key, one)).collect::<Vec<_>>())?;
        let keys: ServerKeys = section::read(tree).within(&key)?;
        let url = Text::filled(keys.url).ok_or("has no `url`; only remote servers have logins");
        let url = address(&url.within(&key)?).within("url").within(&key)?;
        if url.authority().contains('@') {
            let message = "holds credentials, which are sent in place of a login; remove them";
            return Err(Problem::at(&join(&key, "url"), message).into());
        }
        Ok(LoginTarget {
            url,
            oauth: oauth::read(keys.oauth).within("oauth").within(&key)?,
            data_dir,
        })
    };
    target().map_err(|problems| Error::new(&path, problems))
}

fn under(key: &str, problem: Problem) -> Problem {
    Problem { key: join(key, &problem.key), ..problem }
}

/// A server's place in the file, and its keys.
fn entry(
    mut all: servers::Gathered,
    server: &str,
) -> Result<(String, Map<String, Value>), Problem> {
    if let Some(found) = all.servers.remove(server) {
        return Ok((found.key, found.keys));
    }
    let names: Vec<_> = all.servers.keys().map(String::as_str).collect();
    let fix = match names[..] {
        [] => "add it, with its `url`".to_owned(),
        _ => format!("name one of {}", section::list(&names)),
    };
    Err(Problem::at("mcp_servers", format!("has no server `{server}`; {fix}")))
}
