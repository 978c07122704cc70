"""The agents that owners have defined or changed at run time."""

from dataclasses import dataclass

from sessions.database import Connection, Database


@dataclass(frozen=True)
class Definitions:
    database: Database

    async def all(self) -> dict[str, bytes]:
        query = "SELECT name, definition FROM agent_definitions ORDER BY name"
        rows = await self.database.execute(query)
        # SQLite stores whatever somebody's own edit gives it.
        return {name: raw if isinstance(raw, bytes) else str(raw).encode() for name, raw in rows}

    async def put(self, name: str, definition: bytes | None, message: str, now: float) -> None:
        """None removes it. `message` is the id of the one that asked for this, or empty."""

        def put(db: Connection) -> None:
            db.execute("DELETE FROM agent_definitions WHERE name = ?", (name,))
            if definition is not None:
                db.execute("INSERT INTO agent_definitions VALUES (?, ?)", (name, definition))
            if message:  # A settled entry outlasts the definition, and is pruned with the others.
                db.execute("INSERT INTO inbox (id, received) VALUES (?, ?)", (_mark(message), now))

        await self.database.run(put)

    async def was_changed_by(self, message: str) -> bool:
        return bool(await self.database.execute("SELECT 1 FROM inbox WHERE id = ?", _mark(message)))


def _mark(message: str) -> str:
    return f"definition by {message}"
