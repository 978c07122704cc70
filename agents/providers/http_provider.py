"""What the four HTTP APIs share: the course of a streamed call, and the listing of models."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar

import aiohttp
import orjson

from agents.providers import addresses
from agents.providers.adjustments import adjusted, without_refused_fields
from agents.providers.classify import classify
from agents.providers.contract import ModelStream, Quirk, Request
from agents.providers.errors import Failure, ModelError, WrongAddress
from agents.providers.partial_answer import PartialAnswer
from agents.providers.response_events import DONE, ResponseEvents
from agents.providers.transport import Transport, classify_exception
from config import lenient_json
from config.settings.models import ProviderSettings
from sessions.model.messages import Message

DRAIN_TIMEOUT_S = 0.5
JSON = "application/json"
LIST_TIMEOUT_S = 5
MAX_LIST_BYTES = 16 << 20
MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
"""The errors that reading JSON of an unexpected shape raises."""


class HttpProvider(ABC):
    """A subclass supplies one API's paths, headers and request body, and reads its events."""

    models_path: ClassVar[str]
    history_field: ClassVar[str] = "messages"
    """The field of the body that holds the conversation."""

    def __init__(self, settings: ProviderSettings) -> None:
        self._settings = settings
        self._transport = Transport(settings.base_url or "", settings.timeout_s, settings.headers)

    @abstractmethod
    def _path(self, request: Request) -> str:
        """Returns what follows `base_url` in the address of a call."""

    @abstractmethod
    def _body(self, request: Request) -> Mapping[str, object]: ...

    @abstractmethod
    def _history(self, request: Request) -> Sequence[object]:
        """Returns the value of the body's `history_field`."""

    @abstractmethod
    def _new_answer(self, request: Request) -> PartialAnswer: ...

    def _headers(self, key: str, *, is_token: bool = False) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def _call_headers(self, request: Request) -> dict[str, str]:
        return self._headers(request.key, is_token=request.key_is_token)

    def _known_quirks(self, request: Request) -> frozenset[Quirk]:
        """Returns the quirks that apply without having been learned."""
        return frozenset()

    def _listing_headers(self, key: str) -> dict[str, str]:
        return self._headers(key)

    def _model_ids(self, listing: Any) -> list[str]:
        models = listing["data"] if isinstance(listing, dict) else listing
        return [model["id"] for model in models or () if isinstance(model["id"], str)]

    async def start(self) -> None:
        with suppress(ModelError):
            await self._transport.open()

    async def close(self) -> None:
        await self._transport.close()

    async def stream(self, request: Request) -> ModelStream:
        headers, body = self._encoded(request)
        answer, events = self._new_answer(request), ResponseEvents()
        secrets = (request.key, *self._transport.secrets)
        with self._naming_the_address(), self._checking_remedies(request):
            response = await self._transport.send(self._path(request), request.key, headers, body)
            async with response:
                while not answer.ended:
                    data = await _next_chunk(response.content, answer, secrets)
                    _read(events.finish() if data is None else events.feed(data), answer, secrets)
                    answer.ended |= data is None
                    for delta in answer.deltas():
                        yield delta
                await _drain(response.content)
        yield answer.completion()

    async def post(
        self, path: str, body: bytes, key: str, media_type: str = JSON, *, max_bytes: int
    ) -> bytes:
        """Makes a call that is not streamed, and returns the first `max_bytes` of its answer."""
        headers = self._listing_headers(key) | {"Content-Type": media_type}
        with self._naming_the_address():
            return await self._transport.fetch(
                path, key, headers, body, max_bytes=max_bytes, timeout_s=self._settings.timeout_s
            )

    async def list_models(self, key: str) -> list[str]:
        with self._naming_the_address():
            body = await self._transport.fetch(
                self.models_path,
                key,
                self._listing_headers(key),
                max_bytes=MAX_LIST_BYTES,
                timeout_s=min(LIST_TIMEOUT_S, self._settings.timeout_s),
            )
        try:
            return self._model_ids(orjson.loads(body))
        except MALFORMED:
            raise ModelError(Failure.UNAVAILABLE, "The list of models is malformed.") from None

    def _encoded(self, request: Request, *more: Quirk) -> tuple[dict[str, str], bytes]:
        """Returns the headers and the body of a call, adjusted for its quirks and any more."""
        quirks = self._known_quirks(request).union(request.quirks, more)
        if quirks != request.quirks:
            request = replace(request, quirks=quirks)
        try:
            request, history = self._with_cached_history(request)
            request = adjusted(request)
            body = without_refused_fields(self._body(request), quirks)
            if history:
                body[self.history_field] = history
            return self._call_headers(request), orjson.dumps(body)
        except (orjson.JSONEncodeError, orjson.JSONDecodeError) as error:
            raise ModelError(
                Failure.BAD_REQUEST, f"Not valid as JSON: {error}", turned_away=True
            ) from None

    def _with_cached_history(self, request: Request) -> tuple[Request, list[object]]:
        """Returns the request without its cached messages, and the whole history to send.

        The history is empty if nothing is cached. The body's other fields depend on no message
        before the last answer without calls, so the shortened request gives the same ones.
        """
        if request.history_cache is None:
            return request, []

        def encode(messages: Sequence[Message], is_start: bool) -> Sequence[object]:
            system = request.system if is_start else ""
            part = replace(request, system=system, messages=messages, tools=())
            return self._history(adjusted(part))

        form = type(self), request.model, request.system, request.quirks
        cached, rest = request.history_cache.split(request.messages, form, encode)
        if not cached:
            return request, []
        return replace(request, messages=rest), [*cached, *encode(rest, False)]

    @contextmanager
    def _naming_the_address(self) -> Iterator[None]:
        try:
            yield
        except WrongAddress as error:
            raise addresses.explained(error, self._settings) from None

    @contextmanager
    def _checking_remedies(self, request: Request) -> Iterator[None]:
        """Drops a refusal's remedies that concern something which the request did not hold.

        A refusal may mention a field or images for another reason, such as the name of a tool.
        """
        try:
            yield
        except ModelError as error:
            sent = self._encoded(request) if error.quirks else None
            error.quirks = tuple(
                quirk
                for quirk in error.quirks
                if quirk in request.quirks or self._encoded(request, quirk) != sent
            )
            if error.kind is not Failure.IMAGES or request.has_images:
                raise
            raise ModelError(
                Failure.BAD_REQUEST,
                error.detail,
                quirks=error.quirks,
                turned_away=error.turned_away,
            ) from None


