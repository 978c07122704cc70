"""What model calls have cost, against the caps. Money is in billionths of a US dollar."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import date, timedelta
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from agents.spending.caps import Caps, Period
from agents.spending.money import cost_and_remarks, in_dollars
from gateway.app.gateway import Gateway
from gateway.http.console.kit.current_viewer import CurrentViewer
from gateway.http.viewer import Viewer
from sessions.stores.ledger import Dimension, Total

MAX_BARS = 50
_COUNTS = ("calls", "input", "output", "cached", "cost", "unpriced", "estimated")


class Sum(BaseModel):
    name: str
    """The name is that of a day, a person or a model."""
    cost: int
    calls: int
    input: int
    output: int
    cached: int
    unpriced: int
    """This many calls have no price, and are left out of `cost`."""
    estimated: int
    """The cost of this many calls is an estimate."""
    words: str
    """This is the cost as `tidegate usage` words it, which goes on with `remarks` in brackets."""
    remarks: str


class CapUse(BaseModel):
    person: str | None
    """None means that the cap is for everybody together."""
    period: Period
    amount: int
    spent: int
    in_tokens: bool
    """True if the cap is for models of unknown price, and so is counted in tokens."""


class Spend(BaseModel):
    today: Sum
    month: Sum
    total: Sum
    days: list[Sum]
    """This has every day of the period, oldest first."""
    people: list[Sum]
    """`people` and `models` each hold the 50 that cost the most, and then the rest as one."""
    models: list[Sum]
    caps: list[CapUse]


def routes(gateway: Gateway) -> APIRouter:
    router = APIRouter(tags=["spend"])

    async def grouped(viewer: Viewer, by: Dimension, since: date) -> dict[str, Total]:
        """Returns what the viewer may see."""
        whose = None if viewer.is_owner else viewer.person.name
        totals = await gateway.services.meter.ledger.totals([by], since, whose)
        return {total.names[0]: total for total in totals}

    async def caps_of(viewer: Viewer, spenders: Sequence[str], today: date) -> list[CapUse]:
        people, caps = gateway.services.people, Caps(gateway.services.settings)
        limits = caps.overall(today) if viewer.is_owner else []
        for name in spenders if viewer.is_owner else [viewer.person.name]:
            limits += caps.own(name, today, is_guest=await people.is_guest(name))
        amounts = await gateway.services.meter.ledger.spent(limits)
        return [
            CapUse.model_validate(
                vars(cap)
                | {"spent": spent, "person": cap.person and people.display_name(cap.person)}
            )
            for cap, spent in zip(limits, amounts, strict=True)
        ]

    @router.get("/spend")
    async def read_spend(
        viewer: CurrentViewer, days: Annotated[int, Query(ge=1, le=366)] = 30
    ) -> Spend:
        """A member gets only their own spending and caps. Money is in billionths of a US dollar."""
        today = Caps(gateway.services.settings).day(gateway.clock())
        since, first = today - timedelta(days=days - 1), today.replace(day=1)
        by_day = await grouped(viewer, "day", min(since, first))
        calendar = [str(since + timedelta(days=number)) for number in range(days)]

        def from_day(start: date) -> Sum:
            return _sum("", [total for day, total in by_day.items() if day >= str(start)])

        people = _ranked(await grouped(viewer, "person", since))
        caps = await caps_of(viewer, [each.name for each in people[:MAX_BARS]], today)
        for each in people[:MAX_BARS]:
            each.name = gateway.services.people.display_name(each.name)
        return Spend(
            today=from_day(today),
            month=from_day(first),
            total=from_day(since),
            days=[_sum(day, [by_day[day]] if day in by_day else []) for day in calendar],
            people=people,
            models=_ranked(await grouped(viewer, "model", since)),
            caps=caps,
        )

    return router


def _ranked(groups: dict[str, Total]) -> list[Sum]:
    sums = [_sum(name, [total]) for name, total in groups.items()]
    sums.sort(key=lambda each: (-each.cost, -each.calls))
    if len(rest := sums[MAX_BARS:]) > 1:
        totals = [groups[each.name] for each in rest]
        sums[MAX_BARS:] = [_sum(f"{len(rest):,} others", totals)]
    return sums


def _sum(name: str, totals: Sequence[Total]) -> Sum:
    whole = Total((), **{key: sum(getattr(each, key) for each in totals) for key in _COUNTS})
    words, remarks = cost_and_remarks(whole) if totals else (in_dollars(0), "")
    return Sum.model_validate(asdict(whole) | {"name": name, "words": words, "remarks": remarks})
