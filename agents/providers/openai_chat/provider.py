"""The `Provider` for `api = "openai-chat"`."""

import asyncio
from collections.abc import Mapping

import orjson

from agents.providers.body import MALFORMED, read_up_to
from agents.providers.connection import despite_hang_up
from agents.providers.contract import Abilities, Request
from agents.providers.errors import Failure, ModelError
from agents.providers.openai_chat.dialects import abilities_of, is_openrouter
from agents.providers.openai_chat.draft import ChatDraft
from agents.providers.openai_chat.request import body_of
from agents.providers.openai_sdk import OpenAIProvider

MAX_TRANSCRIPT_BYTES = 1 << 20


class OpenAIChat(OpenAIProvider):
    path = "/chat/completions"

    def describe(self, model: str) -> Abilities:
        return abilities_of(model)

    async def transcribe(
        self, model: str, key: str, name: str, audio: bytes
    ) -> tuple[str, float | None]:
        """A recording's words, and any seconds billed. The name's suffix tells the format."""
        client = self._client or await self._ready()
        headers = self._options(key)["headers"]

        async def upload() -> bytes:
            # The SDK imports a resource when it is first named, which takes a while.
            api = await asyncio.to_thread(lambda: client.audio.transcriptions)
            async with api.with_streaming_response.create(
                model=model, file=(name, audio), extra_headers=headers
            ) as response:
                return await read_up_to(MAX_TRANSCRIPT_BYTES, response.http_response)

        with self._classified(key):
            async with asyncio.timeout(self._settings.timeout_s):
                body = await despite_hang_up(upload)
        try:
            answer = orjson.loads(body)
            seconds = (answer.get("usage") or {}).get("seconds")
            return str(answer["text"].strip()), None if seconds is None else abs(float(seconds))
        except MALFORMED:
            raise ModelError(Failure.UNAVAILABLE, "The transcript is malformed.") from None

    def _body(self, request: Request) -> Mapping[str, object]:
        return body_of(request, openrouter=is_openrouter(self._settings))

    def _draft(self, request: Request) -> ChatDraft:
        return ChatDraft(states_cost=is_openrouter(self._settings))
