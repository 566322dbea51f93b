//! Reading the `skills` keys without the rest of the file, whose variables may be the service's alone.

use std::env::VarError;
use std::path::{Path, PathBuf};

use config::{Map, Value};

use super::error::{Error, Problem, Within, join};
use super::{Paths, Purpose, expand, features, section, yaml};

/// The folders that the system's service will take skills from.
pub(crate) fn for_system(path: &Path) -> Result<Vec<PathBuf>, Error> {
    const NO_HOME: &str = "depends on your home folder, which the system's service does not \
                           share; write the full path";
    let read = || -> Result<_, Vec<Problem>> {
        let paths = Paths::new(path, None);
        let mut tree = skills_alone(path)?.into();
        expand::tree(&mut tree, &paths, Purpose::Serve, &|_| Err(VarError::NotPresent))?;
        let mut folders = Vec::new();
        for (key, value) in section::entries(tree, "keys")? {
            for written in features::list(value).within(&key)? {
                folders.push(paths.resolve(&written).map_err(|_| NO_HOME).within(&key)?);
            }
        }
        Ok(folders)
    };
    read().map_err(|problems| Error::new(path, problems))
}

/// Each `skills`, by its whole key.
fn skills_alone(path: &Path) -> Result<Map<String, Value>, Problem> {
    let mut top = section::entries(yaml::parse(&yaml::read(path)?)?, "keys")?;
    let mut found = Map::from_iter(top.shift_remove_entry("skills"));
    let agents = top.shift_remove("agents").unwrap_or_default();
    for (name, agent) in section::entries(agents, "agents by name").within("agents")? {
        let key = join("agents", &name);
        let skills = section::entries(agent, "keys").within(&key)?.shift_remove("skills");
        found.extend(skills.map(|value| (join(&key, "skills"), value)));
    }
    Ok(found)
}
