"""What OpenAI's two APIs share: the SDK's client, and the way that tokens are counted."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import httpx2

from agents.providers.contract import Request
from agents.providers.draft import Json, tokens
from agents.providers.sdk import PLACEHOLDER_KEY, SdkProvider
from sessions.messages import Usage

if TYPE_CHECKING:
    from openai import AsyncOpenAI, RequestOptions


class OpenAIProvider(SdkProvider["AsyncOpenAI"]):
    path: ClassVar[str]

    def _connect(self, base_url: httpx2.URL, http_options: dict[str, Any]) -> AsyncOpenAI:
        import anyio
        from openai import AsyncOpenAI, DefaultAioHttpClient

        # The SDK's first call would otherwise import anyio's backend on the event loop.
        anyio.run(anyio.sleep, 0)
        client = AsyncOpenAI(
            api_key=PLACEHOLDER_KEY,
            base_url=base_url,
            max_retries=0,
            timeout=http_options["timeout"],
            http_client=DefaultAioHttpClient(**http_options),
        )
        # These come from OPENAI_* variables, and no argument turns that off.
        client.organization = client.project = client.admin_api_key = None
        client._custom_headers = {}
        # They describe this machine, which is no provider's business.
        client.platform_headers = dict  # type: ignore[method-assign]
        return client

    async def _post(self, client: AsyncOpenAI, request: Request, body: bytes) -> httpx2.Response:
        options = self._options(request.key)
        return await client.post(
            self.path, cast_to=httpx2.Response, content=body, options=options, stream=True
        )

    async def _get_models(self, client: AsyncOpenAI, key: str) -> httpx2.Response:
        return await client.get(
            "/models", cast_to=httpx2.Response, options=self._options(key), stream=True
        )

    def _options(self, key: str) -> RequestOptions:
        from openai import omit

        return {"headers": {"Authorization": self._authorization(key) or omit}}


def usage_of(usage: Json, input_name: str, output_name: str) -> Usage:
    read, written = tokens(usage.get(input_name)), tokens(usage.get(output_name))
    cache = usage.get(f"{input_name}_details") or {}
    reasoning = tokens((usage.get(f"{output_name}_details") or {}).get("reasoning_tokens"))
    # xAI and Google leave reasoning out of the output, and then only the total has it all.
    if read and (total := tokens(usage.get("total_tokens"))):
        written = max(written, total - read)
    if reasoning > written:
        written += reasoning
    return Usage(
        input=read,
        output=written,
        cached=tokens(cache.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")),
        cache_written=tokens(cache.get("cache_write_tokens")),
    )
