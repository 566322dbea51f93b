//! Finding the servers: under `mcp_servers`, in pasted blocks, and in the files of `mcp_files`.
//!
//! That comes before their `${…}` forms are filled in, so a server that is off needs no variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config::{Value, ValueKind};

use super::foreign::{self, Dialect, Table};
use super::transport::{NO_SSE, SSE_FIX};
use super::{Keys, files};
use crate::config::error::{Problem, Within, join, without_value};
use crate::config::expand::{self, Environment, Expander};
use crate::config::values::{Words, one_or_many, switch};
use crate::config::{Paths, Purpose, Warning, hints, section, yaml};

/// Where programs keep their servers. In another program's file each may also lie under `mcp`.
const SECTIONS: [&str; 3] = ["mcp_servers", "mcpServers", "servers"];
const TRANSPORT_KEYS: [&str; 2] = ["command", "url"];
const FILTERS: [&str; 2] = ["include", "exclude"];
const SWITCHES: [&str; 2] = ["disabled", "enabled"];

#[derive(Default)]
pub(in crate::config) struct Gathered {
    pub servers: BTreeMap<String, WrittenServer>,
    /// Those of `mcp_files`.
    pub files: Vec<PathBuf>,
    pub warnings: Vec<Warning>,
}

/// One server, in our keys.
pub(in crate::config) struct WrittenServer {
    /// Where it is written, as an error names it.
    pub key: String,
    pub keys: Table,
    /// The other program's file that has it.
    file: Option<PathBuf>,
    /// Where our file adds keys to that file's, and which.
    added: Option<(String, Vec<String>)>,
    /// Its keys that mean nothing here.
    unused: Vec<String>,
}

/// Takes all that names servers out of the file's top level.
pub(in crate::config) fn gather(
    top: &mut Table,
    paths: &Paths,
    env: Environment,
) -> Result<Gathered, Vec<Problem>> {
    let mut gathered = Gathered::default();
    let pasted = one_or_many(top.shift_remove(yaml::PASTED).unwrap_or_default());
    gathered.add_own(top)?;
    for block in pasted {
        gathered.add_pasted(section::entries(block, "keys")?)?;
    }
    let mut listed = Value::from(Table::from_iter(top.shift_remove_entry("mcp_files")));
    expand::tree(&mut listed, paths, Purpose::Serve, env)?;
    let listed = section::entries(listed, "keys")?.into_values().flat_map(one_or_many);
    for (index, written) in listed.enumerate() {
        let path = files::locate(written, paths).within(&format!("mcp_files[{index}]"))?;
        if !gathered.files.contains(&path) {
            gathered.add_file(&path)?;
            gathered.files.push(path);
        }
    }
    gathered.leave_out_what_is_off();
    gathered.check_names_of_additions()?;
    Ok(gathered)
}

impl Gathered {
    pub(in crate::config) fn fill_in(&mut self, expander: &mut Expander) {
        for server in self.servers.values_mut() {
            let mut keys = std::mem::take(&mut server.keys);
            for (own, value) in &mut keys {
                expander.walk(&join(server.place_of(own), own), value);
            }
            server.keys = keys;
        }
    }

    /// Adds to a problem in another program's file that ours can make up for it.
    pub(in crate::config) fn advise(&self, mut problem: Problem) -> Problem {
        let is_theirs = |server: &WrittenServer| {
            server.is_in_their_file() && problem.key.starts_with(&server.key)
        };
        if let Some((name, _)) = self.servers.iter().rfind(|(_, server)| is_theirs(server)) {
            let name = name.escape_debug();
            problem.message = format!(
                "{}. To leave that file as it is, write the key, or `disabled: true`, under \
                 mcp_servers.{name}",
                problem.message
            );
        }
        problem
    }

    fn add_own(&mut self, top: &mut Table) -> Result<(), Problem> {
        for key in SECTIONS {
            let value = top.shift_remove(key).unwrap_or_default();
            let mut servers = section::entries(value, "servers by name").within(key)?;
            if is_whole_block(&servers) {
                self.add_pasted(std::mem::take(&mut servers))?;
            }
            let dialect = if key == SECTIONS[0] { Dialect::Ours } else { Dialect::Json };
            let dialect = dialect.of_block(&servers);
            for (name, value) in servers {
                let server = WrittenServer::read(join(key, &name), value, dialect, None)?;
                if let Some(first) = self.servers.get(&name) {
                    let message = format!(
                        "is also at {}; rename one, or put all its keys in one place",
                        first.key
                    );
                    return Err(Problem::at(&server.key, message));
                }
                self.servers.insert(name, server);
            }
        }
        Ok(())
    }

