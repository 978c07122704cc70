"""For the few waits on another node that are too rare to be worth a notification."""

import asyncio
from collections.abc import Awaitable, Callable

LOOK_EVERY = 0.1


async def as_long_as(condition: Callable[[], Awaitable[object]]) -> None:
    while await condition():  # noqa: ASYNC110
        await asyncio.sleep(LOOK_EVERY)
