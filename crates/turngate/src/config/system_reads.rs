//! The paths that the system's service must be able to read. They are read without the rest of the
//! file, whose variables may be the service's alone.

use std::env::VarError;
use std::path::{Path, PathBuf};

use config::{Map, Value};

use super::error::{Error, Problem, Within, join};
use super::values::{Text, list_or_off, one_or_many};
use super::{Paths, Purpose, expand, section, yaml};

const MCP_FILES: &str = "mcp_files";
const NO_HOME: &str =
    "depends on your home folder, which the system's service does not share; write the full path";

#[derive(Default)]
pub(crate) struct SystemReads {
    pub skills: Vec<PathBuf>,
    pub mcp_files: Vec<PathBuf>,
}

impl SystemReads {
    pub(crate) fn of(config: &Path) -> Result<Self, Error> {
        Self::read(config).map_err(|problems| Error::new(config, problems))
    }

    fn read(config: &Path) -> Result<Self, Vec<Problem>> {
        let paths = Paths::new(config, None);
        let mut tree = keys_with_paths(config)?.into();
        expand::tree(&mut tree, &paths, Purpose::Serve, &|_| Err(VarError::NotPresent))?;
        let mut reads = Self::default();
        for (key, value) in section::entries(tree, "keys")? {
            let (found, written) = if key == MCP_FILES {
                // The gateway reports an entry that is no path.
                let texts = one_or_many(value).into_iter().map(|it| it.try_into().ok());
                (&mut reads.mcp_files, texts.filter_map(Text::filled).collect())
            } else {
                (&mut reads.skills, list_or_off(value).within(&key)?)
            };
            for path in written {
                found.push(paths.resolve(&path).map_err(|_| NO_HOME).within(&key)?);
            }
        }
        Ok(reads)
    }
}

/// `mcp_files` and each `skills`, by its whole key.
fn keys_with_paths(path: &Path) -> Result<Map<String, Value>, Problem> {
    let mut top = yaml::top_level(path)?;
    let mut found: Map<_, _> =
        [MCP_FILES, "skills"].into_iter().filter_map(|key| top.shift_remove_entry(key)).collect();
    let agents = top.shift_remove("agents").unwrap_or_default();
    for (name, agent) in section::entries(agents, "agents by name").within("agents")? {
        let key = join("agents", &name);
        let skills = section::entries(agent, "keys").within(&key)?.shift_remove("skills");
        found.extend(skills.map(|value| (join(&key, "skills"), value)));
    }
    Ok(found)
}
