"""The full-text index. All that it holds can be made again from transcripts and note files."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sessions import words
from sessions.database import AMONG, Connection, Database, listed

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
            rows = await self.database.execute(f"{select} AND name {AMONG}", scope, listed(names))
        return {row[0]: Source(row[1], Progress(*row[2:])) for row in rows}

    async def stamps(self, scope: str) -> dict[str, str]:
        return dict(
            await self.database.execute("SELECT name, stamp FROM sources WHERE scope = ?", scope)
        )

    async def add_source(self, scope: str, name: str) -> Source:
        """Another node may have just added it. Then `extend` sees that it has moved on."""
        ((seq,),) = await self.database.execute(
            "INSERT INTO sources (scope, name) VALUES (?, ?)"
            " ON CONFLICT (scope, name) DO UPDATE SET name = excluded.name RETURNING seq",
            *(scope, name),
        )
        return Source(seq, Progress())

    async def extend(self, source: Source, passages: Sequence[Passage], to: Progress) -> Source:
        """Add up to a `BATCH`, unless the source is no longer as it was seen."""
        rows = await asyncio.to_thread(_rows, passages)

        def extend(db: Connection) -> None:
            moved = db.execute(
                "UPDATE sources SET stamp = ?, position = ?, checksum = ?"
                " WHERE seq = ? AND position = ?",
                (*to, source.seq, source.progress.position),
            )
            for row in rows if moved.rowcount else ():
                self._add(db, source, *row)

        await self.database.run(extend)
        return Source(source.seq, to)

    async def empty(self, source: Source) -> Source:
        def drop_some(db: Connection) -> int:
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
        rows = await self._matches(
            "speaker, text, at, origin",
            query,
            every_word,
            "scope = ?2 AND (?3 = '' OR origin != ?3)",
            *(scope, but, most * SPARE_HITS),
        )
        hits: dict[str, Passage] = {}
        for hit in (Passage(*row) for row in rows):
            hits.setdefault(hit.origin if hit.speaker == "note" else hit.text, hit)
        return list(hits.values())[:most]

    async def find_said(self, query: str, most: int) -> list[tuple[str, str, Passage]]:
        """For an owner: in any conversation, with every word. Each with its key and transcript."""
        columns = "session, name, speaker, text, at, origin"
        rows = await self._matches(columns, query, True, "session IS NOT NULL", most)
        return [(row[0], row[1], Passage(*row[2:])) for row in rows]

    async def purge(self) -> None:
        """Make the words of all deleted rows leave the disk. It takes a while."""
        await self.database.scrub()

    async def _matches(
        self, columns: str, query: str, every_word: bool, where: str, *values: object
    ) -> list[Any]:
        """The last of the values is the most rows to return."""
        sql = self.database.full_text
        terms = [f"{sql.quote}{term}{sql.quote}" for term in words.terms(query)]
        if not terms:
            return []
        return await self.database.read(
            f"SELECT {columns} {sql.matches} AND {where}"
            f" ORDER BY {sql.best_first}, at DESC NULLS LAST, passages.seq DESC LIMIT ?",
            *((sql.every if every_word else sql.any).join(terms), *values),
        )

    def _add(self, db: Connection, source: Source, whole: Passage, text: str, spelled: str) -> None:
        row = source.seq, whole.speaker, whole.at, whole.origin, text
        ((seq,),) = db.execute(
            "INSERT INTO passages (source, speaker, at, origin, text, spelled)"
            " VALUES (?, ?, ?, ?, ?, ?) RETURNING seq",
            (*row, None if spelled == text else spelled),
        )
        if index := self.database.full_text.add:
            db.execute(index, (seq, spelled))


def _rows(passages: Sequence[Passage]) -> list[tuple[Passage, str, str]]:
    return [(p, text, words.indexed(text)) for p in passages for text in words.excerpts(p.text)]
