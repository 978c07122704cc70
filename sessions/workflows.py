"""How far each plan and reflection has come, so that it goes on from there."""

import sqlite3
from dataclasses import dataclass

from sessions.database import Database


@dataclass(frozen=True)
class Workflows:
    database: Database

    async def get(self, workflow: str) -> bytes | None:
        rows = await self.database.execute("SELECT state FROM workflows WHERE id = ?", workflow)
        return rows[0][0] if rows else None

    async def save(
        self, workflow: str, session: str, person: str, state: bytes, now: float
    ) -> None:
        await self.database.execute(
            "INSERT OR REPLACE INTO workflows VALUES (?, ?, ?, ?, ?)",
            *(workflow, session, person, state, now),
        )

    async def remove(self, workflow: str) -> None:
        await self.database.execute("DELETE FROM workflows WHERE id = ?", workflow)

    async def end(self, session: str, person: str | None) -> int:
        def end(db: sqlite3.Connection) -> int:
            return db.execute(
                "DELETE FROM workflows WHERE session = ? AND person = ifnull(?, person)",
                (session, person),
            ).rowcount

        return await self.database.run(end)

    async def prune(self, before: float) -> None:
        await self.database.execute("DELETE FROM workflows WHERE updated < ?", before)
