"""Runs short blocking calls off the event loop, with one hand-over to a thread for many of them."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from config.concurrency.task_set import TaskSet

T = TypeVar("T")
Batch = list[tuple[Callable[[], Any], asyncio.Future[Any]]]

_waiting: WeakKeyDictionary[asyncio.AbstractEventLoop, Batch] = WeakKeyDictionary()
_running = TaskSet()


def in_shared_thread(call: Callable[[], T]) -> asyncio.Future[T]:
    """Is like `asyncio.to_thread`, for a quick read or write that every turn makes.

    The hand-over to a thread costs more than such a call. So the calls that are made in one pass
    of the event loop go together, and each waits for all. None of them may take long.
    """
    loop = asyncio.get_running_loop()
    if loop not in _waiting:
        _waiting[loop] = []
        _running.spawn(_run(loop))
    future: asyncio.Future[T] = loop.create_future()
    _waiting[loop].append((call, future))
    return future


async def _run(loop: asyncio.AbstractEventLoop) -> None:
    batch = _waiting.pop(loop)
    try:
        outcomes = await asyncio.to_thread(lambda: [_outcome(call) for call, _ in batch])
    except RuntimeError as error:  # No thread could be started.
        outcomes = [error] * len(batch)
    for (_, future), outcome in zip(batch, outcomes, strict=True):
        settle(future, outcome)


def _outcome(call: Callable[[], object]) -> object:
    try:
        return call()
    except Exception as error:
        return error


def settle(future: asyncio.Future[Any], outcome: object) -> None:
    """Gives a future its result, or its exception, unless nobody waits for it any more."""
    if future.cancelled():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
