//! Each test confines a thread of its own, which also lets it hold Landlock to an older version.

use std::fs;
use std::io::ErrorKind;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use landlock::ABI;
use rustix::fs::{Mode, OFlags};
use tempfile::TempDir;

use super::grants::Grants;
use super::helper::confine;
use super::{Protected, Sandbox, home, needed};

const VERSIONS: [ABI; 6] = [ABI::V1, ABI::V2, ABI::V3, ABI::V5, ABI::V8, ABI::V9];

struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        for file in [
            "data/journal.db",
            "etc/config.yaml",
            "etc/config.yaml.bak",
            "etc/secrets.env",
            "etc/server.py",
            "docs/page",
            "notes/note",
        ] {
            fs::create_dir_all(site.at(file).parent().unwrap()).unwrap();
            fs::write(site.at(file), "text").unwrap();
        }
        site
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn sandbox(&self, read: &[&str], write: &[&str]) -> Sandbox {
        let all = |paths: &[&str]| paths.iter().map(|path| self.at(path)).collect();
        let protected = Protected {
            data_dir: self.at("data"),
            config_file: self.at("etc/config.yaml"),
            secrets: all(&["etc/secrets.env"]),
            writable: all(write),
        };
        Sandbox { read: all(read), write: all(write), protected, ..Sandbox::default() }
    }
}

fn within(sandbox: &Sandbox, abi: ABI, test: impl FnOnce() + Send) -> Result<(), String> {
    let confined = || {
        let grants = Grants::of(sandbox, &home::make(sandbox)?, &[])?;
        confine(&grants, sandbox.network, abi).map(|()| test())
    };
    std::thread::scope(|scope| scope.spawn(confined).join().unwrap()).map_err(|it| it.to_string())
}

#[track_caller]
fn denied<T>(outcome: std::io::Result<T>) {
    assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::PermissionDenied));
}

fn empty(path: &Path, mode: OFlags) -> std::io::Result<()> {
    Ok(rustix::fs::open(path, mode | OFlags::TRUNC, Mode::empty()).map(drop)?)
}

#[test]
fn every_version_keeps_files_sockets_and_the_network_closed() {
    let site = Site::new();
    let _control = UnixListener::bind(site.at("data/control.sock")).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for (abi, network) in VERSIONS.into_iter().flat_map(|abi| [(abi, false), (abi, true)]) {
        let sandbox = Sandbox { network, ..site.sandbox(&["docs"], &["notes"]) };
        let test = || {
            fs::read(site.at("docs/page")).unwrap();
            fs::write(site.at("notes/note"), "new").unwrap();
            UnixStream::pair().unwrap();
            denied(fs::read(site.at("data/journal.db")));
            denied(fs::write(site.at("docs/page"), "new"));
            denied(empty(&site.at("docs/page"), OFlags::RDONLY));
            denied(empty(&site.at("data/journal.db"), OFlags::WRONLY | OFlags::RDWR));
            denied(UnixStream::connect(site.at("data/control.sock")));
            assert_eq!(TcpStream::connect(listener.local_addr().unwrap()).is_ok(), network);
            assert_eq!(UdpSocket::bind("127.0.0.1:0").is_ok(), network);
        };
        within(&sandbox, abi, test).unwrap();
    }
}

#[test]
fn a_folder_that_is_read_is_granted_without_what_is_protected_in_it() {
    let site = Site::new();
    symlink(site.at("data"), site.at("shortcut")).unwrap();
    let sandbox = site.sandbox(&[""], &[]);
    assert!(sandbox.review()[0].cause.contains("holds the data folder"));
    let test = || {
        fs::read(site.at("docs/page")).unwrap();
        fs::read(site.at("etc/server.py")).unwrap();
        for file in ["etc/config.yaml", "etc/config.yaml.bak", "etc/secrets.env"] {
            denied(fs::read(site.at(file)));
        }
        denied(fs::read(site.at("shortcut/journal.db")));
    };
    within(&sandbox, ABI::V9, test).unwrap();
}

#[test]
fn a_path_that_cannot_be_granted_is_refused_with_its_cause() {
    let site = Site::new();
    symlink(site.at("data"), site.at("shortcut")).unwrap();
    symlink("../docs", site.at("notes/planted")).unwrap();
    symlink("../docs", site.at("data/planted")).unwrap();
    let _socket = UnixListener::bind(site.at("db.sock")).unwrap();
    let mut linked_config = site.sandbox(&[], &["notes"]);
    linked_config.protected.config_file = site.at("notes/planted/page");
    for (sandbox, words) in [
        (site.sandbox(&[], &["etc"]), "holds the configuration"),
        (site.sandbox(&[], &["docs/.."]), "holds the data folder"),
        (linked_config, "holds the configuration"),
        (site.sandbox(&["etc/secrets.env"], &[]), "is part of the secrets"),
        (site.sandbox(&["shortcut/journal.db"], &[]), "is part of the data folder"),
        (site.sandbox(&["notes/planted"], &["notes"]), "a link that a sandboxed server can change"),
        (site.sandbox(&["data/planted"], &[]), "a link that a sandboxed server can change"),
        (site.sandbox(&["absent"], &[]), "cannot be opened"),
        (site.sandbox(&[], &["db.sock"]), "Linux 7.1"),
    ] {
        let refusal = within(&sandbox, ABI::V8, || ()).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_launcher_is_granted_whole_unless_a_server_could_have_redirected_it() {
    let site = Site::new();
    for file in ["tools/uvx", "tools/uv", "tools/npm/bin/npx-cli.js"] {
        fs::create_dir_all(site.at(file).parent().unwrap()).unwrap();
        fs::write(site.at(file), "text").unwrap();
    }
    symlink("../tools/npm/bin/npx-cli.js", site.at("docs/npx")).unwrap();
    symlink("../tools/uvx", site.at("notes/uvx")).unwrap();
    let granted = |program| {
        let needed = needed::paths(&site.at(program), &[].into());
        let grants = Grants::of(&site.sandbox(&[], &["notes"]), &site.at("home"), &needed).unwrap();
        let own = grants.read.iter().filter_map(|path| path.strip_prefix(site.0.path()).ok());
        own.map(|path| path.display().to_string()).collect::<Vec<_>>()
    };
    assert_eq!(granted("tools/uvx"), ["tools/uvx", "tools/uv"]);
    assert_eq!(granted("docs/npx"), ["tools/npm/bin/npx-cli.js", "tools/npm"]);
    assert_eq!(granted("notes/uvx"), [""; 0]);
}
