"""The tables behind the list of sessions."""

VERSION_1 = """
CREATE TABLE listed_sessions (
    key    TEXT PRIMARY KEY,
    active REAL NOT NULL,                 -- when its newest turn began
    failed INTEGER NOT NULL DEFAULT 0     -- the turn that ended last did
) WITHOUT ROWID;
CREATE INDEX listed_sessions_by_activity ON listed_sessions (active, key);
"""
