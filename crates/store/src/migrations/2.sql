-- The files that events name. `last_named` is the seq of the newest such event, or null until one is
-- stored.
CREATE TABLE files (
    id         INTEGER PRIMARY KEY,
    session    TEXT NOT NULL,
    last_named INTEGER
) STRICT;
CREATE INDEX files_by_session ON files (session, last_named);

CREATE TABLE file_parts (
    file   INTEGER NOT NULL,
    number INTEGER NOT NULL,
    bytes  BLOB NOT NULL,
    PRIMARY KEY (file, number)
) STRICT;

-- A session's state as of the event `seq`, which saves replaying the events up to there.
CREATE TABLE snapshots (
    session TEXT PRIMARY KEY,
    seq     INTEGER NOT NULL,
    state   TEXT NOT NULL -- JSON
) STRICT;
