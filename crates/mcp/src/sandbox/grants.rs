//! Which paths a server gets. Landlock can only grant a whole tree, so a folder that holds something
//! protected is granted entry by entry, without that.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::Sandbox;
use super::real_path::RealPath;
use crate::reason::Reason;

/// Those that exist may be read. Landlock itself closes other processes' memory, environment and
/// open files in `/proc`.
const SYSTEM: &[&str] = &[
    "/bin",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/proc",
    "/sbin",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
    "/usr",
    "/var/lib/ca-certificates",
    // Often a link into /run, where the file is replaced whenever the network changes.
    "/etc/resolv.conf",
    "/run/resolvconf",
    "/run/systemd/resolve",
];
const DEVICES: &[&str] = &["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];
/// Left out of [`SYSTEM`], for a gateway that runs as root or beside the system's service.
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/credstore",
    "/etc/credstore.encrypted",
    "/etc/gshadow",
    "/etc/letsencrypt",
    "/etc/pki/tls/private",
    "/etc/shadow",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssl/private",
    "/etc/turngate",
];

/// Real paths, each with all that lies beneath it.
#[derive(Default)]
pub(super) struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// A socket that `write` names.
    pub socket: Option<PathBuf>,
}

/// A sandbox, with its protected paths resolved.
struct Limits<'a> {
    sandbox: &'a Sandbox,
    /// Each with what it is, for an error.
    protected: Vec<(RealPath, &'static str)>,
    writable: Vec<PathBuf>,
}

impl Sandbox {
    /// The listed paths that will be refused, or granted only in part.
    pub fn review(&self) -> Vec<Reason> {
        let limits = Limits::of(self);
        let reads = self.read.iter().filter_map(|listed| match limits.readable(listed) {
            Ok(real) => {
                let (inner, what) =
                    limits.protected.iter().find(|it| it.0.path.starts_with(&real))?;
                let cause = format!(
                    "sandbox.read has {}, which holds {what}, {}. That stays closed, so the \
                     folders above it cannot be listed, nor their new entries read",
                    listed.display(),
                    inner.path.display()
                );
                Some(Reason::new(cause, "list only the paths in it that the server needs"))
            }
            Err(refusal) => Some(refusal),
        });
        let listed = [("read", &self.read), ("write", &self.write)];
        let listed = listed.into_iter().flat_map(|(key, all)| all.iter().map(move |it| (key, it)));
        // Whoever checks may lack the service's rights, so only absence is certain.
        let absent = listed.filter(|(_, path)| matches!(path.try_exists(), Ok(false)));
        reads
            .chain(self.write.iter().filter_map(|it| limits.writable(it).err()))
            .chain(absent.filter_map(|(key, path)| must_exist(key, path).err()))
            .collect()
    }
}

impl Grants {
    /// `needed` is what the server is taken to need, such as its program. Unlike a listed path, one
    /// that cannot be granted is left out.
    pub(super) fn of(sandbox: &Sandbox, home: &Path, needed: &[PathBuf]) -> Result<Self, Reason> {
        let limits = Limits::of(sandbox);
        let protected: Vec<_> = limits.protected.iter().map(|(it, _)| it.path.clone()).collect();
        let mut grants = Self::default();

        let system = SYSTEM.iter().map(|path| RealPath::of(path.as_ref()).path);
        let system: Vec<_> = system.filter(|path| path.exists()).collect();
        let secrets = SYSTEM_SECRETS.iter().map(|path| RealPath::of(path.as_ref()).path);
        // A folder that cannot be listed may still have files that open by name.
        let is_open = |path: &PathBuf| {
            [Access::READ_OK, Access::EXEC_OK].iter().any(|it| access(path, *it).is_ok())
        };
        let secrets = secrets.filter(is_open);
        // Old copies and other secrets tend to lie beside the configuration.
        let config_folder = sandbox.protected.config_file.parent().map(|it| RealPath::of(it).path);
        let config_folder = config_folder.filter(|it| !system.iter().any(|s| s.starts_with(it)));
        let closed: Vec<_> = secrets.chain(config_folder).chain(protected.clone()).collect();
        for path in system {
            grants.read_without(path, &closed);
        }
        for path in needed.iter().filter_map(|path| limits.readable(path).ok()) {
            grants.read_without(path, &protected);
        }
        for listed in &sandbox.read {
            let real = limits.readable(listed)?;
            must_exist("read", listed)?;
            grants.read_without(real, &protected);
        }
        for listed in &sandbox.write {
            grants.write.push(limits.writable(listed)?);
            if must_exist("write", listed)?.file_type().is_socket() {
                grants.socket = Some(listed.clone());
            } else if access(listed, Access::WRITE_OK) == Err(Errno::ROFS) {
                let cause =
                    format!("sandbox.write has {}, which is read-only here", listed.display());
                return Err(Reason::new(
                    cause,
                    "run `turngate service install` with --allow-path for it",
                ));
            }
        }
        grants.write.extend(DEVICES.iter().map(PathBuf::from).chain([home.to_owned()]));
        Ok(grants)
    }

