"""The record of what each stage did in a turn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import orjson
from pydantic import TypeAdapter

from sessions.database import Database
from sessions.messages import Usage


@dataclass(frozen=True, slots=True)
class Activity:
    """A call of a model or a tool."""

    kind: Literal["model", "tool"]
    name: str
    start: float
    """Seconds into the turn."""
    seconds: float
    outcome: str
    """"ok", or what went wrong."""
    call: str = ""
    """A tool call's id, by which its arguments and result are found in the transcript."""
    usage: Usage = field(default_factory=Usage)
    cost: int | None = None
    """In billionths of a US dollar. None where the price is unknown."""


@dataclass(slots=True)
class Span:
    """One pass through one stage. A stage that is retried has several."""

    stage: str
    seconds: float = 0.0
    """The stage's own time, without that of the stages after it."""
    notes: list[tuple[str, str]] = field(default_factory=list)
    """Each a decision and its reason."""
    start: float = 0.0
    """This and the next are seconds into the turn, and so take in the stages after it."""
    end: float = 0.0
    activities: list[Activity] = field(default_factory=list)


_SPANS = TypeAdapter(list[Span])


@dataclass(frozen=True)
class Traces:
    database: Database

    async def save(
        self, turn: str, session: str, started: float, spans: Sequence[Span], *, failed: bool
    ) -> None:
        await self.database.execute(
            "INSERT INTO traces (turn, session, started, failed, spans) VALUES (?, ?, ?, ?, ?)",
            *(turn, session, started, failed, orjson.dumps(spans)),
        )

    async def latest(self, session: str) -> tuple[float, list[Span]] | None:
        """When the session's newest finished turn started, and its spans."""
        rows = await self.database.execute(
            "SELECT started, spans FROM traces WHERE session = ?"
            " ORDER BY started DESC, seq DESC LIMIT 1",
            session,
        )
        if not rows:
            return None
        started, spans = rows[0]
        return started, _SPANS.validate_json(spans)

    async def forget(self, sessions: Iterable[str]) -> None:
        rows = [(session,) for session in sessions]
        await self.database.run(
            lambda db: db.executemany("DELETE FROM traces WHERE session = ?", rows).rowcount
        )

    async def prune(self, kept: int) -> None:
        await self.database.execute(
            "DELETE FROM traces WHERE seq <= (SELECT max(seq) FROM traces) - ?", kept
        )
