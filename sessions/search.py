"""The full-text index. All that it holds can be made again from transcripts and note files."""

import asyncio
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import orjson

from sessions import words
from sessions.database import Database

BATCH = 500
"""The rows of one job. Other work gets the database's thread between two."""
SPARE_HITS = 5
"""So many rows are fetched for each hit that is wanted, since some repeat others."""

Speaker = Literal["note", "person", "agent"]


@dataclass(frozen=True, slots=True)
class Passage:
    speaker: Speaker
    text: str
    at: float | None
    origin: str
    """A note's id, or the turn in which it was said."""


class Progress(NamedTuple):
    """How much of a source is indexed."""

    stamp: str = ""
    """What its file looked like, once all of it is."""
    position: int = 0
    checksum: int = 0
    """Of the bytes before `position`."""


class Source(NamedTuple):
    seq: int
    progress: Progress


@dataclass(frozen=True)
class SearchIndex:
    """A source is a named file in a scope, and a search never leaves its scope."""

    database: Database

    async def sources(self, scope: str, names: Sequence[str] | None = None) -> dict[str, Source]:
        """Those of these names, or all."""
        select = "SELECT name, seq, stamp, position, checksum FROM sources WHERE scope = ?"
        if names is None:
            rows = await self.database.execute(select, scope)
        else:
            named = f"{select} AND name IN (SELECT value FROM json_each(?))"
            rows = await self.database.execute(named, scope, orjson.dumps(names).decode())
        return {row[0]: Source(row[1], Progress(*row[2:])) for row in rows}

    async def stamps(self, scope: str) -> dict[str, str]:
        return dict(
            await self.database.execute("SELECT name, stamp FROM sources WHERE scope = ?", scope)
        )

    async def add_source(self, scope: str, name: str) -> Source:
        ((seq,),) = await self.database.execute(
            "INSERT INTO sources (scope, name) VALUES (?, ?) RETURNING seq", scope, name
        )
        return Source(seq, Progress())

    async def extend(self, source: Source, passages: Sequence[Passage], to: Progress) -> Source:
        """Add up to a `BATCH`, unless the source is no longer as it was seen."""
        rows = await asyncio.to_thread(_rows, passages)

        def extend(db: sqlite3.Connection) -> None:
            moved = db.execute(
                "UPDATE sources SET stamp = ?, position = ?, checksum = ?"
                " WHERE seq = ? AND position = ?",
                (*to, source.seq, source.progress.position),
            )
            for row in rows if moved.rowcount else ():
                _add(db, source, *row)

        await self.database.run(extend)
        return Source(source.seq, to)

    async def empty(self, source: Source) -> Source:
        def drop_some(db: sqlite3.Connection) -> int:
            # No file has this checksum, so a source that is left half empty is emptied again.
            db.execute("UPDATE sources SET stamp = '', checksum = -1 WHERE seq = ?", (source.seq,))
            dropped = db.execute(
                "DELETE FROM passages WHERE seq IN"
                " (SELECT seq FROM passages WHERE source = ? LIMIT ?)",
                (source.seq, BATCH),
            ).rowcount
            if dropped < BATCH:
                db.execute(
                    "UPDATE sources SET position = 0, checksum = 0 WHERE seq = ?", (source.seq,)
                )
            return dropped

        while await self.database.run(drop_some) == BATCH:
            pass
        return Source(source.seq, Progress())

    async def remove(self, source: Source) -> None:
        await self.empty(source)
        await self.database.execute("DELETE FROM sources WHERE seq = ?", source.seq)

    async def remove_scope(self, scope: str) -> None:
        for source in (await self.sources(scope)).values():
            if source.progress != Progress():
                await self.empty(source)
        await self.database.execute("DELETE FROM sources WHERE scope = ?", scope)

    async def find(
        self, scope: str, query: str, most: int, *, but: str = "", every_word: bool = False
    ) -> list[Passage]:
        """The best matches, and of equals the newest. Those whose origin is `but` are left out."""
        match = (" AND " if every_word else " OR ").join(f'"{t}"' for t in words.terms(query))
        if not match:
            return []
        # The order of the joins is fixed, or the work could grow with the scope's size.
        rows = await self.database.read(
            "SELECT speaker, text, at, origin FROM passage_words"
            " CROSS JOIN passages ON passages.seq = passage_words.rowid"
            " CROSS JOIN sources ON sources.seq = source"
            " WHERE passage_words MATCH ? AND scope = ? AND origin IS NOT ?"
            " ORDER BY bm25(passage_words), at DESC, passages.seq DESC LIMIT ?",
            *(match, scope, but or None, most * SPARE_HITS),
        )
        hits: dict[str, Passage] = {}
        for hit in (Passage(*row) for row in rows):
            hits.setdefault(hit.origin if hit.speaker == "note" else hit.text, hit)
        return list(hits.values())[:most]

    async def find_said(self, query: str, most: int) -> list[tuple[str, str, Passage]]:
        """For an owner: in any conversation, with every word. Each with its key and transcript."""
        match = " AND ".join(f'"{term}"' for term in words.terms(query))
        if not match:
            return []
        rows = await self.database.read(
            "SELECT session, name, speaker, text, at, origin FROM passage_words"
            " CROSS JOIN passages ON passages.seq = passage_words.rowid"
            " CROSS JOIN sources ON sources.seq = source"
            " WHERE passage_words MATCH ? AND session IS NOT NULL"
            " ORDER BY bm25(passage_words), at DESC LIMIT ?",
            *(match, most),
        )
        return [(row[0], row[1], Passage(*row[2:])) for row in rows]

    async def purge(self) -> None:
        """Make the words of all deleted rows leave the disk. It takes a while."""
        # The index keeps them until its parts are merged.
        await self.database.execute("INSERT INTO passage_words (passage_words) VALUES ('optimize')")
        await self.database.scrub()


def _rows(passages: Sequence[Passage]) -> list[tuple[Passage, str, str]]:
    return [(p, text, words.indexed(text)) for p in passages for text in words.excerpts(p.text)]


def _add(db: sqlite3.Connection, source: Source, passage: Passage, text: str, spelled: str) -> None:
    row = source.seq, passage.speaker, passage.at, passage.origin, text
    added = db.execute(
        "INSERT INTO passages (source, speaker, at, origin, text, spelled)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        (*row, None if spelled == text else spelled),
    )
    # A trigger would make the index write itself out after each row.
    db.execute("INSERT INTO passage_words (rowid, words) VALUES (?, ?)", (added.lastrowid, spelled))
