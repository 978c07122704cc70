"""Reads OpenClaw's folder. It writes nothing, and reads outside it only where `--also` allows."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gateway.cli.openclaw.json_reader import JsonNode, parse_json
from gateway.cli.openclaw.report import NotImportable, Report
from sessions.db.external_sqlite import ExternalDatabase, copy_of

STATE_FOLDERS = (".openclaw", ".clawdbot", ".moltbot")
MAX_FILE_BYTES = 20_000_000
STATE_DATABASE = "state/openclaw.sqlite"
AGENT_DATABASE = "agent/openclaw-agent.sqlite"
KNOWN_SCHEMAS = {"openclaw.sqlite": 18, "openclaw-agent.sqlite": 23}
"""The newest version of each database whose layout the import follows: OpenClaw 2026.9.6's."""


@dataclass
class Source:
    root: Path
    also: list[Path]
    """These further folders may be read. Like `root`, they are resolved paths."""
    report: Report
    copies: ExitStack
    used: set[Path] = field(default_factory=set)
    """The files and folders that the import has dealt with."""
    _tables_read: set[tuple[Path, str]] = field(default_factory=set)
    _databases: dict[Path, ExternalDatabase | None] = field(default_factory=dict)

    def name(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def locate(self, written: str) -> Path:
        """Returns where a path in the config leads, even if the folder was copied elsewhere."""
        path = self.root / os.path.expanduser(written.replace("\0", ""))  # noqa: PTH111
        if not path.is_relative_to(self.root):
            for index, part in enumerate(path.parts):
                if part in STATE_FOLDERS:
                    return self.root.joinpath(*path.parts[index + 1 :])
        return path

    def checked(self, path: Path) -> Path:
        try:
            real = Path(os.path.realpath(path))
        except ValueError:
            raise NotImportable("it is not a valid path") from None
        if not any(real.is_relative_to(root) for root in (self.root, *self.also)):
            raise NotImportable(f"it is outside the folder. To allow that, add `--also {real}`")
        return real

    def read(self, path: Path, most: int = MAX_FILE_BYTES) -> bytes:
        self.used.add(path)
        real = self.checked(path)
        self.used.add(real)
        try:
            if not real.is_file():
                raise NotImportable("it is missing, or not a plain file")
            if real.stat().st_size > most:
                raise NotImportable(f"it is over {most // 1_000_000} MB")
            return real.read_bytes()
        except OSError as error:
            raise NotImportable(f"it cannot be read ({error.strerror})") from None

    def optional(self, path: Path, most: int = MAX_FILE_BYTES) -> bytes | None:
        try:
            return self.read(path, most) if os.path.lexists(path) else None
        except NotImportable as reason:
            self.report.leave(self.name(path), reason)
            return None

    def json(self, path: Path, most: int = MAX_FILE_BYTES) -> JsonNode:
        return self.parsed(self.optional(path, most), self.name(path))

    def parsed(self, content: object, name: str) -> JsonNode:
        try:
            return JsonNode(None if content is None else parse_json(content), name, self.report)
        except NotImportable as reason:
            self.report.leave(name, reason)
            return JsonNode(None)

    def children(self, folder: Path, *, hidden: bool = False) -> list[Path]:
        """Returns a folder's entries in order."""
        try:
            names = os.listdir(self.checked(folder)) if os.path.lexists(folder) else []  # noqa: PTH208
        except (NotImportable, OSError) as error:
            self.report.leave(self.name(folder), getattr(error, "strerror", error))
            return []
        return [folder / name for name in sorted(names) if hidden or not name.startswith(".")]

    def rows(self, file: str | Path, table: str, **where: str) -> list[JsonNode]:
        """Returns the readable rows of an SQLite table, with the columns as keys."""
        return list(self.each_row(file, table, **where))

    def each_row(self, file: str | Path, table: str, **where: str) -> Iterator[JsonNode]:
        """Yields the same rows one by one, for a table that may not fit in memory."""
        path = self.root / file
        self._tables_read.add((path, table))
        try:
            if database := self._database(path):
                yield from map(JsonNode, database.rows(table, where))
        except (NotImportable, OSError, sqlite3.Error, UnicodeDecodeError) as error:
            self.report.leave(self.name(path), f"all or part of it cannot be read: {error}")

    def unread_tables(self) -> Iterator[tuple[Path, list[str]]]:
        """Yields each database that was opened, with its tables whose rows nothing asked for."""
        for path, database in self._databases.items():
            with suppress(sqlite3.Error):  # `rows` has reported the damage.
                tables = database.filled_tables() if database else ()
                yield path, [name for name in tables if (path, name) not in self._tables_read]

    def check_version(self, name: str, version: float | None, known: int) -> None:
        if version and version > known:
            self.report.change(
                name,
                f"its format is version {version:g}, and the import knows up to {known}. Data or "
                "restrictions may be missing, so check the result, and keep OpenClaw's folder",
            )

    def _database(self, path: Path) -> ExternalDatabase | None:
        if path not in self._databases:
            self._databases[path] = None
            self.used.update(Path(f"{path}{end}") for end in ("", "-wal", "-shm", "-journal"))
            if os.path.lexists(path):
                database = self.copies.enter_context(copy_of(path, self.checked))
                self._databases[path] = database
                self.check_version(self.name(path), database.version, KNOWN_SCHEMAS[path.name])
        return self._databases[path]
