//! Reading `data_dir` without the rest of the file.

use std::env::VarError;
use std::path::{Path, PathBuf};

use config::Value;

use super::error::{Error, Problem, Within};
use super::expand::{self, Environment};
use super::values::Text;
use super::{Paths, Purpose, paths, top_level, yaml};

/// `data_dir` alone, for the commands that talk to a running gateway. They work without the
/// service's variables and files, and whatever has since been done to the other keys.
pub(crate) fn data_dir(path: Option<&Path>) -> Result<PathBuf, Error> {
    data_dir_in(&paths::locate(path)?, &|name| std::env::var(name))
}

/// `data_dir` as it stands in the file, before anything is filled in.
pub(crate) fn written_data_dir(path: &Path) -> Option<String> {
    let keys = top_level::read(data_dir_alone(path).ok()?).ok()?;
    Text::filled(keys.data_dir)
}

/// Refuses what the system's service, with an environment of its own, would read otherwise.
pub(crate) fn check_for_system(path: &Path) -> Result<(), Error> {
    let refusal = |problem| Err(Error::new(path, vec![problem]));
    if data_dir_in(path, &|_| Err(VarError::NotPresent)).ok() != Some(data_dir(Some(path))?) {
        let fix = "depends on your home folder or variables, which the system's service does not \
                    share; write the full path, such as /var/lib/turngate";
        return refusal(Problem::at("data_dir", fix));
    }
    if let Some(warning) = Paths::new(path, None).env_file().ignored_by_systemd() {
        return refusal(Problem::new(warning.to_string()));
    }
    Ok(())
}

fn data_dir_in(path: &Path, env: Environment) -> Result<PathBuf, Error> {
    let read = || -> Result<PathBuf, Vec<Problem>> {
        let mut tree = data_dir_alone(path)?;
        let mut paths = Paths::new(path, env("HOME").ok());
        expand::tree(&mut tree, &paths, Purpose::Serve, env)?;
        let keys = top_level::read(tree)?;
        Ok(paths.data_dir(Text::filled(keys.data_dir)).within("data_dir")?)
    };
    read().map_err(|problems| Error::new(path, problems))
}

fn data_dir_alone(path: &Path) -> Result<Value, Problem> {
    let mut keys = yaml::top_level(path)?;
    keys.retain(|key, _| key == "data_dir");
    Ok(keys.into())
}
