//! The unit's text: the one in `deploy/`, with the lines that name a path rewritten.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::manager::Manager;

pub(super) const NAME: &str = "turngate.service";
const TEMPLATE: &str = include_str!("../../../../../deploy/turngate.service");
/// What `ProtectHome` and `PrivateTmp` take out of the service's sight.
const HIDDEN: [&str; 5] = ["/home", "/root", "/run/user", "/tmp", "/var/tmp"];

/// What a unit is made from. All paths are absolute.
pub(super) struct ServiceSpec {
    pub binary: PathBuf,
    pub config: PathBuf,
    /// The data folder, if the sandbox must be opened for it.
    pub data_dir: Option<PathBuf>,
    pub allowed: Vec<PathBuf>,
    /// The folders of skills, and where their links lead.
    pub skills: Vec<PathBuf>,
    /// Each is shown without its folder, which may be a whole home.
    pub mcp_files: Vec<PathBuf>,
    /// The caller's `PATH`, on which a user's own `npx` and `uvx` are found.
    pub search_path: Option<String>,
}

type Setting = (&'static str, String);

impl ServiceSpec {
    pub(super) fn unit(&self, manager: Manager) -> Result<String> {
        let mut changed = self.commands()?;
        let mut paragraphs: Vec<_> = TEMPLATE.split("\n\n").collect();
        let mut dropped: &[&str] = &[];
        let added = if manager == Manager::System {
            changed.extend(self.home_protection());
            self.sandbox_exceptions()?
        } else {
            // A user's manager cannot change user, and can build the sandbox on some kernels only.
            paragraphs
                .retain(|it| !it.lines().any(|it| matches!(key(it), "User" | "ProtectSystem")));
            dropped = &["Wants", "After"];
            changed.push(("WantedBy", "default.target".into()));
            let path = self.search_path.iter().map(|path| format!("PATH={path}"));
            path.map(|it| Ok(("Environment", word(text(it.as_ref())?)))).collect::<Result<_>>()?
        };
        let mut lines = Vec::new();
        for line in paragraphs.join("\n\n").lines().filter(|line| !dropped.contains(&key(line))) {
            if line == "[Install]" && !added.is_empty() {
                lines.extend(added.iter().map(assign).chain([String::new()]));
            }
            let change = changed.iter().find(|(name, _)| *name == key(line));
            lines.push(change.map_or_else(|| line.to_owned(), assign));
        }
        Ok(lines.join("\n") + "\n")
    }

    /// The same changes, laid over the package's unit so that upgrades still reach the rest.
    pub(super) fn drop_in(&self) -> Result<String> {
        let mut lines = vec!["[Service]".to_owned()];
        for setting in self.commands()? {
            // These are lists, which an empty value clears.
            lines.extend([assign(&(setting.0, String::new())), assign(&setting)]);
        }
        lines.extend(self.home_protection().iter().chain(&self.sandbox_exceptions()?).map(assign));
        Ok(lines.join("\n") + "\n")
    }

    pub(super) fn config_folder(&self) -> &Path {
        self.config.parent().unwrap_or(&self.config)
    }

    pub(super) fn writable(&self) -> impl Iterator<Item = &Path> {
        self.data_dir.iter().chain(&self.allowed).map(PathBuf::as_path)
    }

    fn commands(&self) -> Result<Vec<Setting>> {
        let binary = text(&self.binary)?;
        ensure!(
            !binary.contains(['"', '\'', '\\']),
            "systemd runs no program with a quote or backslash in its path; \
             copy {binary} to /usr/local/bin, and run it from there"
        );
        // Variables are expanded in arguments, and not in the program's path.
        let binary = word(binary);
        let config = word(text(&self.config)?).replace('$', "$$");
        let secrets = pattern(text(&self.config_folder().join("secrets.env"))?);
        Ok(vec![
            ("ExecStart", format!("{binary} run --config {config}")),
            ("ExecReload", format!("{binary} reload --config {config}")),
            ("EnvironmentFile", format!("-{secrets}")),
        ])
    }

    /// What must be seen although it is hidden. An editor replaces the file, hence its folder.
    fn readable(&self) -> impl Iterator<Item = &Path> {
        let mut open: Vec<_> = self.writable().filter(|it| is_hidden(it)).collect();
        [&self.binary, self.config_folder()].into_iter().chain(self.named_in_config()).filter(
            move |path| {
                let is_needed = is_hidden(path) && !open.iter().any(|it| path.starts_with(it));
                if is_needed {
                    open.push(path);
                }
                is_needed
            },
        )
    }

    fn named_in_config(&self) -> impl Iterator<Item = &Path> {
        self.skills.iter().chain(&self.mcp_files).map(PathBuf::as_path)
    }

    /// Nothing can be mounted beneath `ProtectHome=yes`. An empty tmpfs hides as much.
    fn home_protection(&self) -> Option<Setting> {
        let mounts = self.readable().chain(self.writable()).any(is_hidden);
        if mounts { Some(("ProtectHome", "tmpfs".into())) } else { None }
    }

    fn sandbox_exceptions(&self) -> Result<Vec<Setting>> {
        let readable = self.readable().map(|path| {
            // A skill or file that has gone is for the gateway to report.
            let dash = if self.named_in_config().any(|it| it == path) { "-" } else { "" };
            Ok(("BindReadOnlyPaths", word(&format!("{dash}{}", text(path)?))))
        });
        let writable = self.writable().map(|path| {
            let key = if is_hidden(path) { "BindPaths" } else { "ReadWritePaths" };
            // With the dash, a folder that has gone does not keep the gateway from starting.
            Ok((key, word(&format!("-{}", text(path)?))))
        });
        readable.chain(writable).collect()
    }
}

pub(super) fn is_hidden(path: &Path) -> bool {
    HIDDEN.iter().any(|hidden| path.starts_with(hidden))
}

fn key(line: &str) -> &str {
    line.split_once('=').map_or("", |(key, _)| key)
}

fn assign((key, value): &Setting) -> String {
    format!("{key}={value}")
}

fn text(path: &Path) -> Result<&str> {
    match path.to_str() {
        Some(text) if !text.contains(char::is_control) => Ok(text),
        _ => bail!(
            "a unit cannot name {}, which has a control character or is not UTF-8; rename it",
            path.to_string_lossy().escape_debug()
        ),
    }
}

/// One word of a setting that systemd splits and unquotes.
fn word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return text.to_owned();
    }
    format!("\"{}\"", escape(text, "\\\""))
}

