-- The bytes of the files that events name.
CREATE TABLE file_parts (
    file   INTEGER NOT NULL,
    number INTEGER NOT NULL,
    bytes  BLOB NOT NULL,
    PRIMARY KEY (file, number)
) STRICT;

-- Which event names which file.
CREATE TABLE file_uses (
    seq  INTEGER NOT NULL,
    file INTEGER NOT NULL,
    PRIMARY KEY (seq, file)
) STRICT, WITHOUT ROWID;
CREATE INDEX file_uses_by_file ON file_uses (file);

-- The files that no event names yet, or any more.
CREATE TABLE unnamed_files (
    file      INTEGER PRIMARY KEY,
    session   TEXT NOT NULL,
    discarded INTEGER NOT NULL -- 1 once no event will name it, and it is to be erased
) STRICT;

-- A session's state as of the event `seq`, which saves replaying the events up to there.
CREATE TABLE snapshots (
    session TEXT PRIMARY KEY,
    seq     INTEGER NOT NULL,
    state   TEXT NOT NULL -- JSON
) STRICT;

-- Each `turngate forget` that has begun and not finished. It erases the events up to `until`.
CREATE TABLE forgets (
    session TEXT PRIMARY KEY,
    until   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Has one row for as long as the events after `seq` may hold files inline, as in format 1. While
-- the event `seq` is being overwritten, `event` stands in for it.
CREATE TABLE upgrade (
    seq   INTEGER NOT NULL,
    event TEXT,
    salt  BLOB NOT NULL -- for the files' ids, which nobody may be able to work out
) STRICT;
INSERT INTO upgrade SELECT 0, NULL, randomblob(16) WHERE EXISTS (SELECT 1 FROM events);
