"""What model calls have cost, and what those under way may yet cost.

Amounts are in billionths of a US dollar, or in tokens where the price is unknown. Each check and
its reservation are one transaction.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Literal, get_args

from sessions.db.database import Connection, Database, marks
from sessions.lifecycle import (
    KEEP_SECONDS,
    OUTLASTS_SESSIONS,
    Exempt,
    PruneRule,
    Pruning,
    TableRules,
)
from sessions.model.messages import Usage

Dimension = Literal["day", "person", "model"]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)

_Names = dict[str | None, Sequence[str]]
"""The names under which each limit's person has spent. There are none for everybody together."""

_SUMS = ("calls", "input", "output", "cached", "cost", "unpriced", "estimated", "unpriced_tokens")
_ADD_UP = ", ".join(f"{name} = spend.{name} + excluded.{name}" for name in _SUMS)
_COUNTS_ONLY = Exempt("A row holds only a message's id and a count.")


@dataclass(frozen=True)
class Limit:
    person: str | None
    """Whose spending it limits. None means everybody's together."""
    since: date
    amount: int
    in_tokens: bool = False
    """True if it limits the tokens of calls whose price is unknown, and not money."""
    until: date = date.max
    """The last day that counts. Later ones were written by a clock that was ahead."""


@dataclass(frozen=True)
class ModelCall:
    id: str
    day: date
    person: str
    model: str
    lead: str = ""
    """The message that it counts against, if any."""
    most_calls: int = 0
    """The call is refused if its lead has had this many calls."""


@dataclass(frozen=True)
class Charge:
    cost: int | None
    """The cost, or None when the price is unknown."""
    usage: Usage = field(default_factory=Usage)
    estimated: bool = False
    tokens: int = 0
    """What it counts for under the limits in tokens."""
    further_calls: int = 0
    """The model calls that a program made after its first."""


@dataclass(frozen=True)
class Granted:
    amount: int
    """The reserved amount, which is 0 where no limit applies."""
    room: int | None = field(default=None, compare=False)
    """What was neither spent nor held before this call, under the tightest limit."""
    calls_left: int | None = field(default=None, compare=False)


@dataclass(frozen=True)
class OutOfCalls:
    """The call's message has had all its model calls."""


@dataclass(frozen=True)
class Denied:
    position: int
    """The index of the limit that denied the call."""
    spent: int
    for_now: bool
    """True if only other calls' reservations are in the way."""


@dataclass(frozen=True)
class Total:
    names: tuple[str, ...]
    """The group's value in each dimension that was asked for."""
    calls: int
    input: int
    output: int
    cached: int
    cost: int
    unpriced: int
    estimated: int


def _prune_days(table: str) -> PruneRule:
    async def prune(pruning: Pruning) -> None:
        day = datetime.fromtimestamp(pruning.now - KEEP_SECONDS, UTC).date()
        await pruning.database.execute(f"DELETE FROM {table} WHERE day < ?", str(day))

    return prune


