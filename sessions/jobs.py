"""Scheduled jobs."""

from dataclasses import dataclass

from sessions.database import Database


@dataclass(frozen=True)
class Jobs:
    database: Database

    async def forget(self, person: str) -> None:
        await self.database.execute("DELETE FROM jobs WHERE person = ?", person)
