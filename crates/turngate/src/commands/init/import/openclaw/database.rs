//! OpenClaw's database, which has its jobs, its stored keys and the people who have paired.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::Connection;
use tempfile::TempDir;

/// Even reading a database in place can write to it, so this is a copy. None if there is no database.
pub(super) struct Database(Option<(Connection, TempDir)>);

impl Database {
    pub(super) fn copy_of(path: &Path) -> Result<Self> {
        let copy = || -> Result<_> {
            let folder =
                tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
            fs::copy(path, folder.path().join("db"))?;
            let log = path.with_extension("sqlite-wal");
            if log.exists() {
                fs::copy(log, folder.path().join("db-wal"))?;
            }
            Ok((Connection::open(folder.path().join("db"))?, folder))
        };
        let copied = path.exists().then(copy).transpose();
        copied.map(Self).with_context(|| format!("cannot read {}", path.display()))
    }

    pub(super) fn exists(&self) -> bool {
        self.0.is_some()
    }

    /// The texts that `sql` selects. The error is for the list of what was left behind, since another
    /// release may have other tables.
    pub(super) fn texts(
        &self,
        what: &str,
        sql: &str,
        values: &[&str],
    ) -> Result<Vec<String>, String> {
        let Some((db, _)) = &self.0 else { return Ok(Vec::new()) };
        let read = || -> rusqlite::Result<_> {
            db.prepare(sql)?
                .query_map(rusqlite::params_from_iter(values), |row| row.get(0))?
                .collect()
        };
        read().map_err(|error| format!("{what} in its database could not be read: {error}"))
    }
}
