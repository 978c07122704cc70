"""A turn's share of `queue.max_concurrent_runs`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Slot:
    def __init__(self, slots: asyncio.Semaphore) -> None:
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
        self._waits += 1
        self._release()
        try:
            yield
        finally:
            self._waits -= 1
        if not self._waits:
            await self._take()

    async def _take(self) -> None:
        await self._slots.acquire()
        if self._is_held or self._waits:  # Another of the turn's calls came between.
            self._slots.release()
        else:
            self._is_held = True

    def _release(self) -> None:
        if self._is_held:
            self._is_held = False
            self._slots.release()
