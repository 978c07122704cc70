"""What model calls have cost, and what those under way may yet cost.

Amounts are in billionths of a US dollar. Each check and its reservation are one transaction.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, get_args

from sessions.database import Connection, Database
from sessions.messages import Usage

Dimension = Literal["day", "person", "model"]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)

_SUMS = ("calls", "input", "output", "cached", "cost", "unpriced", "estimated")
_ADD_UP = ", ".join(f"{name} = spend.{name} + excluded.{name}" for name in _SUMS)


@dataclass(frozen=True)
class Limit:
    person: str | None
    """None is everybody together."""
    since: date
    amount: int


@dataclass(frozen=True)
class Call:
    id: str
    day: date
    person: str
    model: str


@dataclass(frozen=True)
class Charge:
    cost: int | None
    """None when the price is unknown."""
    usage: Usage = field(default_factory=Usage)
    estimated: bool = False


@dataclass(frozen=True)
class Granted:
    amount: int


@dataclass(frozen=True)
class Denied:
    position: int
    """Of the limit that is in the way."""
    spent: int
    for_now: bool
    """Only other calls' reservations are in the way."""


@dataclass(frozen=True)
class Total:
    names: tuple[str, ...]
    """One for each dimension that was asked for."""
    calls: int
    input: int
    output: int
    cached: int
    cost: int
    unpriced: int
    estimated: int


@dataclass(frozen=True)
class Ledger:
    database: Database

    async def reserve(
        self, call: Call, limits: Sequence[Limit], least: int, most: int
    ) -> Granted | Denied:
        """Hold `most`, or as much of it as is unspent under every limit, but at least `least`."""

        def reserve(db: Connection) -> Granted | Denied:
            spent = [_spent(db, limit) for limit in limits]
            left = [limit.amount - each for limit, each in zip(limits, spent, strict=True)]
            # From the last, so that the limit named is the one that lasts longest.
            for position in reversed(range(len(limits))):
                if left[position] < least:
                    return Denied(position, spent[position], for_now=False)
            amount = min(most, *left)
            for position, limit in enumerate(limits):
                if left[position] - _held(db, limit) < amount:
                    return Denied(position, spent[position], for_now=True)
            db.execute(
                "INSERT INTO reservations VALUES (?, ?, ?, ?, ?, ?)",
                (call.id, str(call.day), call.person, call.model, amount, self.database.node),
            )
            return Granted(amount)

        return await self.database.run(reserve)

    def settle(self, call: Call, charge: Charge | None) -> asyncio.Future[None]:
        """Replace the call's reservation, if it has one. It is done even if nobody waits for it."""

        def settle(db: Connection) -> None:
            db.execute("DELETE FROM reservations WHERE id = ?", (call.id,))
            if charge:
                _add(db, str(call.day), call.person, call.model, charge)

        return self.database.run(settle)

    async def forfeit(self) -> int:
        """Count as spent what a process that is gone had reserved, and say for how many calls."""

        def forfeit(db: Connection) -> int:
            lost = db.execute(
                "DELETE FROM reservations WHERE node IS NULL RETURNING day, person, model, amount"
            ).fetchall()
            for day, person, model, amount in lost:
                _add(db, day, person, model, Charge(amount, estimated=True))
            return len(lost)

        return await self.database.run(forfeit)

    async def spent(self, limits: Sequence[Limit]) -> list[int]:
        return await self.database.run(lambda db: [_spent(db, limit) for limit in limits])

    async def totals(
        self, by: Sequence[Dimension], since: date, person: str | None = None
    ) -> list[Total]:
        columns, groups = "".join(f"{dimension}, " for dimension in by), ", ".join(by)
        rows = await self.database.execute(
            f"SELECT {columns} sum(calls), sum(input), sum(output), sum(cached), sum(cost),"
            " sum(unpriced), sum(estimated) FROM spend"
            " WHERE day >= ? AND person = coalesce(?, person)"
            + (f" GROUP BY {groups} ORDER BY {groups}" if by else ""),
            *(str(since), person),
        )
        return [Total(tuple(row[: len(by)]), *row[len(by) :]) for row in rows if row[len(by)]]


def _spent(db: Connection, limit: Limit) -> int:
    if limit.person is None:
        rows = db.execute("SELECT sum(cost) FROM spend_by_day WHERE day >= ?", (str(limit.since),))
    else:
        rows = db.execute(
            "SELECT sum(cost) FROM spend WHERE person = ? AND day >= ?",
            (limit.person, str(limit.since)),
        )
    return rows.fetchone()[0] or 0


def _held(db: Connection, limit: Limit) -> int:
    rows = db.execute(
        "SELECT sum(amount) FROM reservations WHERE day >= ? AND person = coalesce(?, person)",
        (str(limit.since), limit.person),
    )
    return rows.fetchone()[0] or 0


def _add(db: Connection, day: str, person: str, model: str, charge: Charge) -> None:
    usage, cost = charge.usage, charge.cost or 0
    db.execute(
        "INSERT INTO spend VALUES (?, ?, ?, 1, ?, ?, ?, ?, ?, ?)"
        f" ON CONFLICT (person, day, model) DO UPDATE SET {_ADD_UP}",
        (
            *(person, day, model, usage.input, usage.output, usage.cached),
            *(cost, charge.cost is None, charge.estimated),
        ),
    )
    db.execute(
        "INSERT INTO spend_by_day VALUES (?, ?)"
        " ON CONFLICT (day) DO UPDATE SET cost = spend_by_day.cost + excluded.cost",
        (day, cost),
    )