    fn read_without(&mut self, path: PathBuf, closed: &[PathBuf]) {
        if closed.iter().any(|it| path.starts_with(it)) {
            return;
        }
        if !closed.iter().any(|it| it.starts_with(&path)) {
            return self.read.push(path);
        }
        let closed_files = closed.iter().filter(|it| it.parent() == Some(&path) && it.is_file());
        let closed_names: Vec<_> = closed_files.filter_map(|it| it.file_name()?.to_str()).collect();
        for entry in path.read_dir().into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            // As in `secrets.env.bak` and `.config.yaml.swp`.
            let is_copy = kind.is_file()
                && closed_names.iter().any(|it| entry.file_name().to_string_lossy().contains(it));
            // A link needs no grant: what counts is where it leads.
            if !kind.is_symlink() && !is_copy {
                self.read_without(entry.path(), closed);
            }
        }
    }
}

impl<'a> Limits<'a> {
    fn of(sandbox: &'a Sandbox) -> Self {
        let all = &sandbox.protected;
        let own = [(&all.data_dir, "the data folder"), (&all.config_file, "the configuration")];
        let protected = own.into_iter().chain(all.secrets.iter().map(|it| (it, "the secrets")));
        // The servers' homes are in the data folder.
        let writable =
            all.writable.iter().chain([&all.data_dir]).map(|path| RealPath::of(path).path);
        Self {
            sandbox,
            protected: protected.map(|(path, what)| (RealPath::of(path), what)).collect(),
            writable: writable.collect(),
        }
    }

    fn readable(&self, listed: &Path) -> Result<PathBuf, Reason> {
        self.outside_protected("read", listed)
    }

    /// Part of a folder cannot be granted for writing: nothing could be made in it.
    fn writable(&self, listed: &Path) -> Result<PathBuf, Reason> {
        let real = self.outside_protected("write", listed)?;
        for (protected, what) in &self.protected {
            let mut places = [&protected.path].into_iter().chain(&protected.links);
            if let Some(inner) = places.find(|place| place.starts_with(&real)) {
                let (listed, inner) = (listed.display(), inner.display());
                return Err(Reason::new(
                    format!("sandbox.write has {listed}, which holds {what}, {inner}"),
                    format!("give {} a folder of its own to write in", self.sandbox.server),
                ));
            }
        }
        Ok(real)
    }

    fn outside_protected(&self, key: &str, listed: &Path) -> Result<PathBuf, Reason> {
        let real = RealPath::of(listed);
        let listed = listed.display();
        if let Some((outer, what)) =
            self.protected.iter().find(|it| real.path.starts_with(&it.0.path))
        {
            return Err(Reason::new(
                format!(
                    "sandbox.{key} has {listed}, which is part of {what}, {}",
                    outer.path.display()
                ),
                "no sandbox reaches that: list another path, and pass a secret in the server's env",
            ));
        }
        if let Some(link) = real.link_within(&self.writable) {
            return Err(Reason::new(
                format!(
                    "sandbox.{key} has {listed}, which leads through {}, a link that a sandboxed \
                     server can change",
                    link.display()
                ),
                format!("if you mean {}, list that", real.path.display()),
            ));
        }
        Ok(real.path)
    }
}

fn must_exist(key: &str, listed: &Path) -> Result<std::fs::Metadata, Reason> {
    listed.metadata().map_err(|error| {
        Reason::new(
            format!("sandbox.{key} has {}, which cannot be opened: {error}", listed.display()),
            "create it or correct it; the system's service may also need \
             `turngate service install --allow-path` for it",
        )
    })
}
