"""Accepted messages. An entry stays open until its turn is over, and resumes after a restart."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import orjson
from pydantic import TypeAdapter

from sessions.database import Database
from sessions.envelope import Incoming

MOST_PASSED_OVER = 10_000
"""The id of a message that got no answer is forgotten after so many newer messages."""

_INCOMING = TypeAdapter(Incoming)


@dataclass(frozen=True, slots=True)
class Receipt:
    """What the inbox knows of a message."""

    message: Incoming
    received: float
    duplicate: bool = False
    resumed: bool = False
    """An earlier process accepted it."""
    crashes: int = 0
    """How often the process died while this entry was open."""
    crashed_alone: bool = False
    restored: bool = False
    """It is from the backup of a running gateway, which may have answered it afterwards."""


@dataclass(frozen=True)
class Inbox:
    database: Database

    async def add(self, messages: Sequence[Incoming], now: float) -> list[Receipt]:
        def add(db: sqlite3.Connection, message: Incoming) -> Receipt:
            cursor = db.execute(
                "INSERT OR IGNORE INTO inbox (id, message, received) VALUES (?, ?, ?)",
                (message.id, orjson.dumps(message), now),
            )
            return Receipt(message, now, duplicate=cursor.rowcount == 0)

        return await self.database.run(lambda db: [add(db, message) for message in messages])

    async def reopen(self) -> list[Receipt]:
        """The open entries in arrival order. Call it once, at start-up."""

        def reopen(db: sqlite3.Connection) -> list[Receipt]:
            rows = db.execute(
                "SELECT message, received, starts, alone, restored FROM inbox"
                " WHERE message IS NOT NULL ORDER BY seq"
            ).fetchall()
            db.execute("UPDATE inbox SET starts = starts + 1 WHERE message IS NOT NULL")
            return [
                Receipt(
                    _INCOMING.validate_json(raw),
                    received,
                    resumed=True,
                    crashes=starts,
                    crashed_alone=bool(alone),
                    restored=bool(restored),
                )
                for raw, received, starts, alone, restored in rows
            ]

        return await self.database.run(reopen)

    async def join(self, whole: Incoming, other_parts: Sequence[str]) -> None:
        """Let one entry stand for all the parts of a message, so that a replay finds it whole."""

        def join(db: sqlite3.Connection) -> None:
            db.execute("UPDATE inbox SET message = ? WHERE id = ?", (orjson.dumps(whole), whole.id))
            settle(db, other_parts)

        await self.database.run(join)

    async def is_known(self, message: str) -> bool:
        return bool(await self.database.execute("SELECT 1 FROM inbox WHERE id = ?", message))

    async def depth(self) -> int:
        rows = await self.database.execute("SELECT count(*) FROM inbox WHERE message IS NOT NULL")
        return int(rows[0][0])

    async def count_open(self, prefix: str) -> int:
        """The messages whose ids begin so, that are open or have an assignment that is."""
        rows = await self.database.execute(
            "SELECT count(DISTINCT lead) FROM ("
            " SELECT ifnull(json_extract(CAST(message AS TEXT), '$.assignment.lead'), id) AS lead"
            " FROM inbox WHERE message IS NOT NULL"
            ") WHERE instr(lead, ?) = 1",
            prefix,
        )
        return int(rows[0][0])

    async def mark_alone(self, message_id: str, alone: bool) -> None:
        """While a message runs alone, a crash is its doing."""
        await self.database.execute("UPDATE inbox SET alone = ? WHERE id = ?", alone, message_id)

    async def mark_clean_stop(self) -> None:
        await self.database.execute(
            "UPDATE inbox SET starts = 0, alone = 0 WHERE message IS NOT NULL"
        )

    async def settle(self, ids: Sequence[str], *, passed_over: bool = False) -> None:
        await self.database.run(lambda db: (_pass_over if passed_over else settle)(db, ids))

    async def prune(self, before: float) -> None:
        await self.database.execute(
            "DELETE FROM inbox WHERE message IS NULL AND received < ?", before
        )


def settle(db: sqlite3.Connection, ids: Iterable[str]) -> None:
    for message_id in ids:
        db.execute("UPDATE inbox SET message = NULL WHERE id = ?", (message_id,))


def _pass_over(db: sqlite3.Connection, ids: Iterable[str]) -> None:
    for message_id in ids:
        db.execute("UPDATE inbox SET message = NULL, passed_over = 1 WHERE id = ?", (message_id,))
    db.execute(
        "DELETE FROM inbox WHERE passed_over = 1 AND seq <= (SELECT max(seq) FROM inbox) - ?",
        (MOST_PASSED_OVER,),
    )
