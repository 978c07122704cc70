"""The tables of the web chat."""

VERSION_1 = """
CREATE TABLE web_messages (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    id      TEXT NOT NULL UNIQUE,
    chat    TEXT NOT NULL,
    at      REAL NOT NULL,
    kind    TEXT NOT NULL,                -- question, answer or aside
    text    TEXT NOT NULL,
    buttons BLOB NOT NULL,
    files   BLOB NOT NULL
);
CREATE INDEX web_messages_by_chat ON web_messages (chat, seq);
CREATE TABLE web_files (
    id      TEXT PRIMARY KEY,
    chat    TEXT NOT NULL,
    at      REAL NOT NULL,
    name    TEXT NOT NULL,
    content BLOB NOT NULL
);
"""

DRAFTS = "web_drafts (chat TEXT PRIMARY KEY, text TEXT NOT NULL)"
"""Each chat's unfinished answer. It need not outlast a crash, and is no part of the format."""