/// `EnvironmentFile` takes no quotes, and is a glob.
fn pattern(text: &str) -> String {
    escape(text, "\\*?[")
}

fn escape(text: &str, special: &str) -> String {
    let mut escaped = String::new();
    for c in text.replace('%', "%%").chars() {
        if special.contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(binary: &str, config: &str, allowed: &[&str]) -> ServiceSpec {
        ServiceSpec {
            binary: binary.into(),
            config: config.into(),
            data_dir: None,
            allowed: allowed.iter().map(PathBuf::from).collect(),
            skills: Vec::new(),
            mcp_files: Vec::new(),
            search_path: None,
        }
    }

    #[test]
    fn the_usual_paths_give_the_unit_in_deploy() {
        let usual = service("/usr/local/bin/turngate", "/etc/turngate/config.yaml", &[]);
        assert_eq!(usual.unit(Manager::System).unwrap(), TEMPLATE);
    }

    #[test]
    fn each_setting_gets_a_path_in_its_own_syntax() {
        let odd =
            service("/opt/a $b%/tg", r#"/etc/"$c" [%h]/c.yaml"#, &[r"/srv/$d:\ %i", "/home/e"]);
        let expected = r#"[Service]
ExecStart=
ExecStart="/opt/a $b%%/tg" run --config "/etc/\"$$c\" [%%h]/c.yaml"
ExecReload=
ExecReload="/opt/a $b%%/tg" reload --config "/etc/\"$$c\" [%%h]/c.yaml"
EnvironmentFile=
EnvironmentFile=-/etc/"$c" \[%%h]/secrets.env
ProtectHome=tmpfs
ReadWritePaths="-/srv/$d:\\ %%i"
BindPaths=-/home/e
"#;
        assert_eq!(odd.drop_in().unwrap(), expected);
        let unit = odd.unit(Manager::System).unwrap();
        for line in expected.lines().filter(|line| !line.ends_with('=')) {
            assert!(unit.lines().any(|it| it == line), "{line} is not in\n{unit}");
        }
    }

    #[test]
    fn a_hidden_binary_and_configuration_are_shown_read_only_unless_allowed() {
        let mounts = |allowed| {
            let service = service("/root/bin/tg", "/home/e/bot/c.yaml", allowed);
            service.sandbox_exceptions().unwrap().iter().map(assign).collect::<Vec<_>>()
        };
        let binary = "BindReadOnlyPaths=/root/bin/tg";
        assert_eq!(mounts(&[]), [binary, "BindReadOnlyPaths=/home/e/bot"]);
        assert_eq!(mounts(&["/home/e"]), [binary, "BindPaths=-/home/e"]);
    }

    #[test]
    fn no_path_can_add_a_line() {
        let line = "/srv/a\nUser=root/b";
        for bad in
            [service(line, "/c", &[]), service("/b", line, &[]), service("/b", "/c", &[line])]
        {
            let error = bad.unit(Manager::System).unwrap_err().to_string();
            assert!(error.contains("control character"), "{error}");
        }
    }
}
