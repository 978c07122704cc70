"""SQLite on a thread of its own. Jobs that wait together share one commit, and so one fsync."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from config.errors import SetupError
from sessions.outage import Outage
from sessions.schema import MIGRATIONS

T = TypeVar("T")
Job = Callable[[sqlite3.Connection], T]

BUSY_SECONDS = 10
"""How long to wait for another process, such as `tidegate pair`, to finish a write."""


class Database:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path
        self.outage = Outage(path.parent)
        self._reader = ThreadPoolExecutor(1, "search")
        self._thread = ThreadPoolExecutor(1, "database")
        self._waiting: list[tuple[Job[Any], asyncio.Future[Any]]] = []
        self._draining: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, path: Path) -> "Database":
        try:
            return cls(await asyncio.to_thread(_connect, path), path)
        except sqlite3.OperationalError as error:
            raise SetupError(
                f"{path} cannot be used: {error}. Check its permissions and the free disk space."
            ) from error
        except sqlite3.DatabaseError as error:
            raise SetupError(
                f"{path} is damaged ({error}) and was left as it is. Restore it from a backup, or "
                "move it away to start without its pairings and unsent replies. Conversations "
                "and memory files are stored apart from it."
            ) from error

    def run(self, job: Job[T]) -> asyncio.Future[T]:
        """Run `job` in a transaction, after all earlier jobs, even if the caller is cancelled.

        The result arrives once it is on disk. A job may be rolled back and run again.
        """
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._draining is None:
            self._draining = asyncio.create_task(self._drain())
        return future

    async def execute(self, sql: str, *values: object) -> list[Any]:
        return await self.run(lambda db: db.execute(sql, values).fetchall())

    async def read(self, sql: str, *values: object) -> list[Any]:
        """A query that may take long. It sees what is committed, and holds up no job."""

        def read() -> list[Any]:
            with closing(sqlite3.connect(self._path, BUSY_SECONDS)) as db:
                return db.execute(sql, values).fetchall()

        return await asyncio.get_running_loop().run_in_executor(self._reader, read)

    async def scrub(self) -> None:
        """Leave nothing of deleted rows in the files. Every job waits meanwhile."""

        def between_queries() -> None:
            self._thread.submit(scrub, self._connection).result()

        await asyncio.get_running_loop().run_in_executor(self._reader, between_queries)

    async def aclose(self) -> None:
        if self._draining:
            await self._draining
        await asyncio.to_thread(self._reader.shutdown)
        await asyncio.get_running_loop().run_in_executor(self._thread, self._connection.close)
        self._thread.shutdown()

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            outcomes = await self._outcomes([job for job, _ in batch])
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
        self._draining = None

    async def _outcomes(self, jobs: Sequence[Job[Any]]) -> list[object]:
        """Each job's result, or the exception that it raised."""
        loop = asyncio.get_running_loop()
        try:
            return await self.outage.outlast(
                lambda: loop.run_in_executor(self._thread, self._commit, jobs)
            )
        except Exception as error:
            if len(jobs) == 1:
                return [error]
        # One at a time, so that a bad job fails alone.
        return [(await self._outcomes([job]))[0] for job in jobs]

    def _commit(self, jobs: Sequence[Job[Any]]) -> list[object]:
        with self._connection as db:
            db.execute("BEGIN IMMEDIATE")
            return [job(db) for job in jobs]


def scrub(db: sqlite3.Connection) -> None:
    # Even `secure_delete` leaves the copies that a row left behind when it moved between pages.
    db.execute("VACUUM")
    busy, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if busy:
        raise sqlite3.OperationalError("another program is reading the database")


def _connect(path: Path) -> sqlite3.Connection:
    with closing(sqlite3.connect(path, BUSY_SECONDS, isolation_level=None)) as db:
        migrate(db, path)
    db = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA secure_delete = ON")
    return db


def migrate(db: sqlite3.Connection, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise SetupError(f"{path} was written by a newer Tidegate. Upgrade to open it.")
    db.execute("PRAGMA journal_mode = WAL")
    for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
        db.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {number}; COMMIT")
