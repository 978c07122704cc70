"""What the inbox knows of a webhook's calls."""

from dataclasses import dataclass

from sessions.database import Database


@dataclass(frozen=True)
class HookCalls:
    database: Database

    async def is_known(self, message: str) -> bool:
        return bool(await self.database.execute("SELECT 1 FROM inbox WHERE id = ?", message))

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
