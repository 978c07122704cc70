"""The tables behind search. Each database has a full-text index of its own kind."""

VERSION_1 = """
CREATE TABLE sources (                    -- what can be searched: transcripts and note files
    seq      INTEGER PRIMARY KEY AUTOINCREMENT,
    scope    TEXT NOT NULL,               -- whose it is
    name     TEXT NOT NULL,
    session  TEXT,                        -- a transcript's key
    stamp    TEXT NOT NULL DEFAULT '',    -- this and the rest say how much is indexed
    position INTEGER NOT NULL DEFAULT 0,
    checksum INTEGER NOT NULL DEFAULT 0,
    UNIQUE (scope, name)
);
CREATE INDEX sources_by_session ON sources (session);
CREATE TABLE passages (
    seq     INTEGER PRIMARY KEY,
    source  INTEGER NOT NULL,
    speaker TEXT NOT NULL,                -- note, person or agent
    at      REAL,
    origin  TEXT NOT NULL,
    text    TEXT NOT NULL,
    spelled TEXT                          -- as it is indexed, where that differs
);
CREATE INDEX passages_by_source ON passages (source);
"""

SQLITE_1 = """
ALTER TABLE passages ADD COLUMN words TEXT AS (coalesce(spelled, text));
CREATE VIRTUAL TABLE passage_words USING fts5 (
    words, content = passages, content_rowid = seq,
    tokenize = "porter unicode61 remove_diacritics 2 categories 'L* M* N*'"
);
CREATE TRIGGER passage_dropped AFTER DELETE ON passages BEGIN
    INSERT INTO passage_words (passage_words, rowid, words)
        VALUES ('delete', old.seq, old.words);
END;
"""

POSTGRES_1 = """
-- The built-in one for English leaves out words such as "who" and "off".
CREATE TEXT SEARCH DICTIONARY stems (TEMPLATE = snowball, LANGUAGE = english);
CREATE TEXT SEARCH CONFIGURATION stemmed (COPY = simple);
ALTER TEXT SEARCH CONFIGURATION stemmed ALTER MAPPING FOR asciiword, word WITH stems;
-- With its punctuation, an address or a path would be one word.
ALTER TABLE passages ADD COLUMN words tsvector GENERATED ALWAYS AS (
    to_tsvector('stemmed', regexp_replace(coalesce(spelled, text), '[!-/:-@[-`{-~]', ' ', 'g'))
) STORED;
CREATE INDEX passage_words ON passages USING gin (words);
"""
