"""The `Provider` for `api = "anthropic"`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import httpx2

from agents.providers.anthropic.draft import MessageDraft
from agents.providers.anthropic.models import generation_of
from agents.providers.anthropic.request import body_of
from agents.providers.contract import Abilities, Request
from agents.providers.sdk import PLACEHOLDER_KEY, SdkProvider

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic, RequestOptions


class Anthropic(SdkProvider["AsyncAnthropic"]):
    def describe(self, model: str) -> Abilities:
        return generation_of(model).abilities

    def _connect(self, base_url: httpx2.URL, http_options: dict[str, Any]) -> AsyncAnthropic:
        from anthropic import AsyncAnthropic, DefaultAioHttpClient

        client = AsyncAnthropic(
            api_key=PLACEHOLDER_KEY,
            base_url=base_url,
            max_retries=0,
            timeout=http_options["timeout"],
            open_telemetry=False,
            http_client=DefaultAioHttpClient(**http_options),
        )
        # These come from ANTHROPIC_CUSTOM_HEADERS, and no argument turns that off.
        client._custom_headers = {}
        # They describe this machine, which is no provider's business.
        client.platform_headers = dict  # type: ignore[method-assign]
        return client

    def _body(self, request: Request) -> Mapping[str, object]:
        return body_of(request)

    async def _post(self, client: AsyncAnthropic, request: Request, body: bytes) -> httpx2.Response:
        return await client.post(
            "/v1/messages",
            cast_to=httpx2.Response,
            content=body,
            options=self._options(request.key),
            stream=True,
        )

    async def _get_models(self, client: AsyncAnthropic, key: str) -> httpx2.Response:
        return await client.get(
            "/v1/models?limit=1000",
            cast_to=httpx2.Response,
            options=self._options(key),
            stream=True,
        )

    def _draft(self, request: Request) -> MessageDraft:
        return MessageDraft()

    def _options(self, key: str) -> RequestOptions:
        from anthropic import omit

        return {"headers": {"Authorization": self._authorization(key) or omit}}
