"""The tables behind turns, access, spending and orchestration.

A column `node` says which node of a cluster has the row in hand. It is NULL for none, and on a
single machine.
"""

VERSION_1 = """
CREATE TABLE inbox (
    seq      INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE,
    message  BLOB,                        -- NULL once settled; the id stays, to spot repeats
    received REAL NOT NULL,
    starts   INTEGER NOT NULL DEFAULT 1,  -- processes that took it up since a clean stop
    alone    INTEGER NOT NULL DEFAULT 0,
    restored INTEGER NOT NULL DEFAULT 0,
    passed_over INTEGER NOT NULL DEFAULT 0,
    channel  TEXT,                        -- this and the rest are NULL once it is settled
    chat     TEXT,
    lead     TEXT,                        -- its own id, or the turn that it is an assignment of
    node     INTEGER
);
CREATE INDEX inbox_passed_over ON inbox (seq) WHERE passed_over = 1;
CREATE INDEX inbox_open ON inbox (seq) WHERE message IS NOT NULL;

CREATE TABLE outbox (
    seq       INTEGER PRIMARY KEY,
    turn      TEXT NOT NULL,
    piece     TEXT NOT NULL,
    channel   TEXT NOT NULL,
    chat      TEXT NOT NULL,
    thread    TEXT NOT NULL,
    created   REAL NOT NULL,
    state     TEXT NOT NULL DEFAULT 'pending',  -- pending, sending, sent or failed
    uncertain INTEGER NOT NULL DEFAULT 0,
    error     TEXT,
    aside     INTEGER NOT NULL,
    markup    TEXT,                             -- this and the rest are NULL once it is sent
    plain     TEXT,
    buttons   BLOB,
    node      INTEGER,
    UNIQUE (turn, piece)
);
CREATE INDEX outbox_unsent ON outbox (channel, chat, thread, seq)
    WHERE state IN ('pending', 'sending');
CREATE INDEX outbox_failed ON outbox (channel, chat, thread, seq) WHERE state = 'failed';
CREATE TABLE outbox_files (               -- apart, since SQLite rewrites a whole changed row
    seq     INTEGER PRIMARY KEY,          -- of its piece, while that is unsent
    name    TEXT NOT NULL,
    content BLOB NOT NULL
);

CREATE TABLE previews (
    channel    TEXT NOT NULL,
    chat       TEXT NOT NULL,
    thread     TEXT NOT NULL,
    turn       TEXT NOT NULL,
    message_id TEXT NOT NULL,
    node       INTEGER,
    PRIMARY KEY (channel, chat, thread)
);

CREATE TABLE overheard (
    seq         INTEGER PRIMARY KEY,
    id          TEXT NOT NULL UNIQUE,
    channel     TEXT NOT NULL,
    chat        TEXT NOT NULL,
    thread      TEXT NOT NULL,
    sender_name TEXT NOT NULL,
    text        TEXT NOT NULL,
    received    REAL NOT NULL,
    shown_in    TEXT                      -- the message along with which the model saw it
);
CREATE INDEX overheard_by_chat ON overheard (channel, chat, thread, seq);

CREATE TABLE channel_state (
    channel TEXT NOT NULL,
    topic   TEXT NOT NULL,
    key     TEXT NOT NULL,
    value   TEXT NOT NULL,
    PRIMARY KEY (channel, topic, key)
);

CREATE TABLE paired (
    seq    INTEGER PRIMARY KEY,
    sender TEXT NOT NULL UNIQUE,
    name   TEXT NOT NULL,
    role   TEXT NOT NULL
);
CREATE TABLE pairing_requests (
    sender  TEXT PRIMARY KEY,
    name    TEXT NOT NULL,
    code    TEXT NOT NULL UNIQUE,
    created REAL NOT NULL,
    told_in TEXT NOT NULL,                -- the message that was last answered with the code
    told_at REAL NOT NULL
);
CREATE TABLE owner_code (code TEXT NOT NULL);

CREATE TABLE cooldowns (
    subject  TEXT PRIMARY KEY,
    until    REAL NOT NULL,
    failures INTEGER NOT NULL,
    reason   TEXT NOT NULL
);

CREATE TABLE logins (
    subject TEXT PRIMARY KEY,             -- the profile, and whom it signs in to
    access  TEXT NOT NULL,
    refresh TEXT NOT NULL,
    expires REAL
);

-- Money is in billionths of a US dollar, and a day is a date in the owner's time zone.
CREATE TABLE reservations (
    id     TEXT PRIMARY KEY,
    day    TEXT NOT NULL,
    person TEXT NOT NULL,
    model  TEXT NOT NULL,
    amount INTEGER NOT NULL,
    node   INTEGER
);
CREATE TABLE spend (
    person    TEXT NOT NULL,
    day       TEXT NOT NULL,
    model     TEXT NOT NULL,
    calls     INTEGER NOT NULL,
    input     INTEGER NOT NULL,
    output    INTEGER NOT NULL,
    cached    INTEGER NOT NULL,
    cost      INTEGER NOT NULL,
    unpriced  INTEGER NOT NULL,           -- calls that `cost` leaves out
    estimated INTEGER NOT NULL,           -- calls whose usage was never reported
    PRIMARY KEY (person, day, model)
) WITHOUT ROWID;
CREATE TABLE spend_by_day (               -- so that a cap's check does not grow with people
    day  TEXT PRIMARY KEY,
    cost INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE approvals (
    id         TEXT PRIMARY KEY,
    origin     BLOB NOT NULL,             -- the message that its answer will start a turn with
    session    TEXT NOT NULL,
    person     TEXT NOT NULL,
    tool       TEXT NOT NULL,
    arguments  TEXT NOT NULL,
    reason     TEXT NOT NULL,
    scope      TEXT,
    expires    REAL NOT NULL,
    after_outside INTEGER NOT NULL,
    verdict    TEXT,                      -- once, always, deny or lapsed
    decided_in TEXT,
    used       INTEGER NOT NULL DEFAULT 0,
    assignment TEXT                       -- the id of the one that asked, if one did
);
CREATE TABLE standing_approvals (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    person TEXT NOT NULL,
    tool   TEXT NOT NULL,
    scope  TEXT NOT NULL
);

CREATE TABLE assignments (
    id         TEXT PRIMARY KEY,
    assignment BLOB NOT NULL,
    kind       TEXT NOT NULL,
    session    TEXT NOT NULL,
    root       TEXT NOT NULL,
    lead       TEXT NOT NULL,
    parent     TEXT NOT NULL,             -- the session that started it
    person     TEXT NOT NULL,
    started    REAL NOT NULL,
    awaited    INTEGER NOT NULL,
    turn       TEXT NOT NULL,             -- the newest that works on it
    status     TEXT NOT NULL DEFAULT 'running',
    result     TEXT NOT NULL DEFAULT '',
    acted      INTEGER NOT NULL DEFAULT 0,
    outside    INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX assignments_by_root ON assignments (root, started);

CREATE TABLE workflows (                  -- plans and reflections that are under way
    seq     INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    kind    TEXT NOT NULL,
    session TEXT NOT NULL,
    person  TEXT NOT NULL,
    state   TEXT NOT NULL,
    updated REAL NOT NULL
);
CREATE INDEX workflows_by_session ON workflows (session, person);

CREATE TABLE jobs (
    id      TEXT PRIMARY KEY,
    job     BLOB NOT NULL,                -- the rest repeats parts of it, for queries
    person  TEXT NOT NULL,
    channel TEXT NOT NULL,
    kind    TEXT NOT NULL,
    due     REAL,                         -- NULL while it is paused, or has nothing left to do
    ended   REAL                          -- when it last fell due, if it has nothing left to do
);
CREATE INDEX jobs_by_due ON jobs (due);
CREATE TABLE zones (
    person TEXT PRIMARY KEY,
    zone   TEXT NOT NULL,
    chosen INTEGER NOT NULL
);

CREATE TABLE agent_definitions (
    name       TEXT PRIMARY KEY,
    definition BLOB NOT NULL
);

CREATE TABLE skill_pins (
    agent  TEXT NOT NULL,
    name   TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (agent, name)
);

CREATE TABLE owner_chats (
    sender  TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    chat    TEXT NOT NULL
);

CREATE TABLE pending_notes (
    seq     INTEGER PRIMARY KEY,
    person  TEXT NOT NULL,
    text    TEXT NOT NULL,
    created REAL NOT NULL
);
CREATE INDEX pending_notes_by_person ON pending_notes (person, seq);

CREATE TABLE direct_chats (
    channel TEXT NOT NULL,
    chat    TEXT NOT NULL,
    person  TEXT NOT NULL,
    PRIMARY KEY (channel, chat)
) WITHOUT ROWID;
CREATE TABLE erasures (
    person       TEXT NOT NULL,
    code         TEXT NOT NULL,
    expires      REAL NOT NULL,
    confirmed_in TEXT
);

CREATE TABLE passes (                     -- the console's one-time links and signed-in browsers
    digest  TEXT PRIMARY KEY,
    kind    TEXT NOT NULL,
    expires REAL NOT NULL
);

CREATE TABLE traces (
    seq     INTEGER PRIMARY KEY,
    turn    TEXT NOT NULL,
    session TEXT NOT NULL,
    started REAL NOT NULL,
    failed  INTEGER NOT NULL,
    spans   BLOB NOT NULL
);
CREATE INDEX traces_by_session ON traces (session, started);
"""