async def _next_chunk(
    body: aiohttp.StreamReader, answer: PartialAnswer, secrets: Iterable[str]
) -> bytes | None:
    """Returns the bytes of one network read, or None at the end."""
    try:
        return await body.readany() or None
    except Exception as error:
        if answer.stop is None:
            raise classify_exception(error, secrets) from None
        # The answer is whole, and at most its usage is lost.
        answer.ended = True
        return b""


def _read(events: Iterator[Any], answer: PartialAnswer, secrets: Iterable[str]) -> None:
    try:
        for event in events:
            if event is DONE:
                answer.mark_done()
            elif reported := answer.error_in(event):
                error = classify(200, {}, lenient_json.dumps(reported).encode(), secrets)
                if answer.begun:  # The request was accepted, so its form was not the fault.
                    error.turned_away, error.quirks = False, ()
                raise error
            else:
                answer.read(event)
    except MALFORMED:
        raise ModelError(Failure.UNAVAILABLE, "The server sent a malformed answer.") from None


async def _drain(body: aiohttp.StreamReader) -> None:
    """Reads the body to its end, because only then can its connection be reused."""
    if body.at_eof():
        return
    with suppress(Exception):
        async with asyncio.timeout(DRAIN_TIMEOUT_S):
            while await body.readany():
                pass