@dataclass(frozen=True)
class Ledger:
    database: Database
    names_of: Callable[[str], Sequence[str]] = lambda person: (person,)
    """Returns a person's name and ids. What was spent under any of them counts as theirs."""
    name_of: Callable[[str], str] = lambda person: person
    """Returns the present name of whoever has an id."""

    tables = (
        TableRules.exempt(
            "spend", "Spending is kept for good, so that deleting data never resets a cap."
        ),
        TableRules.exempt("spend_by_day", "It holds the daily totals of `spend`."),
        TableRules.exempt(
            "reservations", "A row becomes spending when its call or its process ends."
        ),
        TableRules(
            name="message_calls",
            forget_session=_COUNTS_ONLY,
            forget_person=_COUNTS_ONLY,
            prune=_prune_days("message_calls"),
        ),
        TableRules(
            name="capped_guests",
            forget_session=OUTLASTS_SESSIONS,
            forget_person=Exempt("The row is what limits the day's alerts to the owners."),
            prune=_prune_days("capped_guests"),
        ),
    )

    async def reserve(
        self,
        call: ModelCall,
        limits: Sequence[Limit],
        least: int,
        most: int,
        enough: int | None = None,
        *,
        in_tokens: bool = False,
    ) -> Granted | Denied | OutOfCalls:
        """Counts the call, and reserves `most`, or what is unspent, but at least `least`.

        If other calls have reserved some of that, the rest is taken if it comes to `enough`.
        """
        ours = {
            position: limit for position, limit in enumerate(limits) if limit.in_tokens == in_tokens
        }
        names = self._names_in(limits)

        def reserve(db: Connection) -> Granted | Denied | OutOfCalls:
            calls_left = call.most_calls - calls_made(db, call.lead) - 1 if call.lead else None
            if calls_left is not None and calls_left < 0:
                return OutOfCalls()
            if in_tokens and (denied := _denied_by_reported_costs(db, call, limits, names)):
                return denied
            spent = {position: _spent(db, limit, names) for position, limit in ours.items()}
            left = {position: limit.amount - spent[position] for position, limit in ours.items()}
            # Going backwards makes the denial name the limit that lasts longest.
            for position in reversed(ours):
                if left[position] < least:
                    return Denied(position, spent[position], for_now=False)
            worth_waiting_for = min(most, enough or most, *left.values())
            free = {
                position: left[position] - _held(db, limit, names)
                for position, limit in ours.items()
            }
            for position in ours:
                if free[position] < max(least, worth_waiting_for):
                    return Denied(position, spent[position], for_now=True)
            _count_calls(db, call, 1)
            if not ours:
                return Granted(0, None, calls_left)
            amount = min(most, *free.values())
            db.execute(
                "INSERT INTO reservations (id, day, person, model, amount, tokens, node)"
                " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id)"
                " DO UPDATE SET amount = excluded.amount, tokens = excluded.tokens",
                (
                    *(call.id, str(call.day), call.person, call.model),
                    *((0, amount) if in_tokens else (amount, 0)),
                    self.database.node,
                ),
            )
            return Granted(amount, min(free.values()), calls_left)

        return await self.database.run(reserve)

    def settle(
        self, call: ModelCall, charge: Charge | None, limits: Sequence[Limit] = ()
    ) -> asyncio.Future[list[int]]:
        """Replaces the call's reservation with its charge, and gives the total under each limit.

        It is done even if nobody waits for it.
        """
        names = self._names_in(limits)

        def settle(db: Connection) -> list[int]:
            db.execute("DELETE FROM reservations WHERE id = ?", (call.id,))
            if charge:
                _add(db, str(call.day), call.person, call.model, charge)
                _count_calls(db, call, charge.further_calls)
            return [_spent(db, limit, names) for limit in limits]

        return self.database.run(settle)

    async def forfeit(self) -> int:
        """Counts what dead processes had reserved as spent, and returns the number of calls."""

        def forfeit(db: Connection) -> int:
            lost = db.execute(
                "DELETE FROM reservations WHERE node IS NULL"
                " RETURNING day, person, model, amount, tokens"
            ).fetchall()
            for day, person, model, amount, tokens in lost:
                charge = Charge(None if tokens else amount, estimated=True, tokens=tokens)
                _add(db, day, person, model, charge)
            return len(lost)

        return await self.database.run(forfeit)

    async def calls_made(self, lead: str) -> int:
        return await self.database.run(lambda db: calls_made(db, lead))

    async def is_among_first_capped(self, day: date, guest: str, most: int) -> bool:
        """Notes that a guest reached a cap. Returns True for the day's first `most` guests."""

        def note(db: Connection) -> bool:
            rows = db.execute("SELECT person FROM capped_guests WHERE day = ?", (str(day),))
            known = {person for (person,) in rows}
            if guest not in known and len(known) < most:
                db.execute("INSERT INTO capped_guests VALUES (?, ?)", (str(day), guest))
                return True
            return guest in known

        return await self.database.run(note)

    async def spent(self, limits: Sequence[Limit]) -> list[int]:
        names = self._names_in(limits)
        return await self.database.run(lambda db: [_spent(db, limit, names) for limit in limits])

    async def totals(
        self, by: Sequence[Dimension], since: date, person: str | None = None
    ) -> list[Total]:
        """Returns a total for each group, in order. A person's ids count under their name."""
        columns, groups = "".join(f"{dimension}, " for dimension in by), ", ".join(by)
        names = () if person is None else self.names_of(person)
        rows = await self.database.execute(
            f"SELECT {columns} sum(calls), sum(input), sum(output), sum(cached), sum(cost),"
            " sum(unpriced), sum(estimated) FROM spend"
            f" WHERE day >= ?{_only_for(names)}" + (f" GROUP BY {groups}" if by else ""),
            *(str(since), *names),
        )
        parts = defaultdict(list)
        for row in rows:
            group = tuple(
                self.name_of(value) if dimension == "person" else value
                for dimension, value in zip(by, row, strict=False)
            )
            if row[len(by)]:
                parts[group].append(row[len(by) :])
        return [Total(group, *map(sum, zip(*parts[group], strict=True))) for group in sorted(parts)]

    def _names_in(self, limits: Sequence[Limit]) -> _Names:
        """Looks the names up before a transaction, which runs on another thread."""
        people = {limit.person for limit in limits}
        return {each: () if each is None else self.names_of(each) for each in people}


