"""The hash of each skill as an owner approved it."""

from dataclasses import dataclass

from sessions.database import Database


@dataclass(frozen=True)
class SkillPins:
    database: Database

    async def of(self, agent: str) -> dict[str, str]:
        rows = await self.database.execute(
            "SELECT name, digest FROM skill_pins WHERE agent = ?", agent
        )
        return dict(rows)

    async def pin(self, agent: str, name: str, digest: str) -> None:
        await self.database.execute(
            "INSERT INTO skill_pins VALUES (?, ?, ?)"
            " ON CONFLICT (agent, name) DO UPDATE SET digest = excluded.digest",
            *(agent, name, digest),
        )