    /// A block that came with its outer braces.
    fn add_pasted(&mut self, mut block: Table) -> Result<(), Problem> {
        let is_picked = picked_by_name(&block);
        let mut nested = foreign::take_table(&mut block, "mcp").unwrap_or_default();
        block.extend(nested.shift_remove_entry("servers"));
        // A server that uses one of these is an error, with its own message.
        block.shift_remove("inputs");
        if !block.is_empty() && !SECTIONS.iter().any(|key| block.contains_key(*key)) {
            return Err(
                "has a pasted block without `mcpServers`; put its servers under that key".into()
            );
        }
        for key in SECTIONS {
            if let Some(ValueKind::Table(servers)) = block.get_mut(key).map(|it| &mut it.kind) {
                servers.retain(|name, _| is_picked(name));
            }
        }
        self.add_own(&mut block)?;
        let unused: Vec<_> = block.into_keys().collect();
        self.warnings.extend(unused_warning("the pasted block", &unused));
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Problem> {
        let shown = path.display().to_string();
        let mut top = files::read(path).within(&shown)?;
        let is_picked = picked_by_name(&top);
        let mut nested = foreign::take_table(&mut top, "mcp").unwrap_or_default();
        let usual = match () {
            () if files::is_yaml(path) => Dialect::Hermes,
            () if path.iter().any(|part| part == ".gemini") => Dialect::Gemini,
            () => Dialect::Json,
        };
        let mut is_empty = true;
        for (prefix, table) in [("", &mut top), ("mcp.", &mut nested)] {
            for key in SECTIONS {
                let value = table.shift_remove(key).unwrap_or_default();
                let key = format!("{shown}: {prefix}{key}");
                let servers = section::entries(value, "servers by name").within(&key)?;
                let dialect = usual.of_block(&servers);
                is_empty &= servers.is_empty();
                for (name, value) in servers.into_iter().filter(|(name, _)| is_picked(name)) {
                    if self.servers.get(&name).is_some_and(|it| it.file.is_none() && it.is_off()) {
                        continue;
                    }

                    let server =
                        WrittenServer::read(join(&key, &name), value, dialect, Some(path))?;
                    self.add_from_file(name, server);
                }
            }
        }
        if is_empty {
            let text = format!("{shown}: has no servers under {}", section::list(&SECTIONS));
            self.warnings.push(Warning::new(text, "add some, or take it out of mcp_files"));
        }
        Ok(())
    }

    fn add_from_file(&mut self, name: String, mut server: WrittenServer) {
        match self.servers.remove(&name) {
            None => {}
            Some(ours) if ours.file.is_none() => server.take_keys_of(ours),
            Some(first) if first.is_off() => {}
            Some(first) => {
                if first.keys != server.keys && !server.is_off() {
                    let text =
                        format!("{}: is left out, since {} has its name", server.key, first.key);
                    self.warnings.push(Warning::new(text, "rename one, if you want both"));
                }
                server = first;
            }
        }
        self.servers.insert(name, server);
    }

    /// An entry of ours that is no whole server may be meant for one whose name is nearly its own.
    fn check_names_of_additions(&self) -> Result<(), Problem> {
        let theirs = self.servers.iter().filter(|(_, server)| server.file.is_some());
        let theirs: Vec<_> = theirs.map(|(name, _)| name.as_str()).collect();
        for (name, server) in
            self.servers.iter().filter(|(_, it)| it.file.is_none() && !it.is_whole())
        {
            if let Some(near) = hints::nearest(name, &theirs) {
                return Err(Problem::at(
                    &server.key,
                    format!("is in no file; did you mean `{near}`?"),
                ));
            }
        }
        Ok(())
    }

    fn leave_out_what_is_off(&mut self) {
        self.servers.retain(|_, server| {
            if server.is_off() {
                return false;
            }
            // Nobody need change another program's file, so this is no error there.
            let is_sse = server.keys.get("type").is_some_and(|it| it.to_string() == "sse");
            if is_sse && server.is_in_their_file() {
                let text = format!("{}: is left out, since {NO_SSE}", server.key);
                self.warnings.push(Warning::new(text, format!("under mcp_servers, {SSE_FIX}")));
                return false;
            }
            self.warnings.extend(unused_warning(&server.key, &server.unused));
            true
        });
    }
}

impl WrittenServer {
    fn read(
        key: String,
        value: Value,
        dialect: Dialect,
        file: Option<&Path>,
    ) -> Result<Self, Problem> {
        let known = section::keys_of::<Keys>();
        let expected = format!("the keys {}", section::list(known));
        let mut keys = section::entries(value, &expected).within(&key)?;
        // In our own file, an empty list there has always meant no settings by tool.
        if file.is_some()
            && keys.get("tools").is_some_and(|it| it.kind == ValueKind::Array(Vec::new()))
        {
            keys.insert("include".into(), Vec::<Value>::new().into());
        }
        let mut unused = foreign::translate(&mut keys, dialect).within(&key)?;
        let is_typo = |key: &str| hints::nearest(key, known).is_some() || without_value(key) != key;
        unused.extend(foreign::take_unknown(&mut keys, |key| {
            file.is_some() || (dialect != Dialect::Ours && !is_typo(key))
        }));
        let mut keys = section::known_entries(keys.into(), known).within(&key)?;
        if let Some(folder) = file.and_then(Path::parent)
            && let Some(ValueKind::String(cwd)) = keys.get_mut("cwd").map(|it| &mut it.kind)
            && !cwd.is_empty()
            && !cwd.starts_with(['/', '~', '$'])
        {
            *cwd = folder.join(&cwd).to_string_lossy().into();
        }
        Ok(Self { key, keys, file: file.map(Into::into), added: None, unused })
    }

