"""Receiving: the socket, if there is one, with catch-up beside it."""

import asyncio
import time
from collections.abc import Coroutine
from functools import partial

from channels.contract import Accept, Misconfigured, SendError
from channels.slack.api import Api
from channels.slack.app import App
from channels.slack.intake import Intake
from channels.slack.missed import Missed
from channels.slack.socket_mode import connect
from channels.slack.status import Concern, Status


class Receiver:
    def __init__(
        self, channel: str, api: Api, app: App, intake: Intake, missed: Missed, status: Status
    ) -> None:
        self._channel = channel
        self._api = api
        self._app = app
        self._intake = intake
        self._missed = missed
        self._status = status

    async def run(self, app_token: str, accept: Accept) -> None:
        reason = "Receiving has stopped."
        try:
            await self._api.identify()
            await self._missed.cursor()  # On the first start, history counts from here.
            if app_token:
                await self._by_socket(app_token, accept)
            else:
                self._status.clear(Concern.CONNECTION)
                await self._intake.keep_up(accept)
        except (Misconfigured, SendError) as error:
            reason = str(error)
            raise
        finally:
            self._status.disconnected(reason)

    async def _by_socket(self, app_token: str, accept: Accept) -> None:
        """One socket at a time: Slack deals events out among all that are open, read or not."""
        handle = partial(self._app.from_socket, accept=accept)
        while True:
            next_allowed = time.monotonic() + self._api.timing.reconnect
            async with connect(self._channel, self._api, app_token) as connection:
                self._intake.note_gap(lasting=connection.has_rivals)
                self._status.clear(Concern.CONNECTION)
                await _until_one_ends(connection.serve(handle), self._intake.keep_up(accept))
            self._status.disconnected("Slack asked for a new socket.")
            await asyncio.sleep(next_allowed - time.monotonic())


async def _until_one_ends(*work: Coroutine[None, None, None]) -> None:
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
