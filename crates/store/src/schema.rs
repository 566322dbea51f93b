//! The tables, as the list of migrations that builds them.

use rusqlite::Connection;

/// Migration N takes format N to N + 1. A released one never changes. What is too long
/// for one transaction is in [`crate::upgrade`].
const MIGRATIONS: [&str; VERSION as usize] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
];
pub(crate) const VERSION: u32 = 5;

pub(crate) fn version(db: &Connection) -> rusqlite::Result<u32> {
    db.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// The smallest write there is, which changes nothing.
pub(crate) fn touch(db: &Connection) -> rusqlite::Result<()> {
    db.pragma_update(None, "user_version", VERSION)
}

/// Sets the connection up, and brings a database in format `from` to today's.
pub(crate) fn prepare(db: &mut Connection, from: u32) -> rusqlite::Result<()> {
    // The default is fewer than erasing and a plain turn use between them.
    db.set_prepared_statement_cache_capacity(96);
    db.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = NORMAL;
         PRAGMA secure_delete = ON;
         PRAGMA wal_autocheckpoint = 2000;
         PRAGMA journal_size_limit = 8388608;",
    )?;
    for (version, migration) in (1..=VERSION).zip(MIGRATIONS).filter(|(to, _)| *to > from) {
        let transaction = db.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
}
