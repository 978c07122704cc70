"""Receiving: one long poll at a time, each batch confirmed only once it is stored."""

import asyncio
import time
from typing import Any

from channels.contract import Accept
from channels.telegram.connection import CallFailed
from channels.telegram.intake import UPDATE_KINDS
from channels.telegram.receiver import Receiver
from channels.telegram.transport import Transport

_UNPARSED = "unparsed_update"


class PollTransport(Transport):
    """Hands the SDK each update under a name that it passes through untouched.

    The SDK would fail a whole batch over one message that it cannot parse, every time it is
    delivered, and its objects cost more to build than the rest of receiving.
    """

    @staticmethod
    def parse_json_payload(payload: bytes) -> dict[str, Any]:
        updates = Transport.parse_json_payload(payload)["result"]
        return {
            "result": [
                {"update_id": update["update_id"], _UNPARSED: update}
                for update in updates
                if isinstance(update, dict) and isinstance(update.get("update_id"), int)
            ]
        }


class Poller(Receiver):
    _offset: int | None = None
    _webhook_removed = False

    async def _receive(self, accept: Accept) -> None:
        # Another node may have polled since this one last did.
        self._offset, self._webhook_removed = None, False
        self._intake.forget_contents()
        poll_timeout = self._settings.poll_timeout_s
        wait = 0  # the first poll, and the first after a failure, tell at once how things stand
        evictions = 0
        calm_since = time.monotonic()
        while True:
            try:
                await self._poll(accept, wait)
            except Exception as error:
                if wait and isinstance(error, CallFailed) and error.status == 409:
                    evictions += 1
                await self._back_off(error)
                wait, calm_since = 0, time.monotonic()
                continue
            wait = poll_timeout
            if time.monotonic() - calm_since >= poll_timeout:
                evictions = 0
            # Beside a rival, short polls succeed and long ones are evicted. Once that has
            # happened twice, only a whole undisturbed time-out shows that the rival is gone.
            if evictions < 2:
                self._well()

    async def _poll(self, accept: Accept, wait: int) -> None:
        await self._introduce()
        if not self._webhook_removed:
            await self._bot.delete_webhook(drop_pending_updates=False)
            self._webhook_removed = True
        began = time.monotonic()
        grace = min(self._timing.poll_grace, self._settings.poll_timeout_s)
        updates = await self._bot.get_updates(
            self._offset, timeout=wait, read_timeout=grace, allowed_updates=UPDATE_KINDS
        )
        await self._intake.take([update.api_kwargs[_UNPARSED] for update in updates], accept)
        # Ids can start again lower, and an old offset would then confirm unseen updates.
        # So it comes from the latest batch alone, and is forgotten once it has been sent.
        self._offset = updates[-1].update_id + 1 if updates else None
        if wait and not updates:
            await asyncio.sleep(began + self._timing.shortest_empty_poll - time.monotonic())
