"""Reserves a call's worst case before it is made, and settles its real cost after."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from agents.providers.errors import Failure, ModelError
from agents.spending.caps import Cap, Caps
from agents.spending.money import in_dollars
from agents.spending.prices import Prices, Tariff
from config.settings import Settings
from config.timing import Bell, Clock, wait_for
from sessions.ledger import Call, Charge, Granted, Ledger

LONGEST_WAIT_S = 300
"""Half of a run's usual time limit, so that the person hears the real reason."""

log = logging.getLogger(__name__)


class OverCap(ModelError):
    """Its detail is a sentence for the person."""

    def __init__(self, cap: Cap, detail: str) -> None:
        super().__init__(Failure.CAP, detail, turned_away=True)
        self.cap = cap


@dataclass
class Tab:
    """One call's account. Whatever `charge` holds when it closes is counted."""

    call: Call
    caps: list[Cap]
    tariff: Tariff
    reserved: int | None = None
    waited: float = 0.0
    charge: Charge | None = None

    def needs(self, *keys: str) -> ModelError:
        """For a paid call whose worst case cannot be known."""
        detail = (
            f"A spending cap is set, and I do not know what this model costs. The owner should "
            f"set {' and '.join(f'`{key}`' for key in keys)}, or "
            f"`providers.{self.call.model.partition('/')[0]}.free = true` if it costs nothing."
        )
        return ModelError(Failure.UNPRICED, detail, turned_away=True)


class Meter:
    def __init__(self, settings: Settings, ledger: Ledger, clock: Clock, settled: Bell) -> None:
        self.caps = Caps(settings)
        self._prices = Prices(settings)
        self._ledger = ledger
        self._clock = clock
        self.settled = settled

    async def resume(self) -> None:
        if count := await self._ledger.forfeit():
            log.warning("%d model calls were cut short by a crash, and count in full.", count)

    @asynccontextmanager
    async def tab(self, person: str, model: str) -> AsyncIterator[Tab]:
        now = self._clock()
        call = Call(uuid.uuid4().hex, self.caps.day(now), person, model)
        tab = Tab(call, self.caps.on(person, call.day), await self._prices.tariff(model, now))
        try:
            yield tab
        finally:
            # Not awaited: writes keep their order, so it is on disk before the reply is.
            self._ledger.settle(tab.call, tab.charge).add_done_callback(self._after_settling)

    async def reserve(self, tab: Tab, least: int, most: int) -> int:
        """The amount held: `most` if the caps afford it, and never less than `least`."""
        began = time.monotonic()
        while True:
            settled = self.settled.next_ring
            verdict = await self._ledger.reserve(tab.call, tab.caps, least, most)
            if isinstance(verdict, Granted):
                tab.reserved = verdict.amount
                return verdict.amount
            cap = tab.caps[verdict.position]
            if not verdict.for_now:
                raise OverCap(cap, _reached(cap, verdict.spent, least))
            if not await wait_for(settled, LONGEST_WAIT_S - tab.waited):
                raise OverCap(cap, f"Other calls hold what is left of {cap.title}. Try again soon.")
            tab.waited = time.monotonic() - began

    async def standing(self, person: str) -> list[tuple[Cap, int]]:
        """Each of the person's caps, and what has been spent under it."""
        caps = self.caps.on(person, self.caps.day(self._clock()))
        return list(zip(caps, await self._ledger.spent(caps), strict=True)) if caps else []

    def _after_settling(self, write: asyncio.Future[None]) -> None:
        if error := write.exception():
            log.error("A call's cost was not stored, so any reservation of it stays: %s", error)
        self.settled.ring()


def _reached(cap: Cap, spent: int, needed: int) -> str:
    state = "is used up"
    if spent < cap.amount:
        state = f"has too little left for a call that could cost {in_dollars(needed)}"
    return (
        f"Sorry, {cap.title} of {in_dollars(cap.amount)} {state} "
        f"({in_dollars(spent)} is spent). It starts afresh {cap.renews}, or the owner can raise "
        f"`{cap.setting}`. Commands such as /usage still work."
    )
