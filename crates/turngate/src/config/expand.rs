//! Fills in the file's `${…}` forms from the environment, `secrets.env` and other files.
//!
//! That is done after parsing, so what they bring can add no keys.

use std::collections::BTreeMap;
use std::env::VarError;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use config::{Value, ValueKind};

use super::error::{Problem, join};
use super::forms::{self, Sources};
use super::{EnvFile, Paths, Purpose, platform, secrets};

/// The most that is read of `secrets.env`, or for `${file:…}`.
pub(super) const MAX_FILE_BYTES: u64 = 1 << 20;

pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Result<String, VarError>;

/// Where the substituted values came from.
#[derive(Default)]
pub(super) struct Origins {
    /// The first variable that each key names.
    variables: BTreeMap<String, String>,
    /// What came from a file, or from a variable with a secret's name.
    pub secret_values: Vec<String>,
    /// The files that `${file:…}` and `mcp_files` name.
    pub files: Vec<PathBuf>,
}

impl Origins {
    pub(super) fn variable(&self, key: &str) -> Option<&str> {
        self.variables.get(key).map(String::as_str)
    }

    /// Points to the variable, where the fix lies outside the file.
    pub(super) fn annotate(&self, mut problem: Problem) -> Problem {
        if let Some(name) = self.variable(&problem.key) {
            problem.message = format!("{} (the value comes from ${{{name}}})", problem.message);
        }
        problem
    }
}

/// Fills in every value, and reports all that are missing at once.
pub(super) fn tree(
    tree: &mut Value,
    paths: &Paths,
    purpose: Purpose,
    env: Environment,
) -> Result<Origins, Vec<Problem>> {
    let mut expander = Expander::new(paths, purpose, env);
    expander.walk("", tree);
    expander.finish()
}

pub(super) struct Expander<'a> {
    paths: &'a Paths,
    purpose: Purpose,
    env: Environment<'a>,
    /// `secrets.env`, which is read only once the environment has lacked a variable.
    env_file: Option<EnvFile>,
    /// The key whose value is being filled in.
    key: String,
    /// Filling in that value has failed because a variable is not set.
    lacks_variable: bool,
    origins: Origins,
    problems: Vec<Problem>,
}

impl<'a> Expander<'a> {
    pub(super) fn new(paths: &'a Paths, purpose: Purpose, env: Environment<'a>) -> Self {
        Self {
            paths,
            purpose,
            env,
            env_file: None,
            key: String::new(),
            lacks_variable: false,
            origins: Origins::default(),
            problems: Vec::new(),
        }
    }

    pub(super) fn finish(self) -> Result<Origins, Vec<Problem>> {
        if let Some(env_file) = &self.env_file {
            env_file.check().map_err(Problem::new)?;
        }
        if self.problems.is_empty() { Ok(self.origins) } else { Err(self.problems) }
    }

    /// Fills in `value`, which stands at `key`.
    pub(super) fn walk(&mut self, key: &str, value: &mut Value) {
        match &mut value.kind {
            ValueKind::Table(table) => {
                if table.contains_key("<<") {
                    let fix = "merge keys are not supported; \
                                write the keys out, or use an alias for a whole value";
                    self.problems.push(Problem::at(&join(key, "<<"), fix));
                }
                for (name, value) in table {
                    self.walk(&join(key, name), value);
                }
            }
            ValueKind::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.walk(&format!("{key}[{index}]"), item);
                }
            }
            ValueKind::String(written) => match self.fill(key, written) {
                Ok(text) if is_param(key) && forms::is_one_form(written) => {
                    value.kind = number_or_flag(&text).unwrap_or(ValueKind::String(text));
                }
                Ok(text) => *written = text,
                Err(_) if !self.is_needed(key) => value.kind = ValueKind::Nil,
                Err(problem) => self.problems.push(problem),
            },
            _ => {}
        }
    }

    fn is_needed(&self, key: &str) -> bool {
        let section = key.split('.').next().unwrap_or(key);
        let is_for_serving = platform::names().contains(&section)
            || ["http", "jobs"].contains(&section)
            || within_agent(key).is_some_and(|key| key.starts_with("where"));
        self.purpose == Purpose::Serve || !is_for_serving
    }

    fn fill(&mut self, key: &str, written: &str) -> Result<String, Problem> {
        key.clone_into(&mut self.key);
        self.lacks_variable = false;
        forms::fill(written, self).map_err(|message| Problem {
            lacks_variable: self.lacks_variable,
            ..Problem::at(key, message)
        })
    }

    fn env_file(&mut self) -> &EnvFile {
        self.env_file.get_or_insert_with(|| self.paths.env_file())
    }
}

impl Sources for Expander<'_> {
    fn variable(&mut self, name: &str) -> Result<Option<String>, String> {
        self.origins.variables.entry(self.key.clone()).or_insert_with(|| name.to_owned());
        let value = match (self.env)(name) {
            Ok(value) => Some(value),
            Err(VarError::NotPresent) => self.env_file().get(name)?,
            Err(VarError::NotUnicode(_)) => {
                return Err(format!(
                    "the environment variable {name} is not UTF-8 text; set it again"
                ));
            }
        };
        if let Some(value) = &value
            && secrets::is_secret(name, value)
        {
            self.origins.secret_values.push(value.clone());
        }
        Ok(value)
    }

    fn unset(&mut self, name: &str) -> String {
        self.lacks_variable = true;
        let file = self.env_file();
        let path = file.path.display();
        let rest = match file.unreadable() {
            Some(error) => {
                format!(
                    ", and {path} cannot be read: {error}; use sudo if it is in there, or else add it"
                )
            }
            None => format!(
                "; set it, add it to {path}, or give it a default as in ${{{name}:-default}}"
            ),
        };
        format!("the environment variable {name} is not set{rest}")
    }

    fn file(&mut self, written: &str) -> Result<String, String> {
        let path = match self.paths.resolve(written) {
            Ok(path) => path,
            Err(no_home) => {
                self.lacks_variable = true;
                return Err(no_home.to_string());
            }
        };
        self.origins.files.push(path.clone());
        let shown = path.display();
        let mut bytes = Vec::new();
        File::open(&path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot read {shown}: {error}; check its path and owner"))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(format!("{shown} is over {MAX_FILE_BYTES} bytes; name a smaller file"));
        }
        let content = String::from_utf8(bytes)
            .map_err(|_| format!("{shown} is not UTF-8 text; save it as UTF-8"))?;
        let content = content.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        self.origins.secret_values.push(content.to_owned());
        Ok(content.to_owned())
    }
}

/// What follows `agents.NAME.` in a key.
fn within_agent(key: &str) -> Option<&str> {
    Some(key.strip_prefix("agents.")?.split_once('.')?.1)
}

fn is_param(key: &str) -> bool {
    (within_agent(key).unwrap_or(key).starts_with("model.") && key.contains(".params."))
        || (key.starts_with("jobs.") && key.contains(".watch.arguments."))
}

/// `params` has no schema to say that `temperature: ${T}` is a number, so its look decides.
fn number_or_flag(text: &str) -> Option<ValueKind> {
    match serde_json::from_str(text).ok()? {
        serde_json::Value::Bool(flag) => Some(flag.into()),
        serde_json::Value::Number(number) if text.contains('.') => number.as_f64().map(Into::into),
        serde_json::Value::Number(number) => number.as_i64().map(Into::into),
        _ => None,
    }
}