def calls_made(db: Connection, lead: str) -> int:
    """Returns how many model calls a message and all the work that descends from it made."""
    row = db.execute("SELECT calls FROM message_calls WHERE lead = ?", (lead,)).fetchone()
    return row[0] if row else 0


def _count_calls(db: Connection, call: ModelCall, count: int) -> None:
    if call.lead and count:
        db.execute(
            "INSERT INTO message_calls VALUES (?, ?, ?) ON CONFLICT (lead)"
            " DO UPDATE SET calls = message_calls.calls + excluded.calls, day = excluded.day",
            (call.lead, str(call.day), count),
        )


def _denied_by_reported_costs(
    db: Connection, call: ModelCall, limits: Sequence[Limit], names: _Names
) -> Denied | None:
    """Denies a model that reports its costs only afterwards, once a money limit is reached."""
    query = "SELECT 1 FROM spend WHERE day >= ? AND model = ? AND cost > 0 LIMIT 1"
    for position, limit in enumerate(limits):
        if limit.in_tokens or (spent := _spent(db, limit, names)) < limit.amount:
            continue
        if db.execute(query, (str(limit.since), call.model)).fetchone():
            return Denied(position, spent, for_now=False)
    return None


def _spent(db: Connection, limit: Limit, names: _Names) -> int:
    column = "unpriced_tokens" if limit.in_tokens else "cost"
    table, theirs = "spend_by_day" if limit.person is None else "spend", names[limit.person]
    rows = db.execute(
        f"SELECT sum({column}) FROM {table} WHERE day BETWEEN ? AND ?{_only_for(theirs)}",
        (str(limit.since), str(limit.until), *theirs),
    )
    return rows.fetchone()[0] or 0


def _held(db: Connection, limit: Limit, names: _Names) -> int:
    column, theirs = "tokens" if limit.in_tokens else "amount", names[limit.person]
    rows = db.execute(
        f"SELECT sum({column}) FROM reservations WHERE day >= ?{_only_for(theirs)}",
        (str(limit.since), *theirs),
    )
    return rows.fetchone()[0] or 0


def _only_for(names: Sequence[str]) -> str:
    """Returns the end of a WHERE clause that takes these names, or "" for everybody."""
    return f" AND person IN ({marks(names)})" if names else ""


def _add(db: Connection, day: str, person: str, model: str, charge: Charge) -> None:
    usage, cost = charge.usage, charge.cost or 0
    db.execute(
        "INSERT INTO spend VALUES (?, ?, ?, 1, ?, ?, ?, ?, ?, ?, ?)"
        f" ON CONFLICT (person, day, model) DO UPDATE SET {_ADD_UP}",
        (
            *(person, day, model, usage.input, usage.output, usage.cached),
            *(cost, charge.cost is None, charge.estimated, charge.tokens),
        ),
    )
    db.execute(
        "INSERT INTO spend_by_day VALUES (?, ?, ?) ON CONFLICT (day) DO UPDATE SET"
        " cost = spend_by_day.cost + excluded.cost,"
        " unpriced_tokens = spend_by_day.unpriced_tokens + excluded.unpriced_tokens",
        (day, cost, charge.tokens),
    )
