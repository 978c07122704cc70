"""A turn's share of `queue.max_concurrent_runs`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary


class Slots:
    """One person gets half of them at most, so that their threads cannot keep others waiting."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.all = asyncio.Semaphore(count)
        self.standing_by = 0
        """Turns that hold a lane, and could use no slot: they wait for others, or their share."""
        self._share = (count + 1) // 2
        self._shares: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def for_a_turn_of(self, person: str) -> "Slot":
        return Slot(self._shares.setdefault(person, asyncio.Semaphore(self._share)), self)


class Slot:
    def __init__(self, share: asyncio.Semaphore, slots: Slots) -> None:
        self._share = share
        self._slots = slots
        self._is_held = False
        self._waits = 0

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        await self._take()
        try:
            yield
        finally:
            self._release()

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Give it up while waiting for other turns, which could otherwise never start.

        After an exception it is not taken back: a turn that is cancelled must not wait for it.
        """
        self._slots.standing_by += not self._waits
        self._waits += 1
        self._release()
        try:
            yield
        finally:
            self._waits -= 1
            self._slots.standing_by -= not self._waits
        if not self._waits:
            await self._take()

    async def _take(self) -> None:
        self._slots.standing_by += 1
        try:
            await self._share.acquire()
        finally:
            self._slots.standing_by -= 1
        try:
            await self._slots.all.acquire()
        except asyncio.CancelledError:
            self._share.release()
            raise
        if self._is_held or self._waits:  # Another of the turn's calls came between.
            self._hand_back()
        else:
            self._is_held = True

    def _release(self) -> None:
        if self._is_held:
            self._is_held = False
            self._hand_back()

    def _hand_back(self) -> None:
        self._slots.all.release()
        self._share.release()
