"""A node's heartbeat, and its watch over the others'."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from sessions.postgres.membership import Membership

BEATS = 10
"""Within the time after which a node counts as dead."""
STEADY_BEATS = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pulse:
    membership: Membership
    timeout: float
    steady: asyncio.Event = field(default_factory=asyncio.Event)
    lapsed: asyncio.Event = field(default_factory=asyncio.Event)
    """The opposite of `steady`: the others may be about to take this node for dead."""

    @property
    def interval(self) -> float:
        return self.timeout / BEATS

    async def run(self) -> None:
        in_a_row, last = 0, time.monotonic()
        while True:
            # After an outage every heartbeat is old, and the others need a moment to renew theirs.
            judges = in_a_row >= STEADY_BEATS
            beat = asyncio.create_task(self.membership.heartbeat(self.timeout if judges else None))
            try:
                await self._watch(beat)
            finally:
                beat.cancel()
            for node in beat.result():
                log.warning("Node %d has been silent, so its work goes to the others.", node)
            in_a_row = in_a_row + 1 if time.monotonic() - last < self.timeout / 2 else 0
            last = time.monotonic()
            await asyncio.sleep(self.interval)

    async def _watch(self, beat: asyncio.Task[list[int]]) -> None:
        await asyncio.wait([beat], timeout=self.timeout - 2 * self.interval)
        if not beat.done():
            self.membership.database.outage.begin("The database takes no heartbeat.")
            self.steady.clear()
            self.lapsed.set()
        await beat
        self.lapsed.clear()
        self.steady.set()