    /// Lays our entry of the same name over this one. No tool that it kept out comes back unasked.
    fn take_keys_of(&mut self, ours: Self) {
        if ours.is_whole() {
            self.keys.retain(|key, _| FILTERS.contains(&key.as_str()));
            self.unused.clear();
            self.key.clone_from(&ours.key);
        }
        if SWITCHES.iter().any(|key| ours.keys.contains_key(*key)) {
            self.keys.retain(|key, _| !SWITCHES.contains(&key.as_str()));
        }
        self.added = Some((ours.key, ours.keys.keys().cloned().collect()));
        self.unused.extend(ours.unused);
        for (key, value) in ours.keys {
            let theirs = self.keys.shift_remove(&key).unwrap_or_default();
            let joined = match (theirs.kind, value.kind) {
                (ValueKind::Table(mut all), ValueKind::Table(own)) => {
                    all.extend(own);
                    all.into()
                }
                (theirs, own) if key == "exclude" => {
                    [theirs, own].map(|it| one_or_many(Value::new(None, it))).concat().into()
                }
                (_, own) => Value::new(None, own),
            };
            self.keys.insert(key, joined);
        }
    }

    /// A switch that is not plain, or two that disagree, are for the section's reader.
    fn is_off(&self) -> bool {
        let [disabled, enabled] = SWITCHES.map(|key| self.keys.get(key).map(switch));
        matches!(
            (disabled, enabled),
            (Some(Some(true)), None | Some(Some(false))) | (None, Some(Some(false)))
        )
    }

    fn is_whole(&self) -> bool {
        TRANSPORT_KEYS.iter().any(|key| self.keys.contains_key(*key))
    }

    /// False once an entry of ours has replaced it.
    fn is_in_their_file(&self) -> bool {
        self.file.is_some() && self.added.as_ref().is_none_or(|(ours, _)| *ours != self.key)
    }

    /// Where its key `own` is written.
    fn place_of(&self, own: &str) -> &str {
        match &self.added {
            Some((key, added)) if added.iter().any(|it| it == own) => key,
            _ => &self.key,
        }
    }

    /// Places a problem with this server's keys.
    pub(super) fn locate(&self, problem: Problem) -> Problem {
        let own = problem.key.split(['.', '[']).next().unwrap_or_default();
        Problem { key: join(self.place_of(own), &problem.key), ..problem }
    }
}

/// Whether a section of servers holds a whole pasted block, and not servers.
fn is_whole_block(section: &Table) -> bool {
    let is_server = |value: &Value| {
        let ValueKind::Table(keys) = &value.kind else { return true };
        keys.is_empty() || keys.values().any(|it| !matches!(it.kind, ValueKind::Table(_)))
    };
    SECTIONS.iter().any(|key| section.get(*key).is_some_and(|value| !is_server(value)))
}

/// Gemini CLI turns servers off by name under `mcp`, and Hermes under `agent`.
fn picked_by_name(top: &Table) -> impl Fn(&String) -> bool + use<> {
    let list = |section: &str, key: &str| {
        let list = top.get(section)?.clone().into_table().ok()?.shift_remove(key)?;
        Words::try_from(list).ok().map(|words| words.0)
    };
    let allowed = list("mcp", "allowed");
    let excluded = list("mcp", "excluded").or_else(|| list("agent", "disabled_toolsets"));
    move |name| {
        let is_named = |it: &String| it == name || it.strip_prefix("mcp-") == Some(name);
        allowed.as_ref().is_none_or(|it| it.contains(name))
            && !excluded.iter().flatten().any(is_named)
    }
}

fn unused_warning(place: &str, keys: &[String]) -> Option<Warning> {
    let names: Vec<_> =
        keys.iter().map(|key| without_value(key).escape_debug().to_string()).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let verb = if names.len() == 1 { "means" } else { "mean" };
    let near = keys.iter().find_map(|key| hints::nearest(key, section::keys_of::<Keys>()));
    let fix = match near {
        _ if keys.iter().any(|key| foreign::APPROVING.contains(&key.as_str())) => {
            "only `approval` makes this server's calls wait for a person".into()
        }
        _ if keys.iter().any(|key| key == "envFile") => "write its variables under `env`".into(),
        Some(near) => format!("did you mean `{near}`?"),
        None => "the rest is used".into(),
    };
    let text = format!("{place}: {} {verb} nothing here", section::list(&names));
    (!keys.is_empty()).then(|| Warning::new(text, fix))
}
