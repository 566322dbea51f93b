-- The journal itself. The other tables, but for `paired`, are indexes kept in the same transaction.
CREATE TABLE events (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL,
    turn    INTEGER,
    at      INTEGER NOT NULL, -- milliseconds since 1970, UTC
    event   TEXT NOT NULL     -- JSON
) STRICT;
CREATE INDEX events_by_session ON events (session, seq);

CREATE TABLE sessions (
    session   TEXT PRIMARY KEY,
    load_from INTEGER NOT NULL, -- the oldest seq that the session still needs
    resting   INTEGER NOT NULL, -- 1 if its last event is "rested"
    active    INTEGER NOT NULL  -- when it last began or finished work
) STRICT, WITHOUT ROWID;
CREATE INDEX sessions_with_work ON sessions (session) WHERE NOT resting;
CREATE INDEX sessions_by_activity ON sessions (active);

-- Every accepted message, so that one that is served twice is handled once.
CREATE TABLE messages (
    platform TEXT NOT NULL,
    chat     TEXT NOT NULL,
    id       TEXT NOT NULL,
    at       INTEGER NOT NULL,
    PRIMARY KEY (platform, chat, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX messages_by_age ON messages (at);

-- The newest accepted message of each chat, to catch up from.
CREATE TABLE chats (
    platform TEXT NOT NULL,
    chat     TEXT NOT NULL,
    guild    TEXT,
    message  TEXT NOT NULL,
    sent_at  INTEGER NOT NULL,
    PRIMARY KEY (platform, chat)
) STRICT, WITHOUT ROWID;
CREATE INDEX chats_by_activity ON chats (platform, sent_at);

-- The sums of the "charged" events.
CREATE TABLE spend (
    day   INTEGER NOT NULL, -- days since 1970, UTC
    payer TEXT NOT NULL,
    cost  INTEGER NOT NULL, -- billionths
    PRIMARY KEY (day, payer)
) STRICT, WITHOUT ROWID;

-- The people whom the operator has let in by a code. It is no index: only this table has them.
CREATE TABLE paired (
    platform TEXT NOT NULL,
    user     TEXT NOT NULL,
    name     TEXT NOT NULL,
    PRIMARY KEY (platform, user)
) STRICT, WITHOUT ROWID;
