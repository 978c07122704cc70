"""Reads a response's body: into a draft as it streams, or whole up to a limit."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, suppress

import httpx2
import orjson

from agents.providers.classify import classify, classify_exception
from agents.providers.draft import Draft
from agents.providers.errors import Failure, ModelError

DRAIN_TIMEOUT_S = 0.5
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
"""What reading JSON of an unexpected shape raises."""


async def next_chunk(
    chunks: AsyncIterator[bytes], draft: Draft, secrets: Iterable[str]
) -> bytes | None:
    """One network read, or None at the end."""
    try:
        return await anext(chunks, None)
    except Exception as error:
        if draft.stop is None:
            raise classify_exception(error, secrets) from None
        # The answer is whole, and at most its usage is lost.
        draft.ended = True
        return b""


def read_event(payload: bytes, draft: Draft, secrets: Iterable[str]) -> None:
    if payload == b"[DONE]":
        draft.ended = True
        return
    try:
        event = orjson.loads(payload)
        if account := draft.error_in(event):
            error = classify(200, {}, orjson.dumps(account), secrets)
            error.turned_away &= not draft.begun
            raise error
        draft.read(event)
    except MALFORMED:
        raise ModelError(Failure.UNAVAILABLE, "The server sent a malformed answer.") from None


async def drain(chunks: AsyncIterator[bytes]) -> None:
    """A connection is reused only once its body has been read to the end."""
    with suppress(Exception):
        async with asyncio.timeout(DRAIN_TIMEOUT_S):
            async for _ in chunks:
                pass


async def read_up_to(limit: int, response: httpx2.Response) -> bytes:
    body = bytearray()
    async with aclosing(response), aclosing(response.aiter_bytes()) as chunks:
        async for data in chunks:
            body += data
            if len(body) >= limit:
                break
    return bytes(body[:limit])
