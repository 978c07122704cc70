"""A single machine's data, as the rows that PostgreSQL should hold. Every call here blocks."""

import io
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from sessions.index import IndexEntry, load_index
from sessions.postgres.shelf import READ_AHEAD
from sessions.transcript_file import TranscriptFile
from sessions.transcript_format import Header, as_lines


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    rows: Callable[[], Iterable[Sequence[Any]]]
    highest_number: int = 0
    """That was ever given to a row, where numbers must not come again."""


def tables_in(db: sqlite3.Connection) -> Iterator[Table]:
    """All but SQLite's own and the full-text index, which PostgreSQL makes for itself."""
    found = db.execute("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'").fetchall()
    internal = ("sqlite_", *(f"{name}_" for name, page in found if not page))
    highest = dict(db.execute("SELECT name, seq FROM sqlite_sequence"))
    for name, page in found:
        if page and not name.startswith(internal):
            # This leaves out generated columns.
            columns = [n for (n,) in db.execute("SELECT name FROM pragma_table_info(?)", (name,))]
            query = f"SELECT {', '.join(map(quoted, columns))} FROM {quoted(name)}"
            yield Table(name, columns, partial(db.execute, query), highest.get(name, 0))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Transcripts:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index = load_index(folder, save=False).sessions if folder.exists() else {}

    def tables(self) -> list[Table]:
        columns = "seq", "id", "session", "generation", "created", "size"
        return [
            Table("transcripts", columns, self._rows),
            Table("transcript_parts", ("transcript", "start", "content"), self._parts),
        ]

    def _rows(self) -> Iterator[Sequence[Any]]:
        for seq, header in enumerate(self._headers(), start=1):
            with self._open(header) as file:
                size = len(_missing_end(file)) + file.seek(0, os.SEEK_END)
            yield seq, header.id, header.key, header.generation, header.created, size

    def _parts(self) -> Iterator[Sequence[Any]]:
        for header in self._headers():
            with self._open(header) as file:
                end, start = _missing_end(file), file.seek(0)
                while content := file.read(READ_AHEAD):
                    yield header.id, start, content
                    start += len(content)
            if end:
                yield header.id, start, end

    def _headers(self) -> Iterator[Header]:
        for key, entry in self._index.items():
            yield from reversed(list(self._newest_first(key, entry)))

    def _newest_first(self, key: str, entry: IndexEntry) -> Iterator[Header]:
        yield Header(entry.id, key, generation := entry.generation, entry.created)
        for name in reversed(entry.earlier):
            if (file := TranscriptFile(self._folder, name)).path.exists():
                own = file.read_header() or entry
                # The table is sorted by generation, and an imported one may be out of turn.
                generation = min(generation, own.generation)
                yield Header(name, key, generation, own.created)

    def _open(self, header: Header) -> BinaryIO:
        """A current one that is gone or empty must still be there, or a closed one would reopen."""
        file = TranscriptFile(self._folder, header.id)
        has_content = file.path.exists() and file.path.stat().st_size
        return file.open() if has_content else io.BytesIO(as_lines(header))


def _missing_end(file: BinaryIO) -> bytes:
    """A torn last line would spoil the next entry too."""
    file.seek(-1, os.SEEK_END)
    return b"" if file.read(1) == b"\n" else b"\n"
